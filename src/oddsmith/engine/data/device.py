"""Blocks that stay on a torch device, such as a GPU."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from operator import add
from typing import Any, TypeVar

from oddsmith.engine.data.arrays import Array, to_device
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix, Matrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.errors import OddsmithError

T = TypeVar("T")

TORCH_ON_CPU = "torch:cpu"


def find_device(name: object) -> Any:
    """The torch device that the user named, or None for NumPy on the CPU."""
    text = str(name).lower()
    if text == "cpu":
        return None
    kind, _, number = text.partition(":")
    if text != TORCH_ON_CPU and not (kind == "cuda" and (text == kind or number.isdecimal())):
        raise OddsmithError(f'device is {name!r}, but it must be "cpu", "cuda" or, say, "cuda:1".')
    if not (find_spec("torch") and find_spec("array_api_compat")):
        raise OddsmithError(
            f'device="{text}" needs the torch extra. In the project: pip install ".[torch]"'
        )
    import torch

    if text == TORCH_ON_CPU:
        return torch.device("cpu")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(number or 0) >= count:
        found = f"finds {count} GPUs, numbered from 0" if count else "finds no GPU"
        found = found if torch.version.cuda or count else "was built without CUDA"
        raise OddsmithError(
            f'device is "{text}", but torch {torch.__version__} {found}. '
            "Leave device out to fit on the CPU."
        )
    return torch.device(text)


def move_matrix(matrix: Matrix, device: Any) -> Matrix:
    if not isinstance(matrix, DesignMatrix):
        raise OddsmithError(
            "A sparse X cannot be fitted on a GPU. Leave device out, or pass X.toarray()."
        )
    coded = tuple(
        replace(part, codes=_move_codes(part.codes, device), values=_move(part.values, device))
        for part in matrix.coded
    )
    numeric = _move(matrix.numeric, device)
    is_truth = str(numeric.dtype) == "torch.bool"  # which torch will not subtract from
    return replace(matrix, numeric=numeric.byte() if is_truth else numeric, coded=coded)


def move_block(block: Block, device: Any) -> Block:
    move_response = _move if block.y.dtype.kind == "f" else _move_codes
    return replace(
        block,
        matrix=move_matrix(block.matrix, device),
        y=move_response(block.y, device),
        weights=_move(block.weights, device),
        offset=_move(block.offset, device),
        clusters=_move_codes(block.clusters, device),
    )


def _move(values: Array | None, device: Any) -> Array:
    import torch

    try:
        return None if values is None else to_device(values, device)
    except torch.OutOfMemoryError:
        raise OddsmithError(
            f"The data does not fit in the free memory of {device}. Leave device out, or pass X "
            "as float32, which is widened a block at a time."
        ) from None


def _move_codes(codes: Array | None, device: Any) -> Array | None:
    moved = _move(codes, device)
    return None if moved is None else moved.long()  # torch cannot index with narrow integers


@dataclass(frozen=True)
class DeviceSource:
    """One thread issues the blocks in turn; the device spreads each over its own cores."""

    whole: Block

    @property
    def n_rows(self) -> int:
        return self.whole.n_rows

    def map_reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return MemorySource(self.whole).map_reduce(function, combine)

    def sample(self, n_rows: int) -> Block:
        return MemorySource(self.whole).sample(n_rows)
