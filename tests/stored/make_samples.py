"""Stores two stopped runs of the installed egodepth, with their footage: python make_samples.py NAME.tar.xz

Run it when a format gets a new version, and keep the earlier archives. Every tensor repeats its first few values, which
shrinks the real networks a thousandfold in the archive and still gives depth that depends on the picture.
"""

import contextlib
import signal
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import egodepth
from egodepth.data.street import Street
from egodepth.training.clock import Clock
from egodepth.training.fit import Fit

PERIOD, STOP, STEPS = 13, 10, 12
COMMON = {"networks.pretrained": False, "precision": "float32", "report": False, "batch": 2}
RUNS = {
    "lite": {"size": "64x32", "schedule": "thesis-10augw"},
    "default": {"size": "70x42", "networks.vit.taps": [1, 2], "metres.camera_height": 1.65},
}
save, tick = Fit.save, Clock.tick


@torch.no_grad()
def make_periodic(tensors):
    for tensor in tensors.values():
        tensor.copy_(tensor.flatten()[torch.arange(tensor.numel()) % PERIOD].view(tensor.shape))


def save_periodic(fit):
    networks = fit.loop.trainer.networks
    make_periodic(networks.state_dict())
    make_periodic(fit.loop.trainer.optimiser.state_dict())
    clips = fit.material.prepared.clips(range(len(fit.material.prepared)), frames=1)
    with torch.no_grad():
        for _ in range(40):  # The batch norms' statistics settle on the new weights.
            networks.depth(clips.target, clips.camera)
    make_periodic(networks.state_dict())
    save(fit)


def tick_until_stop(clock, seconds):
    tick(clock, seconds)
    if clock.step == STOP:
        signal.raise_signal(signal.SIGINT)


def main(archive):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        street = Street((320, 96), frames=10, step=1.0)
        street.write_video(Path("street.mp4"))
        expected = {"rgb": street.render(4)[0][::4, ::4]}
        for name, settings in RUNS.items():
            stopping = patch.object(Fit, "save", save_periodic), patch.object(Clock, "tick", tick_until_stop)
            with stopping[0], stopping[1], contextlib.suppress(KeyboardInterrupt):
                egodepth.train("street.mp4", name, preset=name, steps=STEPS, fov=80, settings=COMMON | settings)
            expected[name] = egodepth.load(name, "cpu", "float32").depth(expected["rgb"])
        np.savez("expected.npz", **expected)
        with tarfile.open(archive, "w:xz") as tar:
            for path in sorted(Path().rglob("*.*"), key=lambda path: (path.name, path)):
                if path.suffix != ".jpg" and path.name != ".lock":
                    tar.add(path, filter=lambda member: member.replace(uname="", gname="", mode=0o644, deep=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
