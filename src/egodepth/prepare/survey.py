"""The costly part of preparing a stretch, which every training size shares: keyframes, poses and hints."""

from dataclasses import dataclass, fields

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from egodepth.data.calibration import Size
from egodepth.data.lens import Lens
from egodepth.data.masks import resize_mask
from egodepth.motion.corners import to_grey
from egodepth.motion.glimpses import fit_area
from egodepth.motion.hints import make_hints
from egodepth.motion.keyframes import Keyframe, KeyframePicker
from egodepth.motion.reconstruction import reconstruct
from egodepth.motion.two_view import FEWEST_POINTS
from egodepth.motion.views import Views
from egodepth.prepare.plan import LENGTH, MARGIN, Stretch

Pictures = dict[int, UInt8[np.ndarray, "h w 3"]]

HINT_AREA = 384 * 116


@dataclass(frozen=True)
class Survey:
    """A row for each keyframe of a stretch."""

    position: Int[np.ndarray, " n"]
    shot: Int[np.ndarray, " n"]
    """Keyframes of one shot follow each other with no cut, and share a world."""
    is_target: Bool[np.ndarray, " n"]
    camera_from_world: Float[np.ndarray, "n 4 4"]
    scale: Float[np.ndarray, " n"]
    """What turns the world's lengths around this keyframe into the hints' unit."""
    grounded: Bool[np.ndarray, " n"]
    hinted: Bool[np.ndarray, " n"]

    @staticmethod
    def unposed(positions: list[int], targets: list[bool], shot: int = 0) -> Survey:
        count = len(positions)
        numbers = np.array(positions, np.int64), np.full(count, shot), np.array(targets, bool)
        return Survey(*numbers, np.tile(np.eye(4), (count, 1, 1)), np.ones(count), *np.zeros((2, count), bool))


COLUMNS = [field.name for field in fields(Survey)]


def adjacent_frames(stretch: Stretch) -> Survey:
    """Every frame as a keyframe."""
    positions = list(range(max(0, stretch.start - MARGIN), min(stretch.stop + MARGIN, len(stretch.source.footage))))
    wanted = stretch.listed or range(stretch.start, stretch.stop)
    return Survey.unposed(positions, [position in wanted for position in positions])


def survey(stretch: Stretch, parallax: float, read_size: Size, pictures: Pictures) -> dict[str, np.ndarray]:
    """A `Survey`'s columns and the keyframes' `hint`. Leaves the keyframes in `pictures`, to spare decoding again."""
    source = stretch.source
    lens = Lens(source.calibration, source.working_size)
    picker = KeyframePicker(lens.pinhole, parallax, source.usable_at(lens.size))
    stop = _pick_keyframes(stretch, picker, lens, read_size, pictures)
    small = fit_area(lens.size, HINT_AREA)
    parts = [vars(Survey.unposed([], [])) | {"hint": np.empty((0, small[1], small[0]), np.float16)}]
    for number, shot in enumerate(picker.shots):
        positions = [keyframe.position for keyframe in shot]
        targets = [position in (stretch.listed or range(stretch.start, stop)) for position in positions]
        if any(targets[1:-1]):
            colours = [
                cv2.resize(lens.undistort(pictures[at]), small, interpolation=cv2.INTER_AREA) for at in positions
            ]
            if geometry := _geometry(shot, colours, picker):
                parts.append(vars(Survey.unposed(positions, targets, number)) | geometry)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _pick_keyframes(stretch: Stretch, picker: KeyframePicker, lens: Lens, read_size: Size, pictures: Pictures) -> int:
    """Feeds the picker, and returns where targets stop: beyond the stretch if the camera is too slow for a clip."""
    footage, stride, listed = stretch.source.footage, stretch.source.stride, stretch.listed or ()
    # A lone listed frame has one chance to find a keyframe before it, so it gets a longer run-up.
    first = max(0, stretch.start - MARGIN * stride * (2 if len(listed) in range(1, 8) else 1))
    last = min(len(footage), stretch.stop + (8 * MARGIN if listed else 2 * LENGTH * stride))
    stop = stretch.stop
    for frame in footage.read(range(first, last, stride), read_size):
        displaces = frame.position in listed and bool(picker.shots) and picker.shots[-1][-1].position not in listed
        if picker.add(frame.position, to_grey(lens.undistort(frame.rgb)), displaces):
            pictures[frame.position] = frame.rgb
        shot = picker.shots[-1]
        if frame.position < stretch.stop:
            continue
        if len(shot) > 2 * MARGIN and shot[-MARGIN].position >= stretch.stop:
            return max(stop, shot[MARGIN].position + 1)
        parked = picker.progress < 0.1 and frame.position - shot[-1].position > 8 * stride
        if parked or shot[0].position >= stretch.stop:
            break
    return stop


def _geometry(shot: list[Keyframe], colours: list[np.ndarray], picker: KeyframePicker) -> dict[str, np.ndarray] | None:
    """The columns that geometry fills, or None if no rigid scene explains the shot."""
    corners, camera = [keyframe.corners for keyframe in shot], picker.camera
    scene = reconstruct(corners, [keyframe.step for keyframe in shot if keyframe.step is not None], camera)
    pooled = np.concatenate(scene.inverse_depths)
    if len(pooled) < FEWEST_POINTS * len(shot):
        return None
    height, width = colours[0].shape[:2]
    views = Views.of([keyframe.grey for keyframe in shot], camera.resized((width, height)), scene.camera_from_world)
    usable = None if picker.usable is None else resize_mask(picker.usable, (width, height))
    hints = make_hints(
        views, colours, [each if len(each) >= FEWEST_POINTS else pooled for each in scene.inverse_depths], usable
    )
    return {
        "camera_from_world": scene.camera_from_world,
        "scale": hints.scale,
        "grounded": np.full(len(shot), hints.grounded),
        "hinted": np.array([hint.any() for hint in hints.inverse_depth]),
        "hint": hints.inverse_depth,
    }
