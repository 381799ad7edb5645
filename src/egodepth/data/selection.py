"""Which part of the inputs to take, and through which camera."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from pydantic import PositiveInt, model_validator

from egodepth.errors import UserError
from egodepth.settings import Settings

SLACK = 1e-6
"""Seconds. A frame at 0.3 s may be stored as 0.29999999."""


class Selection(Settings):
    root: Path | None = None
    """Where a split list's paths start; by default, its own folder."""
    split: str | None = None
    start: float | None = None
    end: float | None = None
    every: PositiveInt = 1
    camera: Path | None = None
    fov: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _finite(cls, values: Any) -> Any:
        for name, value in values.items() if isinstance(values, dict) else ():
            if isinstance(value, float) and not math.isfinite(value):
                raise UserError(f"--{name} is {value}. Give it a finite number.")
        return values

    @model_validator(mode="after")
    def _consistent(self) -> Selection:
        if self.camera is not None and self.fov is not None:
            raise UserError("--camera and --fov both describe the camera. Give only one of them.")
        if self.start is not None and self.start < 0:
            raise UserError(f"--start {self.start:g} is negative. Give the seconds since the first frame.")
        if self.end is not None and self.end <= (self.start or 0):
            raise UserError(f"--end {self.end:g} is not after the start. Both are seconds since the first frame.")
        return self

    @property
    def timed(self) -> bool:
        return self.start is not None or self.end is not None

    def pick(self, seconds: Float[np.ndarray, " n"]) -> Int[np.ndarray, " m"]:
        """Which of the frames at these times are taken."""
        end = math.inf if self.end is None else self.end
        return np.flatnonzero((seconds + SLACK >= (self.start or 0)) & (seconds + SLACK < end))[:: self.every]
