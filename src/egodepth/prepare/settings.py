from pathlib import Path

from pydantic import Field

from egodepth.motion.keyframes import PARALLAX
from egodepth.settings import Settings


class PrepareSettings(Settings):
    faithful: bool = False
    """The papers' way: adjacent frames as they come, with no keyframes, poses or hints."""
    parallax: float = Field(PARALLAX, gt=0, le=0.1)
    """Radians between keyframes, with rotation taken out."""
    mask: Path | None = None
    """A picture that is black where the frames are to be left out. It replaces what is found fixed in the frame."""
    cache_gb: float = Field(20, gt=0)
    """The most that the cache of prepared footage may hold."""
