"""A shot's pictures with their poses, and how one is warped onto another."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float

from egodepth.data.calibration import Calibration
from egodepth.motion.bundle import Poses
from egodepth.motion.corners import Grey

Map = Float[np.ndarray, "h w"]
Plane = Float[np.ndarray, "3"]
"""Its unit normal over its distance, so that a ray's inverse depth on it is `plane @ ray`."""


def texture(grey: Grey) -> Grey:
    """Local contrast around 128, levelled so that a faint road and a bright edge are matched alike. Never 0."""
    picture = grey.astype(np.float32)
    contrast = picture - cv2.blur(picture, (5, 5))
    strength = cv2.blur(np.abs(contrast), (5, 5))
    return np.clip(128.5 + 48 * contrast / (strength + 2), 1, 255).astype(np.uint8)


@dataclass(frozen=True)
class Views:
    textures: list[Grey]
    camera: Calibration
    camera_from_world: Poses

    @staticmethod
    def of(greys: list[Grey], camera: Calibration, camera_from_world: Poses) -> Views:
        """At the camera's size."""
        return Views(
            [texture(cv2.resize(grey, camera.size, interpolation=cv2.INTER_AREA)) for grey in greys],
            camera,
            camera_from_world,
        )

    @cached_property
    def rays(self) -> tuple[Float[np.ndarray, "1 w"], Float[np.ndarray, "h 1"]]:
        """The x and y of each pixel's direction, with z = 1."""
        camera = self.camera
        x = (np.arange(camera.width, dtype=np.float32) - camera.cx) / camera.fx
        y = (np.arange(camera.height, dtype=np.float32) - camera.cy) / camera.fy
        return x[None], y[:, None]

    @cached_property
    def _relative(self) -> Float[np.ndarray, "frames frames 4 4"]:
        return self.camera_from_world[None] @ np.linalg.inv(self.camera_from_world)[:, None]

    def from_target(self, target: int) -> Poses:
        """Each view's `source_from_target`."""
        return self._relative[target]

    def baselines(self, target: int) -> Float[np.ndarray, " frames"]:
        return np.linalg.norm(self._relative[target, :, :3, 3], axis=1)

    def heading(self, target: int) -> Float[np.ndarray, "3"]:
        """The direction of travel around the target, in its axes."""
        reach = max(1, min(2, target, len(self.textures) - 1 - target))
        ends = np.clip([target - reach, target + reach], 0, len(self.textures) - 1)
        behind, ahead = self._relative[ends, target, :3, 3]
        return (ahead - behind) / (np.linalg.norm(ahead - behind) + 1e-12)

    def sides(self, target: int, baseline: Float[np.ndarray, "*n"]) -> list[np.ndarray]:
        """Before and after the target, where it has views, the one whose distance is nearest to each `baseline`."""
        distance = np.log(self.baselines(target) + 1e-12)
        groups = np.arange(target), np.arange(target + 1, len(distance))
        wanted = np.log(baseline)[..., None]
        return [group[np.abs(distance[group] - wanted).argmin(-1)] for group in groups if len(group)]

    def on_plane(self, plane: Plane) -> Map:
        """Each pixel's inverse depth if it lay on the plane; negative beyond the plane's horizon."""
        (x, y), (a, b, c) = self.rays, plane.tolist()
        return a * x + (b * y + c)

    def homographies(self, target: int, sources: np.ndarray, planes: Float[np.ndarray, "*n 3"]) -> np.ndarray:
        """What takes the target's pixels to each source's, if they lie on its plane."""
        motion, matrix = self._relative[target, sources], self.camera.matrix()
        return matrix @ (motion[..., :3, :3] + motion[..., :3, 3:] * planes[..., None, :]) @ np.linalg.inv(matrix)

    def mismatch(self, target: int, source: int, homography: np.ndarray) -> Grey:
        """How much each pixel differs from the source's. Where the source does not see it, about 128."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(self.textures[source], homography, self.camera.size, flags=flags)
        return cv2.absdiff(warped, self.textures[target])

    def project(self, target: int, source: int, inverse_depth: Map) -> tuple[Map, Map, Map]:
        """Each target pixel's column and row in the source, and its depth there over its depth in the target."""
        x, y = self.rays
        rows = (self.camera.matrix() @ self._relative[target, source, :3]).tolist()
        across, down, ratio = (a * x + (b * y + c) + d * inverse_depth for a, b, c, d in rows)
        ratio = np.maximum(ratio, 1e-3)
        return across / ratio, down / ratio, ratio
