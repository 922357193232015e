//! GPUs that nobody makes. No code was written for them, so they show that lowering follows from a
//! target's capabilities.

use tilewright::Target;
use tilewright_ir::{DType, Fragments, MatrixInstruction, Spread};

/// An instruction of 16 by 16 in which neighbouring lanes hold neighbouring rows of the left operand,
/// but neighbouring columns of the sums.
const fn wide(operands: DType, depth: u32) -> MatrixInstruction {
    let across = Spread { run: 1, lanes: 16, stride: 1 };
    let along = Spread { run: depth / 4, lanes: 4, stride: 16 };
    let fragments = Fragments {
        sums: [Spread { run: 4, ..along }, across],
        left: [across, along],
        right: [across, along],
    };
    MatrixInstruction { operands, rows: 16, columns: 16, depth, fragments: Some(fragments) }
}

/// One with subgroups of 8 and opaque fragments, one with subgroups of 64 and fragments of another
/// layout than NVIDIA's, and one whose subgroups have any size from 8 to 64.
pub fn made_up_gpus() -> [Target; 3] {
    let gpu = |name: &str, keys: &str| {
        let text = format!("version = 1\nname = '{name}'\nbase = 'a100'\narchitecture = 0\n{keys}");
        Target::from_toml(&text).unwrap_or_else(|error| panic!("{error}"))
    };
    let eight = "subgroup.least = 8\nmatrix = { rows = 8, columns = 8, depth = 8 }\nscratchpad.block_kib = 64";
    let sixty_four = "subgroup.least = 64\ncopies = { asynchronous = 1, tma = 1 }\natomics.floats = 1\n\
                      matrix = { rows = 16, columns = 16, depth = 16 }";
    let matrices =
        [wide(DType::F16, 16), wide(DType::BF16, 16), wide(DType::I8, 32), wide(DType::F32, 4)];
    [
        gpu("eight", eight),
        gpu("sixty_four", sixty_four).with_matrices(&matrices),
        gpu("ranged", "subgroup = { least = 8, most = 64 }\nscratchpad.block_kib = 48"),
    ]
}
