"""What the cache of prepared footage holds."""

from typing import Any

from egodepth.data.cache import Cache


def cache(clear: bool = False) -> dict[str, Any]:
    """Its folder and size. With `clear`, after deleting every entry that no running command uses."""
    store = Cache()
    before = store.usage()
    if clear:
        store.shrink(0)
    after = store.usage() if clear else before
    freed = max(0, before.bytes - after.bytes)
    return {"folder": str(after.folder), "entries": after.entries, "bytes": after.bytes, "freed_bytes": freed}
