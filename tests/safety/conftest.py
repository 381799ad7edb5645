import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

MEGABYTES, CPU_SECONDS, WALL_SECONDS = 300, 5, 120


@pytest.fixture
def capped():
    """A block that fails if it takes much more memory or processor time, or blocks."""
    if not Path("/proc/self/statm").exists():
        pytest.skip("Only Linux enforces a cap on memory.")

    @contextmanager
    def block():
        timers = {signal.ITIMER_PROF: (signal.SIGPROF, CPU_SECONDS), signal.ITIMER_REAL: (signal.SIGALRM, WALL_SECONDS)}
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        limits, handlers = resource.getrlimit(resource.RLIMIT_AS), {}
        for timer, (number, seconds) in timers.items():
            handlers[number] = signal.signal(number, lambda *_: pytest.fail("It took too long."))
            signal.setitimer(timer, seconds)
        resource.setrlimit(resource.RLIMIT_AS, (used + MEGABYTES * 2**20, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)
            for timer, (number, _) in timers.items():
                signal.setitimer(timer, 0)
                signal.signal(number, handlers[number])

    return block
