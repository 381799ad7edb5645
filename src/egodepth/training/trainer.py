"""One step of learning, the same for every preset."""

import time
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor

from egodepth.augment import Schedule
from egodepth.data.clips import Clips
from egodepth.devices import autocast
from egodepth.errors import UserError
from egodepth.losses import LossSettings, Prediction, objective
from egodepth.model import Model, ModelCard
from egodepth.model.file import read_model
from egodepth.networks import Networks, build_networks
from egodepth.networks.pretrained import mismatches
from egodepth.networks.vit import Features
from egodepth.training.bank import Bank
from egodepth.training.compiling import compiled
from egodepth.training.feed import Batch, Draw, Feed, seed_for
from egodepth.training.health import vital_signs
from egodepth.training.joint import Figures, JointLayers, JointLoss
from egodepth.training.material import Material
from egodepth.training.optimiser import Optimiser
from egodepth.training.recipe import Recipe
from egodepth.training.start import HINT_TERMS, Stage, hints_alone, make_shallow, stage_at
from egodepth.training.team import ALONE, Team


def fresh_networks(recipe: Recipe, pretrained: bool = True) -> Networks:
    torch.manual_seed(seed_for(recipe.seed, Draw.WEIGHTS))
    if pretrained and recipe.init:
        trained, networks = read_model(recipe.init)[0].state_dict(), build_networks(recipe.networks, pretrained=False)
        if faults := mismatches(networks.state_dict(), trained):
            raise UserError(f"{recipe.init} has other networks than this recipe: {faults}. Leave networks.* as it is.")
        networks.load_state_dict(trained)
        return networks
    networks = build_networks(recipe.networks, pretrained)
    if recipe.start:
        make_shallow(networks)
    return networks


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        networks: Networks,
        material: Material,
        schedule: Schedule,
        device: torch.device,
        team: Team = ALONE,
    ) -> None:
        self.recipe, self.device, self.team = recipe, device, team
        self.networks = networks.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.optimiser = Optimiser(self.networks, recipe.optimiser)
        self._clips = Feed(recipe, material, schedule, device, team)
        self.epoch_size = len(self._clips.usable)
        self.follow(schedule)
        self.predict, self.objective = self._predict, objective
        team.most(0)  # A process that failed while setting up is missed here. NCCL would wait for it.
        self._joint = JointLoss(self.networks, team) if team.size > 1 else None
        self.stage = Stage()
        self.waited = 0.0
        """Seconds spent waiting for batches."""

    def follow(self, schedule: Schedule) -> None:
        """Batches come under this schedule from now on, with none kept from before."""
        self._clips.schedule, bank = schedule, self.recipe.bank
        self.feed: Bank | Feed = Bank(self._clips, self.networks.depth, bank) if bank else self._clips

    def model(self) -> Model:
        cameras = tuple(self._clips.prepared.cameras)
        return Model(self.networks, ModelCard(networks=self.recipe.networks, size=self.recipe.size, cameras=cameras))

    def state_dict(self) -> dict[str, dict[str, Tensor]]:
        return {"networks": self.networks.state_dict(), "optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, tensors: dict[str, dict[str, Tensor]]) -> None:
        self.networks.load_state_dict(tensors["networks"])
        self.optimiser = Optimiser(self.networks, self.recipe.optimiser)
        self.optimiser.load_state_dict(tensors.get("optimiser", {}))

    def compile(self) -> None:
        """On a CPU only the loss gains enough; the networks there already run in the vendor's kernels.

        Nor are several processes' networks compiled: their graphs would break at every batch norm.
        """
        self.objective = compiled(objective)
        if self.device.type == "cuda" and not self._joint:
            self.predict = compiled(self._predict)

    def step(self, number: int, fraction: float) -> dict[str, Tensor]:
        """Learns from one batch. Returns its loss terms and vital signs, still on the device."""
        asked = time.perf_counter()
        batch = self.feed.batch(number, fraction)
        self.waited += time.perf_counter() - asked
        torch.manual_seed(seed_for(self.recipe.seed, Draw.STEP, number))

        self.stage = stage = stage_at(self.recipe.start, number, fraction)
        self.optimiser.begin()
        forward = partial(self._loss, batch, stage)
        loss, figures = self._joint(forward) if self._joint else forward()
        return figures | {"finite": self.optimiser.step(loss, stage.fraction, stage.boost).float()}

    def _loss(self, batch: Batch, stage: Stage) -> tuple[Tensor, Figures]:
        if stage.starting:
            losses = hints_alone(self.recipe.losses)
            prediction = self._predict(batch, losses)
            loss = objective(losses, batch.clips, prediction, self.team.mean)
        else:
            prediction = self.predict(batch, self.recipe.losses)
            loss = self.objective(self.recipe.losses, batch.clips, prediction, self.team.mean)
        terms = [term * stage.guidance if name in HINT_TERMS else term for name, term in loss.terms.items()]
        total = torch.stack(terms).sum()

        finest = prediction.inverse_depths[0]
        predicted = prediction.motion.source_from_target if prediction.motion else None
        signs = vital_signs(finest[:, finest.shape[1] // 2], batch.clips.camera, predicted)
        figures = {"loss": total, **loss.terms, **loss.statistics, **signs}
        return total, {name: value.detach().float() for name, value in figures.items()}

    def _predict(self, batch: Batch, losses: LossSettings) -> Prediction:
        clips = batch.clips
        with autocast(self.device, self.recipe.precision), JointLayers(self.team) if self._joint else nullcontext():
            seen = clips.views if losses.both_directions else clips.target_view[:, None]
            inverse_depths = self._inverse_depths(seen, clips, batch.features)
            reference = None
            if losses.consistency:
                with torch.no_grad():
                    reference = self._inverse_depths(clips.target[:, None], clips, batch.clean_features)[0][:, 0]
            motion = self.networks.pose(clips.views) if self.networks.pose else None
        return Prediction(inverse_depths, motion, reference)

    def _inverse_depths(self, images: Tensor, clips: Clips, features: Features | None) -> list[Tensor]:
        count, each = images.shape[:2]
        camera = clips.camera[torch.arange(count * each, device=self.device) // each]
        flat = images.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        network = self.networks.depth
        scales = network(flat, camera) if features is None else network.decode(features, flat, camera)
        return [scale.unflatten(0, (count, each)) for scale in scales]
