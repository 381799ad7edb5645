"""KITTI's published split lists, downloaded once by pinned address and hash."""

from pathlib import Path
from typing import Literal

from egodepth.errors import UserError, unknown
from egodepth.files import cache_root

Purpose = Literal["train", "test"]

BASE_URL = "https://raw.githubusercontent.com/nianticlabs/monodepth2/b676244e5a1ca55564eb5d16ab521a48f823af31/splits/"
SHA256 = {
    "eigen/test_files.txt": "e226d4ca16e0e6e9695435014347dcf973588531330536fd8a68d298ef091a6b",
    "eigen_benchmark/test_files.txt": "d56e5e509e6960a01fb93795f85028ac6e4a82ad40e64b6e968988e4db95b9be",
    "eigen_zhou/train_files.txt": "00173a231642151c4693274e701ddd4cae7916520a757c7a94eae8e1173f7b0c",
    "eigen_zhou/val_files.txt": "64a868b8d2c66c3979a2d74c22ea2e9146850d5b9f5786ed8e5f92201ba1ad04",
    "odom/train_files.txt": "ced6c5fd1b0b76e2a28d68e046421c1f0df08de8fb713ca305684d263af6d0e2",
    "odom/val_files.txt": "9cf46e1b873d6f9883015b1f77fcace51db424a1f0a765324957f46399b6db99",
    "odom/test_files_09.txt": "8b999b6f974041663ba2f8aa6456ea338089a272119b7edd702f352278f43d26",
    "odom/test_files_10.txt": "f39c47e0c21f65d4503476375f2a786def34f54bd5d1cabf28c7e68f002986a1",
}
SPLITS: dict[str, dict[Purpose, tuple[str, ...]]] = {
    "eigen": {"train": ("eigen_zhou/train_files.txt",), "test": ("eigen/test_files.txt",)},
    "eigen_zhou": {"train": ("eigen_zhou/train_files.txt",), "test": ("eigen/test_files.txt",)},
    "eigen_zhou_val": {"test": ("eigen_zhou/val_files.txt",)},
    "eigen_benchmark": {"test": ("eigen_benchmark/test_files.txt",)},
    "odom": {"train": ("odom/train_files.txt",), "test": ("odom/test_files_09.txt", "odom/test_files_10.txt")},
    "odom_val": {"test": ("odom/val_files.txt",)},
    "odom_09": {"test": ("odom/test_files_09.txt",)},
    "odom_10": {"test": ("odom/test_files_10.txt",)},
}


def published_lists(split: str, purpose: Purpose) -> list[Path]:
    if split.lower() not in SPLITS:
        raise unknown("split", split, SPLITS)
    lists = SPLITS[split.lower()]
    if purpose not in lists:
        raise UserError(f"The split {split!r} is only for testing. Train on 'eigen_zhou' or 'odom'.")
    return [_fetch(name) for name in lists[purpose]]


def _fetch(name: str) -> Path:
    import pooch

    path = cache_root() / "splits" / name
    try:
        return Path(pooch.retrieve(BASE_URL + name, f"sha256:{SHA256[name]}", path.name, path.parent))
    except (OSError, ValueError) as error:
        cause = "it is not the published file" if "hash" in str(error) else type(error).__name__
        raise UserError(
            f"Can't download {BASE_URL}{name} ({cause}). Save it as {path}, "
            "or give your own copy as the input, with --root."
        ) from error
