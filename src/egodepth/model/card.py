"""What a trained model says about itself."""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveFloat

from egodepth.data.calibration import Calibration, Size, assumed_calibration
from egodepth.data.footage import MAX_PIXELS
from egodepth.networks import NetworkSettings
from egodepth.networks.settings import Side
from egodepth.settings import Settings

Units = Literal["relative", "metres"]
SAME_SHAPE = 0.05
"""Pictures whose aspect ratios are this close can come from one camera."""
LONGEST_SHAPE = 32


def _possible(camera: Calibration) -> Calibration:
    """Far looser than the checks on a camera file: it only keeps a card from asking for absurd work."""
    short, long = sorted(camera.size)
    if not (0 < long <= LONGEST_SHAPE * short and short * long <= MAX_PIXELS):
        raise ValueError(f"no picture is {camera.width}x{camera.height}")
    focals_fit = all(1e-3 * long < focal < 1e3 * long for focal in (camera.fx, camera.fy))
    if not focals_fit or max(abs(camera.cx), abs(camera.cy)) > 2 * long or max(map(abs, camera.distortion)) > 1e4:
        raise ValueError("no lens has these numbers")
    return camera


class ModelCard(Settings):
    networks: NetworkSettings
    size: tuple[Side, Side]
    """The width and height at which the networks see a picture."""
    cameras: tuple[Annotated[Calibration, AfterValidator(_possible)], ...] = ()
    """The cameras of the training footage, at its own size."""
    units: Units = "relative"
    scale: PositiveFloat = 1
    """The networks' depths and translations times this are in `units`."""

    def camera_for(self, size: Size, given: Calibration | None = None) -> Calibration:
        """The camera of a picture of this size: the given one, or else the training camera of the nearest shape."""
        if given is not None:
            return given.resized(size)
        if not self.cameras:
            return assumed_calibration(size)

        def misfit(camera: Calibration) -> float:
            return abs(math.log(camera.width * size[1] / (camera.height * size[0])))

        nearest = min(self.cameras, key=lambda camera: (camera.size != size, misfit(camera)))
        if misfit(nearest) < SAME_SHAPE or size == self.size:
            return nearest.resized(size)
        # Stretched to another shape, its pixels would not be square. Only its field of view carries over.
        return Calibration.from_fov(size, 2 * math.degrees(math.atan(nearest.width / 2 / nearest.fx)))
