//! `wgmma`, the copy engine, producers and persistent blocks give the right values with no hazard.

use tilewright_emulator::Counters;
use tilewright_ir::Target;

use crate::harness::{Path, scheduled, subjects};
use crate::matmul;
use crate::tensors::Strides;

const H100: Target = Target::H100;
const HALF: &str = matmul!("f16" -> "f32");
const TRANSPOSED: &str = matmul!("f16" -> "f32", "K, M", "k, m", "N, K", "n, k");
const RAGGED: [&str; 2] = ["M=144 K=80 N=112", "M=3 K=17 N=5"];
const STAGED: &str = "stage(a, b), swizzle(a, b), tensor_cores";

/// Runs every shape on both paths, and counts the first on the fast one.
fn run_on(target: Target, options: &str, steps: &str, kernel: &str, shapes: &[&str]) -> Counters {
    let definition = scheduled(options, steps, kernel, target);
    let mut subject = subjects(&definition, target).remove(0);
    subject.looseness = if steps.contains("tf32") { 1000.0 } else { 1.0 };
    subject.contents = vec![("offsets", &[0., 5., 5., 77.])];
    subject.run_all(shapes);
    let outcome = subject.run(shapes[0], Strides::Aligned);
    assert_eq!(outcome.path, Path::Fast, "{steps}");
    outcome.counters
}

fn run_wgmma(steps: &str, kernel: &str, shapes: &[&str]) -> Counters {
    let counters = run_on(H100, "", steps, kernel, shapes);
    assert!(counters.of_opcode("wgmma.mma_async") > 0, "{steps}");
    assert_eq!(counters.of_opcode("mma"), 0, "{steps}");
    counters
}

fn example(source: &str) -> &str {
    &source[source.find("pub fn").unwrap()..]
}

#[test]
fn wgmma_reads_rows_of_every_width_in_either_order() {
    for tile in ["m = 64, n = 96, k = 48", "m = 128, n = 24, k = 16", "m = 64, n = 128, k = 96"] {
        let steps = format!("tile({tile}), warps(m = 4), {STAGED}");
        run_wgmma(&format!("{steps}, pipeline(k, stages = 2)"), HALF, &RAGGED);
        run_wgmma(&format!("{steps}, tma(a, b)"), TRANSPOSED, &RAGGED);
    }
}

#[test]
fn warpgroups_share_rows_and_columns() {
    let steps = format!("tile(m = 128, n = 32, k = 32), warps(m = 8, n = 2), {STAGED}");
    run_wgmma(&steps, matmul!("bf16" -> "f32"), &RAGGED);
    run_wgmma(&steps, TRANSPOSED, &RAGGED);
}

#[test]
fn wgmma_takes_operands_that_are_not_staged() {
    run_wgmma("tile(m = 64, n = 16, k = 32), warps(m = 4), tensor_cores", HALF, &RAGGED);
    run_wgmma(
        "tile(m = 64, n = 8, k = 32), warps(m = 4), tensor_cores",
        matmul!("i8" -> "i32"),
        &RAGGED,
    );
    let int4 = example(include_str!("../../../examples/kernels/src/quant.rs"));
    let steps = "tile(m = 64, n = 32, k = 32), warps(m = 4), stage(a, packed), swizzle(a), \
                 pipeline(k, stages = 2), tma(a), tensor_cores";
    run_wgmma(steps, int4, &["M=70 K=96 N=48", "M=1 K=32 N=3"]);
}

/// Before 13.3, NVIDIA's assembler may reuse those registers while the instruction still reads them.
#[test]
fn no_wgmma_that_reads_registers_is_left_in_flight() {
    let attention = example(include_str!("../../../examples/kernels/src/attention.rs"));
    let matmul = "tile(m = 64, n = 32, k = 32), warps(m = 4), tensor_cores";
    let (mut reads_registers, mut overlaps) = (0, 0);
    for (options, steps, kernel) in [
        ("", format!("{matmul}, stage(a, b), swizzle(a, b), pipeline(k, stages = 3)"), HALF),
        ("", format!("{matmul}, stage(b), swizzle(b), pipeline(k, stages = 3)"), HALF),
        (
            "specialize(T = [f16], D = [32])",
            "tile(m = 64, n = 32), warps(m = 4), tensor_cores, stage(q, k, v), swizzle(q, k, v), \
             pipeline(n, stages = 3)"
                .to_owned(),
            attention,
        ),
    ] {
        let definition = scheduled(options, &steps, kernel, H100);
        let source =
            tilewright_cuda::source_of(&definition, &subjects(&definition, H100)[0].scheduled)
                .unwrap();
        for issued in source.split("_rs<").skip(1) {
            let (_, pending) = issued.split_once("tw::wait_for_products<").expect(&steps);
            assert!(pending.starts_with("0>"), "{steps}");
            reads_registers += 1;
        }
        overlaps += source.matches("tw::wait_for_products<1>").count();
    }
    assert!(reads_registers > 0 && overlaps > 0);
}

