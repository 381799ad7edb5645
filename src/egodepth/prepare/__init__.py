"""Footage into cached clips."""

from egodepth.prepare.prepared import Prepared
from egodepth.prepare.run import prepare
from egodepth.prepare.settings import PrepareSettings

__all__ = ["PrepareSettings", "Prepared", "prepare"]
