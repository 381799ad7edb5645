"""How a connected cluster's machines are shared out between jobs, and whether they can do the work."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from egodepth.devices import pick_device
from egodepth.errors import UserError

MOST_ON_A_GPU = 4


@dataclass(frozen=True)
class Share:
    """What one job gets."""

    cpus: int
    gpus: float
    slots: int
    """How many jobs run at once."""
    kind: str

    def take(self) -> torch.device:
        """Call it in the job. Ray shows a job only its own GPU."""
        torch.set_num_threads(self.cpus)
        return pick_device(self.kind)


def share_out(jobs: int, device: str | None, nodes: Sequence[Mapping[str, float]] | None = None) -> Share:
    """Equal shares of the nodes' resources, by default the cluster's. GPUs are used if there are any."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]] if nodes is None else nodes
    machines = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes if node.get("CPU", 0) >= 1]
    gpus = sum(count for _, count in machines)
    kind = device if device and device != "auto" else "cuda" if gpus else "cpu"
    if not machines or (kind == "cuda" and not gpus):
        lacking = "GPU" if machines else "CPU"
        raise UserError(f"The Ray cluster offers no {lacking}. Add a node that has one, or choose another --device.")
    on_a_gpu = min(MOST_ON_A_GPU, math.ceil(jobs / gpus)) if kind == "cuda" else 0

    def slots(cpus: int) -> int:
        return sum(min(cores // cpus, count * on_a_gpu) if on_a_gpu else cores // cpus for cores, count in machines)

    most = min(jobs, slots(1))
    cpus = max(count for count in range(1, max(machines)[0] + 1) if slots(count) >= most)
    return Share(cpus, 1 / on_a_gpu if on_a_gpu else 0, most, kind)


def check_nodes(paths: Sequence[Path]) -> None:
    """Every node that can run a job must have egodepth, and see these absolute paths."""
    names = [str(path) for path in paths]

    # Nested, so that it travels whole to a node that lacks egodepth.
    def lacking() -> list[str]:
        from importlib.util import find_spec
        from pathlib import Path

        return [name for name in names if not Path(name).exists()] if find_spec("egodepth") else ["egodepth"]

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    ask = ray.remote(num_cpus=0)(lacking)
    answers = [
        ask.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote()
        for node in nodes
    ]
    for node, missing in zip(nodes, ray.get(answers), strict=True):
        if missing:
            raise UserError(
                f"The node {node['NodeManagerAddress']} does not have {missing[0]}. Install egodepth on every node, "
                "and put the output folder and EGODEPTH_CACHE on storage that they all mount at the same path."
            )
