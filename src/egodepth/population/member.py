"""A member of the population, as Ray Tune sees it.

Its Ray checkpoint is only the name of its last lap. The weights lie in the search's folder under that name, so a copy
takes weights, optimiser and ancestry together, and Ray never deletes what another member still needs.
"""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune

from egodepth.errors import UserError
from egodepth.population.folder import SearchFolder
from egodepth.population.laps import Runner
from egodepth.population.nodes import Share
from egodepth.training.history import START, History, Lap, read_history
from egodepth.training.material import Material
from egodepth.training.recipe import Recipe

FAILED = 1e9
"""The score that Ray is given for a failed lap. It would never replace a member whose score is NaN."""
ATTEMPTS = 2
"""A lap whose process dies this many times has failed."""


@dataclass(frozen=True)
class Brief:
    recipe: Recipe
    material: Material
    folder: SearchFolder
    share: Share


class Member(tune.Trainable):
    """Its config holds a `policy`, and for a resumed search the lap to `recall`. Its trial's name is its number."""

    def setup(self, config: dict[str, Any], brief: Brief) -> None:  # type: ignore[override]
        self.brief = brief
        self.runner: Runner | None = None
        self.last: str | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.last = None
        return True

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        Path(checkpoint_dir, "lap").write_text(self.last or START)

    def load_checkpoint(self, checkpoint: Any) -> None:
        self.last = Path(checkpoint, "lap").read_text()

    def step(self) -> dict[str, Any]:
        history, seat = read_history(self.brief.folder.folder), self.config["seat"]
        # A resumed search reports its last round again, so that Ray exploits and explores as it would have then.
        recalled = self.last is None and seat["recall"]
        lap = history.named(recalled) if recalled else self._lap(history, tuple(seat["policy"]))
        self.last = lap.name
        score = FAILED if lap.score is None else lap.score
        return {"score": score, "round": lap.round, "lap": lap.model_dump_json(), "done": lap.round == history.rounds}

    def _lap(self, history: History, policy: tuple[int, ...]) -> Lap:
        brief, member = self.brief, int(self.trial_name)
        parent = None if self.last in (None, START) else history.named(str(self.last))
        round, before = (parent.round + 1, parent.weights) if parent else (1, START)
        name = f"{round}-{member}-{secrets.token_hex(4)}"
        lap = {"name": name, "member": member, "round": round, "parent": self.last or START, "policy": policy}
        tally = brief.folder.scratch / f"attempts-{member}"
        try:
            with tally.open("a") as attempts:
                if attempts.tell() >= ATTEMPTS:
                    raise UserError(f"its process died {ATTEMPTS} times, perhaps for lack of memory")
                attempts.write("|")
            self.runner = self.runner or Runner(brief.recipe, brief.material, brief.folder, brief.share.take())
            return Lap.model_validate(lap | self.runner.run(history, round, policy, before, name) | {"weights": name})
        except Exception as error:
            self.runner = None
            if isinstance(error, OSError):
                raise  # A full or lost disk is no fault of this member's.
            cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            return Lap.model_validate(lap | {"weights": before, "failure": cause})
        finally:
            tally.unlink(missing_ok=True)
