"""RoboDepth's KITTI-C benchmark (Kong et al.): its folders and its measure."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path, PurePath
from statistics import fmean

import numpy as np
from PIL import Image

from egodepth.data.images import IMAGE_SUFFIXES, read_image
from egodepth.errors import UserError
from egodepth.evaluation.metrics import Scores
from egodepth.evaluation.weather_corruptions import Rgb
from egodepth.progress import notice

BASELINE_DEE = {
    "brightness": 0.130,
    "dark": 0.280,
    "fog": 0.155,
    "frost": 0.277,
    "snow": 0.511,
    "contrast": 0.187,
    "defocus_blur": 0.244,
    "glass_blur": 0.242,
    "motion_blur": 0.216,
    "zoom_blur": 0.201,
    "elastic_transform": 0.129,
    "color_quant": 0.193,
    "gaussian_noise": 0.384,
    "impulse_noise": 0.389,
    "shot_noise": 0.340,
    "iso_noise": 0.388,
    "pixelate": 0.145,
    "jpeg_compression": 0.196,
}
"""The benchmark's figures for Monodepth2 (ResNet-18), which mCE is relative to."""
SEVERITIES = "12345"
SIZE = 640, 192
NAME_PARTS = 4
"""drive/camera/data/frame tells a frame from every other."""


def dee(scores: Sequence[Scores]) -> float:
    """The depth estimation error."""
    return fmean((image.abs_rel - image.a1 + 1) / 2 for image in scores)


class KittiC:
    """A folder of kind/severity/the frame's path. The published archive starts that path at kitti_data."""

    def __init__(self, folder: Path) -> None:
        self.kinds = [kind for kind in BASELINE_DEE if (folder / kind).is_dir()]
        if not self.kinds:
            raise UserError(f"{folder} is not KITTI-C. Give the folder that holds brightness, dark, fog and the rest.")
        self._folders = [(kind, folder / kind / severity) for kind, severity in product(self.kinds, SEVERITIES)]
        for _, place in self._folders:
            if not place.is_dir():
                raise UserError(f"There is no folder {place}. KITTI-C has severities 1 to 5; unpack all of it.")
        if missing := [kind for kind in BASELINE_DEE if kind not in self.kinds]:
            notice(f"{folder} lacks {', '.join(missing)}. Means over the rest don't compare with published ones.")
        self._first = self._folders[0][1]
        files = (file for file in sorted(self._first.rglob("*")) if file.suffix.lower() in IMAGE_SUFFIXES)
        relative = (file.relative_to(self._first) for file in files)
        self._paths = {path.with_suffix("").parts[-NAME_PARTS:]: path for path in relative}

    @staticmethod
    def clean(rgb: Rgb) -> Rgb:
        return np.array(Image.fromarray(rgb).resize(SIZE, Image.Resampling.LANCZOS))

    def versions(self, name: PurePath) -> Iterator[tuple[str, Rgb]]:
        """A frame under each kind and severity."""
        path = self._paths.get(name.parts[-NAME_PARTS:])
        if path is None:
            raise UserError(
                f"There is no frame {name} under {self._first}. KITTI-C holds the Eigen test frames: "
                "give a list of those, or KITTI's root with --split eigen."
            )
        for kind, place in self._folders:
            yield kind, read_image(place / path)
