"""What a step's speed rests on, short of timing it."""

import os
import platform
import subprocess
import sys

import pytest
import torch

from egodepth.augment import OPS
from egodepth.data.street import Street
from egodepth.devices import autocast
from egodepth.files import cache_root
from egodepth.losses import Prediction, objective
from egodepth.networks import build_networks
from egodepth.training.compiling import compiled
from egodepth.training.optimiser import Optimiser
from egodepth.training.resolve import Situation, resolve

FAULTS = """
import resource
from egodepth.devices import reusing_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(b"1") * 2**26
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

with reusing_memory() as stepped:
    stepped()
    print(faults(), faults())
print(min(faults(), faults()))
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_kept_only_while_training():
    """In a process of its own, whose heap has no room to spare."""
    first, again, afterwards = map(int, subprocess.check_output([sys.executable, "-c", FAULTS]).split())
    assert 4 * again < min(first, afterwards)


def test_compiled_code_is_kept_in_the_cache_unless_the_user_names_a_place(monkeypatch, tmp_path):
    from torch._inductor.runtime.cache_dir_utils import default_cache_dir

    for before, after in ((default_cache_dir(), cache_root() / "compiled"), (tmp_path, tmp_path)):
        monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(before))
        compiled(torch.sin)
        assert os.environ["TORCHINDUCTOR_CACHE_DIR"] == str(after)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("preset", ["lite", "monodepth2", "sfmlearner"])
def test_networks_loss_and_optimiser_never_wait_for_the_gpu(preset):
    recipe, device = resolve({"preset": preset, "size": "96x64"}, Situation(100, (96, 64))), torch.device("cuda")
    networks = build_networks(recipe.networks, pretrained=False).to(device, memory_format=torch.channels_last)
    optimiser, clips = Optimiser(networks, recipe.optimiser), Street(recipe.size, frames=4).clips([1, 2]).to(device)
    try:
        for mode in ("default", "error"):  # The first step may wait, as it chooses kernels.
            torch.cuda.set_sync_debug_mode(mode)
            optimiser.begin()
            with autocast(device):
                scales = [maps[:, None] for maps in networks.depth(clips.target, clips.camera)]
                prediction = Prediction(scales, networks.pose(clips.views) if networks.pose else None)
            finite = optimiser.step(sum(objective(recipe.losses, clips, prediction).terms.values()), 0.5)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert finite


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("name", OPS)
def test_an_op_never_waits_for_the_gpu(name):
    clips = Street((96, 64), frames=3).clips([1]).to(torch.device("cuda"))
    try:
        for mode in ("default", "error"):
            torch.cuda.set_sync_debug_mode(mode)
            views = OPS[name](clips, 5, torch.Generator().manual_seed(0)).views
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert views.isfinite().all()
