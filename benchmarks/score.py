"""How well the score with no labels ranks models: its rank correlation with their AbsRel against LiDAR."""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import egodepth
from egodepth.data.inputs import open_inputs
from egodepth.evaluation.depth import evaluate, samples
from egodepth.prepare import PrepareSettings, prepare
from egodepth.training.holdout import ValidationSettings
from egodepth.training.judge import Judge, sure_samples

WORST = 0.30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path, help="Footage that no model was trained on.")
    parser.add_argument("lidar", type=Path, help="A list of its frames that have scans.")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--frames", type=int, default=ValidationSettings().frames)
    given = parser.parse_args()
    truth = list(samples(open_inputs([given.lidar], purpose="test")))

    @cache
    def judge(size: tuple[int, int]) -> Judge:
        prepared = prepare(open_inputs([given.drive]), PrepareSettings(), size)
        frames = sure_samples(prepared, np.flatnonzero(prepared.hinted), given.frames)
        return Judge.of("geometry", frames, ValidationSettings(frames=given.frames))

    rows = []
    for path in given.models:
        model = egodepth.load(path)
        lidar, figures = evaluate(model.depth, truth)["abs_rel"], judge(model.card.size)(model)
        print(f"{path}: LiDAR {lidar:.4f}, score {figures['score']:.4f}, its clean half {figures['abs_rel']:.4f}")
        rows += [(lidar, figures["score"], figures["abs_rel"])] if lidar <= WORST else []
    whole, clean = spearmanr(rows)[0][0, 1:]
    print(f"Over {len(rows)} models: {whole:.3f} for the score, and {clean:.3f} for its clean half.")


if __name__ == "__main__":
    main()
