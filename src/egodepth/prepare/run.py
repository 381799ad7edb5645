"""Prepares as many stretches as the time and the cache allow, on every core."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import count, repeat

import cv2
import torch
from threadpoolctl import threadpool_limits

from egodepth.data.cache import Cache
from egodepth.data.calibration import Size
from egodepth.data.footage import Footage
from egodepth.data.masks import Mask, read_mask
from egodepth.errors import UserError
from egodepth.motion.cameras import calibrate
from egodepth.motion.inspection import Inspection, by_camera
from egodepth.prepare.plan import Source, Stretch, spread, stretches_of
from egodepth.prepare.prepared import Prepared, target_rows
from egodepth.prepare.settings import PrepareSettings
from egodepth.prepare.store import Store, Stored
from egodepth.progress import bar, notice

SMALLEST_SIDE = 32


def prepare(
    footages: Sequence[Footage],
    settings: PrepareSettings,
    size: Size,
    frames: int = 3,
    seconds: float | None = None,
    only: Sequence[str] | None = None,
) -> Prepared:
    """Clips of `frames` frames at `size`.

    Within `seconds`, they come from stretches spread over all the footage, and from any that the cache already holds.
    `only` takes an earlier result's `stretches` and gives the same clips again, however long that takes.
    """
    deadline = time.monotonic() + (math.inf if seconds is None or only is not None else seconds)
    store = Store(Cache(settings.cache_gb * 1e9 if only is None else math.inf), settings, size)
    for footage in footages:
        if min(footage.size) < SMALLEST_SIDE:
            shape = "x".join(map(str, footage.size))
            raise UserError(f"{footage.path} is only {shape} pixels. Use frames at least {SMALLEST_SIDE} on each side.")
    with _workers() as (pool, workers):
        cameras = by_camera(footages)
        masks = pool.map(_inspect, cameras, repeat(store))
        usable = {footage: mask for camera, mask in zip(cameras, masks, strict=True) for footage in camera}
        sources = list(pool.map(Source.of, count(), footages, map(usable.get, footages), repeat(settings.faithful)))
        plan = [stretch for source in sources for stretch in stretches_of(source)]
        if only is not None:
            names = set(only)
            plan = [stretch for stretch in plan if stretch.name in names]
            if len(plan) != len(names):
                raise UserError(
                    "The footage is not what this run began with. Give the same inputs, or start a new run."
                )
        stored = _fetch(store, [plan[index] for index in spread(len(plan))], frames, deadline, pool, workers)
    if not any(len(target_rows(each.survey, frames)) for each in stored):
        raise _nothing_to_learn(footages, frames)
    stored.sort(key=lambda each: (each.stretch.source.number, each.stretch.start))
    return Prepared(store, [each for each in stored if len(target_rows(each.survey, frames))], frames)


def _fetch(
    store: Store, plan: list[Stretch], frames: int, deadline: float, pool: ThreadPoolExecutor, workers: int
) -> list[Stored]:
    """Goes on past the deadline only for what is cached, or while there is not yet one clip."""
    waiting = deque(sorted(plan, key=lambda stretch: not store.has(stretch)))
    running: dict[Future[Stored], float] = {}
    stored: list[Stored] = []
    began, clips, duration, largest, full = time.monotonic(), 0, 0.0, 0, False
    with bar("Preparing", 1) as progress:
        while waiting or running:
            while waiting and len(running) < workers:
                late = time.monotonic() + duration / 2 > deadline and not store.has(waiting[0])
                full = store.cache.held_bytes + 2 * largest * (len(running) + 1) > store.cache.limit_bytes
                if clips and (late or full):
                    waiting.clear()
                else:
                    running[pool.submit(store.fetch, waiting.popleft())] = time.monotonic()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                stored.append(future.result())
                duration = time.monotonic() - running.pop(future)
                clips += len(target_rows(stored[-1].survey, frames))
                largest = max(largest, stored[-1].entry.path.stat().st_size)
            spent = (time.monotonic() - began) / max(deadline - began, 1e-3)
            progress.update(min(1, max(len(stored) / len(plan), spent)), f"{clips} clips")
    if len(stored) < len(plan):
        reason = (
            f"The cache is full at {store.settings.cache_gb:g} GB (the setting cache_gb)" if full else "To save time"
        )
        notice(f"{reason}: using {len(stored)} of {len(plan)} stretches, spread over all the footage.")
    return stored


@contextmanager
def _workers() -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """A thread for each core. The libraries' own threads would spin in their way, at twice the cost."""
    workers, before = torch.get_num_threads(), cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(workers) as pool:
            yield pool, workers
    finally:
        cv2.setNumThreads(before)


def _inspect(footages: list[Footage], store: Store) -> Mask | None:
    """Calibrates one camera's footages if need be, and returns their usable pixels."""
    inspection, usable = Inspection(footages, store.cache), None
    if store.settings.mask:
        usable = read_mask(store.settings.mask, footages[0])
    elif not store.settings.faithful and (usable := inspection.usable()) is not None:
        share = f"{max(0.01, 1 - usable.mean()):.0%} of the picture of {footages[0].path}"
        notice(f"Leaving out {share}, which is fixed in the frame. The report shows it, and --mask overrides it.")
    calibrate(footages, inspection, usable)
    return usable


def _nothing_to_learn(footages: Sequence[Footage], frames: int) -> UserError:
    name = footages[0].path if len(footages) == 1 else "the footage"
    if all(len(footage) < frames for footage in footages):
        return UserError(
            f"There are too few frames in {name}: a clip needs {frames} in a row. Give a longer recording."
        )
    return UserError(
        f"The camera never moves in {name}: it stands still or only turns, or the frames are unrelated pictures. "
        "Depth is learned from parallax, so give consecutive frames from a camera that travels."
    )
