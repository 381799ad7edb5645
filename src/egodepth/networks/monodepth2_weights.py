"""A folder of weights that Monodepth2's own trainer wrote, as our networks."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from egodepth.errors import UserError
from egodepth.files import read_settings
from egodepth.networks.build import Networks, build_networks
from egodepth.networks.old_pth import read_old_pth
from egodepth.networks.pretrained import mismatches
from egodepth.networks.settings import SIDES, NetworkSettings
from egodepth.networks.unet import FARTHEST, NEAREST

RESNETS = {(False, 2): 18, (False, 6): 34, (True, 6): 50, (True, 23): 101, (True, 36): 152}
"""Layers, by whether blocks are bottlenecks and by how many the third stage has."""
UNUSED = ("encoder.fc.weight", "encoder.fc.bias", "height", "width", "use_stereo")
CURE = "Give an unaltered weights folder of Monodepth2, with its usual networks."


def read_monodepth2(folder: Path) -> tuple[Networks, NetworkSettings, tuple[int, int]]:
    """The networks, their settings, and the width and height that they were trained at.

    A model trained on stereo pairs alone has no pose files, and gets no pose network.
    """
    if not (folder / "encoder.pth").is_file():
        inner = sorted(path.parent for pattern in ("*/", "*/*/") for path in folder.glob(f"{pattern}encoder.pth"))
        cure = f"Choose one that has, such as {inner[-1]}." if inner else "Give the folder that also holds depth.pth."
        raise UserError(f"{folder} is not a Monodepth2 weights folder: it has no encoder.pth. {cure}")
    _check_depth_range(folder)
    has_pose = any((folder / name).exists() for name in ("pose_encoder.pth", "pose.pth"))
    names = ("encoder", "depth", "pose_encoder", "pose")[: 4 if has_pose else 2]
    files = {name: _read(folder / f"{name}.pth") for name in names}
    width, height = (files["encoder"].get(key) for key in ("width", "height"))
    if not (isinstance(width, int) and isinstance(height, int) and {width, height} <= set(SIDES)):
        raise UserError(f"{folder / 'encoder.pth'} has missing or implausible keys height and width. {CURE}")

    settings = NetworkSettings(
        depth="unet",
        encoder=_resnet(files["encoder"]),
        pose="resnet" if has_pose else None,
        pose_encoder=_resnet(files.get("pose_encoder", files["encoder"])),
        pixel_statistics=(0.45, 0.225),
    )
    networks = build_networks(settings, pretrained=False)
    _fill(networks.depth, _encoder_key, files["encoder"], folder / "encoder.pth")
    _fill(networks.depth, _decoder_key, files["depth"], folder / "depth.pth")
    if networks.pose is not None:
        _fill(networks.pose, _encoder_key, files["pose_encoder"], folder / "pose_encoder.pth")
        # The last layer gives two motions, of which only the first was ever trained.
        first = {
            key: value[:6] if key.startswith("net.3.") and getattr(value, "shape", ())[:1] == (12,) else value
            for key, value in files["pose"].items()
        }
        _fill(networks.pose, _pose_key, first, folder / "pose.pth")
    return networks.eval(), settings, (width, height)


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} is missing. {CURE}")
    try:
        with path.open("rb") as file:
            zipped = file.peek().startswith(b"PK")
            contents = torch.load(file, map_location="cpu", weights_only=True) if zipped else read_old_pth(file)
    except Exception as error:  # Unpickling raises whatever the damage happens to lead to.
        raise UserError(
            f"Can't read {path}: it is damaged, or holds more than weights ({type(error).__name__}). Copy it again."
        ) from error
    if not isinstance(contents, Mapping):
        raise UserError(f"{path} holds no named weights. {CURE}")
    return {str(key): value for key, value in contents.items()}


def _check_depth_range(folder: Path) -> None:
    """The weights don't say which depths their sigmoid spans. The options, if they are at hand, do."""
    for path in (folder / "opt.json", folder.resolve().parent / "opt.json"):
        if path.is_file():
            options = read_settings(path, "JSON", json.loads)
            for key, usual in (("min_depth", 1 / NEAREST), ("max_depth", 1 / FARTHEST)):
                if options.get(key, usual) != usual:
                    raise UserError(f"{path} has {key} {options[key]!r}. Only models with {usual:g} can be imported.")
            return


def _resnet(weights: Mapping[str, Any]) -> str:
    bottleneck = any(".conv3." in key for key in weights)
    blocks = len({key.split(".")[2] for key in weights if key.startswith("encoder.layer3.")})
    nearest = min(RESNETS, key=lambda kind: (kind[0] != bottleneck, abs(kind[1] - blocks)))
    return f"resnet{RESNETS[nearest]}.tv_in1k"


def _fill(network: nn.Module, their_key: Callable[[str], str | None], contents: dict[str, Any], path: Path) -> None:
    """Copies a file's weights into the tensors that `their_key` has a name for, if they match one for one."""
    wanted = {key: value for ours, value in network.state_dict().items() if (key := their_key(ours))}
    # Early versions of PyTorch kept no count of batches, which prediction does not use.
    found = {key: value for key, value in wanted.items() if key.endswith("num_batches_tracked")}
    found |= {key: value for key, value in contents.items() if key not in UNUSED}
    if others := [key for key, value in found.items() if not isinstance(value, Tensor)]:
        raise UserError(f"{path} has keys that hold no weights: {', '.join(others[:8])}. {CURE}")
    if faults := mismatches(wanted, found):
        raise UserError(f"{path} has {faults}. {CURE}")
    for key, value in wanted.items():
        if not value.copy_(found[key].detach()).isfinite().all():
            raise UserError(f"{path} has values that are not finite in {key}. Choose an earlier epoch's weights.")


def _encoder_key(ours: str) -> str | None:
    return ours.replace("encoder.body.", "encoder.") if ours.startswith("encoder.body.") else None


def _decoder_key(ours: str) -> str | None:
    if not (match := re.fullmatch(r"(narrow|merge|heads)\.(\d)\.(\w+)", ours)):
        return None
    part, level, name = match[1], int(match[2]), match[3]
    if part == "heads":
        return f"decoder.{10 + level}.conv.{name}"
    return f"decoder.{2 * (4 - level) + (part == 'merge')}.conv.conv.{name}"


def _pose_key(ours: str) -> str | None:
    match = re.fullmatch(r"(?:neck\.(\d)\.0|head)\.(\w+)", ours)
    return match and f"net.{match[1] or 3}.{match[2]}"
