"""A study's tasks on a connected Ray. Import it only inside `cluster()`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from egodepth.errors import UserError
from egodepth.population.study.work import Brief

TASKS_A_WORKER = 4
"""Then a new process takes over, since a worker's memory grows with each run."""


def side_by_side[Key](
    task: Callable[..., Any], brief: Brief, arguments: Mapping[Key, Sequence[Any]], describe: Callable[[Key], str]
) -> Iterator[tuple[Key, Any]]:
    """Each task's result as it ends. One that fails does not cost the others their hours: it is raised at the end."""
    share, shared = brief.share, ray.put(brief)
    remote = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, max_retries=1, max_calls=TASKS_A_WORKER)(task)
    waiting, running, failures = list(arguments), dict[Any, Key](), []
    try:
        while waiting or running:
            # Ray would start them in any order.
            while waiting and len(running) < share.slots:
                key = waiting.pop(0)
                running[remote.remote(shared, *arguments[key])] = key
            (ended,), _ = ray.wait(list(running))
            key = running.pop(ended)
            try:
                result = ray.get(ended)
            except RayError as error:
                failures.append((key, error))
            else:
                yield key, result
    finally:
        for reference in running:
            ray.cancel(reference, force=True)
    for key, failure in failures[:1]:
        if not isinstance(failure, RayTaskError):
            raise UserError(f"{describe(key)} died twice, perhaps for lack of memory. Free some, then use --resume.")
        if isinstance(failure.cause, UserError | OSError):
            raise UserError(f"{describe(key)} failed: {failure.cause}") from failure
        raise failure
