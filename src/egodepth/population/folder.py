"""A search's folder: the winner as a run, the history, and the members' weights while the search lasts."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from egodepth.training.history import FILE_NAME
from egodepth.training.run import Run


class SearchFolder(Run):
    @property
    def history(self) -> Path:
        return self.folder / FILE_NAME

    @property
    def scratch(self) -> Path:
        """Ray's own files. A search never reads an earlier one's, which are pickles."""
        return self.checkpoints / ".ray"

    def weights(self, lap: str) -> Path:
        return self.checkpoints / f"lap-{lap}.safetensors"

    def all_weights(self) -> list[Path]:
        return list(self.checkpoints.glob("lap-*.safetensors"))

    def contents(self) -> list[Path]:
        # The history goes first, so that a half-cleared folder is never taken for a search to resume.
        return [*filter(Path.exists, [self.history]), *self.all_weights(), *super().contents()]

    def tidy(self, needed: Iterable[str] = ()) -> None:
        """Deletes Ray's files, and all weights but those of these laps."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        for path in set(self.all_weights()) - set(map(self.weights, needed)):
            path.unlink()
