"""Named tensors in the format of PyTorch before 1.6, which PyTorch now reads only by running any code that is in it.

A file is five pickles: a magic number, a version, the writer's byte order, the contents, and the keys of the storages
that they refer to. Each storage follows, as a count of elements in eight bytes and then the elements.
"""

import pickle
from collections import OrderedDict
from typing import Any, BinaryIO, NamedTuple

import torch

MAGIC = 0x1950A86A20F9469CFC6C
STORAGES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "LongStorage": torch.int64,
}


class _View(NamedTuple):
    key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    """Makes nothing but plain values, and a `_View` in place of each tensor."""

    def __init__(self, file: BinaryIO, types: dict[str, torch.dtype]) -> None:
        super().__init__(file)
        self.types = types

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda key, offset, shape, strides, *_: _View(key, offset, shape, strides)
            case "torch", _ if name in STORAGES:
                return STORAGES[name]
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a set of weights")

    def persistent_load(self, reference: Any) -> str:
        _, dtype, key, _device, _count, part = reference
        if part is not None:
            raise pickle.UnpicklingError("a storage is part of another")
        self.types[key] = dtype
        return key


def read_old_pth(file: BinaryIO) -> Any:
    """What the file holds. If that is a dictionary, its tensors are filled in, on the CPU."""
    types: dict[str, torch.dtype] = {}
    magic, _, _, contents, keys = (_Unpickler(file, types).load() for _ in range(5))
    if magic != MAGIC:
        raise pickle.UnpicklingError("PyTorch did not write this")
    storages = {}
    for key in keys:
        size = int.from_bytes(file.read(8), "little") * types[key].itemsize
        if len(data := bytearray(file.read(size))) != size or not size:
            raise EOFError
        storages[key] = torch.frombuffer(data, dtype=types[key])

    def filled(view: _View) -> torch.Tensor:
        return storages[view.key].as_strided(view.shape, view.strides, view.offset)

    if not isinstance(contents, dict):
        return contents
    return {name: filled(value) if isinstance(value, _View) else value for name, value in contents.items()}
