"""Encoders and heads."""

from egodepth.networks.build import Networks, build_networks
from egodepth.networks.interface import DepthNetwork, Motion, PoseNetwork
from egodepth.networks.settings import NetworkSettings

__all__ = ["DepthNetwork", "Motion", "NetworkSettings", "Networks", "PoseNetwork", "build_networks"]
