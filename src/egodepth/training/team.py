"""The processes that torchrun started, and how they agree. Without torchrun, a team of one that never communicates.

The first process leads: it alone prepares, scores, writes and speaks. Every process must make the same calls on its
`Team`, in the same order.
"""

import atexit
import json
import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from egodepth.devices import pick_device
from egodepth.errors import UserError
from egodepth.progress import console

PATIENCE = timedelta(days=7)
"""For the leader, which may be preparing hours of footage. A process that dies is missed at once."""
LOOPBACK = "127.0.0.1"
PEER_GONE = re.compile(r"Connection (closed|reset) by peer|Broken pipe")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    group: Any = None
    """Carries tensors between devices. Decisions go by the default group, on the CPU, so that no GPU waits for them."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def part(self, count: int) -> slice:
        """This process's rows of a batch."""
        return slice(self.rank * count // self.size, (self.rank + 1) * count // self.size)

    def share[Value](self, value: Value, owner: int = 0) -> Value:
        """The owner's value, once it has one. It travels as JSON, since torch's own way is a pickle."""
        if self.size == 1:
            return value
        text = bytearray(json.dumps(value).encode())
        dist.broadcast(length := torch.tensor(len(text)), owner)
        text = text if self.rank == owner else bytearray(int(length))
        dist.broadcast(torch.frombuffer(text, dtype=torch.uint8), owner)
        return json.loads(text)

    def once[Value](self, work: Callable[[], Value]) -> Value:
        """The leader does the work while the rest wait, and all get its result."""
        result: Any = work() if self.leads else None
        return self.share(result)

    def most(self, *values: float) -> list[float]:
        """For each value, the largest that any process gives."""
        if self.size == 1:
            return list(values)
        dist.all_reduce(joined := torch.tensor(values, dtype=torch.float64), dist.ReduceOp.MAX)
        return joined.tolist()

    def mean(self, tensor: Tensor) -> Tensor:
        """Over the processes, and outside autograd."""
        if self.size == 1:
            return tensor.detach()
        dist.all_reduce(total := tensor.detach().clone(), group=self.group)
        return total / self.size

    def share_tensors(self, tensors: dict[str, Tensor], owner: int, device: torch.device) -> dict[str, Tensor]:
        """The owner's tensors. The other processes give none."""
        if self.size == 1:
            return tensors
        kinds = {name: (each.shape, str(each.dtype).removeprefix("torch.")) for name, each in tensors.items()}
        shared = {}
        for name, (shape, dtype) in self.share(kinds, owner).items():
            own = tensors[name] if tensors else torch.empty(shape, dtype=getattr(torch, dtype), device=device)
            shared[name] = own.contiguous()
            dist.broadcast(shared[name], owner, self.group)
        return shared


ALONE = Team()


def launched() -> Team:
    """This process's place, before any connection is made."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return ALONE
    return Team(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))


def refuse_torchrun(verb: str) -> None:
    if launched().size > 1:
        with joined("cpu") as (team, _):
            team.once(lambda: _refuse(verb))


@contextmanager
def joined(device: str | None) -> Iterator[tuple[Team, torch.device]]:
    """The team, and this process's device. Of the processes that fail inside, only the first says why."""
    team = launched()
    if team.size == 1:
        yield ALONE, pick_device(device)
        return
    store, console.quiet = _connect(team), not team.leads
    try:
        chosen = _own_device(device)
        team.most(0)  # So that a process with no device is missed here, and not by NCCL, which would wait for it.
        yield replace(team, group=dist.new_group(backend="nccl" if chosen.type == "cuda" else "gloo")), chosen
    except UserError, OSError:
        with suppress(dist.DistError):  # The store ends with the leader, which has then spoken.
            if store.add("failures", 1) == 1:
                atexit.register(store.set, "told", "")
                raise
            # Once any process has failed, torchrun stops the rest, so none may end before the message is out.
            store.wait(["told"])
        raise SystemExit(2) from None
    except RuntimeError as error:
        if PEER_GONE.search(str(error)):  # That process gave the cause, or else torchrun does.
            raise SystemExit(2) from None
        raise


def _refuse(verb: str) -> None:
    raise UserError(f"`egodepth {verb}` starts its own workers. Run it without torchrun, which is for `train`.")


@cache
def _connect(team: Team) -> dist.Store:
    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    hosts = team.leads and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    # Left to itself, a store listens on every interface, whatever address it is given.
    listener = socket.create_server((address, port)).detach() if hosts and address == LOOPBACK else None
    server = dist.TCPStore(address, port, is_master=hosts, wait_for_workers=False, master_listen_fd=listener)
    store = dist.PrefixStore(f"egodepth/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", server)
    dist.init_process_group("gloo", store=store, rank=team.rank, world_size=team.size, timeout=PATIENCE)
    atexit.register(dist.destroy_process_group)
    return store


def _own_device(name: str | None) -> torch.device:
    device, index = pick_device(name), int(os.environ["LOCAL_RANK"])
    if device.type == "cpu":
        return device
    if device != torch.device("cuda"):
        raise UserError(f"Several processes can't share the device {device}. Give --device cuda or --device cpu.")
    if index >= (count := torch.cuda.device_count()):
        raise UserError(f"Each process needs a GPU of its own. Give torchrun --nproc-per-node {count}.")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)
