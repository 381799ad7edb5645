"""From settings to networks."""

from torch import nn

from egodepth.networks.dispnet import dispnet, geonet_resnet50
from egodepth.networks.encoder import Encoder
from egodepth.networks.interface import DepthNetwork, PoseNetwork
from egodepth.networks.lite import Lite
from egodepth.networks.pose import PairPose, StackedPose
from egodepth.networks.pretrained import timm_config
from egodepth.networks.settings import NetworkSettings
from egodepth.networks.unet import UNet
from egodepth.networks.vit import VitDepth


class Networks(nn.Module):
    def __init__(self, depth: DepthNetwork, pose: PoseNetwork | None) -> None:
        super().__init__()
        self.depth, self.pose = depth, pose


def build_networks(settings: NetworkSettings, pretrained: bool) -> Networks:
    """Encoders get their published weights if both the caller and the settings ask. Otherwise nothing is read."""
    pretrained = pretrained and settings.pretrained
    return Networks(_depth(settings, pretrained), _pose(settings, pretrained))


def _depth(settings: NetworkSettings, pretrained: bool) -> DepthNetwork:
    if settings.depth == "dispnet":
        return dispnet()
    if settings.depth == "geonet":
        return geonet_resnet50()
    if settings.depth == "vit":
        timm_config(settings.encoder_name)
        vit = VitDepth(settings.encoder_name, settings.vit)
        if pretrained:
            vit.load_pretrained(settings.weights)
        return vit
    encoder = Encoder(settings.encoder_name, settings.pixel_statistics)
    if pretrained:
        encoder.load_pretrained(settings.weights)
    return UNet(encoder) if settings.depth == "unet" else Lite(encoder)


def _pose(settings: NetworkSettings, pretrained: bool) -> PoseNetwork | None:
    if settings.pose is None:
        return None
    if settings.pose != "resnet":
        norm = settings.pose == "geonet"
        return StackedPose(settings.frames, settings.translation_scale, norm, settings.explainability)
    encoder = Encoder(settings.pose_encoder, settings.pixel_statistics, frames=2, deepest_only=True)
    if pretrained:
        shared = settings.weights is not None and settings.depth == "unet" and settings.encoder_name == encoder.name
        encoder.load_pretrained(settings.pose_weights or (settings.weights if shared else None), "pose_weights")
    return PairPose(encoder, settings.translation_scale)
