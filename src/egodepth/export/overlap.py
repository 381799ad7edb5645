"""Reading and writing on threads while the network runs, with only a few items waiting."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat

from egodepth.data.calibration import Size

WAITING = 4
WAITING_PIXELS = 20_000_000


def room_for(size: Size) -> int:
    """How many pictures of this size may wait at each stage, so that large ones don't fill the memory."""
    return min(WAITING, WAITING_PIXELS // (size[0] * size[1]))


def in_background[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, room: int
) -> Generator[Result]:
    """`map`, on threads. Unlike the executor's own, it allows a room of 0, and finishes what waits after an error."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > room:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def read_ahead[Item](items: Iterable[Item], room: int = WAITING) -> Iterator[Item]:
    """The same items, none of which may be None, made on another thread."""
    for item in in_background(lambda source: next(source, None), repeat(iter(items)), threads=1, room=room):
        if item is None:
            return
        yield item
