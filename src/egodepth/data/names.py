"""Output names that no two footages share."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from egodepth.data.footage import Footage
from egodepth.data.images import Images


def separate_names(footages: Sequence[Footage]) -> None:
    """Footages whose names would meet are named by their paths from the folder that holds them all."""
    for group in _clashes(footages):
        paths = [footage.path.resolve() for footage in group]
        common = os.path.commonpath([path.parent for path in paths])
        if not any(isinstance(footage, Images) for footage in group) and len({path.parent for path in paths}) == 1:
            continue  # Videos side by side, which only their suffixes tell apart.
        for footage, path in zip(group, paths, strict=True):
            footage.prefix = (path if isinstance(footage, Images) else path.with_suffix("")).relative_to(common)
    while clashes := _clashes(footages):
        for count, footage in enumerate(clashes[0], 1):
            mark = count if isinstance(footage, Images) else footage.path.suffix[1:] or count
            twins = sum(other.path.suffix.casefold() == footage.path.suffix.casefold() for other in clashes[0]) > 1
            footage.prefix = PurePath(f"{footage.prefix}_{count if twins else mark}")


def _clashes(footages: Sequence[Footage]) -> list[list[Footage]]:
    """Footages that claim one folder, or one name at the top. Letter case does not tell names apart on many disks."""
    claims: dict[str, list[Footage]] = defaultdict(list)
    for footage in footages:
        at_top = isinstance(footage, Images) and not footage.prefix.parts
        for claim in footage.stems if isinstance(footage, Images) and at_top else [f"{footage.prefix}/"]:
            claims[claim.casefold()].append(footage)
    groups = {tuple(map(id, group)): group for group in claims.values() if len(group) > 1}
    return list(groups.values())
