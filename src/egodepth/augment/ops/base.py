"""What every op is, and the random draws that they share."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps

import torch
from jaxtyping import Float
from torch import Generator, Tensor

from egodepth.data.clips import Clips
from egodepth.devices import beside

Views = Float[Tensor, "b m 3 h w"]
Op = Callable[[Clips, int, Generator], Clips]
"""A pure function of clips, a magnitude and a CPU generator, which draws its parameters once a clip."""

MAGNITUDES = range(10)
THESIS_WIDTH = 416


def spoils(change: Callable[[Views, int, Generator], Views]) -> Op:
    """The op that changes what the networks see, and nothing else."""

    @wraps(change)
    def op(clips: Clips, magnitude: int, generator: Generator) -> Clips:
        return replace(clips, views=change(clips.views, magnitude, generator))

    return op


def strength(magnitude: int) -> float:
    """0.1 at the lowest magnitude and 1 at the highest."""
    return (magnitude + 1) / len(MAGNITUDES)


def pixel_scale(views: Views) -> float:
    """How many of these pixels make one of the thesis's."""
    return views.shape[-1] / THESIS_WIDTH


def uniform(generator: Generator, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high, generator=generator)


def integers(generator: Generator, low: int, high: int, *shape: int) -> Tensor:
    """From low to high, both included. In a picture too small for that range, low."""
    return torch.randint(low, max(low, high) + 1, shape, generator=generator)


def per_clip(generator: Generator, low: float, high: float, views: Views, channels: int = 1) -> Tensor:
    """A uniform draw for each clip, or each clip's channels, that broadcasts against its views."""
    return beside(uniform(generator, low, high, len(views), 1, channels, 1, 1), views)


def sensor_noise(views: Views, generator: Generator, deviations: float) -> Views:
    """Unit Gaussian noise cut off at so many deviations, drawn where the views are so that it needn't travel."""
    there = Generator(views.device).manual_seed(int(integers(generator, 0, 2**62)))
    reach = float(torch.erf(torch.tensor(deviations / 2**0.5)))
    noise = torch.empty(views.shape, device=views.device).uniform_(-reach, reach, generator=there)
    return noise.erfinv_().mul_(2**0.5).to(views.dtype)
