"""Finds where a camera turns, and follows corners there. Going straight says almost nothing about focal length."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

import numpy as np
from scipy.optimize import minimize_scalar

from egodepth.data.calibration import Calibration
from egodepth.data.footage import Footage
from egodepth.motion.bundle import Poses
from egodepth.motion.corners import Corners, to_grey
from egodepth.motion.glimpses import Glimpse
from egodepth.motion.lens_fit import ZOOMS, Run
from egodepth.motion.patches import track_patches
from egodepth.motion.reconstruction import NOISE, chain, step_between
from egodepth.motion.two_view import FEWEST_POINTS, fit_rotation, parallax, to_rays

RUNS, FRAMES = 6, 14
FLOW = 0.008
"""How far corners should move between a run's frames, as a share of the diagonal."""
LEAST_FLOW = 5e-4
LONGEST_STRIDE = 4
STILL = 0.5
"""Pixels. A corner that never goes further is on the lens, or travels with it."""


def turning_runs(glimpses: Sequence[Glimpse], usable: np.ndarray | None, guess: Calibration) -> list[Run]:
    """The runs of frames that turn most, best first, at the size of `guess`."""
    spans: list[tuple[Footage, range]] = []
    flows = [each.flow(usable) for each in glimpses]
    # Only in a turn do even the slowest corners move.
    for index in np.argsort([-np.quantile(flow, 0.15) for flow in flows], kind="stable"):
        each, flow = glimpses[index], np.median(flows[index])
        count = len(each.footage)
        if flow < LEAST_FLOW or len(spans) == RUNS:
            continue
        stride = int(np.clip(min(round(FLOW / flow), count // (2 * FRAMES)), 1, LONGEST_STRIDE))
        start = max(0, min(each.position, count - 1 - (FRAMES - 1) * stride))
        span = range(start, min(count, start + FRAMES * stride), stride)
        if not any(footage is each.footage and _overlap(span, other) > 0.3 for footage, other in spans):
            spans.append((each.footage, span))
    runs: dict[tuple[int, range], Run | None] = {}
    for footage in dict.fromkeys(footage for footage, _ in spans):
        own = [span for other, span in spans if other is footage]
        # In one pass, since a seek may decode far more frames than a run has.
        greys = {frame.position: to_grey(frame.rgb) for frame in footage.read(sorted(set().union(*own)), guess.size)}
        runs |= {(id(footage), span): _run(track_patches([greys[at] for at in span], usable), guess) for span in own}
    return [run for footage, span in spans if (run := runs[id(footage), span])]


def _overlap(first: range, second: range) -> float:
    return (min(first[-1], second[-1]) - max(first[0], second[0])) / max(1, first[-1] - first[0])


def _run(seen: list[Corners], guess: Calibration) -> Run | None:
    """The frames up to the first cut, without repeated ones."""
    kept, stuck = seen[:1], np.empty(0, np.int64)
    for corners in seen[1:]:
        before, after = kept[-1].shared(corners)
        if len(before) < 2 * FEWEST_POINTS:
            break
        moved = np.linalg.norm(after.pixels - before.pixels, axis=1) > STILL
        if moved.mean() > 0.5:
            stuck = np.r_[stuck, after.ids[~moved]]
            kept.append(corners[~np.isin(corners.ids, stuck)])
    if len(kept) > 3 and _only_turns(kept, guess):
        return kept, _rotations(kept, guess)
    found = (step_between(*pair, guess) for pair in pairwise(kept))
    steps = [step for step in takewhile(lambda step: step is not None, found) if step is not None]
    kept = kept[: len(steps) + 1]
    return (kept, chain(kept, steps, guess)) if len(steps) >= 3 else None


def _only_turns(seen: list[Corners], guess: Calibration) -> bool:
    """Whether some focal length leaves no parallax. Free to travel, a fit would explain a wrong one by travelling."""
    for before, after in zip(seen[:-3:3], seen[3::3], strict=False):
        first, second = (to_rays(each.pixels, guess) for each in before.shared(after))
        if len(first) < FEWEST_POINTS:
            return False
        least = minimize_scalar(_parallax_under, bounds=np.log(ZOOMS[[0, -1]]), args=(first, second)).fun
        if least * guess.fx > NOISE:
            return False
    return True


def _parallax_under(log_zoom: float, first: np.ndarray, second: np.ndarray) -> float:
    zoom = np.exp(log_zoom)
    return zoom * parallax(first * (1, 1, zoom), second * (1, 1, zoom))


def _rotations(seen: list[Corners], guess: Calibration) -> Poses:
    """Poses with no travel at all, which bundle adjustment then keeps."""
    poses = np.tile(np.eye(4), (len(seen), 1, 1))
    for index, (before, after) in enumerate(pairwise(seen), 1):
        turn, _ = fit_rotation(*(to_rays(each.pixels, guess) for each in before.shared(after)))
        poses[index, :3, :3] = turn @ poses[index - 1, :3, :3]
    return poses
