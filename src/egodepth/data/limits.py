"""How large footage may be. Each limit is checked before the memory or the time is spent."""

from pathlib import Path

from egodepth.data.calibration import Size
from egodepth.data.footage import MAX_PIXELS
from egodepth.errors import UserError

MAX_IMAGE_GB = 1
MAX_VIDEO_GB = 2000
MAX_FRAMES = 5_000_000


class UnreadableError(UserError):
    """A file in which no frame can be found, as opposed to one that is past a limit."""


def check_pixels(path: Path, size: Size) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise too_many_pixels(path)


def too_many_pixels(path: Path) -> UserError:
    return UserError(f"{path} has over {MAX_PIXELS // 10**6} million pixels in a picture. Scale it down.")


def check_file(path: Path, gigabytes: int) -> None:
    """Reading a pipe or a device might never end."""
    if not path.is_file():
        raise UserError(f"{path} is missing, a broken link or no plain file. Replace it or move it away.")
    if path.stat().st_size > gigabytes * 10**9:
        raise UserError(f"{path} is over {gigabytes} GB, too large for its kind. Scale it down or cut it into parts.")
