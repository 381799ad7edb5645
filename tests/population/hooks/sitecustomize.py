"""Loaded by every Python process of a search under test. It notes and refuses outward traffic, and plants faults."""

import json
import os
import sys
from pathlib import Path

NOTES = Path(os.environ["SEARCH_TEST_NOTES"])
FAULTS = json.loads(os.environ.get("SEARCH_TEST_FAULTS", "{}"))
"""By "round-member": "diverge", or how many times the process dies."""


def note(name, line):
    with (NOTES / name).open("a") as file:
        print(line, file=file)


def refuse_outward(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1", "::ffff:127.0.0.1"):
        note("outward", f"{event} {host} by {sys.orig_argv[:3]}")
        raise OSError("Tests stay on loopback.")


def plant_faults():
    import ray

    from egodepth.population.laps import Runner

    run = Runner.run

    def faulty(runner, history, round, vector, before, after):
        place = after.rpartition("-")[0]
        note("nodes", ray.get_runtime_context().get_node_id())
        note("processes", os.getpid())
        note(place, "tried")
        fault = FAULTS.get(place, 0)
        if fault == "diverge":
            optimiser = runner.trainer.recipe.optimiser.model_copy(update={"rate": 1e30})
            runner.trainer.recipe = runner.trainer.recipe.model_copy(update={"optimiser": optimiser})
        elif len((NOTES / place).read_text().split()) <= fault:
            os.kill(os.getpid(), 9)
        return run(runner, history, round, vector, before, after)

    Runner.run = faulty


sys.addaudithook(refuse_outward)
if any("default_worker" in word for word in sys.orig_argv[:2]):
    plant_faults()
