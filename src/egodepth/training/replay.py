"""A training step as a CUDA graph. Python takes longer to launch a step's small kernels than a GPU to run them."""

import gc
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor

from egodepth.training.joint import Figures


class Replay:
    """Calls a step once, records its second call, and from then on replays that record on new inputs.

    The arguments are tensors, floats, constants and dataclasses of these. The step is given each float as a tensor.
    Other shapes or constants start a new record. The step must never wait for the device, and must keep all that it
    changes in the same tensors.
    """

    def __init__(self, step: Callable[..., Figures], device: torch.device) -> None:
        self.step, self.device, self.stream = step, device, torch.cuda.Stream(device)
        self.kind: list[object] | None = None
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *arguments: Any) -> Figures:
        given = [leaf for argument in arguments for leaf in _leaves(argument)]
        with torch.cuda.device(self.device):
            if (kind := list(map(_kind, given))) != self.kind:
                self.kind, self.graph, self.inputs = kind, None, [self._copy(each) for each in arguments]
                return self._rehearse()
            for kept, new in zip((leaf for each in self.inputs for leaf in _leaves(each)), given, strict=True):
                if isinstance(kept, Tensor):
                    kept.copy_(new) if isinstance(new, Tensor) else kept.fill_(new)
            self.graph = self.graph or self._record()
            self.graph.replay()
            return dict(zip(self.names, self.figures.clone(), strict=True))

    def _rehearse(self) -> Figures:
        """Kernels are chosen and the optimiser's state is made in a real step, on the stream that will record."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            figures = self.step(*self.inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
        return figures

    def _record(self) -> torch.cuda.CUDAGraph:
        gc.collect()  # An old graph that was freed in the middle would spoil the record.
        graph = torch.cuda.CUDAGraph()
        # The bank's thread goes on encoding meanwhile.
        with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
            figures = self.step(*self.inputs)
            self.names, self.figures = list(figures), torch.stack(list(figures.values()))
        return graph

    def _copy(self, value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{field.name: self._copy(getattr(value, field.name)) for field in fields(value)})
        if isinstance(value, float):
            return torch.full((), value, device=self.device)
        return value.clone() if isinstance(value, Tensor) else value


def _leaves(value: Any) -> Iterator[Any]:
    if is_dataclass(value):
        for field in fields(value):
            yield from _leaves(getattr(value, field.name))
    else:
        yield value


def _kind(leaf: Any) -> object:
    return (leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else float if isinstance(leaf, float) else leaf
