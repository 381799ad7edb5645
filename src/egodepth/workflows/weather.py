"""Writes a test set in bad weather."""

from collections import Counter
from pathlib import Path
from typing import Any

from egodepth.data.inputs import Selection, open_inputs
from egodepth.evaluation.weather_sets import cases, clean_frame, kinds_of
from egodepth.progress import bar
from egodepth.workflows.pictures import check_folder, chosen, save_manifest, save_png


def write_weather(
    source: Path, output: Path, kind: str, selection: Selection, seed: int = 0, overwrite: bool = False
) -> dict[str, Any]:
    """Each frame under each of the set's kinds, and a manifest. Returns how many were kept and dropped."""
    kept = Counter(dict.fromkeys(kinds_of(kind), 0))
    footages = open_inputs([source], selection, purpose="test")
    check_folder(output, footages, overwrite)
    entries = []
    with bar("Adding weather", sum(len(chosen(footage)) for footage in footages)) as progress:
        for frame in (frame for footage in footages for frame in footage.read(footage.listed)):
            for case in cases(clean_frame(frame.rgb, kind), kind, seed):
                file = save_png(case.rgb, output, case.kind / frame.name) if case.kept else None
                name = frame.name.as_posix()
                entries.append({"frame": name, "kind": case.kind, "file": file, "ops": case.ops, "ssim": case.ssim})
                kept[case.kind] += case.kept
            progress.advance()
    summary = {"kind": kind, "seed": seed, "images": kept.total(), "dropped": len(entries) - kept.total()}
    save_manifest({**summary, "cases": entries}, output)
    return {**summary, "kinds": dict(kept)}
