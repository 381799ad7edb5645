"""Augmented views with their frozen features, kept so that one pass of the encoder feeds many steps."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from egodepth.data.clips import Clips
from egodepth.devices import autocast, beside
from egodepth.geometry import Camera, Rigid
from egodepth.model.inference import frozen
from egodepth.networks.vit import VitDepth
from egodepth.training.feed import Batch, Draw, Feed, generator_for
from egodepth.training.recipe import BankSettings

GROUP = 4
"""Clips drawn and encoded together."""
AHEAD = 3
"""Groups that are ordered before they are needed."""

Rows = dict[str, Tensor]


class Bank:
    """A ring of bounded size. New views come in under the policy of the moment, and push out the oldest.

    A thread encodes them while the head learns, but the step at which each comes in does not depend on timing.
    A checkpoint holds only when each group was drawn, and resuming encodes those groups again.
    Several processes keep equal rings, and take turns to encode a group for all.
    """

    def __init__(self, feed: Feed, network: VitDepth, settings: BankSettings) -> None:
        self.feed, self.settings, self.recipe = feed, settings, feed.recipe
        self.network, self.team = network, feed.team
        self.ring: Rows = {}
        self.capacity = 0
        self.written = 0
        self.owed = 0.0
        self.groups: deque[tuple[int, float, int]] = deque()
        """For each group still in the ring: its number, the fraction it was drawn at, and `written` before it."""
        self.ordered: deque[tuple[int, float]] = deque()
        self._coming: deque[Future[Rows]] = deque()

    @contextmanager
    def running(self, step: int, fraction: float) -> Iterator[None]:
        """Gives the encoder half the cores. The head's many small operations gain little from more."""
        # Copied only now, since a resumed run gets its weights after the bank is made.
        self._frozen = frozen(self.network, self.feed.device, self.recipe.precision)
        ahead = range(max(AHEAD, self.team.size))
        self.ordered = self.ordered or deque((step * self.recipe.batch + each, fraction) for each in ahead)
        threads = torch.get_num_threads()
        share = max(1, threads // 2)
        self._encoder = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(share,))
        torch.set_num_threads(share)
        try:
            stored, self.groups = self.groups, deque()
            for number, fraction, self.written in stored:
                self._store(number, fraction, self._encode(number, fraction))
            self._coming = deque(self._encoder.submit(self._encode, *order) for order in self.ordered)
            yield
        finally:
            self._encoder.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)
            self.ring = {}

    def batch(self, step: int, fraction: float) -> Batch:
        self.owed += self.recipe.batch / self.settings.reuse
        while self.owed > 0:
            self.ordered.append((self.ordered[-1][0] + 1, fraction))
            self._coming.append(self._encoder.submit(self._encode, *self.ordered[-1]))
            self.owed -= self._store(*self.ordered.popleft(), self._coming.popleft().result())
        picker = generator_for(self.recipe.seed, Draw.BANK, step)
        slots = torch.randint(min(self.written, self.capacity), (self.recipe.batch,), generator=picker)
        slots = beside(slots[self.team.part(len(slots))], self.ring["twin"])
        rows = {name: column.index_select(0, slots) for name, column in self.ring.items()}
        clean = self.ring["features"].index_select(0, rows["twin"]) if self.recipe.losses.consistency else None
        return Batch(_unpack(rows), rows["features"], clean)

    def state_dict(self) -> dict[str, Any]:
        return {"owed": self.owed, "groups": list(self.groups), "ordered": list(self.ordered)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.owed, self.groups, self.ordered = state["owed"], deque(state["groups"]), deque(state["ordered"])

    def _encode(self, number: int, fraction: float) -> Rows:
        if number % self.team.size != self.team.rank:
            return {}
        clips = self.feed.clips(range(number * GROUP, (number + 1) * GROUP), fraction)
        twin = torch.arange(GROUP, device=self.feed.device)
        rows = _pack(clips)
        if self.recipe.losses.consistency:
            # A spoiled view's clean twin goes in after it, and so is never pushed out before it.
            spoiled = (clips.target_view != clips.target).flatten(1).any(1)
            clean = _pack(replace(clips, views=clips.frames if self.recipe.sees_every_frame else clips.target[:, None]))
            rows = {name: torch.cat([column, clean[name][spoiled]]) for name, column in rows.items()}
            twins = torch.arange(GROUP, len(rows["views"]), device=twin.device)
            twin = torch.cat([twin.masked_scatter(spoiled, twins), twins])
        with autocast(self.feed.device, self.recipe.precision):
            rows["features"] = self._frozen.encode(_unpack(rows).target_view)
        return rows | {"twin": twin}

    def _store(self, number: int, fraction: float, rows: Rows) -> int:
        """Returns how many views the group has."""
        rows = self.team.share_tensors(rows, number % self.team.size, self.feed.device)
        twin = rows["twin"]
        if not self.ring:
            row_bytes = sum(column[0].nbytes for column in rows.values())
            self.capacity = max(2 * GROUP, self.settings.megabytes * 2**20 // row_bytes)
            self.ring = {name: column.new_empty(self.capacity, *column.shape[1:]) for name, column in rows.items()}
        rows["twin"] = (self.written + twin) % self.capacity
        slots = (self.written + torch.arange(len(twin), device=twin.device)) % self.capacity
        for name, column in rows.items():
            self.ring[name].index_copy_(0, slots, column)
        self.groups.append((number, fraction, self.written))
        self.written += len(twin)
        while len(self.groups) > 1 and self.groups[1][2] <= self.written - self.capacity:
            self.groups.popleft()
        return len(twin)


def _pack(clips: Clips) -> Rows:
    """Plain tensors with a row for each clip, the pictures in 8 bits."""
    rows = {name: (getattr(clips, name) * 255).round().byte() for name in ("frames", "views")}
    rows |= {"focal": clips.camera.focal, "centre": clips.camera.centre}
    if clips.source_from_target is not None:
        rows["motion"] = clips.source_from_target.matrix()
    if clips.hint is not None:
        rows["hint"] = clips.hint.half()
    if clips.usable is not None:
        rows["usable"] = clips.usable.byte()
    return rows


def _unpack(rows: Rows) -> Clips:
    return Clips(
        frames=rows["frames"] / 255,
        views=rows["views"] / 255,
        camera=Camera(rows["focal"], rows["centre"]),
        source_from_target=Rigid.from_matrix(rows["motion"]) if "motion" in rows else None,
        hint=rows["hint"].float() if "hint" in rows else None,
        usable=rows["usable"].float() if "usable" in rows else None,
    )
