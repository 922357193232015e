//! Each GPU step gives the right values with no hazard, on tiles and shapes that do not suit it.

use tilewright_emulator::InstructionKind;
use tilewright_ir::Target;

use crate::harness::{run_all, scheduled, subjects};
use crate::matmul;
use crate::tensors::Strides;

const A100: Target = Target::A100;
const RAGGED: [&str; 2] = ["M=112 K=80 N=64", "M=3 K=17 N=5"];

#[test]
fn tensor_cores_take_tiles_of_96_and_48() {
    let steps = "tile(m = 48, n = 24, k = 48), warps(m = 3), stage(a, b), swizzle(a), pad(b), \
                 pipeline(k, stages = 2), tensor_cores";
    run_all("", steps, matmul!("f16" -> "f32"), A100, &RAGGED);
    let steps =
        "tile(m = 16, n = 96, k = 16), warps(n = 6), stage(a, b), swizzle(a, b), tensor_cores";
    run_all("", steps, matmul!("bf16" -> "f32"), A100, &RAGGED);
}

#[test]
fn tensor_cores_take_operands_in_any_order_staged_or_not() {
    let transposed = matmul!("f16" -> "f32", "K, M", "k, m", "N, K", "n, k");
    for staging in ["stage(a, b), swizzle(a, b),", ""] {
        let steps = format!("tile(m = 32, n = 16, k = 32), {staging} tensor_cores");
        run_all("", &steps, transposed, A100, &RAGGED);
    }
    run_all(
        "",
        "tile(m = 16, n = 24, k = 24), stage(a, b), tensor_cores",
        transposed,
        Target::T4,
        &RAGGED,
    );
}

#[test]
fn tensor_cores_take_i8() {
    let steps = "tile(m = 32, n = 16, k = 32), stage(a, b), pipeline(k, stages = 2), tensor_cores";
    run_all("", steps, matmul!("i8" -> "i32"), A100, &RAGGED);
    run_all("", steps, matmul!("i8" -> "i32", "M, K", "m, k", "N, K", "n, k"), A100, &RAGGED);
}

#[test]
fn tf32_is_close_but_not_exact() {
    let steps = "tile(m = 32, n = 16, k = 16), stage(a, b), swizzle(a, b), tensor_cores, tf32";
    let definition = scheduled("", steps, matmul!("f32" -> "f32"), A100);
    let mut subject = subjects(&definition, A100).remove(0);
    subject.looseness = 500.0;
    subject.run_all(&RAGGED);
    assert!(subject.run(RAGGED[0], Strides::Aligned).counters.of_opcode("mma") > 0);
}

#[test]
fn a_batched_dot_runs_in_each_way() {
    let batched = "fn batched(a: &Tensor<f16, B, M, K>, b: &Tensor<f16, B, K, N>, c: &mut Tensor<f32, B, M, N>) {
        for (h, m, n) in blocks((tiles(B), tiles(M), tiles(N))) {
            let mut acc = full((h, m, n), 1.0f32);
            for k in tiles(K) {
                acc += (a.load((h, m, k)) + f16::ONE).dot(b.load((h, k, n)), k);
            }
            c.store((h, m, n), acc);
        }
    }";
    for steps in [
        "tile(h = 4, m = 16, n = 8, k = 16), warps(h = 2), stage(b), tensor_cores",
        "tile(h = 3, m = 8, n = 12, k = 6)",
        "tile(h = 2, m = 1, n = 8, k = 32)",
    ] {
        run_all("", steps, batched, A100, &["B=5 M=17 K=40 N=16", "B=1 M=1 K=1 N=1"]);
    }
}

#[test]
fn a_pipeline_may_be_longer_than_its_loop() {
    let shapes = [0, 1, 16, 17, 40, 80].map(|depth| format!("M=16 N=8 K={depth}"));
    let steps = "tile(m = 16, n = 8, k = 16), stage(a, b), pipeline(k, stages = 4), unroll(k = 2)";
    for target in [Target::T4, A100] {
        run_all("", steps, matmul!("f32" -> "f32"), target, &shapes.each_ref().map(String::as_str));
    }
}

#[test]
fn a_pipeline_follows_gathers_ranges_and_fills() {
    let gathering = "fn pool(ids: &Tensor<i32, R, N>, x: &Tensor<f32, V, D>, from: usize, y: &mut Tensor<f32, N, D>) {
        for (n, d) in blocks((tiles(N), tiles(D))) {
            let mut sum = full((n, d), 0.0f32);
            for round in 0..2 {
                for r in from..R {
                    let rows = ids.load((r, n));
                    sum += x.load_or((rows, d), 0.0) - x.load_or((rows + round, d + 4), 2.0);
                }
            }
            y.store((n, d), sum);
        }
    }";
    let shapes = ["R=6 N=9 V=30 D=20 from=1", "R=1 N=1 V=1 D=1 from=3"];
    run_all("", "tile(n = 8, d = 16), stage(x), pipeline(r, stages = 3)", gathering, A100, &shapes);
}

