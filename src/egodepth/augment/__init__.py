"""Augmentation ops, policies and schedules."""

from egodepth.augment.batches import as_clips
from egodepth.augment.loading import load_schedule, schedule_names
from egodepth.augment.ops import OP_SETS, OPS
from egodepth.augment.policy import Policy, Slot, Step
from egodepth.augment.schedule import Schedule, Segment

__all__ = [
    "OPS",
    "OP_SETS",
    "Policy",
    "Schedule",
    "Segment",
    "Slot",
    "Step",
    "as_clips",
    "load_schedule",
    "schedule_names",
]
