"""The loop: steps until the budget is spent. A run and a search's member both learn by it."""

import time
from collections.abc import Generator
from contextlib import nullcontext
from dataclasses import dataclass, field

import torch
from torch import Tensor

from egodepth.devices import reusing_memory
from egodepth.training.clock import Clock, Speedometer
from egodepth.training.health import Health
from egodepth.training.trainer import Trainer

LOG_STEPS = 10


@dataclass
class Loop:
    trainer: Trainer
    clock: Clock
    health: Health = field(default_factory=Health)
    speed: float | None = None
    """Samples a second in the steady state, loading included."""

    def steps(self) -> Generator[tuple[Tensor, dict[str, float] | None]]:
        """Yields each step's loss, and now and then an entry for the log. Raises if the run has stopped learning."""
        trainer, clock = self.trainer, self.clock
        recent: list[dict[str, Tensor]] = []
        meter = Speedometer()
        with (
            nullcontext() if clock.done else trainer.feed.running(clock.step, clock.fraction),
            reusing_memory() as stepped,
        ):
            ticked = time.monotonic()
            while not clock.done:
                began = time.monotonic()
                recent.append(figures := trainer.step(clock.step, clock.fraction))
                stepped()
                if (clock.step + 1) % LOG_STEPS == 0:
                    figures["loss"].item()  # A GPU's queue of work belongs to the time of these steps.
                now = time.monotonic()
                clock.tick(*trainer.team.most(now - ticked))  # One clock for all, since the rate follows it.
                ticked, self.speed = now, trainer.recipe.batch * meter.add(now - began, trainer.stage.starting)
                entry = self._entry(recent) if clock.step % LOG_STEPS == 0 or clock.done else None
                yield figures["loss"], entry
                if entry:
                    self.health.examine(entry, len(recent), trainer.recipe)
                    recent = []

    def _entry(self, recent: list[dict[str, Tensor]]) -> dict[str, float]:
        trainer, clock = self.trainer, self.clock
        entry = {
            "step": clock.step,
            "epoch": clock.step * trainer.recipe.batch / trainer.epoch_size,
            "fraction": clock.fraction,
            "seconds": clock.seconds,
            "data_seconds": trainer.waited,
            "samples_per_second": self.speed or 0,
        }
        trainer.waited = 0
        for name in recent[-1]:
            values = torch.stack([figures[name] for figures in recent if name in figures]).cpu()
            if (finite := values[values.isfinite()]).numel():
                entry[name] = finite.mean().item()
        return entry