#[test]
fn wgmma_takes_i8_and_tf32_along_their_rows() {
    let steps =
        format!("tile(m = 64, n = 48, k = 32), warps(m = 4), {STAGED}, pipeline(k, stages = 3)");
    run_wgmma(&steps, matmul!("i8" -> "i32", "M, K", "m, k", "N, K", "n, k"), &RAGGED);
    let single = matmul!("f32" -> "f32", "M, K", "m, k", "N, K", "n, k");
    run_wgmma(&format!("{steps}, tma(b), tf32"), single, &RAGGED);
}

#[test]
fn wgmma_takes_a_batch() {
    let batched = "fn batched(a: &Tensor<f16, B, M, K>, b: &Tensor<f16, B, K, N>, c: &mut Tensor<f32, B, M, N>) {
        for (h, m, n) in blocks((tiles(B), tiles(M), tiles(N))) {
            let mut acc = full((h, m, n), 1.0f32);
            for k in tiles(K) {
                acc += (a.load((h, m, k)) + f16::ONE).dot(b.load((h, k, n)), k);
            }
            c.store((h, m, n), acc);
        }
    }";
    let steps = "tile(h = 2, m = 64, n = 48, k = 32), warps(m = 4), stage(b), swizzle(b), tma(b), tensor_cores";
    run_wgmma(steps, batched, &["B=3 M=17 K=40 N=56", "B=1 M=1 K=1 N=1"]);
}

#[test]
fn the_plan_says_what_wgmma_would_need() {
    for (steps, need) in [
        ("warps(m = 2, n = 2), swizzle(a, b)", "4 warps along `m`"),
        ("warps(m = 4), swizzle(a)", "`swizzle(b)`"),
    ] {
        let steps = format!("tile(m = 64, n = 64, k = 32), stage(a, b), {steps}, tensor_cores");
        let definition = scheduled("", &steps, HALF, H100);
        let sentences = subjects(&definition, H100).remove(0).scheduled.sentences.join(" ");
        assert!(sentences.contains(&format!("`wgmma` would need {need}")), "{sentences}");
    }
}

#[test]
fn every_kind_of_pipeline_may_be_longer_than_its_loop() {
    let shapes = [80, 0, 8, 16, 40].map(|depth| format!("M=136 N=24 K={depth}"));
    let shapes = shapes.each_ref().map(String::as_str);
    for (stages, more) in [
        (4, "persistent"),
        (2, "tma(a), persistent"),
        (4, "tma(a, b), persistent"),
        (2, "tma(a, b), warp_specialize"),
        (3, "tma(a, b), warp_specialize, persistent, peel(k)"),
    ] {
        let steps = format!(
            "tile(m = 64, n = 16, k = 16), warps(m = 4), {STAGED}, pipeline(k, stages = {stages}), {more}"
        );
        let counters = run_wgmma(&steps, HALF, &shapes);
        assert_eq!(counters.of_opcode("cp.async.bulk") > 0, more.contains("tma"), "{steps}");
    }
}

#[test]
fn a_producer_hands_over_its_registers() {
    let steps = format!(
        "tile(m = 128, n = 256, k = 16), warps(m = 8), {STAGED}, pipeline(k, stages = 3), tma(a, b), \
         warp_specialize, persistent, group(m = 2)"
    );
    let definition = scheduled("", &steps, HALF, H100);
    let outcome = subjects(&definition, H100).remove(0).run("M=264 N=264 K=40", Strides::Aligned);
    assert!(outcome.counters.of_opcode("setmaxnreg") > 0);
    // With fewer, the consumers would wait for ever for registers that the block never had.
    assert_eq!(outcome.resources.registers, 168);
    assert_eq!(outcome.counters.barriers, 2, "each block's only barrier follows its set-up");
}

#[test]
fn attention_takes_every_step() {
    let attention = example(include_str!("../../../examples/kernels/src/attention.rs"));
    let common = "tile(m = 64, n = 32), warps(m = 4), tensor_cores, fast_math";
    for steps in [
        "stage(k, v), swizzle(k, v), pipeline(n, stages = 3), peel(n)",
        "stage(q, k, v), swizzle(q, k, v), pipeline(n, stages = 2), peel(n), tma(q, k, v), \
         warp_specialize, persistent",
    ] {
        let steps = format!("{common}, {steps}");
        run_on(H100, "specialize(T = [f16], D = [32])", &steps, attention, &["B=1 H=2 S=141"]);
    }
}

