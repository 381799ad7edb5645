import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

PROJECT = Path(__file__).parents[2]
JUNK = ["drive.mp4", "my-run/model.safetensors", "notes.txt", ".venv/pyvenv.cfg", "tests/__pycache__/a.pyc"]


def build(folder, target):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", target], cwd=folder, check=True)
    (built,) = (folder / "dist").iterdir()
    return built


def test_the_sdist_leaves_out_strays_and_builds_the_whole_wheel(tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(PROJECT / "src", checkout / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(PROJECT / name, checkout)
    for name in JUNK:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).touch()

    with tarfile.open(build(checkout, "sdist")) as sdist:
        sdist.extractall(tmp_path / "unpacked", filter="data")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    assert not [name for name in JUNK if (unpacked / name).exists()]

    with zipfile.ZipFile(build(unpacked, "wheel")) as wheel:
        shipped = set(wheel.namelist())
    sources = {path.relative_to(checkout / "src").as_posix() for path in checkout.glob("src/**/*") if path.is_file()}
    assert {name for name in shipped if ".dist-info/" not in name} == sources
    assert "egodepth/py.typed" in shipped and any(name.endswith("/LICENSE") for name in shipped)
