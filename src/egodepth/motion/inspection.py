"""What one camera's footage says about the camera, worked out once and cached by content."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from egodepth.data.cache import Arrays, Cache, key_of
from egodepth.data.calibration import assumed_calibration
from egodepth.data.footage import Footage
from egodepth.data.images import Images
from egodepth.data.kitti import KittiFrames
from egodepth.data.masks import Mask, resize_mask
from egodepth.motion.fixed import find_usable
from egodepth.motion.glimpses import Glimpse, fit_area, glimpse, some_files
from egodepth.motion.lens_fit import LensFit, fit_lens
from egodepth.motion.turns import turning_runs

FORMAT = 4
"""Raise it with any change to what is computed here, so that older entries are not used."""
TRACKING_AREA = 640 * 192
MOST_FOLDERS = 4
"""More sibling folders of frames than this are taken for one camera's clips."""


def by_camera(footages: Sequence[Footage]) -> list[list[Footage]]:
    """A folder's videos of one size are one camera, but for a dashcam's front and rear files, such as 0012_R.mp4."""
    siblings = Counter(footage.path.absolute().parent for footage in footages if isinstance(footage, Images))
    groups = defaultdict(list)
    for footage in footages:
        path = footage.path.absolute()
        place: object
        if isinstance(footage, KittiFrames):
            place = None
        elif isinstance(footage, Images):
            place = path if siblings[path.parent] <= MOST_FOLDERS else path.parent
        else:
            facing = re.findall(r"[0-9][-_]?[NEP]?([FRBI])$|[-_](?i:(front|rear|back|left|right))$", path.stem)
            place = path.parent, *facing, round(footage.equivalent_focal() or 0)
        groups[footage.size, footage.calibration, place].append(footage)
    return list(groups.values())


class Inspection:
    """`footages` are one camera's."""

    def __init__(self, footages: Sequence[Footage], cache: Cache) -> None:
        self._files, self._size, self._cache = some_files(footages), footages[0].size, cache

    @cached_property
    def _glimpses(self) -> list[Glimpse]:
        return list(glimpse(self._files))

    @cached_property
    def _content(self) -> str:
        return key_of(FORMAT, [(footage.fingerprint(), footage.listed) for footage in self._files])

    def usable(self) -> Mask | None:
        """The pixels that are not fixed in the frame, at some small size; None if that is all of them."""

        def build() -> Arrays:
            usable = find_usable(self._glimpses)
            return {"usable": np.ones((1, 1), bool) if usable is None else usable}

        with self._cache.fetch(key_of(self._content, "usable"), build).open() as file:
            usable = file.get_tensor("usable")
        return None if usable.all() else usable

    def lens(self, usable: Mask | None) -> LensFit:
        def build() -> Arrays:
            guess = assumed_calibration(fit_area(self._size, TRACKING_AREA))
            mask = None if usable is None else resize_mask(usable, guess.size)
            return vars(fit_lens(turning_runs(self._glimpses, mask, guess), guess))

        with self._cache.fetch(key_of(self._content, "lens", digest(usable)), build).open() as file:
            return LensFit(file.get_tensor("values"), file.get_tensor("covariance"))


def digest(usable: Mask | None) -> str | None:
    return None if usable is None else f"{usable.shape} {hashlib.sha256(usable.tobytes()).hexdigest()}"
