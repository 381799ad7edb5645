"""Writes examples of what a policy does."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from egodepth.augment import Policy, Slot, as_clips, load_schedule
from egodepth.augment.sheet import contact_sheet, labelled_pair
from egodepth.data.footage import Footage, Frame
from egodepth.data.inputs import Selection, open_inputs
from egodepth.errors import UserError
from egodepth.model import load
from egodepth.workflows.pictures import check_folder, chosen, save_manifest, save_png

PAIRS_A_SHEET = 16


def choose_policy(
    ops: Sequence[str], magnitude: int | None, schedule: str | None, epoch: int | None, seed: int
) -> Policy:
    if ops and (schedule is not None or epoch is not None):
        raise UserError("--op goes with --magnitude, and --schedule with --epoch. Give only one of the two pairs.")
    if ops:
        return Policy(in_order=tuple(Slot(op=op, magnitude=5 if magnitude is None else magnitude) for op in ops))
    if magnitude is not None:
        raise UserError("--magnitude needs an op. Name one with --op; a schedule has magnitudes of its own.")
    loaded = load_schedule(schedule or "robust", seed)
    return loaded.at(1) if epoch is None else loaded.at_epoch(epoch)


def _spread(footages: Sequence[Footage], count: int) -> Iterator[tuple[Footage, Frame]]:
    """At most so many frames, evenly spread over all the footage."""
    ends = np.cumsum([len(chosen(footage)) for footage in footages])
    picks = np.linspace(0, ends[-1] - 1, min(count, ends[-1])).round().astype(int)
    for footage, start, end in zip(footages, [0, *ends], ends, strict=False):
        positions = [chosen(footage)[pick - start] for pick in picks if start <= pick < end]
        yield from ((footage, frame) for frame in footage.read(positions))


def write_examples(
    source: Path,
    output: Path,
    policy: Policy,
    selection: Selection,
    count: int = 32,
    seed: int = 0,
    model: Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Each example at its frame's size, sheets that label them, and a manifest, which is also returned."""
    footages = open_inputs([source], selection)
    check_folder(output, footages, overwrite)
    guide = load(model) if model else None
    generator = torch.Generator().manual_seed(seed)
    examples, pairs = [], []
    for footage, frame in _spread(footages, count):
        depth = torch.tensor(guide.depth(frame.rgb, footage.calibration)) if guide else None
        clips = as_clips(torch.tensor(np.ascontiguousarray(frame.rgb)).permute(2, 0, 1), footage.calibration, depth)
        result, (steps,) = policy.trace(clips, generator)
        rgb = (result.views[0, 0] * 255).round().byte().permute(1, 2, 0).numpy()
        file = save_png(rgb, output, "examples" / frame.name)
        examples.append({"file": file, "ops": [step._asdict() for step in steps]})
        pairs.append(labelled_pair(Image.fromarray(frame.rgb), Image.fromarray(rgb), steps))
    sheets = [
        save_png(np.asarray(contact_sheet(pairs[start : start + PAIRS_A_SHEET])), output, Path(f"sheet-{number}"))
        for number, start in enumerate(range(0, len(pairs), PAIRS_A_SHEET), 1)
    ]
    manifest = {"seed": seed, "images": len(examples), "sheets": [{"file": f} for f in sheets], "examples": examples}
    save_manifest(manifest, output)
    return manifest
