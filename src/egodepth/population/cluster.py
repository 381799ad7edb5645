"""A Ray for one command: a private one that stays on this machine, or the user's own cluster.

Importing this module does not import Ray, which reads its environment only once.
"""

import logging
import os
import secrets
import signal
import site
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import torch
from huggingface_hub.constants import HF_HOME

from egodepth.devices import pick_device
from egodepth.errors import UserError
from egodepth.files import cache_root

ANSWER_SECONDS = 5
OBJECT_STORE_BYTES = 200 * 2**20
"""Little goes through it: frames stay in the cache, and weights in files."""
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}


def check_cluster(address: str | None, device: str | None = None) -> None:
    """Refuses at once what `cluster` could not use."""
    if find_spec("ray") is None:
        raise UserError(
            "Searches and studies run on Ray, which is egodepth's `search` extra. "
            "Install it with: pip install 'ray[tune]' psutil (on Python 3.14, if pip finds no build for yours)"
        )
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        raise UserError("This program is already connected to Ray. Call ray.shutdown(), then give the address.")
    if device not in (None, "auto", "cpu", "cuda", "mps"):
        raise UserError(f"--device can't be {device!r} here. Give cpu, cuda or mps; CUDA_VISIBLE_DEVICES picks GPUs.")
    if address is None:
        pick_device(device)
    if address in (None, "auto"):
        return
    try:
        socket.create_connection(_host_and_port(str(address)), ANSWER_SECONDS).close()
    except OSError as error:
        raise _no_answer(address, error) from error


@contextmanager
def cluster(address: str | None = None) -> Iterator[None]:
    """Ray is connected inside this. Import Ray only there."""
    check_cluster(address)
    # Ray prints the death of a worker on standard output, which is for results.
    with patch.dict(os.environ, QUIET), redirect_stdout(sys.stderr), _joined(address) if address else _private():
        yield


def private_environment(home: Path) -> dict[str, str]:
    """Under this, Ray's processes listen on loopback alone, ask for a token, and contact no other machine."""
    # Statistics or not, Ray asks the clouds' metadata addresses where it is, unless its home has this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    kept = {"EGODEPTH_CACHE": str(cache_root()), "HF_HOME": HF_HOME, "PYTHONUSERBASE": site.getuserbase()}
    closed = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    fair = {"RAY_worker_niceness": "0"}  # At Ray's own 15, any other program would starve a budget of minutes.
    return QUIET | kept | closed | fair | {"HOME": str(home), "USERPROFILE": str(home)}


@contextmanager
def _private() -> Iterator[None]:
    with TemporaryDirectory(prefix="egodepth-", ignore_cleanup_errors=True) as home, _no_process_left():
        environment = patch.dict(os.environ, private_environment(Path(home)))
        # Ray reads its variable on import, which the calling program may have done already.
        with environment, patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):
            _connect(
                "local",
                num_cpus=torch.get_num_threads(),
                resources={"TPU": 0},  # Counting TPUs asks a metadata address too.
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                _temp_dir=home,
            )
        yield


@contextmanager
def _no_process_left() -> Iterator[None]:
    """Disconnects at the end. A worker in the middle of a step would outlive its node for a while."""
    import psutil

    before = set(psutil.Process().children(recursive=True))
    try:
        yield
    finally:
        started = set(psutil.Process().children(recursive=True)) - before
        _disconnect()
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(started, ANSWER_SECONDS)


@contextmanager
def _joined(address: str) -> Iterator[None]:
    from ray.exceptions import RayError

    try:
        try:
            _connect(address)
        except (ConnectionError, RuntimeError, ValueError, RayError) as error:
            raise _no_answer(address, error) from error
        yield
    finally:
        _disconnect()


def _connect(address: str, **options: Any) -> None:
    import ray
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()  # It may hold an earlier cluster's token.
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        # Ray would keep the program's SIGTERM for good.
        if signal.getsignal(signal.SIGTERM) != on_sigterm:
            signal.signal(signal.SIGTERM, on_sigterm or signal.SIG_DFL)


def _disconnect() -> None:
    if ray := sys.modules.get("ray"):
        ray.shutdown()


def _host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    raise UserError(f"--address {address} is not a Ray head's HOST:PORT. Give that or 'auto', on one of its nodes.")


def _no_answer(address: str | None, error: Exception) -> UserError:
    return UserError(
        f"No Ray cluster answers at {address} ({str(error).splitlines()[0]}). Start one with `ray start --head` "
        "and run this on one of its nodes, or leave out --address to use this machine."
    )