#[test]
fn a_register_tile_covers_its_dot() {
    for steps in [
        "tile(m = 48, n = 32, k = 8), stage(a, b), pad(a), register_tile(m = 4, n = 4)",
        "tile(m = 32, n = 32, k = 5), warps(m = 2, n = 1), register_tile(m = 4, n = 4), reorder(n, m), group(n = 2)",
    ] {
        run_all("", steps, matmul!("f32" -> "f32"), A100, &["M=100 K=20 N=72", "M=3 K=17 N=5"]);
    }
}

const SCALE: &str = "fn scale(x: &Tensor<f32, M, N>, y: &mut Tensor<f16, M, N>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            let row = x.load((m, n));
            y.store((m, n), (row.sigmoid() * row.exp() / (row.abs() + 1.0).sqrt()).cast());
        }
    }
}";

#[test]
fn memory_hints_reach_the_instructions() {
    let steps = "tile(m = 2, n = 64), vectorize(x, bytes = 8), vectorize(y, bytes = 16), prefetch(x), stream(y), fast_math";
    let definition = scheduled("", steps, SCALE, A100);
    let mut subject = subjects(&definition, A100).remove(0);
    subject.run_all(&["M=3 N=136", "M=1 N=3"]);
    let counters = subject.run("M=2 N=128", Strides::Aligned).counters;
    let opcodes = |kind| {
        let of_kind = counters.lines.iter().filter(move |line| line.kind == kind);
        of_kind.map(|line| line.location.opcode.as_str())
    };
    assert!(opcodes(InstructionKind::GlobalLoad).all(|opcode| opcode.contains("v2.")));
    assert!(opcodes(InstructionKind::GlobalStore).all(|opcode| opcode.contains(".cs.v4.")));
    assert!(counters.of_opcode("prefetch") > 0 && counters.of_opcode("rcp.approx") > 0);
}

#[test]
fn peeling_keeps_every_tile_once() {
    let banded =
        "fn banded(x: &Tensor<f32, M, N>, from: usize, shift: i64, y: &mut Tensor<f32, M>) {
        for m in blocks(tiles(M)) {
            let mut sum = full(m, 0.0f32);
            for n in tiles(from..N) {
                let row = n.index().le(m.index() + shift).select(x.load((m, n)), 1.0);
                sum += n.index().ge(40).select(row * 3.0, row).sum_over(n);
            }
            y.store(m, sum);
        }
    }";
    let shapes =
        ["M=41 N=56 from=0 shift=0", "M=9 N=43 from=5 shift=16", "M=3 N=9 from=12 shift=-2"];
    for steps in ["stage(x), pipeline(n, stages = 3), peel(n)", "peel(n), stage(x)"] {
        run_all("", &format!("tile(m = 8, n = 6), {steps}"), banded, A100, &shapes);
    }
}

#[test]
fn attention_takes_fast_math_and_peeling() {
    let source = include_str!("../../../examples/kernels/src/attention.rs");
    let kernel = &source[source.find("pub fn").unwrap()..];
    let steps = "tile(m = 32, n = 16), warps(m = 2), stage(k, v), swizzle(k, v), \
                 pipeline(n, stages = 3), tensor_cores, fast_math, peel(n)";
    run_all("specialize(T = [f16], D = [32])", steps, kernel, A100, &["B=1 H=2 S=77"]);
}

#[test]
fn infinities_survive_fast_math() {
    let kernel = "fn weigh(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
        for m in blocks(tiles(M)) {
            let n = whole(N);
            let row = x.load((m, n)) / 3.0;
            y.store((m, n), (row - row.max_over(n).max(f32::MIN)).exp() + (row * -2.0).max_over(n).min(9.0));
        }
    }";
    let definition = scheduled("requires(N <= 2)", "fast_math", kernel, A100);
    let mut subject = subjects(&definition, A100).remove(0);
    subject.contents =
        vec![("x", &[f64::NEG_INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY, 1.0, 2.0, -4.0])];
    subject.run("M=3 N=2", Strides::Aligned);
}

#[test]
fn a_finite_mask_survives_fast_math() {
    let kernel = "fn weigh(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
        for m in blocks(tiles(M)) {
            let n = whole(N);
            let row = x.load((m, n)) * 0.125;
            y.store((m, n), (row - row.max_over(n)).exp());
        }
    }";
    let definition = scheduled("requires(N <= 2)", "fast_math", kernel, A100);
    let mut subject = subjects(&definition, A100).remove(0);
    subject.contents = vec![("x", &[-1e30, -1e30, -1e10, -1e10])];
    subject.run("M=2 N=2", Strides::Aligned);
}
