"""SIGTERM, which is how containers and job schedulers ask a command to stop."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """Work is saved and cleared away as after Ctrl-C, and the status is SIGTERM's usual one."""

    def interrupt(_: int, frame: FrameType | None) -> None:
        # `timeout` sends it twice, and a second Ctrl-C would skip the saving.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, previous) == signal.SIG_IGN:
            sys.exit(128 + signal.SIGTERM)
