"""The camera's path, seen from above."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from egodepth.files import atomic


def plot_path(path: Path, world_from_camera: Float[np.ndarray, "n 4 4"], units: str, cuts: Sequence[int] = ()) -> None:
    right, _, ahead = world_from_camera[:, :3, 3].T
    unit = "metres" if units == "metres" else "relative units"
    figure = Figure((6, 6), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.plot(right, ahead, linewidth=2, label=f"path of {len(right)} frames")
    for frames, style, label in (([0], "go", "start"), ([-1], "ks", "end"), (list(cuts), "rx", "cut")):
        if frames:
            axes.plot(right[frames], ahead[frames], style, label=label)
    axes.set(xlabel=f"right of the first camera ({unit})", ylabel=f"ahead of the first camera ({unit})")
    axes.set_aspect("equal", "datalim")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    with atomic(path) as scratch:
        figure.savefig(scratch, format="png", metadata={"units": units})
