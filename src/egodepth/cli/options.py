"""The arguments that several verbs share, and how a verb prints its result."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Inputs = Annotated[
    list[Path], Argument(metavar="INPUT...", help="Videos, images, folders of frames, KITTI roots or split lists.")
]
Input = Annotated[Path, Argument(metavar="INPUT", help="A video, an image, a folder, a KITTI root or a split list.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A run folder or its model.safetensors.")]
OutputFolder = Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to write.")]
Root = Annotated[Path | None, Option(metavar="DIR", help="Where a split list's paths start. Default: its folder.")]
Split = Annotated[str | None, Option(metavar="NAME", help="A published list for a KITTI root, such as eigen_zhou.")]
Start = Annotated[float | None, Option(metavar="SECONDS", help="Skip a video's frames before this time.")]
End = Annotated[float | None, Option(metavar="SECONDS", help="Skip a video's frames from this time on.")]
Every = Annotated[int, Option(min=1, metavar="N", help="Take every Nth frame.")]
CameraFile = Annotated[Path | None, Option("--camera", metavar="FILE", help="A camera file (JSON, in pixels).")]
Fov = Annotated[float | None, Option(metavar="DEGREES", help="The horizontal field of view, in place of --camera.")]
Seed = Annotated[int, Option(min=0, help="The seed of every random choice.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. Default: the fastest present.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]


def show(result: Mapping[str, Any], as_json: bool, text: str) -> None:
    print(json.dumps(result, default=str, allow_nan=False) if as_json else text)
