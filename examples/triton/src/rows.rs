//! What is compared: each of Triton's cases, with our kernel at the same tile, warps and stages.

/// One line of the comparison. The last tensor is the output.
pub struct Row {
    pub label: &'static str,
    /// The folder that `cases.py` writes.
    pub case: &'static str,
    pub architecture: u32,
    /// From `fn` on.
    pub kernel: &'static str,
    pub options: String,
    pub steps: String,
    pub shapes: Vec<Vec<i64>>,
}

const MATMUL: &str = include_str!("../../kernels/src/gemm.rs");
const ATTENTION: &str = include_str!("../../kernels/src/attention.rs");
const SOFTMAX: &str = "pub fn softmax<T: Float>(x: &Tensor<T, M, N>, y: &mut Tensor<T, M, N>) {
    for m in blocks(tiles(M)) {
        let n = whole(N);
        let row = x.load((m, n)).cast::<f32>();
        let e = (row - row.max_over(n)).exp();
        y.store((m, n), (e / e.sum_over(n)).cast());
    }
}";

/// An example's function, without its own attributes.
fn function(source: &'static str) -> &'static str {
    &source[source.find("pub fn").expect("the example has a kernel")..]
}

fn matmul(label: &'static str, case: &'static str, [m, n, k]: [i64; 3], steps: &str) -> Row {
    Row {
        label,
        case,
        architecture: if case.ends_with("sm90") { 90 } else { 80 },
        kernel: function(MATMUL),
        options: "specialize(T = [f16])".to_owned(),
        steps: format!("stage(a, b), swizzle(a, b), tensor_cores, {steps}"),
        shapes: vec![vec![m, k], vec![k, n], vec![m, n]],
    }
}

/// Triton's `exp` is approximate, and it masks only the diagonal. On Hopper it stages the queries.
fn attention(label: &'static str, case: &'static str, d: i64, warps: u32) -> Row {
    let architecture = if case.ends_with("sm90") { 90 } else { 80 };
    let staged = if architecture == 90 { "q, k, v" } else { "k, v" };
    Row {
        label,
        case,
        architecture,
        kernel: function(ATTENTION),
        options: format!("specialize(T = [f16], D = [{d}])"),
        steps: format!(
            "tile(m = 128, n = 64), warps(m = {warps}), stage({staged}), swizzle({staged}), \
             pipeline(n, stages = 3), tensor_cores, fast_math, peel(n)"
        ),
        shapes: vec![vec![1, 1, 256, d]; 4],
    }
}

fn softmax(label: &'static str, case: &'static str, dtype: &str) -> Row {
    Row {
        label,
        case,
        architecture: 80,
        kernel: SOFTMAX,
        options: format!("specialize(T = [{dtype}]), requires(N <= 4096)"),
        steps: "tile(m = 1), warps(n = 8), fast_math".to_owned(),
        shapes: vec![vec![2, 4096]; 2],
    }
}

pub fn rows() -> Vec<Row> {
    let small = "tile(m = 128, n = 128, k = 32), warps(m = 2, n = 2), pipeline(k, stages = 4)";
    let large = |warps: &str, more: &str| {
        format!("tile(m = 128, n = 256, k = 64), warps({warps}), pipeline(k, stages = 3){more}")
    };
    let size = [128, 256, 320];
    vec![
        matmul("sm_80 matmul 128x128x32 (4, 4)", "matmul_128_sm80", [128, 128, 256], small),
        matmul("the same with edge masks", "matmul_128_ragged_sm80", [112, 112, 240], small),
        matmul(
            "sm_80 matmul 128x256x64 (8, 3)",
            "matmul_256_sm80",
            size,
            &large("m = 2, n = 4", ""),
        ),
        matmul("sm_90a matmul 128x256x64 (8, 3)", "matmul_256_sm90", size, &large("m = 8", "")),
        matmul("the same with TMA", "matmul_256_tma_sm90", size, &large("m = 8", ", tma(a, b)")),
        attention("sm_80 attention, D = 64 (4, 3)", "attention_64_sm80", 64, 4),
        attention("sm_80 attention, D = 128 (8, 3)", "attention_128_sm80", 128, 8),
        attention("sm_90a attention, D = 64 (8, 3)", "attention_64_sm90", 64, 8),
        attention("sm_90a attention, D = 128 (8, 3)", "attention_128_sm90", 128, 8),
        softmax("sm_80 softmax, 4096 f32 columns (8)", "softmax_f32_sm80", "f32"),
        softmax("the same in f16", "softmax_f16_sm80", "f16"),
    ]
}
