"""LEGO's two layers (Yang et al. 2018): depth to surface normals, and back."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from egodepth.geometry.camera import Camera

RING = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))
"""A pixel's neighbours as (x, y), clockwise. Those two apart are perpendicular."""
STEEPEST = 2.0
"""The largest ratio that a plane may propose between neighbouring depths. Seen edge on, it would propose any."""


def depth_to_normals(depth: Float[Tensor, "b h w"], camera: Camera, reach: int = 3) -> Float[Tensor, "b 3 h w"]:
    """Unit normals that face the camera, from four perpendicular pairs of neighbours `reach` pixels away.

    Pixels nearer than that to the border take the nearest normal, so a plane is exact there too.
    """
    points = camera.unproject(depth)
    reach = min(reach, (min(depth.shape[1:]) - 1) // 2)
    centres = _shifted(points, 0, 0, reach)
    spokes = [_shifted(points, reach * x, reach * y, reach) - centres for x, y in RING]
    first, *others = (_unit(_cross(spokes[a], spokes[b])) for a, b in ((2, 0), (6, 4), (3, 1), (7, 5)))
    return F.pad(_unit(sum(others, first)), (reach,) * 4, "replicate")


def normals_to_depth(
    depth: Float[Tensor, "b h w"],
    normals: Float[Tensor, "b 3 h w"],
    camera: Camera,
    image: Float[Tensor, "b 3 h w"],
    sharpness: float = 10.0,
) -> Float[Tensor, "b h w"]:
    """Each pixel's depth as its four neighbours' tangent planes propose it. Those across an edge count less."""
    facing = (normals * camera.rays(*depth.shape[1:])).sum(1, keepdim=True).clamp(max=-1e-6)
    # A step of one pixel changes normal . ray by this share of itself.
    slopes = normals[:, :2] / camera.focal[:, :, None, None] / facing
    padded = F.pad(torch.cat([depth[:, None], torch.ones_like(facing), slopes], 1), (1, 1, 1, 1))
    colours = F.pad(image, (1, 1, 1, 1))
    total, weights = torch.zeros_like(depth), torch.zeros_like(depth)
    for x, y in RING[::2]:
        neighbour, inside, across, down = _shifted(padded, x, y, 1).unbind(1)
        ratio = (1 - (x * across if x else y * down)).clamp(1 / STEEPEST, STEEPEST)
        weight = inside * torch.exp(-sharpness * (_shifted(colours, x, y, 1) - image).abs().mean(1))
        total, weights = total + weight * neighbour / ratio, weights + weight
    return total / weights


def _shifted(padded: Tensor, x: int, y: int, margin: int) -> Tensor:
    return padded[..., margin + y : padded.shape[-2] - margin + y, margin + x : padded.shape[-1] - margin + x]


def _cross(a: Tensor, b: Tensor) -> Tensor:
    (ax, ay, az), (bx, by, bz) = a.unbind(1), b.unbind(1)
    return torch.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], 1)


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(1, keepdim=True) + 1e-20).rsqrt()
