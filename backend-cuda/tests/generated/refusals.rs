//! A step that cannot do what it says is refused, with the numbers and a fix.

use tilewright_gpu::check;
use tilewright_ir::Target;
use tilewright_schedule::check_written;

use crate::harness::{parse, scheduled, subjects};
use crate::matmul;

const HALF: &str = matmul!("f16" -> "f32");
const SINGLE: &str = matmul!("f32" -> "f32");
const SHIFT: &str = "fn shift(x: &Tensor<f32, M, { N + 1 }>, y: &mut Tensor<f32, M, N>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            y.store((m, n), x.load((m, n + 1)) + y.load((m, n)));
        }
    }
}";
const CHASE: &str = "fn chase(x: &Tensor<i64, N>, y: &mut Tensor<i64, N>) {
    for n in blocks(tiles(N)) {
        let mut at = n.index();
        for hop in 0..4 {
            at = x.load_or(at + hop, 0);
        }
        y.store(n, at);
    }
}";
const PICK: &str =
    "fn pick(x: &Tensor<f32, M, V>, at: &Tensor<i32, N>, y: &mut Tensor<f32, M, N>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            y.store((m, n), x.load_or((m, at.load(n)), 0.0));
        }
    }
}";
const FILL: &str = "fn fill(y: &mut Tensor<u8, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        y.store((m, n), 1);
    }
}";

/// Each row is a kernel, its steps, and parts of the error.
fn assert_refused(target: Target, rows: &[(&str, &str, &[&str])]) {
    for (kernel, steps, parts) in rows {
        let Err(refusal) = check_written(&scheduled("", steps, kernel, target), &check) else {
            panic!("`{steps}` is accepted");
        };
        let text = refusal.to_string();
        assert!(refusal.help.is_some(), "`{steps}` gives no fix: {text}");
        assert!(parts.iter().all(|part| text.contains(part)), "`{steps}` gives: {text}");
    }
}

#[test]
fn warps_and_register_tiles_must_cover_the_tile() {
    assert_refused(
        Target::A100,
        &[
            (
                HALF,
                "tile(m = 16, n = 104, k = 16), warps(n = 12)",
                &["12 does not divide 104", "`n = 13` fits"],
            ),
            (HALF, "warps(m = 8, n = 8)", &["2048 threads"]),
            (HALF, "warps(k = 2)", &["no dot's result has `k`", "`m` and `n`"]),
            (HALF, "tile(m = 32), warps(m = 4), tensor_cores", &["gets 8 of `m`", "`m = 2` fits"]),
            (HALF, "tile(m = 128, n = 128), warps(m = 1)", &["512 registers", "255"]),
            (
                SINGLE,
                "tile(m = 64, n = 64), register_tile(m = 6, n = 16)",
                &["6 does not divide 64"],
            ),
            (SINGLE, "tile(m = 128, n = 128), register_tile(m = 2, n = 2)", &["4096 pieces"]),
            (
                SINGLE,
                "tile(m = 16, n = 24), register_tile(m = 4, n = 4)",
                &["24 pieces", "32 threads"],
            ),
            (
                SINGLE,
                "tile(m = 64, n = 64), warps(m = 2), register_tile(m = 4, n = 4)",
                &["cannot supply"],
            ),
            (HALF, "register_tile(m = 4, n = 4), tensor_cores", &["use `warps`"]),
            (FILL, "tile(m = 65536, n = 65536)", &["the limit is 512"]),
        ],
    );
}

