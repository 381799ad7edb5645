"""Depth hints for a shot: matched, checked against each other, mended where things move, and put in one scale."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from egodepth.motion.corners import to_grey
from egodepth.motion.ground import CAMERA_HEIGHT, Mask, bare_road, fit_ground, steady, unsupported
from egodepth.motion.movers import STILL, stand_on_road, unexplained_motion
from egodepth.motion.near import carried_over, roughly_matched
from egodepth.motion.sky import find_sky
from egodepth.motion.sweep import Ladder, Match, sweep
from egodepth.motion.views import Map, Plane, Views

FARTHEST = 0.08
"""The inverse depth of the sky: some 200 m from a car."""
USUAL_DEPTH = 0.8
"""The median depth of a shot with no ground."""
LEAST_COVERAGE = 0.15
"""A frame with matches on a smaller share of its pixels probably has a wrong pose, and gets no hints."""
LEAST_CONFIRMED = 0.35
"""Nor does a shot with matches on a smaller share of its edges. True poses give 0.5 to 0.8."""
MARGIN = 3
"""The least `Match.margin` that says something about depth."""
WORST_COST = 30
AGREEMENT = 0.04
"""How far two views' depths of one point may differ."""
WITNESSES = (0.07, 0.2)
"""Baselines, as shares of the usual depth, of the views that check a depth."""
NEAR = 1.5
"""The inverse depth, over the usual one, from which a surface is remembered for the next frame."""


@dataclass(frozen=True)
class Hints:
    inverse_depth: Float[np.ndarray, "frames h w"]
    """0 where there is no hint."""
    scale: Float[np.ndarray, " frames"]
    """What turns the views' lengths around each frame into the hints' unit."""
    grounded: bool
    """Whether that unit comes from the camera's height."""


def make_hints(
    views: Views, colours: list[UInt8[np.ndarray, "h w 3"]], corners: list[np.ndarray], usable: Mask | None = None
) -> Hints:
    """`colours` are the frames at the views' size, and `corners` the inverse depths of each frame's corners.

    Pixels that are not `usable` get no hints, and have no say in the ground.
    """
    frames = range(len(colours))
    usual = [float(np.median(each)) for each in corners]
    matches = [sweep(views, index, Ladder.around(corners[index])) for index in frames]
    fixed = np.zeros(colours[0].shape[:2], bool) if usable is None else ~usable
    trusted = [
        _cross_check(views, at, matches, usual[at]) * (_is_clear(matches[at], usual[at]) & ~fixed) for at in frames
    ]
    edges = [_edges(rgb) & ~fixed for rgb in colours]
    confirmed = [(trusted[at][edges[at]] > 0).sum() / (edges[at].sum() + 1) for at in frames]
    if np.median(confirmed) < LEAST_CONFIRMED:
        trusted = [np.zeros_like(each) for each in trusted]
    # A car that keeps pace seems far away, and can fill enough of the lane to outvote the road.
    grounds = steady([fit_ground(views, at, trusted[at] * (trusted[at] > 0.3 * usual[at])) for at in frames])
    if grounds is None:
        found = [np.median(each[each > 0]) for each in trusted if each.any()]
        scale = np.full(len(frames), USUAL_DEPTH * np.median(found or usual))
    else:
        scale = CAMERA_HEIGHT * np.linalg.norm(grounds, axis=1)
        # Nothing that stands still is under the road, however well it matches there.
        still = [np.maximum(matches[at].inverse_depth, views.on_plane(grounds[at])) for at in frames]
        motions = unexplained_motion(views, still)

    before = np.zeros(fixed.shape, np.float32)
    hints = np.zeros((len(frames), *fixed.shape), np.float16)
    for index, (match, hint, rgb) in enumerate(zip(matches, trusted, colours, strict=True)):
        nearness = match.inverse_depth / usual[index]
        down: Plane = np.array([0, 1, 0]) if grounds is None else grounds[index] / np.linalg.norm(grounds[index])
        elevation = -views.on_plane(down)
        sky, maybe_sky = find_sky(rgb, elevation, nearness)
        # Well below the horizon, what has no parallax is on the lens or travels with it.
        hint[maybe_sky | ((nearness < 0.1) & (elevation < -0.1))] = 0
        earlier, before = before, np.zeros_like(before)
        if np.count_nonzero(hint) <= LEAST_COVERAGE * np.count_nonzero(~maybe_sky & ~fixed):
            continue
        if grounds is not None:
            road, motion = views.on_plane(grounds[index]), motions[index]
            doubtful = (hint == 0) & ~maybe_sky & ~fixed & (cv2.blur(motion, (5, 5)) < STILL)
            rough, carried = roughly_matched(views, index, matches), carried_over(views, index, earlier)
            hint = np.where(doubtful & (rough > np.maximum(1.15 * road, 0.8 * usual[index])), rough, hint)
            hint[unsupported(views, grounds[index], match.inverse_depth, edges[index])] = 0
            bare = (hint == 0) & bare_road(views, index, grounds[index], match, edges[index])
            hint = np.where(bare, road, hint) * ~fixed
            standing = stand_on_road(motion, hint == 0, road, match.inverse_depth)
            hint = np.where(doubtful & ~bare & (carried > 1.15 * np.maximum(road, hint)), carried, hint)
            before = hint * ((hint > NEAR * usual[index]) & (standing == 0))
            hint = np.where(standing > 0, standing, hint)
        hint = np.where(hint > 0, np.maximum(hint / float(scale[index]), FARTHEST), 0)
        hint[sky & ~fixed] = FARTHEST
        hints[index] = hint
    return Hints(hints, scale, grounds is not None)


def _edges(rgb: UInt8[np.ndarray, "h w 3"]) -> Mask:
    """Where there is contrast that noise and compression can't explain."""
    return cv2.morphologyEx(to_grey(rgb), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > 20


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


def _is_clear(match: Match, usual: float) -> Mask:
    """Good, unambiguous matches, but for the rims of near things, whose depth spreads onto the background."""
    rim = match.inverse_depth > 1.2 * cv2.erode(match.inverse_depth, np.ones((3, 3), np.uint8)) + 0.05 * usual
    return (cv2.blur(match.margin, (3, 3)) > MARGIN) & (cv2.blur(match.cost, (5, 5)) < WORST_COST) & ~rim
