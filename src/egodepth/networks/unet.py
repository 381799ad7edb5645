"""Monodepth2's depth network (Godard et al. 2019), over any timm encoder."""

from typing import cast

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from egodepth.geometry import Camera
from egodepth.networks.encoder import Encoder
from egodepth.networks.interface import DepthNetwork
from egodepth.networks.layers import Head, halved
from egodepth.networks.mirrored import elu, enlarged_conv, mirror, repeat_border

WIDTHS = (16, 32, 64, 128, 256, 256, 256)
SCALES = 4
FARTHEST, NEAREST = 0.01, 10.0


class UNet(DepthNetwork):
    """Each list of layers is indexed by level, finest first."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        deepest = max(encoder.widths)
        widths = WIDTHS[:deepest]
        below = (*widths[1:], encoder.widths[deepest])
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 3) for a, b in zip(below, widths, strict=True))
        self.merge = nn.ModuleList(nn.Conv2d(w + encoder.widths.get(level, 0), w, 3) for level, w in enumerate(widths))
        self.heads = nn.ModuleList(Head(width, 1, 3) for width in widths[:SCALES])

    def forward(self, images: Float[Tensor, "b 3 h w"], camera: Camera) -> list[Float[Tensor, "b rows columns"]]:
        skips = self.encoder(images)
        # Padding comes before each ELU, so that the ELU and the next convolutions keep one tensor for the way back.
        x, outputs = mirror(skips[len(self.merge)]), []
        for level in reversed(range(len(self.merge))):
            x, merge = elu(repeat_border(self.narrow[level](x))), cast(nn.Conv2d, self.merge[level])
            # One convolution over the enlarged features and the skip, done as a sum of two.
            of_coarse, of_skip = merge.weight.tensor_split([x.shape[1]], 1)
            x = enlarged_conv(x, of_coarse, cast(Tensor, merge.bias), halved(images.shape[2:], level))
            x = elu(mirror(F.conv2d(mirror(skips[level]), of_skip).add_(x) if level in skips else x))
            if level < SCALES:
                outputs.append(FARTHEST + (NEAREST - FARTHEST) * self.heads[level](x)[:, 0].sigmoid())
        return outputs[::-1]
