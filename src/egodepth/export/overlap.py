"""Reading and writing on threads while the network runs, with only a few items waiting."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
WAITING = 4


def in_background(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Generator[Result, None, None]:
    """`map`, on threads. Unlike the executor's own, it takes items only as fast as it finishes them."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > WAITING:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, none of which may be None, made on another thread."""
    for item in in_background(lambda source: next(source, None), repeat(iter(items)), threads=1):
        if item is None:
            return
        yield item