#[test]
fn a_threads_code_must_stay_short() {
    let sines = |rows: &str| {
        format!(
            "fn sines(x: &Tensor<f32, M, 4096>, y: &mut Tensor<f32, M, 4096>) {{
                for m in blocks(0..M) {{
                    {rows} {{ y.store((m, n), x.load((m, n)){}); }}
                }}
            }}",
            ".sin()".repeat(60)
        )
    };
    let (tiled, whole) = (sines("for n in tiles(4096)"), sines("let n = whole(4096);"));
    assert_refused(
        Target::A100,
        &[
            (
                &tiled,
                "tile(n = 512), warps(n = 1)",
                &["instructions", "16 elements", "`tile`", "`warps`"],
            ),
            (
                &tiled,
                "tile(n = 128), warps(n = 1), unroll(n = 8)",
                &["8 unrolled copies", "unroll fewer"],
            ),
            (&whole, "warps(n = 8)", &["instructions", "`warps`", "in place of `whole`"]),
        ],
    );
    // Left to itself, the compiler takes that advice.
    let definition = parse(&format!("#[kernel] {whole}"), "sines");
    assert_eq!(subjects(&definition, Target::A100)[0].scheduled.threads(), 512);
}

#[test]
fn tensor_cores_must_have_an_instruction() {
    assert_refused(
        Target::A100,
        &[
            (HALF, "tile(k = 24), tensor_cores", &["multiples of 16", "`tile(k = 32)` fits"]),
            (SINGLE, "tensor_cores", &["dots of f32", "add `tf32`"]),
            (SHIFT, "tensor_cores", &["no dot"]),
            (SINGLE, "tf32", &["add `tensor_cores`"]),
            (HALF, "tensor_cores, tf32", &["two f32 matrices"]),
        ],
    );
    assert_refused(Target::GTX_1080, &[(HALF, "tensor_cores", &["sm_61 has no tensor cores"])]);
    assert_refused(
        Target::T4,
        &[(matmul!("bf16" -> "f32"), "tensor_cores", &["sm_80"]), (SINGLE, "tf32", &["sm_80"])],
    );
}

#[test]
fn a_pipeline_needs_independent_copies_and_room() {
    let large = "tile(m = 256, n = 256, k = 64), stage(a, b), pipeline(k, stages = 4)";
    assert_refused(
        Target::A100,
        &[
            (
                HALF,
                large,
                &[
                    "the staged tiles need 256 KiB of shared memory, but a block on sm_80 has 163 KiB",
                    "4 stages x (a: 256x64 f16 = 32 KiB + b: ",
                    "`stages = 2` fits, and so does `tile(k = 32)`",
                ],
            ),
            (HALF, "pipeline(k, stages = 2)", &["stages no tile"]),
            (
                HALF,
                "stage(a), pipeline(k, stages = 2), stage(b), pipeline(k, stages = 2)",
                &["`k` twice"],
            ),
            (
                PICK,
                "stage(x), pipeline(n, stages = 2), stage(at)",
                &["an index of a pipelined copy"],
            ),
            (HALF, "stage(a), pipeline(m, stages = 2)", &["variable of `blocks`"]),
            (HALF, "stage(a), pipeline(k, stages = 1)", &["from 2 to 8"]),
            (HALF, "stage(a), pipeline(k)", &["pipeline(k, stages = 3)"]),
            (SHIFT, "stage(y), pipeline(n, stages = 2)", &["`y`, which the loop writes"]),
            (CHASE, "stage(x), pipeline(hop, stages = 2)", &["a variable that the loop changes"]),
        ],
    );
}

#[test]
fn memory_steps_must_have_something_to_do() {
    assert_refused(
        Target::A100,
        &[
            (HALF, "swizzle(a)", &["`a` is not staged"]),
            (HALF, "peel(k)", &["no tile size yet"]),
            (HALF, "tile(m = 8), peel(m)", &["not a sequential loop"]),
            (HALF, "tile(k = 1), peel(k)", &["nothing to peel"]),
            (HALF, "tile(k = 12), stage(a), swizzle(a)", &["24 bytes", "`pad(a)`"]),
            (HALF, "stage(a), swizzle(a), pad(a)", &["both"]),
            (CHASE, "stage(x), pad(x)", &["one axis"]),
            (SHIFT, "vectorize(x, bytes = 3)", &["4, 8 or 16"]),
            (SHIFT, "tile(n = 6), vectorize(y)", &["4 of `n`, and the tile has 6"]),
            (SHIFT, "vectorize(x)", &["between multiples of 4"]),
            (CHASE, "vectorize(x)", &["not neighbours"]),
            (SINGLE, "stage(a), pipeline(k, stages = 2), prefetch(a)", &["no next tile of `a`"]),
        ],
    );
    let crowded =
        "tile(m = 128, n = 128, k = 128), stage(a), pipeline(k, stages = 2), tensor_cores";
    assert_refused(Target::T4, &[(HALF, crowded, &["96 KiB", "64 KiB for staged tiles"])]);
}

