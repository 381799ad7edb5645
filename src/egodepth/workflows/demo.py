"""The whole job on rendered footage, where the right answer is known."""

import time
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np

from egodepth.data.street import CAMERA_HEIGHT, Street
from egodepth.errors import UserError
from egodepth.evaluation.depth import Sample, evaluate
from egodepth.export.colour import preview
from egodepth.model import load
from egodepth.progress import notice
from egodepth.training.run import Run
from egodepth.workflows.train import train

SIZE, FRAMES, FOV = (512, 160), 100, 80


@dataclass(frozen=True)
class Demo:
    scores: dict[str, float]
    """On a street that training never saw."""
    constant_abs_rel: float
    """What knowing nothing scores there."""
    video: Path
    run: Path
    picture: Path
    report: Path


def street_samples(street: Street) -> list[Sample]:
    return [Sample(PurePath(str(index)), *street.render(index), street.calibration) for index in range(len(street))]


def demo(output: Path, minutes: float = 1.5, device: str | None = None, overwrite: bool = False) -> Demo:
    """Renders a drive, trains on its video for `minutes`, and scores the model on another street."""
    started = time.monotonic()
    video, run, picture = output / "street.mp4", output / "run", output / "depth.png"
    if not overwrite and (video.exists() or picture.exists() or Run(run).contents()):
        raise UserError(
            f"{output} already holds a demo. Choose another folder with -o, or replace it with --overwrite."
        )
    notice("Rendering a street.")
    output.mkdir(parents=True, exist_ok=True)
    Street(SIZE, FRAMES, fov=FOV, step=1.2, turn=20, sway=0.3).write_video(video)
    train(
        video,
        run,
        minutes=minutes,
        fov=FOV,
        camera_height=CAMERA_HEIGHT,
        device=device,
        overwrite=overwrite,
        started=started,
    )

    model, unseen = load(run, device), street_samples(Street(SIZE, frames=9, seed=1, fov=FOV, step=10, turn=20))
    shown = unseen[::4]
    rgbs, truths = [sample.rgb for sample in shown], [sample.truth for sample in shown]
    preview(rgbs, list(model.depth(np.stack(rgbs))), picture, truths)
    constant = evaluate(lambda rgb, _: np.ones(rgb.shape[:2], np.float32), unseen)
    return Demo(evaluate(model.depth, unseen), constant["abs_rel"], video, run, picture, Run(run).report)
