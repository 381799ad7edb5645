"""`egodepth eval depth` and `egodepth eval pose`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from egodepth.cli import options

COLUMNS = ("abs_rel", "sq_rel", "rmse", "rmse_log", "a1", "a2", "a3")
"""Spelled out here because the module that defines them loads NumPy."""


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Score depth or a camera path against the truth.", no_args_is_help=True)
    group.command()(depth)
    group.command()(pose)
    app.add_typer(group, name="eval")


def depth(
    source: Annotated[Path, Argument(metavar="MODEL|PREDICTIONS", help="A model, or a folder of .npy depth maps.")],
    footage: options.Input,
    weather: Annotated[str | None, Option(metavar="SET", help="Test in single, double or corruptions.")] = None,
    kitti_c: Annotated[Path | None, Option(metavar="DIR", help="Test on the KITTI-C benchmark in this folder.")] = None,
    median_scaling: Annotated[bool, Option(help="Scale each image to its true median depth.")] = True,
    post_process: Annotated[bool, Option("--post-process", help="Blend with the mirrored picture's depth.")] = False,
    improved_truth: Annotated[
        Path | None, Option(metavar="DIR", help="Score against the 16-bit depth maps here, not the scans.")
    ] = None,
    root: options.Root = None,
    split: options.Split = None,
    start: options.Start = None,
    end: options.End = None,
    every: options.Every = 1,
    camera: options.CameraFile = None,
    fov: options.Fov = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Score depth by the Eigen protocol."""
    from egodepth.data.inputs import Selection
    from egodepth.workflows.eval_depth import eval_depth

    result = eval_depth(
        source,
        footage,
        Selection(root=root, split=split, start=start, end=end, every=every, camera=camera, fov=fov),
        median_scaling=median_scaling,
        post_process=post_process,
        improved_truth=improved_truth,
        weather=weather,
        kitti_c=kitti_c,
        device=device,
    )
    options.show(result, as_json, _depth_text(result))


def pose(
    predicted: Annotated[Path, Argument(metavar="PREDICTED", help="A trajectory in KITTI or TUM format.")],
    true: Annotated[Path, Argument(metavar="TRUE", help="A trajectory, a raw drive or an odometry sequence or root.")],
    align: Annotated[str, Option(metavar="HOW", help="none, scale, 6dof or 7dof.")] = "7dof",
    snippet: Annotated[int, Option(metavar="N", help="Frames in a snippet.")] = 5,
    as_json: options.Json = False,
) -> None:
    """Score a camera path: snippet ATE, whole-path ATE and KITTI's drift."""
    from egodepth.workflows.eval_pose import eval_pose

    result = eval_pose(predicted, true, align, snippet)
    options.show(result, as_json, _pose_text(result, align, snippet))


def _depth_text(result: Mapping[str, Any]) -> str:
    rows = {**result.get("kinds", {}), "mean": result}
    columns = [*COLUMNS, *(key for key in ("clean_abs_rel", "mce", "mrr") if key in result)]
    table = [["", *columns, "images"]]
    table += [[name, *(f"{row[key]:.4f}" for key in columns), f"{row['images']:g}"] for name, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]) for row in table]
    if "scale_mean" in result:
        lines.append(f"True median over predicted: {result['scale_mean']:.4g}, deviation {result['scale_spread']:.1%}")
    return "\n".join(lines)


def _pose_text(result: Mapping[str, Any], align: str, snippet: int) -> str:
    def figure(template: str, key: str, otherwise: str) -> str:
        return f"none: {otherwise}" if result[key] is None else template.format_map(result)

    snippets = figure("{snippet_ate_mean:.5f} +/- {snippet_ate_std:.5f} m", "snippet_ate_mean", "too few frames")
    return "\n".join(
        [
            f"{result['frames']} frames over {result['path_length']:.1f} m, alignment {align}",
            f"ATE          {result['ate_rmse']:.4f} m",
            f"t_err        {figure('{t_err:.3f} %', 't_err', 'the path is under 100 m')}",
            f"r_err        {figure('{r_err:.3f} degrees per 100 m', 'r_err', 'the path is under 100 m')}",
            f"snippet ATE  {snippets} ({snippet} frames)",
        ]
    )
