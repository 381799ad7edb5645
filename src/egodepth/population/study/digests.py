"""Digests by which a study knows its footage and recipes again, to resume or reuse their runs."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from egodepth.data.cache import key_of
from egodepth.data.footage import Footage
from egodepth.errors import UserError
from egodepth.model.file import model_file
from egodepth.population.study.folder import StudyFolder
from egodepth.training.recipe import BUDGETS, Recipe

INCIDENTAL = {"seed", "schedule", "checkpoint_seconds", "compile", "report", "tensorboard", *BUDGETS}


def identity(footages: Sequence[Footage]) -> str:
    return key_of([[each.identity(), each.listed, str(each.calibration)] for each in footages])


def essence(recipe: Recipe) -> str:
    """A digest of what sets a recipe's result apart, but for its seed, schedule and budget.

    Defaults are left out, so that a release with a new setting still resumes and reuses earlier runs.
    """
    tree = recipe.model_dump(mode="json", exclude_defaults=True, exclude=INCIDENTAL)
    tree["prepare"] = {name: value for name, value in tree.get("prepare", {}).items() if name != "cache_gb"}
    for name in tree.keys() & {"init", "teacher"}:
        with model_file(Path(tree[name])).open("rb") as file:
            tree[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return key_of(tree)


def check_pledges(before: Mapping[str, str], now: Mapping[str, str], folder: StudyFolder) -> None:
    """Rows may come and go, and a pose test may come."""
    for name, digest in before.items():
        if now.get(name, None if name == "the pose test" else digest) != digest:
            raise UserError(
                f"{name.replace('the', 'The', 1)} is not as it was when {folder.folder} was started. "
                "Resume it as it was, or start again with --overwrite."
            )