#[test]
fn the_engine_gives_zeros_past_a_loop_that_ends_inside_its_tensor() {
    let prefix = "fn prefix(a: &Tensor<f16, M, K>, b: &Tensor<f16, K, N>, len: usize, c: &mut Tensor<f32, M, N>) {
        for (m, n) in blocks((tiles(M), tiles(N))) {
            let mut acc = full((m, n), 0.0f32);
            for k in tiles(0..len) {
                acc += a.load((m, k)).dot(b.load((k, n)), k);
            }
            c.store((m, n), acc);
        }
    }";
    let steps =
        format!("tile(m = 64, n = 8, k = 16), {STAGED}, pipeline(k, stages = 2), tma(a, b)");
    run_on(
        H100,
        "requires(len <= K)",
        &steps,
        prefix,
        &["M=9 N=8 K=48 len=24", "M=2 N=8 K=8 len=0"],
    );
}

#[test]
fn a_producer_follows_outer_loops_branches_and_fills() {
    let grouped = example(include_str!("../../../examples/kernels/src/moe.rs"));
    let steps = "tile(m = 64, n = 16, k = 16), stage(x, w), swizzle(x, w), pipeline(k, stages = 3), \
                 tma(x, w), tensor_cores, warp_specialize, persistent";
    run_wgmma(steps, grouped, &["M=77 K=40 N=24 E=3", "M=2 K=3 N=5 E=1"]);
    let conv2d = example(include_str!("../../../examples/kernels/src/conv.rs"));
    let conv2d = &conv2d[..conv2d.find("/// Depthwise").unwrap()];
    let steps = "tile(w = 16, f = 16, c = 8), stage(x, filter), pipeline(c, stages = 2), \
                 tma(x, filter), warp_specialize";
    for target in [H100, Target::RTX_5090] {
        run_on(target, "", steps, conv2d, &["B=1 H=2 W=19 C=20 F=8", "B=1 H=1 W=1 C=3 F=1"]);
    }
}

#[test]
fn persistent_blocks_reuse_their_shared_memory() {
    let softmax = example(include_str!("../../../examples/kernels/src/softmaxes.rs"));
    let softmax = &softmax[..softmax.find("/// Softmax of rows of any").unwrap()];
    for (target, staging) in
        [(Target::T4, ""), (Target::A100, "stage(x),"), (H100, "stage(x), tma(x),")]
    {
        let steps = format!("tile(m = 1), {staging} persistent");
        run_on(target, "requires(N <= 1024)", &steps, softmax, &["M=5 N=1000", "M=3 N=7"]);
    }
}

/// `wgmma` reads through the same proxy as the engine writes, so it needs no fence.
#[test]
fn threads_fence_their_reads_of_what_the_engine_refills() {
    let fences = |warps: &str, more: &str| {
        let steps =
            format!("tile(m = 64, n = 32, k = 16), warps({warps}), {STAGED}, tma(a, b){more}");
        let definition = scheduled("", &steps, HALF, H100);
        let mut subject = subjects(&definition, H100).remove(0);
        let mut count =
            |shape| subject.run(shape, Strides::Aligned).counters.of_opcode("fence.proxy");
        count("M=64 N=32 K=64") - count("M=64 N=32 K=48")
    };
    for more in ["", ", pipeline(k, stages = 2)", ", pipeline(k, stages = 2), warp_specialize"] {
        assert!(fences("m = 2, n = 2", more) >= 4, "{more}");
        assert_eq!(fences("m = 4", more), 0, "{more}");
    }
}

#[test]
fn the_engine_refills_a_buffer_that_two_loops_share() {
    // Threads read the first loop's tiles, and only `wgmma` the second's.
    let twice =
        "fn twice(a: &Tensor<f16, M, K>, b: &Tensor<f16, K, N>, c: &mut Tensor<f32, M, N>) {
        for (m, n) in blocks((tiles(M), tiles(N))) {
            let mut sum = full(m, 0.0f32);
            for k in tiles(K) {
                sum += a.load((m, k)).sum_over(k);
            }
            let mut acc = full((m, n), 0.0f32);
            for k in tiles(K) {
                acc += a.load((m, k)).dot(b.load((k, n)), k);
            }
            c.store((m, n), acc - sum);
        }
    }";
    for more in
        ["", ", pipeline(k, stages = 2), persistent", ", pipeline(k, stages = 3), warp_specialize"]
    {
        let steps =
            format!("tile(m = 64, n = 16, k = 16), warps(m = 4), {STAGED}, tma(a, b){more}");
        run_wgmma(&steps, twice, &["M=136 N=16 K=72"]);
    }
}

#[test]
fn the_parts_of_a_split_sum_take_the_engine() {
    let steps = format!(
        "tile(m = 64, n = 16, k = 16), split_reduction(k = 3), {STAGED}, pipeline(k, stages = 2), \
         tma(a, b), warp_specialize, persistent"
    );
    run_wgmma(&steps, HALF, &["M=70 N=24 K=72", "M=64 N=16 K=64", "M=3 N=8 K=8"]);
}
