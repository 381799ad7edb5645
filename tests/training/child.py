"""The command, in a process that the `forked` fixture makes. It is given `job`, and may be told when to die."""

import atexit
import itertools
import os
import pkgutil
import resource
import signal
import sys
import threading
from pathlib import Path

import torch

from egodepth.cli import main
from egodepth.training import best


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_in_call(method, nth, luck):
    """Some milliseconds into a method's nth call, or else at its end."""
    owner, name = method.rsplit(".", 1)
    owner, calls = pkgutil.resolve_name(f"egodepth.{owner}"), itertools.count(1)
    real = getattr(owner, name)

    def doomed(*arguments):
        if next(calls) < nth:
            return real(*arguments)
        threading.Timer(0.03 * luck, die).start()
        real(*arguments)
        die()

    setattr(owner, name, doomed)


def die_in_write(pattern, nth, luck):
    """With only a part of the nth such file on the disk."""
    writes = itertools.count(1)

    def watch(event, arguments):
        if event == "os.rename" and Path(arguments[1]).match(pattern) and next(writes) == nth:
            os.truncate(arguments[0], int(luck * Path(arguments[0]).stat().st_size))
            die()

    sys.addaudithook(watch)


def run(arguments, output, environment, kill=None, largest_file=None):
    for descriptor, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(output.with_suffix(suffix), os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.update(environment)
    torch.set_num_threads(1)
    best.STEPS_APART = 3
    if kill:
        {"call": die_in_call, "write": die_in_write}[kill[0]](*kill[1:])
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    try:
        main(arguments)
    finally:
        atexit._run_exitfuncs()  # A forked process would skip them.


if __name__ == "<run_path>":
    run(**globals()["job"])
