"""From footage to a learned augmentation schedule."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from egodepth.population.cluster import check_cluster, cluster
from egodepth.population.folder import SearchFolder
from egodepth.population.search import Outcome, plan_search, run_search
from egodepth.progress import notice
from egodepth.report.search import write_search_page
from egodepth.training.team import refuse_torchrun
from egodepth.workflows.request import AnyPath, Request, check_mode


def search(
    inputs: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    population: int | None = None,
    rounds: int | None = None,
    method: str | None = None,
    ops: str | None = None,
    space: str | None = None,
    address: str | None = None,
    config: AnyPath | None = None,
    settings: Mapping[str, Any] | None = None,
    val: AnyPath | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    started: float | None = None,
    **options: Any,
) -> Outcome:
    """Learns a schedule on `inputs`, and writes it to `output`/schedule.json.

    The arguments after `address` are those of `train`, and describe a member. `minutes` is for the whole search, and
    `steps` and `epochs` are for each member. The search's own settings are named `search.*`.
    """
    refuse_torchrun("search")
    started = time.monotonic() if started is None else started
    chosen = {"population": population, "rounds": rounds, "method": method, "ops": ops, "space": space}
    own = {f"search.{name}": value for name, value in chosen.items()}
    request, folder = Request.of(inputs, config, settings, options | own), SearchFolder(Path(output))
    check_mode(resume, overwrite)
    if not (resume or overwrite):
        folder.check_free()
    check_cluster(address, device)
    footages, held = request.footages(), request.other(val)
    with folder.claimed(), torch.random.fork_rng([]):
        planned = plan_search(request.wishes, footages, folder, resume, None if address else torch.get_num_threads())
        try:
            outcome = run_search(planned, footages, held, folder, partial(cluster, address), device, started)
        except KeyboardInterrupt:
            notice("Stopped. --resume goes on from the last whole round.")
            raise
        if planned.recipe.report:
            write_search_page(folder.folder, folder.report)
    return outcome
