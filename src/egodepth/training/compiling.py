"""torch.compile, where there is a compiler."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from egodepth.files import cache_root
from egodepth.progress import notice


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` compiled on its first call and kept across runs, or as it is if that can't be done here."""
    from torch._dynamo.exc import TorchDynamoException
    from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir

    # Importing the compiler, as timm does, sets this variable to a temporary folder.
    if Path(cache_dir()) == Path(default_cache_dir()):
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache_root() / "compiled")
    chosen: Callable[..., Any] = torch.compile(function, dynamic=False)

    def call(*arguments: Any) -> Any:
        nonlocal chosen
        try:
            return chosen(*arguments)
        except TorchDynamoException as error:
            notice(f"Training goes on uncompiled, which is slower: {str(error).splitlines()[0]}")
            chosen = function
            return function(*arguments)

    return call
