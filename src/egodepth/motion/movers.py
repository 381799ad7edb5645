"""Vehicles and people that move. Their parallax is false, but they have the depth of the road at their feet."""

import cv2
import numpy as np
from jaxtyping import Float, Int

from egodepth.motion.ground import TALLEST, Mask
from egodepth.motion.sweep import WORST
from egodepth.motion.views import Map, Views

MOVING, SUSPECT, STILL = 9, 5, 4
"""The `unexplained_motion` of a mover, what will do where the sweep found nothing, and what noise alone can give."""
MEMORY = 0.6
"""The weight of the frames before, or after, against a frame's own evidence."""
RIM = 2
"""Pixels by which a mover's texture, and so its motion, spreads onto the background."""
SMALLEST = 30
"""In pixels."""
SHORTEST, USUAL_HEIGHT, OVERHANG = 0.4, 0.85, 0.18
"""Over the camera's height: what a shadow stays below, a car's roof, and a body's reach to the side of its foot."""


def unexplained_motion(views: Views, inverse_depths: list[Map]) -> list[Map]:
    """By how much free optical flow matches each pixel better than its depth does, averaged along its track."""
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    solver.setFinestScale(0)
    solver.setGradientDescentIterations(4)
    grid = np.dstack([*np.indices(views.textures[0].shape, np.float32)[::-1]])

    def pulled(picture: np.ndarray, flow: Float[np.ndarray, "h w 2"]) -> np.ndarray:
        return cv2.remap(picture, grid + flow, None, cv2.INTER_LINEAR)

    def blend(remembered: Map, own: Map) -> Map:
        return cv2.addWeighted(remembered, MEMORY, own, 1 - MEMORY, 0)

    flows, gains, result = [], [], list[Map]()
    for index, own in enumerate(views.textures):
        # The frame before sees all of this one, if the camera goes forwards.
        other = abs(index - 1)
        flows.append(solver.calc(own, views.textures[other], None))  # type: ignore[call-overload]
        across, down, _ = views.project(index, other, inverse_depths[index])
        rigid = cv2.remap(views.textures[other], across, down, cv2.INTER_LINEAR)
        free = pulled(views.textures[other], flows[-1])
        costs = (cv2.threshold(cv2.absdiff(each, own), WORST, 0, cv2.THRESH_TRUNC)[1] for each in (rigid, free))
        gains.append(np.subtract(*costs, dtype=np.float32) * (rigid > 0))
        result.append(blend(pulled(result[-1], flows[-1]), gains[-1]) if result else gains[-1])
    future = gains[-1]
    for index in reversed(range(len(gains) - 1)):
        backwards = flows[index + 1]
        future = blend(pulled(future, -pulled(backwards, -backwards)), gains[index])
        result[index] = (result[index] + future) / 2
    return [cv2.blur(each, (3, 3)) for each in result]


def stand_on_road(motion: Map, unknown: Mask, road: Map, matched: Map) -> Map:
    """The inverse depth of the movers that have ground under them; 0 elsewhere.

    `unknown` is where there is no hint, `road` the ground plane's inverse depth, and `matched` the sweep's.
    """
    slope = float(road[1, 0] - road[0, 0])
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(_shapes(motion, unknown), connectivity=4)
    result = np.zeros(road.shape, np.float32)
    for label in 1 + np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] >= SMALLEST):
        left, _, width = boxes[label, :3]
        span = np.s_[:, left : left + width]
        body = labels[span] == label
        sole = len(body) - 1 - body[::-1].argmax(0)
        foot = _ground_at(sole, road[span], matched[span], slope)
        np.maximum(result[span], _stand(body, unknown[span], sole, foot, slope), out=result[span])
    return cv2.erode(result, np.ones((1, 2 * RIM + 1), np.uint8))


def _shapes(motion: Map, unknown: Mask) -> np.ndarray:
    """Solid shapes, closed over their plain parts."""
    moving = (motion > MOVING) | (unknown & (cv2.blur(motion, (5, 5)) > SUSPECT))
    square = np.ones((3, 3), np.uint8)
    solid = cv2.morphologyEx(moving.astype(np.uint8), cv2.MORPH_OPEN, square)
    closed = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, np.ones((7, 5), np.uint8)) & (unknown | moving)
    return cv2.morphologyEx(closed, cv2.MORPH_OPEN, square)


def _ground_at(sole: Int[np.ndarray, " w"], road: Map, matched: Map, slope: float) -> Float[np.ndarray, " w"]:
    """The ground's inverse depth at each column's lowest row; 0 if what shows below it is not ground."""
    columns, last = np.arange(len(sole)), len(road) - 1
    below = np.minimum(sole + np.arange(2, 10)[:, None], last), columns
    excess = matched[below] - road[below]
    on_plane = ((np.abs(excess) < 0.15 * road[below]).sum(0) >= 3) | (sole >= last - 2)
    # A road that climbs or dips is off the plane, but recedes as the plane does.
    level = np.median(excess, 0)
    recedes = (np.ptp(excess, axis=0) < 3 * slope) & (np.abs(level) < 20 * slope)
    return (road[sole - RIM * (sole < last), columns] + level * ~on_plane) * (on_plane | recedes)


def _stand(body: Mask, unknown: Mask, sole: Int[np.ndarray, " w"], foot: Float[np.ndarray, " w"], slope: float) -> Map:
    """Each column takes the nearest foot within its reach. The camera's height is `foot / slope` pixels there."""
    rows, columns, top = np.arange(len(body))[:, None], np.arange(len(sole)), body.argmax(0)
    upright = (foot > 5 * slope) & ((sole - top) * slope > SHORTEST * foot)
    if upright.sum() < 3:
        return np.zeros(body.shape, np.float32)
    reach = upright & (np.abs(columns[:, None] - columns) * slope <= OVERHANG * foot)
    nearest = np.where(reach, foot, 0).argmax(1)
    # The very nearest feet are mostly a shadow that falls towards the camera.
    near = np.clip(foot[nearest], slope, np.quantile(foot[upright], 0.75))
    height = (sole[nearest] - rows) * slope / near
    tall = reach.any(1) & (height[top, columns] > SHORTEST)
    # Motion shows little of a body near the horizon, where the background hardly moves either: go on up its hole.
    beyond = np.logical_or.accumulate(((rows < top) & ~unknown)[::-1])[::-1]
    inside = ((rows > top) & (height < TALLEST)) | (~beyond & (height < USUAL_HEIGHT))
    return near * (inside & tall & (rows <= sole) & (body | unknown))
