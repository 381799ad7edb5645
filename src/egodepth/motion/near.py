"""Depth for near things, which the sweep finds hard. A hole there would be learned as the background."""

import cv2
import numpy as np

from egodepth.motion.sweep import Match
from egodepth.motion.views import Map, Views

ROUGH_AGREEMENT = 0.15
"""How far two neighbouring views' depths may differ."""
ROUGH_MARGIN, ROUGH_COST = 1, 40
"""The least `Match.margin` and the worst `Match.cost`, averaged over a patch."""


def roughly_matched(views: Views, target: int, matches: list[Match]) -> Map:
    """Patches whose smoothed depth the frame before roughly confirms; 0 elsewhere.

    Paint and glass close by change too much between views for a strict check.
    """
    source, match = abs(target - 1), matches[target]
    own = cv2.medianBlur(match.inverse_depth, 5)
    across, down, ratio = views.project(target, source, own)
    theirs = cv2.remap(cv2.medianBlur(matches[source].inverse_depth, 5), across, down, cv2.INTER_LINEAR) * ratio
    matched = (cv2.blur(match.margin, (9, 9)) > ROUGH_MARGIN) & (cv2.blur(match.cost, (9, 9)) < ROUGH_COST)
    inside = own < 1.2 * cv2.erode(own, np.ones((5, 5), np.uint8))
    change = cv2.absdiff(views.textures[target], views.textures[source])
    on_lens = cv2.blur(change, (5, 5)) < cv2.blur(match.cost, (5, 5))
    good = matched & inside & ~on_lens & (np.abs(theirs - own) < ROUGH_AGREEMENT * own)
    return (own + theirs) / 2 * cv2.morphologyEx(good.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))


def carried_over(views: Views, target: int, before: Map) -> Map:
    """The inverse depths of the frame before, as the target sees them; 0 elsewhere.

    A car that is too close to match was matched a moment ago.
    """
    across, down, ratio = views.project(max(0, target - 1), target, before)
    (height, width), rows, columns = before.shape, np.rint(down), np.rint(across)
    seen = (before > 0) & (ratio > 0.5) & (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    result = np.zeros(before.size, np.float32)
    np.maximum.at(result, (rows[seen] * width + columns[seen]).astype(np.intp), before[seen] / ratio[seen])
    # Closing mends the cracks that growth opens. Errors at an outline would grow too, so each step wears it away.
    closed = cv2.morphologyEx(result.reshape(before.shape), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    return closed * (closed < 1.2 * cv2.erode(closed, np.ones((3, 3), np.uint8)))
