"""The installed command, outside any verb."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def test_version_is_the_projects(cli):
    version = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"]
    outcome = cli("--version")
    assert (outcome.status, outcome.out) == (0, f"egodepth {version}\n")


@pytest.mark.skipif(not shutil.which("bash"), reason="There is no bash on PATH.")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("tra", {"train", "track"}),
        ("eval ''", {"depth", "pose"}),
        ("train drive.mp4 --came", {"--camera", "--camera-height"}),
        ("predict run dri", set()),  # With nothing offered, bash completes file names.
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
        eval "$(_EGODEPTH_COMPLETE=source_bash egodepth)"
        complete -p egodepth | grep -q -- '-o default' || exit 1
        COMP_WORDS=(egodepth {typed})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _egodepth_completion egodepth
        echo "${{COMPREPLY[@]}}"
    """
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    out = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path}, text=True)
    assert set(out.split()) == offered


def test_no_verb_needs_an_extra_to_be_imported():
    """A verb's own check then says which extra to install."""
    script = """
import pkgutil, sys
from importlib import import_module
sys.modules.update(dict.fromkeys(["ray", "psutil", "onnx", "onnxruntime", "onnxscript", "tensorboard"]))
import egodepth, egodepth.workflows
for module in pkgutil.iter_modules(egodepth.workflows.__path__):
    import_module(f"egodepth.workflows.{module.name}")
for name in egodepth.__all__:
    getattr(egodepth, name)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kept", ["street.mp4", "depth.png", "run/model.safetensors"])
def test_the_demo_overwrites_nothing(cli, tmp_path, kept):
    (tmp_path / "run").mkdir()
    (tmp_path / kept).write_text("mine")
    outcome = cli("demo", "-o", tmp_path)
    assert outcome.status == 2 and "--overwrite" in outcome.err
    assert (tmp_path / kept).read_text() == "mine"
