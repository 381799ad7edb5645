"""The loop: steps until the budget is spent, with the log, previews and checkpoints along the way."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from egodepth.evaluation.depth import Sample, evaluate
from egodepth.export.colour import preview
from egodepth.model import Model, ModelCard
from egodepth.model.card import Units
from egodepth.prepare import Prepared
from egodepth.progress import bar, notice
from egodepth.training.checkpoint import Checkpoint, save_checkpoint
from egodepth.training.clock import Clock, Speedometer
from egodepth.training.exhibits import spread
from egodepth.training.health import Health
from egodepth.training.metres import Ruler
from egodepth.training.pictures import target_picture
from egodepth.training.run import Run
from egodepth.training.trainer import Trainer

LOG_STEPS = 10
PREVIEWS = 4


@dataclass
class Fit:
    trainer: Trainer
    prepared: Prepared
    ruler: Ruler
    run: Run
    clock: Clock
    footage: dict[str, Any]
    """What a resumed run must find again."""
    validation: Sequence[Sample] = ()
    health: Health = field(default_factory=Health)
    speed: float | None = None
    """Samples a second in the steady state, loading included."""
    scores: dict[str, float] | None = None
    units: Units = "relative"

    def restore(self, checkpoint: Checkpoint) -> None:
        self.trainer.networks.load_state_dict(checkpoint.tensors["networks"])
        self.trainer.optimiser.load_state_dict(checkpoint.tensors.get("optimiser", {}))
        self.health, self.speed = Health(checkpoint.state["health"]), checkpoint.state["speed"]
        self.run.rewind_log(checkpoint.state["log_bytes"])
        self.trainer.feed.load_state_dict(checkpoint.state["feed"])

    def learn(self) -> None:
        """Spends the budget. Ctrl-C saves the run after the step in hand, then raises KeyboardInterrupt."""
        with ExitStack() as stack:
            if self.clock.fraction < 1:
                stack.enter_context(self.trainer.feed.running())
            interrupted = self._steps()
        self.save()
        if interrupted:
            notice(f"Stopped at step {self.clock.step}. The model in {self.run.folder} is usable; --resume goes on.")
            raise KeyboardInterrupt

    def _steps(self) -> bool:
        trainer, clock, recipe = self.trainer, self.clock, self.trainer.recipe
        recent: list[dict[str, Tensor]] = []
        meter, note = Speedometer(), ""
        ticked = saved = time.monotonic()
        with _deferred_interrupt() as interrupted, bar("Learning", 1) as progress:
            while clock.fraction < 1 and not interrupted.is_set():
                began = time.monotonic()
                recent.append(trainer.step(clock.step, clock.fraction))
                now = time.monotonic()
                clock.tick(now - ticked)
                ticked, self.speed = now, recipe.batch * meter.add(now - began, trainer.stage.starting)
                if clock.step % LOG_STEPS == 0 or clock.fraction >= 1:
                    note, recent = f"loss {self._log(recent).get('loss', math.nan):.4f}", []
                progress.update(clock.fraction, note)
                if now - saved >= recipe.checkpoint_seconds and clock.fraction < 1:
                    self.save()
                    saved = time.monotonic()
        return interrupted.is_set()

    def save(self) -> None:
        trainer, recipe = self.trainer, self.trainer.recipe
        card = ModelCard(networks=recipe.networks, size=recipe.size, cameras=tuple(self.prepared.cameras))
        model = Model(trainer.networks, card)
        model.card = self.ruler.measure(model)
        self.units = model.units
        if self.validation:
            self.scores = evaluate(model.depth, self.validation)
            self.run.record({"step": self.clock.step, "validation": self.scores})
        state = {
            "clock": asdict(self.clock),
            "feed": trainer.feed.state_dict(),
            "footage": self.footage,
            "health": self.health.sick_for,
            "speed": self.speed,
            "log_bytes": self.run.log.stat().st_size if self.run.log.exists() else 0,
        }
        tensors = {"networks": trainer.networks.state_dict(), "optimiser": trainer.optimiser.state_dict()}
        save_checkpoint(Checkpoint(tensors, state), self.run.checkpoints, self.clock.step)
        model.save(self.run.model)
        self._preview(model)

    def _log(self, recent: list[dict[str, Tensor]]) -> dict[str, float]:
        means = {}
        for name in recent[-1]:
            values = torch.stack([figures[name] for figures in recent if name in figures]).cpu()
            if (finite := values[values.isfinite()]).numel():
                means[name] = finite.mean().item()
        clock, batch = self.clock, self.trainer.recipe.batch
        self.run.record(
            {
                "step": clock.step,
                "epoch": clock.step * batch / self.trainer.epoch_size,
                "fraction": clock.fraction,
                "seconds": clock.seconds,
                "data_seconds": self.trainer.waited,
                "samples_per_second": self.speed,
                **means,
            }
        )
        self.trainer.waited = 0
        self.health.examine(means, len(recent), self.trainer.recipe)
        return means

    def _preview(self, model: Model) -> None:
        shots = [target_picture(self.prepared, index) for index in spread(len(self.prepared), PREVIEWS)]
        preview([rgb for rgb, _ in shots], list(model.depths(shots)), self.run.preview(self.clock.step))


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
