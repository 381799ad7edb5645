"""Networks that predict the camera's motion."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from egodepth.geometry import Rigid
from egodepth.networks.encoder import Encoder
from egodepth.networks.interface import Motion, PoseNetwork
from egodepth.networks.layers import Doubling, Head, centred, conv_relu, glorot, halved

ROTATION_SCALE = 0.01
WIDTHS, KERNELS = (16, 32, 64, 128, 256, 256, 256), (7, 5, 3, 3, 3, 3, 3)
MASK_LEVELS, MASK_SCALES = 5, 4


class StackedPose(PoseNetwork):
    """SfMLearner's PoseExpNet, which sees the whole clip at once. With `norm` it is GeoNet's pose network."""

    def __init__(self, frames: int, translation_scale: float, norm: bool, explainability: bool) -> None:
        super().__init__()
        self.translation_scale = translation_scale
        self.stages = nn.ModuleList(
            conv_relu(inputs, width, kernel, 2, norm)
            for inputs, width, kernel in zip((3 * frames, *WIDTHS), WIDTHS, KERNELS, strict=False)
        )
        self.head = Head(WIDTHS[-1], 6 * (frames - 1), 1)
        self.mask = MaskDecoder(frames - 1) if explainability else None
        glorot(self)

    def forward(self, views: Float[Tensor, "b n 3 h w"]) -> Motion:
        frames = list(views.unbind(1))
        target = frames.pop(len(frames) // 2)
        levels = [centred(torch.cat([target, *frames], 1))]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        motion = self.head(_pooled(levels[-1])).reshape(len(views), -1, 6)
        with torch.autocast(views.device.type, enabled=False):
            rigid = Rigid.from_euler(ROTATION_SCALE * motion[..., 3:], self.translation_scale * motion[..., :3])
        return Motion(rigid, self.mask(levels[MASK_LEVELS], views.shape[3:]) if self.mask else None)


class MaskDecoder(nn.Module):
    """One logit a source and pixel, whose sigmoid equals the paper's softmax over two."""

    def __init__(self, sources: int) -> None:
        super().__init__()
        self.up = nn.ModuleList(Doubling(WIDTHS[k + 1], WIDTHS[k], KERNELS[k]) for k in range(MASK_LEVELS))
        self.heads = nn.ModuleList(Head(WIDTHS[k], sources, KERNELS[k], KERNELS[k] // 2) for k in range(MASK_SCALES))

    def forward(self, x: Tensor, size: torch.Size) -> list[Float[Tensor, "b sources rows columns"]]:
        logits = []
        for level in reversed(range(MASK_LEVELS)):
            x = self.up[level](x, halved(size, level))
            if level < MASK_SCALES:
                logits.append(self.heads[level](x))
        return logits[::-1]


class PairPose(PoseNetwork):
    """Monodepth2's pose network, which sees the target and one source, in time order. All pairs go in one batch."""

    def __init__(self, encoder: Encoder, translation_scale: float) -> None:
        super().__init__()
        self.encoder, self.translation_scale = encoder, translation_scale
        self.deepest = max(encoder.widths)
        self.neck = nn.Sequential(
            conv_relu(encoder.widths[self.deepest], 256, 1), conv_relu(256, 256), conv_relu(256, 256)
        )
        self.head = Head(256, 6, 1)

    def forward(self, views: Float[Tensor, "b n 3 h w"]) -> Motion:
        middle = views.shape[1] // 2
        target = views[:, middle, None].expand(-1, middle, -1, -1, -1)
        pairs = torch.cat(
            [torch.cat([views[:, :middle], target], 2), torch.cat([target, views[:, middle + 1 :]], 2)], 1
        )
        features = self.neck(self.encoder(pairs.flatten(0, 1))[self.deepest])
        motion = self.head(_pooled(features)).reshape(len(views), -1, 6)
        with torch.autocast(views.device.type, enabled=False):
            forwards = Rigid.from_axis_angle(ROTATION_SCALE * motion[..., :3], self.translation_scale * motion[..., 3:])
            before, after = forwards[:, :middle].inverse(), forwards[:, middle:]
        rotation = torch.cat([before.rotation, after.rotation], 1)
        return Motion(Rigid(rotation, torch.cat([before.translation, after.translation], 1)))


def _pooled(features: Tensor) -> Tensor:
    """The papers average after their last 1x1 convolution. Before it is the same, and cheaper."""
    return features.mean((2, 3), keepdim=True, dtype=torch.float32)
