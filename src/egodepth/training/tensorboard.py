"""A copy of the log for TensorBoard. It follows the file, so the loop knows nothing of it."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from egodepth.errors import UserError
from egodepth.training.log_entries import parse_entry
from egodepth.training.run import Run

SUFFIX = ".egodepth"
POLL_SECONDS = 2


def require_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise UserError("Logging to TensorBoard needs that package. Install it with: pip install tensorboard")


@contextmanager
def mirrored_log(run: Run) -> Iterator[None]:
    """Keeps RUN/tensorboard equal to the log while the block runs. Enter it once the run is started or restored.

    The copy is made afresh, so nothing stays of a replaced run, or of the steps that a resumed run takes again.
    """
    require_tensorboard()
    from torch.utils.tensorboard import SummaryWriter

    folder, ended = run.folder / "tensorboard", threading.Event()
    for earlier in folder.glob(f"events.out.tfevents.*{SUFFIX}"):
        earlier.unlink()
    run.log.touch()
    with SummaryWriter(str(folder), purge_step=0, filename_suffix=SUFFIX) as writer, ThreadPoolExecutor(1) as pool:
        following = pool.submit(_follow, run, writer, ended)
        try:
            yield
        finally:
            ended.set()
        following.result()


def _follow(run: Run, writer: Any, ended: threading.Event) -> None:
    unfinished, last = b"", False
    with run.log.open("rb") as log:
        while not last:
            last = ended.wait(POLL_SECONDS)
            *lines, unfinished = (unfinished + log.read()).split(b"\n")
            for entry in map(parse_entry, filter(bytes.strip, lines)):
                step = int(entry.pop("step"))
                for name, value in entry.items():
                    writer.add_scalar(name, value, step)
            writer.flush()
