"""One round of one member: the ordinary trainer under a policy, then the judge."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from egodepth.augment import Policy, Schedule
from egodepth.population.folder import SearchFolder
from egodepth.training.checkpoint import Checkpoint, read_checkpoint, save_checkpoint
from egodepth.training.clock import Clock
from egodepth.training.health import Health
from egodepth.training.history import History
from egodepth.training.loop import Loop
from egodepth.training.material import Material
from egodepth.training.recipe import Recipe
from egodepth.training.trainer import Trainer, fresh_networks

AVERAGED = 0.6
"""The last part of a round, over which a local search averages the weights that it scores."""


@dataclass
class Leg(Clock):
    """The clock of one round, which covers a part of the rate's schedule."""

    first: int = 0
    last: int = 0
    span: tuple[float, float] = (0, 1)

    @property
    def fraction(self) -> float:
        return self.span[0] + (self.span[1] - self.span[0]) * (self.step - self.first) / (self.last - self.first)

    @property
    def done(self) -> bool:
        return self.step >= self.last


class Runner:
    """Runs any member's laps. All members share one seed, so they meet the same clips and differ by policy alone."""

    def __init__(self, recipe: Recipe, material: Material, folder: SearchFolder, device: torch.device) -> None:
        networks = fresh_networks(recipe, pretrained=False)
        self.trainer = Trainer(recipe, networks, material, Schedule.constant(Policy()), device)
        if recipe.compile is True:
            self.trainer.compile()
        assert material.judge
        self.judge, self.folder = material.judge, folder

    def run(self, history: History, round: int, vector: Sequence[int], before: str, after: str) -> dict[str, object]:
        """Takes the weights named `before` through a round and saves them as `after`. Returns the lap's results."""
        trainer, checkpoint = self.trainer, read_checkpoint(self.folder.weights(before))
        trainer.load_state_dict(checkpoint.tensors)
        trainer.follow(Schedule.constant(history.space.policy(vector)))
        first = sum(history.steps[: round - 1])
        clock = Leg(step=first, first=first, last=first + history.steps[round - 1], span=history.span(round))
        loop = Loop(trainer, clock, Health(checkpoint.state["health"]))
        # At a high rate, the last few batches move a score more than the policy does. The last round's is the model's.
        averaging = history.space.method == "local" and round < history.rounds
        plain = int((1 - AVERAGED) * history.steps[round - 1]) if averaging else history.steps[round - 1] - 1
        weights = [each.detach() for each in (*trainer.optimiser.parameters.values(), *trainer.optimiser.statistics)]
        means, began = [torch.zeros_like(each) for each in weights], time.monotonic()
        for count, _ in enumerate(loop.steps(), 1 - plain):
            if count > 0:
                torch._foreach_lerp_(means, weights, 1 / count)
        trained = time.monotonic()
        save_checkpoint(Checkpoint(trainer.state_dict(), {"health": loop.health.sick_for}), self.folder.weights(after))
        saved = time.monotonic()
        torch._foreach_copy_(weights, means)
        scores = self.judge(trainer.model())
        return {"scores": scores, "training_seconds": trained - began, "scoring_seconds": time.monotonic() - saved}
