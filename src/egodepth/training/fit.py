"""A run's learning, with its log, scores, previews and checkpoints."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field

import torch
from torch import Tensor

from egodepth.errors import UserError
from egodepth.export.colour import preview
from egodepth.model import Model
from egodepth.model.card import Units
from egodepth.progress import bar, notice
from egodepth.training.best import Standings, marks_passed
from egodepth.training.checkpoint import (
    DAMAGE,
    Checkpoint,
    checkpoint_path,
    prune_checkpoints,
    read_checkpoint,
    save_checkpoint,
)
from egodepth.training.health import Health
from egodepth.training.holdout import spread
from egodepth.training.loop import Loop
from egodepth.training.material import Material
from egodepth.training.metres import Ruler
from egodepth.training.pictures import target_picture
from egodepth.training.run import Run

PREVIEWS = 4


@dataclass
class Fit:
    loop: Loop
    material: Material
    ruler: Ruler
    run: Run
    keeps_best: bool = True
    """Whether an earlier checkpoint that scored better becomes the model."""
    standings: Standings = field(default_factory=Standings)
    losses: Tensor = field(default_factory=lambda: torch.zeros(2))
    """Since the last mark: the sum of the finite losses, and their count."""
    scores: dict[str, float] | None = None
    """Of the model that the run ended with."""
    units: Units = "relative"

    def restore(self, checkpoint: Checkpoint) -> None:
        state, loop = checkpoint.state, self.loop
        loop.trainer.load_state_dict(checkpoint.tensors)
        loop.trainer.feed.load_state_dict(state["feed"])
        loop.health, loop.speed = Health(state["health"]), state["speed"]
        self.standings, self.losses = Standings(**state.get("standings", {})), torch.tensor(state.get("losses", [0, 0]))
        loop.trainer.team.once(lambda: self.run.rewind_log(state["log_bytes"]))

    def learn(self) -> None:
        """Spends the budget. Ctrl-C saves the run after the step in hand, then raises KeyboardInterrupt."""
        clock, every = self.loop.clock, self.loop.trainer.recipe.checkpoint_seconds
        team, saved, note, stop = self.loop.trainer.team, time.monotonic(), "", 0.0
        with _deferred_interrupt() as interrupted, bar("Learning", 1) as progress, closing(self.loop.steps()) as steps:
            for loss, entry in steps:
                self.losses = self.losses.to(loss) + torch.stack([loss.nan_to_num(0, 0, 0), loss.isfinite()])
                if entry and team.leads:
                    self.run.record(entry)
                    note = f"loss {entry.get('loss', math.nan):.4f}"
                progress.update(clock.fraction, note)
                if marked := marks_passed(clock) > self.standings.passed:
                    self._mark()
                stop, due = team.most(interrupted.is_set(), time.monotonic() - saved >= every)
                if stop:
                    break
                if not clock.done and (marked or due):
                    self.save()
                    saved = time.monotonic()
        self.save()
        if not clock.done:
            notice(f"Stopped at step {clock.step}. The model in {self.run.folder} is usable; --resume goes on.")
        if stop or interrupted.is_set():
            raise KeyboardInterrupt

    def save(self) -> None:
        self.scores, self.units = self.loop.trainer.team.once(self._write)

    def _write(self) -> tuple[dict[str, float] | None, Units]:
        loop, run = self.loop, self.run
        state = {
            "clock": asdict(loop.clock),
            "feed": loop.trainer.feed.state_dict(),
            "footage": self.material.record,
            "health": loop.health.sick_for,
            "speed": loop.speed,
            "standings": asdict(self.standings),
            "losses": self.losses.tolist(),
            "log_bytes": run.log.stat().st_size if run.log.exists() else 0,
        }
        path = checkpoint_path(run.checkpoints, loop.clock.step)
        save_checkpoint(Checkpoint(loop.trainer.state_dict(), state), path)
        prune_checkpoints(path, {checkpoint_path(run.checkpoints, step) for step in self.standings.needed})
        scores = self._go_back_to_the_best() if loop.clock.done and self.keeps_best else None
        model = loop.trainer.model()
        model.card = self.ruler.measure(model)
        model.save(run.model)
        self._preview(model)
        return scores, model.units

    def _mark(self) -> None:
        clock = self.loop.clock
        self.standings.marks.append({"step": clock.step, **self.loop.trainer.team.once(self._score)})
        self.standings.passed, self.losses = marks_passed(clock), torch.zeros(2)

    def _score(self) -> dict[str, float]:
        """Scores by the judge; or with none, under a paper's own recipe, by the training loss."""
        trainer, clock, judge = self.loop.trainer, self.loop.clock, self.material.judge
        figures: dict[str, float] = {}
        total, count = self.losses.tolist()
        if judge:
            with suppress(UserError):  # Depth that is not a number gets no score. The health check names the cause.
                figures = judge(trainer.model())
            self.run.record({"step": clock.step, "validation": figures, "reference": judge.reference})
        elif trainer.recipe.faithful and count:
            figures = {"score": total / count}
        return figures

    def _go_back_to_the_best(self) -> dict[str, float] | None:
        """Returns the scores of the weights that the trainer is left with."""
        scores, last = self.standings.best(), self.loop.clock.step
        if scores and (step := int(scores["step"])) != last:
            try:
                self.loop.trainer.load_state_dict(read_checkpoint(checkpoint_path(self.run.checkpoints, step)).tensors)
                notice(f"The model is that of step {step}, which scored better than the last, step {last}.")
            except (*DAMAGE, FileNotFoundError):
                notice(f"Step {step} scored best, but its checkpoint is damaged or gone. The model is the last step's.")
                return self.standings.marks[-1]
        return scores

    def _preview(self, model: Model) -> None:
        prepared = self.material.prepared
        shots = [target_picture(prepared, index) for index in spread(len(prepared), PREVIEWS)]
        preview([rgb for rgb, _ in shots], list(model.depths(shots)), self.run.preview(self.loop.clock.step))


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turns the first Ctrl-C into an event, so that no step is left half applied. A second one stops at once."""
    event = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield event
        return

    def note(*_: object) -> None:
        event.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, previous)
