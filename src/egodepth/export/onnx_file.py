"""A model as an ONNX file, checked against PyTorch before it is written."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import torch

from egodepth.data.calibration import Calibration
from egodepth.errors import UserError
from egodepth.export.graph import DepthGraph
from egodepth.files import atomic
from egodepth.model import Model
from egodepth.networks.fold import for_inference

EXTRA = ("onnx", "onnxruntime", "onnxscript")
OPSET = 18
TOLERANCE = 1e-3


def require_extra() -> None:
    if missing := [name for name in EXTRA if find_spec(name) is None]:
        raise UserError(
            f"Exporting needs {', '.join(missing)}. Install the onnx extra: pip install {' '.join(EXTRA)} "
            "(on Python 3.14, if pip finds no build for yours)"
        )


def write_onnx(model: Model, camera: Calibration, path: Path) -> float:
    """Takes a model on the CPU. Returns the largest relative difference from float32 PyTorch."""
    graph = DepthGraph(for_inference(model.networks.depth), model.card, camera)
    sides = dict.fromkeys(range(3), torch.export.Dim.DYNAMIC)
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            graph.eval(),
            (_pattern(2, 61, 83),),
            input_names=["rgb"],
            output_names=["depth"],
            dynamic_shapes=(sides,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for end in (proto.graph.input[0], proto.graph.output[0]):
        for side, name in zip(end.type.tensor_type.shape.dim, ("n", "height", "width"), strict=False):
            side.dim_param = name
    for node in proto.graph.node:
        del node.metadata_props[:]  # Stack traces, which name this machine's folders.
    metadata = {"format": "egodepth-onnx", "version": "1", "units": model.units, "camera": camera.model_dump_json()}
    for key, value in metadata.items():
        proto.metadata_props.add(key=key, value=value)
    content = proto.SerializeToString()

    difference = _difference(content, DepthGraph(model.networks.depth, model.card, camera))
    if not difference <= TOLERANCE:
        raise UserError(
            f"In onnxruntime, depth differs from PyTorch's by {difference:.2g}, over the limit of {TOLERANCE:g}, so "
            f"nothing was written. Upgrade {', '.join(EXTRA)}, or train with another encoder."
        )
    with atomic(path) as scratch:
        scratch.write_bytes(content)
    return difference


def _difference(content: bytes, reference: DepthGraph) -> float:
    """On pictures of the camera's shape, and on a batch of another; neither size was traced."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    differences = []
    for pictures in (_pattern(1, reference.camera.height, reference.camera.width), _pattern(2, 45, 39)):
        with torch.no_grad():
            expected = reference(pictures).numpy()
        differences.append(np.abs(session.run(None, {"rgb": pictures.numpy()})[0] / expected - 1).max())
    return float(np.max(differences))


def _pattern(count: int, height: int, width: int) -> torch.Tensor:
    """Coloured tiles, which give a network both edges and flat parts."""
    tiles = np.random.default_rng(0).integers(0, 256, (count, 9, 17, 3), np.uint8)
    return torch.from_numpy(np.stack([cv2.resize(t, (width, height), interpolation=cv2.INTER_NEAREST) for t in tiles]))


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter remarks on its own internals, about which a user can do nothing."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
