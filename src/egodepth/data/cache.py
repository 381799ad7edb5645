"""Arrays on disk that are costly to make: named by their content, memory-mapped, and shared between commands."""

import hashlib
import json
import re
import time
import uuid
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from egodepth.errors import UserError
from egodepth.files import atomic, cache_root

Arrays = Mapping[str, np.ndarray]

ENTRY = re.compile(r"[0-9a-f]{32}\.entry")
PARTIAL = re.compile(rf"\.partial-\d+-{ENTRY.pattern}")
LEASE = re.compile(r"[0-9a-f]{32}\.lease")
ABANDONED_SECONDS = 600
"""A half-written entry this old was left by a command that was killed."""


def key_of(*parts: Any) -> str:
    """A name for the content that these JSON values determine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Entry:
    path: Path

    def open(self) -> Any:
        """A context in which `get_tensor(name)` and `get_slice(name)[rows]` read from a memory map."""
        return safe_open(self.path, "numpy")

    def is_sound(self) -> bool:
        try:
            with self.open() as file:
                names = file.keys()
                return file.metadata() == {name: _checksum(file.get_tensor(name)) for name in names}
        except OSError, SafetensorError:
            return False


@dataclass(frozen=True)
class Usage:
    folder: Path
    entries: int
    bytes: int


class Cache:
    """Every entry that this object fetches is safe from eviction, by any process, for as long as the object lives."""

    def __init__(self, limit_bytes: float = float("inf")) -> None:
        self.folder, self.limit_bytes = cache_root() / "prepared", limit_bytes
        self._held: dict[str, int] = {}
        # The lease lists the entries in use. Its lock dies with the process, so a crash leaves nothing pinned.
        self._lease = self.folder / "locks" / f"{uuid.uuid4().hex}.lease"
        alive = FileLock(self._lease.with_suffix(".lock"), thread_local=False)
        with self._writing():
            self._lease.parent.mkdir(parents=True, exist_ok=True)
            alive.acquire()
        weakref.finalize(self, _end_lease, self._lease, alive)

    @property
    def held_bytes(self) -> int:
        return sum(self._held.copy().values())

    def has(self, key: str) -> bool:
        return (self.folder / f"{key}.entry").exists()

    def fetch(self, key: str, build: Callable[[], Arrays]) -> Entry:
        """The entry, built first if it is missing or damaged. `build` must not fetch."""
        entry = Entry(self.folder / f"{key}.entry")
        with self._writing(), self._lock("all"), self._lease.open("a") as lease:
            lease.write(f"{entry.path.name}\n")
        with self._lock(key[:2]):
            if not entry.is_sound():
                arrays = {name: np.ascontiguousarray(array) for name, array in build().items()}
                # Not `save_file`, which writes under a random name that would outlast a kill.
                with self._writing(), atomic(entry.path) as scratch:
                    scratch.write_bytes(save(arrays, {name: _checksum(array) for name, array in arrays.items()}))
                self.shrink(self.limit_bytes)
        entry.path.touch()
        self._held[key] = entry.path.stat().st_size
        return entry

    def usage(self) -> Usage:
        with self._lock("all"):
            sizes = [path.stat().st_size for path in self._named(ENTRY, self.folder)]
        return Usage(self.folder, len(sizes), sum(sizes))

    def shrink(self, limit_bytes: float) -> None:
        """Deletes the least recently used entries until the rest fit, but none that is in use."""
        with self._lock("all"):
            for path in self._named(PARTIAL, self.folder):
                with suppress(FileNotFoundError):
                    if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                        path.unlink()
            entries = [(path.stat(), path) for path in self._named(ENTRY, self.folder)]
            excess = sum(status.st_size for status, _ in entries) - limit_bytes
            in_use = self._in_use() if excess >= 0 else set()
            for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime_ns):
                if excess >= 0 and path.name not in in_use:
                    path.unlink()
                    excess -= status.st_size

    def _in_use(self) -> set[str]:
        names: set[str] = set()
        for lease in self._named(LEASE, self.folder / "locks"):
            alive = FileLock(lease.with_suffix(".lock"))
            try:
                alive.acquire(blocking=False)
            except Timeout:
                with suppress(FileNotFoundError):
                    names.update(lease.read_text().split())
            else:
                _end_lease(lease, alive)
        return names

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"Can't write to the cache {self.folder.parent}: {error.strerror}. Make room there, as by "
                "`egodepth cache --clear`, or name another folder in EGODEPTH_CACHE."
            ) from error

    def _lock(self, name: str) -> FileLock:
        return FileLock(self.folder / "locks" / f"{name}.lock")

    @staticmethod
    def _named(pattern: re.Pattern[str], folder: Path) -> list[Path]:
        return [path for path in folder.iterdir() if pattern.fullmatch(path.name)]


def _end_lease(lease: Path, alive: FileLock) -> None:
    alive.release()
    lease.unlink(missing_ok=True)
    Path(alive.lock_file).unlink(missing_ok=True)


def _checksum(array: np.ndarray) -> str:
    return f"{array.dtype} {array.shape} {zlib.crc32(array.data)}"
