"""Whether the search finds a planted cure: it trains on one rendered street, and is scored on another's negative."""

import argparse
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

import egodepth
from egodepth.augment import load_schedule
from egodepth.augment.space import mean_shares
from egodepth.data.street import Street

OPS = "Invert,Brightness,Color,Sharpness,Blur,Cutout"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--method", default="local")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        street, negative = Path(scratch, "street"), Path(scratch, "negative")
        Street((320, 96), frames=80, step=1.0).write_frames(street)
        Street((320, 96), frames=20, step=1.0, seed=1).write_frames(negative)
        for frame in negative.iterdir():
            ImageOps.invert(Image.open(frame)).save(frame)
        for seed in arguments.seeds:
            settings = {"search.method": arguments.method, "validation.weather": [], "report": False}
            options = {"ops": OPS, "steps": 200, "rounds": 16, "size": "128x32", "fov": 80, "seed": seed}
            outcome = egodepth.search(street, Path(scratch, str(seed)), val=negative, settings=settings, **options)
            ranked = sorted(mean_shares(load_schedule(outcome.schedule)).items(), key=lambda item: -item[1])
            print(f"Seed {seed}:", ", ".join(f"{op} {share:.0%}" for op, share in ranked), flush=True)


if __name__ == "__main__":
    main()