#[test]
fn the_copy_engine_takes_boxes_of_inputs() {
    const GATHER: &str =
        "fn gather(x: &Tensor<f32, V, N>, at: &Tensor<i32, M>, y: &mut Tensor<f32, M, N>) {
        for (m, n) in blocks((tiles(M), tiles(N))) {
            y.store((m, n), x.load_or((at.load(m), n), 0.0) + at.load_or(n, 7).cast::<f32>());
        }
    }";
    const TRIANGLE: &str =
        "fn triangle(a: &Tensor<f16, M, M>, b: &Tensor<f16, M, N>, c: &mut Tensor<f32, M, N>) {
        for (m, n) in blocks((tiles(M), tiles(N))) {
            let mut acc = full((m, n), 0.0f32);
            for k in tiles(0..m.end()) {
                acc += a.load((m, k)).dot(b.load((k, n)), k);
            }
            c.store((m, n), acc);
        }
    }";
    assert_refused(Target::A100, &[(HALF, "stage(a), tma(a)", &["sm_80 lacks"])]);
    assert_refused(
        Target::H100,
        &[
            (HALF, "tma(a)", &["`a` is not staged"]),
            (SHIFT, "stage(y), tma(y)", &["it is an output"]),
            (GATHER, "stage(x), tma(x)", &["an axis of its own plus a scalar"]),
            (GATHER, "stage(at), tma(at)", &["only with zeros"]),
            (SHIFT, "tile(m = 8, n = 8), stage(x), tma(x)", &["between multiples of 16 bytes"]),
            (HALF, "stage(a), pad(a), tma(a)", &["`swizzle(a)` in place of `pad`"]),
            (HALF, "stage(a), tma(a), vectorize(a)", &["`vectorize` is about"]),
            (HALF, "tile(k = 12), stage(a), tma(a)", &["24 bytes", "a multiple of 8"]),
            (HALF, "tile(m = 512, n = 8), stage(a), tma(a)", &["`m` has 512"]),
            (HALF, "tile(m = 12), stage(a), swizzle(a), tma(a)", &["the tile has 12"]),
            (HALF, "tile(m = 3, k = 8), stage(a), tma(a)", &["48 bytes"]),
            (TRIANGLE, "tile(m = 16, k = 32), stage(a), tma(a)", &["not known at launch"]),
        ],
    );
}

#[test]
fn a_producer_needs_copies_that_it_can_start_alone() {
    const SEARCH: &str = "fn search(x: &Tensor<i32, M, N>, y: &mut Tensor<i32, M, N>) {
        for n in blocks(tiles(N)) {
            let mut row = 0i64;
            for round in 0..2 {
                for m in tiles(M) {
                    y.store((m, n), x.load_or((m + row, n), 0));
                }
                row += round as i64 + 1;
            }
        }
    }";
    let piped = "stage(a, b), pipeline(k, stages = 2)";
    assert_refused(Target::A100, &[(HALF, "warp_specialize", &["sm_80 lacks"])]);
    assert_refused(
        Target::H100,
        &[
            (HALF, "warp_specialize", &["no loop is pipelined"]),
            (HALF, &format!("{piped}, tma(a), warp_specialize"), &["add `tma(b)`"]),
            (HALF, &format!("{piped}, tma(a, b), warps(m = 32), warp_specialize"), &["1024"]),
            (
                SEARCH,
                "stage(x), pipeline(m, stages = 2), tma(x), warp_specialize",
                &["a variable that a loop changes"],
            ),
        ],
    );
}
