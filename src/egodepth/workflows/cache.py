"""What the cache holds: prepared footage, downloaded split lists and compiled code."""

import re
from pathlib import Path
from typing import Any

from egodepth.data.cache import Cache
from egodepth.data.published import SHA256
from egodepth.files import cache_root

COMPILER_FOLDER = re.compile(r"[a-z2-7]{2}|fxgraph|aotautograd|triton|locks|cache|precompiled_headers")
"""The folders that torch.compile makes. EGODEPTH_CACHE may name a folder that holds the user's own files too."""


def cache(clear: bool = False) -> dict[str, Any]:
    """Its folder and size. With `clear`, after deleting all but the prepared footage that a running command uses."""
    store = Cache()
    before = _sizes(store)
    if clear:
        store.shrink(0)
        for path in _splits() + _compiled():
            path.unlink(missing_ok=True)
    parts = _sizes(store) if clear else before
    held, freed = sum(parts.values()), max(0, sum(before.values()) - sum(parts.values()))
    entries = store.usage().entries
    return {"folder": str(cache_root()), "entries": entries, "bytes": held, "parts": parts, "freed_bytes": freed}


def _sizes(store: Cache) -> dict[str, int]:
    splits, compiled = (sum(path.stat().st_size for path in paths) for paths in (_splits(), _compiled()))
    return {"prepared": store.usage().bytes, "splits": splits, "compiled": compiled}


def _splits() -> list[Path]:
    return [path for name in SHA256 if (path := cache_root() / "splits" / name).is_file()]


def _compiled() -> list[Path]:
    folders = (path for path in cache_root().glob("compiled/*") if COMPILER_FOLDER.fullmatch(path.name))
    return [path for folder in folders if not folder.is_symlink() for path in folder.rglob("*") if path.is_file()]
