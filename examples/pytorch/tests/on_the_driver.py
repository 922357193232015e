"""Runs `launcher.py` on memory that comes straight from the driver, in place of PyTorch's."""

import ctypes
import math
import sys
from dataclasses import dataclass
from pathlib import Path

from launcher import Launcher, describe

driver = ctypes.CDLL("libcuda.so.1")
Floats = ctypes.c_float * 24


def call(name, *arguments):
    assert driver[name](*arguments) == 0, name


@dataclass
class View:
    address: int
    shape: tuple
    strides: tuple

    def stride(self):
        return self.strides

    def data_ptr(self):
        return self.address


def upload(values):
    address, size = ctypes.c_void_p(), ctypes.c_size_t(ctypes.sizeof(Floats))
    call("cuMemAlloc_v2", ctypes.byref(address), size)
    call("cuMemcpyHtoDAsync_v2", address, Floats(*values), size, None)
    return address


def main():
    context = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    values = [at / 4 - 3 for at in range(24)]
    both, result, launcher = upload(values), upload([]), Launcher(Path(sys.argv[1]))
    gate, up = (describe(View(both.value + skip, (3, 4), (8, 1))) for skip in (0, 16))
    launcher.launch("swiglu_f32", 0, gate, up, describe(View(result.value, (3, 4), (4, 1))))

    found = Floats()
    call("cuMemcpyDtoHAsync_v2", found, result, ctypes.c_size_t(ctypes.sizeof(found)), None)
    for at in range(12):
        g, u = values[at // 4 * 8 + at % 4 :: 4][:2]
        assert math.isclose(found[at], g / (1 + math.exp(-g)) * u, abs_tol=1e-5), at
    try:
        launcher.launch("swiglu_f32", 0, gate, up, describe(View(result.value, (3, 5), (5, 1))))
    except RuntimeError as error:
        print("right" if "axis 1 of `y` must have length `N`" in str(error) else error)


main()
