"""A Monodepth2 weights folder into a run that predicts and tracks."""

from pathlib import Path
from typing import Any

from egodepth.data.calibration import Calibration
from egodepth.errors import UserError
from egodepth.model import Model, ModelCard
from egodepth.networks.monodepth2_weights import read_monodepth2
from egodepth.training.run import Run

KITTI = Calibration(width=1242, height=375, fx=0.58 * 1242, fy=1.92 * 375, cx=620.5, cy=187)
"""The one camera that Monodepth2 assumes for all of KITTI, whose pictures are over three times as wide as high."""


def import_weights(folder: Path, output: Path, overwrite: bool = False) -> dict[str, Any]:
    run = Run(output)
    with run.claimed():
        if run.contents() and not overwrite:
            raise UserError(f"{output} already holds a run. Choose another folder, or replace it with --overwrite.")
        networks, settings, (width, height) = read_monodepth2(folder)
        card = ModelCard(networks=settings, size=(width, height), cameras=(KITTI,) if width > 3 * height else ())
        Model(networks, card).save(run.model)
        for earlier in set(run.contents()) - {run.model}:
            earlier.unlink()
    return {
        "model": run.model,
        "encoder": settings.encoder,
        "size": card.size,
        "pose_network": networks.pose is not None,
        "units": card.units,
    }
