"""What `train`, `search` and `study` are asked in common: footage, and wishes for a recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from egodepth.data.footage import Footage
from egodepth.data.inputs import Selection, open_inputs
from egodepth.errors import UserError
from egodepth.training.resolve import Tree, merge, nest
from egodepth.training.run import read_recipe

AnyPath = str | PathLike[str]
SETTING_OF = {"camera_height": "metres.camera_height", "speed": "metres.speed", "mask": "prepare.mask"}


@dataclass(frozen=True)
class Request:
    inputs: list[Path]
    selection: Selection
    wishes: Tree

    @staticmethod
    def of(
        inputs: AnyPath | Sequence[AnyPath],
        config: AnyPath | None,
        settings: Mapping[str, Any] | None,
        options: Mapping[str, Any],
    ) -> Request:
        given = {SETTING_OF.get(name, name): value for name, value in options.items() if value is not None}
        selection = Selection(**{name: given.pop(name) for name in given.keys() & Selection.model_fields.keys()})
        if isinstance(given.get("schedule"), PathLike):
            given["schedule"] = str(given["schedule"])
        wishes = merge(read_recipe(Path(config)) if config else {}, nest(given), nest(settings or {}))
        paths = [inputs] if isinstance(inputs, str | PathLike) else inputs
        return Request([Path(path) for path in paths], selection, wishes)

    def footages(self) -> list[Footage]:
        return open_inputs(self.inputs, self.selection)

    def other(self, path: AnyPath | None) -> list[Footage]:
        """The whole of another input from the same camera, such as --val."""
        selection = Selection(root=self.selection.root, camera=self.selection.camera, fov=self.selection.fov)
        return open_inputs([Path(path)], selection, "test") if path else []


def check_mode(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise UserError("--resume continues what is there and --overwrite replaces it. Give one of them.")
