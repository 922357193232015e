"""Has Triton compile the kernels that Tilewright's are compared with, into the folder named first.

The kernels are those of the emulator's corpus, whose `make.py` must be on the module path. Each
case is one of the emulator's, with its tensors as raw bytes too, its cubin for a real card, and
`tools.json`, which names the assembler that Triton itself uses.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import make
import numpy as np
import triton
from triton.backends.nvidia.compiler import get_ptxas

Case = Any
Builder = Callable[[np.random.Generator], Case]
LARGE = (128, 256, 64)


def matmul(
    size: tuple[int, int, int], tile: tuple[int, int, int], **options: int
) -> Builder:
    return lambda rng: make.matmul_case(rng, "f16", "f16", size, tile, **options)


def attention(d: int, block: tuple[int, int] = (128, 64), **options: int) -> Builder:
    return lambda rng: make.attention_case(rng, 1, 256, d, *block, **options)


def softmax(dtype: str) -> Builder:
    def build(rng: np.random.Generator) -> Case:
        x = make.random(rng, dtype, 2, 4096, scale=3.0)
        expected = make.output(dtype, make.reference_softmax(x.values))
        return make.Case(
            make.softmax,
            (2,),
            [x, expected, 4096],
            {"BLOCK": 4096},
            warps=8,
            tolerance=1e-3,
        )

    return build


CASES: dict[str, Builder] = {
    "matmul_128_sm80": matmul((128, 128, 256), (128, 128, 32), warps=4, stages=4),
    "matmul_128_ragged_sm80": matmul(
        (112, 112, 240), (128, 128, 32), warps=4, stages=4
    ),
    "matmul_256_sm80": matmul((128, 256, 320), LARGE, warps=8),
    "matmul_256_sm90": matmul((128, 256, 320), LARGE, warps=8, sm=90),
    "matmul_256_tma_sm90": lambda rng: make.tma_case(
        rng, "f16", (128, 256, 320), LARGE, warps=8
    ),
    "attention_64_sm80": attention(64, warps=4),
    "attention_128_sm80": attention(128, warps=8),
    "attention_64_sm90": attention(64, warps=8, sm=90),
    "attention_128_sm90": attention(128, warps=8, sm=90),
    "softmax_f32_sm80": softmax("f32"),
    "softmax_f16_sm80": softmax("f16"),
    # Further choices for a real card, where Triton gets whichever is fastest.
    "attention_64_narrow_sm90": attention(64, (64, 64), warps=4, sm=90),
    "attention_64_wide_sm90": attention(64, (128, 128), warps=8, sm=90),
    "attention_128_narrow_sm90": attention(128, (64, 64), warps=4, sm=90),
    "attention_128_wide_sm90": attention(128, (128, 128), warps=8, sm=90),
}


def write(folder: Path, case: Case) -> None:
    make.write_case(folder, case)
    tensors = [arg for arg in case.args if isinstance(arg, make.Tensor)]
    for place, tensor in enumerate(tensors):
        dtype = np.float64 if tensor.is_output else make.NUMPY_TYPE[tensor.dtype]
        tensor.values.astype(dtype).tofile(folder / f"tensor{place}.bin")
    (folder / "kernel.cubin").write_bytes(make.compile_case(case).asm["cubin"])
    tools = {
        "ptxas": get_ptxas(case.sm).path,
        "nvdisasm": triton.knobs.nvidia.nvdisasm.path,
    }
    (folder / "tools.json").write_text(json.dumps(tools))


if __name__ == "__main__":
    for name, build in CASES.items():
        write(Path(sys.argv[1]) / name, build(np.random.default_rng(0)))
