"""Calls the functions that `cargo tilewright emit --as c` writes, through ctypes."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

MAX_RANK = 6


class Strided(Protocol):
    """As much of `torch.Tensor` as a launch needs."""

    @property
    def shape(self) -> Sequence[int]: ...
    def stride(self) -> Sequence[int]: ...
    def data_ptr(self) -> int: ...


class Tensor(ctypes.Structure):
    """The header's `tilewright_tensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * MAX_RANK),
        ("strides", ctypes.c_int64 * MAX_RANK),
    )


def describe(tensor: Strided) -> Tensor:
    """The same elements, with no copy."""
    return Tensor(tensor.data_ptr(), len(tensor.shape), tuple(tensor.shape), tuple(tensor.stride()))


class Launcher:
    """A shared library of launchers."""

    def __init__(self, path: Path) -> None:
        self._library = ctypes.CDLL(str(path.resolve()))

    def launch(self, name: str, stream: int, *arguments: object) -> None:
        """Queues a kernel. Each argument is a `Tensor`, or a scalar such as `ctypes.c_float(1)`."""
        function = self._library[f"tilewright_{name}"]
        function.restype = ctypes.c_char_p
        if message := function(ctypes.c_void_p(stream), *arguments):
            raise RuntimeError(f"cannot launch {name}: {message.decode()}")
