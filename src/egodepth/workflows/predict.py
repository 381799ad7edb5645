"""Depth for videos and images, as files."""

from collections.abc import Sequence
from pathlib import Path

from egodepth.data.inputs import EVERYTHING, Selection, open_inputs
from egodepth.export.formats import known_formats
from egodepth.export.predictions import Written, write_predictions
from egodepth.model import load
from egodepth.motion.cameras import identify


def predict(
    model_path: Path,
    inputs: Sequence[Path],
    output: Path,
    formats: Sequence[str] = ("npy",),
    selection: Selection = EVERYTHING,
    device: str | None = None,
    overwrite: bool = False,
) -> Written:
    formats = known_formats(formats)
    model = load(model_path, device)
    footages = open_inputs(inputs, selection, purpose="test")
    identify(footages, model.card.cameras)
    return write_predictions(model, footages, selection, output, formats, overwrite)
