"""Whether the search finds a planted cure: validation frames of a rendered street have one op's damage."""

import argparse
import tempfile
from pathlib import Path

import egodepth
from egodepth.augment import load_schedule
from egodepth.augment.space import mean_shares
from egodepth.data.street import Street

CURE = "Invert"
OPS = "Invert,Brightness,Color,Sharpness,Blur,EdgeEnhance,Cutout,SpeedBlur"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    with tempfile.TemporaryDirectory() as scratch:
        street = Path(scratch, "street")
        Street((320, 96), frames=80, step=1.0).write_frames(street)
        for seed in parser.parse_args().seeds:
            settings = {"validation.weather": [CURE], "report": False}
            options = {"ops": OPS, "steps": 160, "rounds": 8, "size": "128x32", "fov": 80, "seed": seed}
            outcome = egodepth.search(street, Path(scratch, str(seed)), settings=settings, **options)
            ranked = sorted(mean_shares(load_schedule(outcome.schedule)).items(), key=lambda item: -item[1])
            print(f"Seed {seed}:", ", ".join(f"{op} {share:.0%}" for op, share in ranked), flush=True)


if __name__ == "__main__":
    main()
