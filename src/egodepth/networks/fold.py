"""Batch norms folded into the convolutions before them."""

import copy
from itertools import pairwise

import torch
from timm.layers import ConvNormAct
from timm.models import _efficientnet_blocks as blocks
from timm.models import efficientnet, mobilenetv3, resnet
from timm.models._features import FeatureListNet
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from egodepth.networks.layers import Depthwise

IN_ORDER = (
    nn.Sequential,
    FeatureListNet,
    ConvNormAct,
    resnet.BasicBlock,
    resnet.Bottleneck,
    blocks.ConvBnAct,
    blocks.DepthwiseSeparableConv,
    blocks.EdgeResidual,
    blocks.InvertedResidual,
    efficientnet.EfficientNetFeatures,
    mobilenetv3.MobileNetV3Features,
)
"""Modules known to feed a convolution to the norm declared next, and to nothing else. Others keep their norms."""


def for_inference[Module: nn.Module](module: Module) -> Module:
    """A frozen, channels-last copy with the same outputs as `module.eval()`, and fewer layers."""
    folded = copy.deepcopy(module).eval().requires_grad_(False)
    for parent in [parent for parent in folded.modules() if type(parent) in IN_ORDER]:
        for (before, conv), (name, norm) in pairwise(list(parent.named_children())):
            is_feature = before in getattr(parent, "return_layers", ())
            if type(conv) in (nn.Conv2d, Depthwise) and isinstance(norm, nn.BatchNorm2d) and not is_feature:
                assert isinstance(conv, nn.Conv2d) and norm.running_mean is not None and norm.running_var is not None
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                )
                setattr(parent, name, getattr(norm, "act", nn.Identity()))  # timm's norms may end in an activation.
    return folded.to(memory_format=torch.channels_last)
