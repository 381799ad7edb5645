"""Depth hints for a shot: matched, checked against each other, cleared of what moves, and put in one scale."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from egodepth.motion.ground import CAMERA_HEIGHT, fit_ground, steady, unsupported
from egodepth.motion.sky import find_sky
from egodepth.motion.sweep import Ladder, Match, sweep
from egodepth.motion.views import Map, Plane, Views

FARTHEST = 0.08
"""The inverse depth of the sky: some 200 m from a car."""
USUAL_DEPTH = 0.8
"""The median depth of a shot with no ground."""
MARGIN = 3
"""The least `Match.margin` that says something about depth."""
WORST_COST = 30
AGREEMENT = 0.04
"""How far two views' depths of one point may differ."""
WITNESSES = (0.07, 0.2)
"""Baselines, as shares of the usual depth, of the views that check a depth."""


@dataclass(frozen=True)
class Hints:
    inverse_depth: Float[np.ndarray, "frames h w"]
    """0 where there is no hint."""
    scale: Float[np.ndarray, " frames"]
    """What turns the views' lengths around each frame into the hints' unit."""
    grounded: bool
    """Whether that unit comes from the camera's height."""


def make_hints(views: Views, colours: list[UInt8[np.ndarray, "h w 3"]], corners: list[np.ndarray]) -> Hints:
    """`colours` are the frames at the views' size, and `corners` the inverse depths of each frame's corners."""
    frames = range(len(colours))
    usual = [float(np.median(each)) for each in corners]
    matches = [sweep(views, index, Ladder.around(corners[index])) for index in frames]
    agreed = [_cross_check(views, index, matches, usual[index]) for index in frames]
    clear = [(cv2.blur(m.margin, (3, 3)) > MARGIN) & (cv2.blur(m.cost, (5, 5)) < WORST_COST) for m in matches]
    grounds = steady([fit_ground(views, index, agreed[index] * clear[index]) for index in frames])
    if grounds is None:
        found = [np.median(each[each > 0]) for each in agreed if each.any()]
        scale = np.full(len(frames), USUAL_DEPTH * np.median(found or usual))
    else:
        scale = CAMERA_HEIGHT * np.linalg.norm(grounds, axis=1)

    hints = np.zeros((len(frames), *agreed[0].shape), np.float16)
    for index in frames:
        matched, hint = matches[index].inverse_depth, agreed[index] * clear[index]
        down: Plane = np.array([0, 1, 0]) if grounds is None else grounds[index] / np.linalg.norm(grounds[index])
        if grounds is not None:
            road = views.on_plane(grounds[index])
            # Bare asphalt says little of its depth, but what it says agrees with the plane.
            hint = np.where(
                (hint == 0) & (np.abs(matched - road) < 0.08 * road) & (matches[index].cost < WORST_COST), road, hint
            )
            hint[unsupported(views, grounds[index], matched)] = 0
        hint = np.where(hint > 0, np.maximum(hint / scale[index], FARTHEST), 0)
        sky, maybe_sky = find_sky(colours[index], -views.on_plane(down), matched / usual[index])
        hint[maybe_sky] = 0
        hint[sky] = FARTHEST
        hints[index] = hint
    return Hints(hints, scale, grounds is not None)


def _cross_check(views: Views, target: int, matches: list[Match], usual: float) -> Map:
    """The mean of the views that agree with the target on a pixel's inverse depth; 0 where too few do."""
    own = matches[target].inverse_depth
    total, votes, seen = own.copy(), np.zeros_like(own), np.zeros_like(own)
    tolerance = AGREEMENT * (own + 0.25 * usual)
    for source in np.unique(views.sides(target, np.array(WITNESSES) / usual)):
        across, down, ratio = views.project(target, source, own)
        theirs = cv2.remap(matches[source].inverse_depth, across, down, cv2.INTER_LINEAR, borderValue=(-1e9,)) * ratio
        agrees = np.abs(theirs - own) < tolerance
        total += theirs * agrees
        votes += agrees
        seen += theirs >= 0
    return (total / (votes + 1) + 1e-6 * usual) * (votes >= np.maximum(1, 0.5 * seen))
