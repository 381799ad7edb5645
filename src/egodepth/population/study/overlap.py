"""Refuses test frames that were learned from, under whatever name and in whatever file."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import cv2
import numpy as np
import torch
from jaxtyping import Float

from egodepth.data.footage import Footage
from egodepth.data.kitti import KittiFrames
from egodepth.errors import UserError
from egodepth.progress import bar, notice

CHUNK = 1024
READ_AT, THUMBNAIL = (96, 96), (32, 32)
"""Each reader shrinks pictures in its own way. A second, common step evens that out."""
SAME_PICTURE = 0.999
"""The correlation of two thumbnails. A copy stays above it when it is encoded again or resized."""
BLANK = 3
"""A thumbnail that varies by fewer grey levels, as in a fade, is like any other such."""


def check_apart(tested: Sequence[Footage], learned: Sequence[Footage], what: str) -> None:
    """`what` says where the `learned` frames are from."""
    if not (tested and learned):
        return

    def refusal(test: Footage, position: int, other: Footage, place: int) -> UserError:
        return UserError(
            f"Frame {test.number(position)} of {test.path} is tested on, and is also {what}: frame "
            f"{other.number(place)} of {other.path}. Its score would flatter. Test on footage that is kept apart."
        )

    recording = {footage: _recording(footage) for footage in (*tested, *learned)}
    moments = {(recording[each], each.number(at)): (each, at) for each in tested for at in each.wanted}
    for footage in learned:
        for position in footage.wanted:
            if same := moments.get((recording[footage], footage.number(position))):
                raise refusal(*same, footage, position)

    frames = [(each, position) for each in tested for position in each.wanted]
    pictures = np.concatenate([chunk for each in tested for chunk in _thumbnails(each)])
    with bar("Comparing frames", sum(len(each.wanted) for each in learned)) as progress:

        def compare(footage: Footage) -> None:
            for number, chunk in enumerate(_thumbnails(footage)):
                for row, column in np.argwhere(pictures @ chunk.T > SAME_PICTURE)[:1]:
                    test, position = frames[row]
                    raise refusal(test, position, footage, footage.wanted[number * CHUNK + column])
                progress.advance(len(chunk))

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(compare, learned))
    if {*map(recording.get, tested)} & {*map(recording.get, learned)}:
        notice(f"Other frames of a tested recording are {what}, so the scores may flatter.")


def _recording(footage: Footage) -> object:
    """A KITTI drive's cameras all see the same moments."""
    return footage.camera.drive.resolve() if isinstance(footage, KittiFrames) else footage.identity()


def _thumbnails(footage: Footage) -> Iterator[Float[np.ndarray, "n pixels"]]:
    """Grey, with no mean and of unit length; or zero if blank."""
    frames = footage.read(footage.wanted, READ_AT)
    small = (cv2.resize(each.rgb, THUMBNAIL, interpolation=cv2.INTER_AREA) for each in frames)
    for chunk in batched(small, CHUNK, strict=False):
        grey = np.array(chunk, np.float32).mean(-1).reshape(len(chunk), -1)
        grey -= grey.mean(1, keepdims=True)
        varied = grey.std(1, keepdims=True) >= BLANK
        yield varied * grey / np.linalg.norm(grey, axis=1, keepdims=True).clip(1)
