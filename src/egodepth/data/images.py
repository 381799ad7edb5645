"""Still images, and folders of them."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from operator import attrgetter
from pathlib import Path, PurePath

import numpy as np
from jaxtyping import Float, UInt8
from natsort import natsort_keygen, ns
from PIL import ExifTags, Image

from egodepth.data.calibration import Size
from egodepth.data.footage import Footage, Frame
from egodepth.data.limits import MAX_IMAGE_GB, check_file, check_pixels, too_many_pixels
from egodepth.data.selection import Selection
from egodepth.errors import UserError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
"""Pillow tries no others: some of its readers start other programs."""
UNREAD_SUFFIXES = frozenset({".heic", ".heif", ".avif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".exr"})
"""Pictures that we can't read. FFmpeg would take a HEIC for a video, and give one tile of it."""
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What undoes each EXIF orientation."""
FOLDER_RATE = 10.0
"""Frames a second, where nothing tells."""
READ_WHOLE_BYTES = 64 * 2**20
SAMPLED_FILES = 8

_natural = natsort_keygen(alg=ns.IGNORECASE)


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """frame2 before frame10, and 1.25 before 1.5. Ties go by the exact name, never by the file system."""

    def key(path: Path) -> tuple[object, str]:
        is_time = re.fullmatch(r"[0-9]+\.[0-9]+", path.stem)
        return ("", Decimal(path.stem)) if is_time else _natural(path.stem), path.name

    return sorted(paths, key=key)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    check_file(path, MAX_IMAGE_GB)
    try:
        with Image.open(path, formats=FORMATS) as image:
            check_pixels(path, image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise too_many_pixels(path) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"Can't read the image {path}: {error}. Replace it or move it away.") from error


def _orientation(image: Image.Image) -> int:
    """As the header states it, since PNG's own `getexif` would decode the pixels. Pillow turns a TIFF by itself."""
    return 1 if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def _turned(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation in (5, 6, 7, 8) else size


def image_size(path: Path) -> Size:
    with open_image(path) as image:
        return _turned(image.size, _orientation(image))


def read_image(path: Path, size: Size | None = None) -> UInt8[np.ndarray, "h w 3"]:
    """The upright picture in 8-bit colour. A JPEG is decoded no larger than `size` needs."""
    with open_image(path) as file:
        if file.mode == "F":
            raise UserError(f"{path} holds floating-point values, which state no white. Save it with 8 or 16 bits.")
        orientation = _orientation(file)
        stored = _turned(size, orientation) if size else None
        reduced = file.draft("RGB", stored) if stored else None
        file.load()
        image = Image.fromarray((np.asarray(file) >> 8).astype(np.uint8)) if file.mode.startswith("I") else file
        if image.mode != "RGB":
            image.info.pop("transparency", None)
            image = image.convert("RGB")
        if stored:
            # The box leaves out the padding of a reduced JPEG, which would shift the picture.
            image = image.resize(stored, Image.Resampling.BICUBIC, box=reduced[1] if reduced else None)
        return np.array(image.transpose(UPRIGHT[orientation]) if orientation in UPRIGHT else image)


def _distinct_stems(files: Sequence[Path]) -> list[str]:
    """a.jpg and a.png become a_jpg and a_png. Letter case does not tell names apart, as on many disks."""
    uses = Counter(file.stem.casefold() for file in files)
    taken = set(uses)
    stems = []
    for file in files:
        stem = file.stem
        if uses[stem.casefold()] > 1:
            while stem.casefold() in taken:
                stem += "_" + file.suffix[1:]
            taken.add(stem.casefold())
        stems.append(stem)
    return stems


class Images(Footage):
    """Image files of one folder, in order."""

    def __init__(
        self,
        folder: Path,
        files: Sequence[Path],
        numbers: Sequence[int] | None = None,
        seconds: Float[np.ndarray, " n"] | None = None,
    ) -> None:
        self.path = folder
        self.files = list(files)
        self.stems = _distinct_stems(files)
        self.numbers = np.arange(len(files)) if numbers is None else np.array(numbers)
        self.seconds = self.numbers / FOLDER_RATE if seconds is None else seconds
        self.size = image_size(files[0])

    def select(self, selection: Selection) -> None:
        """Drops the frames that are not selected. Of a split list, only the listed frames are thinned."""
        if self.listed is not None:
            self.listed = tuple(self.listed[index] for index in selection.pick(self.seconds[list(self.listed)]))
            return
        kept = selection.pick(self.seconds)
        self.files, self.stems = [self.files[index] for index in kept], [self.stems[index] for index in kept]
        self.numbers, self.seconds = self.numbers[kept], self.seconds[kept]

    def __len__(self) -> int:
        return len(self.files)

    def number(self, position: int) -> int:
        return int(self.numbers[position])

    def name(self, position: int) -> PurePath:
        return self.prefix / self.stems[position]

    def read(self, positions: Iterable[int] | None = None, size: Size | None = None) -> Iterator[Frame]:
        for position in range(len(self)) if positions is None else map(int, positions):
            rgb = read_image(self.files[position], size)
            yield Frame(position, float(self.seconds[position]), self.name(position), rgb)

    def times(self) -> Float[np.ndarray, " n"]:
        return self.seconds

    def equivalent_focal(self) -> float | None:
        with open_image(self.files[0]) as image:
            stated = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        return float(stated) if isinstance(stated, int) else None

    def fingerprint(self) -> str:
        return self._digest(attrgetter("st_size", "st_ino", "st_mtime_ns", "st_ctime_ns"))

    def identity(self) -> str:
        return self._digest(attrgetter("st_size"))

    def _digest(self, marks: Callable[[os.stat_result], object]) -> str:
        """Of every byte, up to a size. Past it: of a few files, and of every file's `marks`.

        Short of reading everything, only the marks that a write leaves can show every edit, and a copy has its own.
        """
        digest = hashlib.sha256(self.seconds.tobytes())
        stats = [file.stat() for file in self.files]
        files = self.files
        if sum(stat.st_size for stat in stats) > READ_WHOLE_BYTES:
            digest.update(repr([marks(stat) for stat in stats]).encode())
            files = files[:: -(-len(files) // SAMPLED_FILES)]
        for file in files:
            check_file(file, MAX_IMAGE_GB)
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        return digest.hexdigest()
