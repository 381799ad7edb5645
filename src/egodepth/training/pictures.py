"""A prepared clip in the form that a model takes."""

import torch

from egodepth.data.calibration import Calibration
from egodepth.model.pictures import Picture
from egodepth.prepare import Prepared


def target_picture(prepared: Prepared, index: int) -> tuple[Picture, Calibration]:
    clip = prepared.clips([index], torch.device("cpu"), frames=1)
    (fx, fy), (cx, cy) = clip.camera.focal[0].tolist(), clip.camera.centre[0].tolist()
    width, height = prepared.size
    rgb = (clip.target[0] * 255).round().byte().permute(1, 2, 0).numpy()
    return rgb, Calibration(width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy)
