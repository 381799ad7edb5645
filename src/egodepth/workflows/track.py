"""The camera's path through a video, as a file and a plot."""

import json
from pathlib import Path
from typing import Any

from egodepth.data.inputs import EVERYTHING, Selection, open_inputs
from egodepth.data.poses import Format, write_trajectory
from egodepth.export.paths import follow_recording
from egodepth.export.targets import check_targets, source_files
from egodepth.files import atomic
from egodepth.model import load
from egodepth.model.file import model_file
from egodepth.model.tracking import describe_cuts
from egodepth.motion.cameras import identify
from egodepth.progress import notice
from egodepth.report.path import plot_path


def track(
    model_path: Path,
    source: Path,
    output: Path,
    format: Format = "kitti",
    selection: Selection = EVERYTHING,
    device: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns the summary that is also written beside the poses, whose formats have no room for units."""
    model = load(model_path, device)
    parts = open_inputs([source], selection, purpose="test")
    plot, legend = Path(f"{output}.png"), Path(f"{output}.json")
    inputs = [*source_files(parts), source, model_file(model_path), selection.camera]
    check_targets([output, plot, legend], inputs, overwrite)

    identify(parts, model.card.cameras)
    journey = follow_recording(model, parts)
    poses, cuts = journey.track.world_from_camera, [journey.numbers[cut] for cut in journey.track.cuts]
    if cuts:
        notice(describe_cuts(cuts))
    summary = {"format": format, "frames": len(poses), "units": model.units, "length": journey.length, "cuts": cuts}
    write_trajectory(output, poses, journey.seconds, format, journey.numbers)
    plot_path(plot, poses, model.units, journey.track.cuts)
    with atomic(legend) as scratch:
        scratch.write_text(json.dumps(summary, indent=2) + "\n")
    return summary | {"output": output, "plot": plot}
