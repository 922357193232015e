//! The cost model's counts, from shapes alone, beside the emulator's from running the real PTX.

use tilewright_ir::{Signature, Target};
use tilewright_model::{Problem, predict};

use crate::harness::{Subject, example, scheduled, subjects};
use crate::matmul;
use crate::tensors::Strides;

/// Gives the bank conflicts.
fn compare(signature: &Signature, mut subject: Subject<'_>, shape: &str) -> u64 {
    let value = |name: &str| {
        let mut pairs = shape.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.find(|(given, _)| *given == name)?.1.parse().ok()
    };
    let problem = Problem::new(signature, value).unwrap();
    let predicted = predict(&subject.scheduled, &problem).unwrap().counters;
    let counted = subject.run(shape, Strides::Aligned).counters.traffic;
    for (name, predicted, counted) in [
        ("bytes read", predicted.bytes_read, counted.global_bytes_read),
        ("bytes written", predicted.bytes_written, counted.global_bytes_written),
        ("bank conflicts", predicted.bank_conflicts, counted.bank_conflicts),
    ] {
        // NVRTC may keep a loaded scalar for the next iteration, which the model reads again.
        let slack = if subject.scheduled.kernel.name == "grouped_matmul" { 1e-3 } else { 1e-9 };
        let agrees = (predicted - counted as f64).abs() <= slack * counted as f64;
        assert!(agrees, "{name}: {predicted} predicted, and {counted} counted");
    }
    counted.bank_conflicts
}

macro_rules! examples {
    ($($test:ident: $file:literal $name:literal $variant:literal $target:ident $shape:literal;)*) => {$(
        #[test]
        fn $test() {
            let definition = example($file, $name);
            let variant = definition.variants.iter().find(|it| it.label().starts_with($variant));
            let signature = &variant.unwrap().kernel.signature;
            let mut all = subjects(&definition, Target::$target).into_iter();
            let mut subject = all.rfind(|it| it.label().starts_with($variant)).unwrap();
            // The model takes gathered and scattered places to be distinct and in bounds, and a branch
            // on data to go each way as often.
            subject.contents = vec![("ids", &PLACES), ("slots", &PLACES), ("offsets", &[0., 0., 999.])];
            if $name == "histogram" {
                subject.contents.push(("x", &PLACES));
            }
            compare(signature, subject, $shape);
        }
    )*};
}

const PLACES: [f64; 128] = {
    let (mut places, mut next) = ([0.0; 128], 0);
    while next < places.len() {
        (places[next], next) = ((next * 13 % 128) as f64, next + 1);
    }
    places
};

examples! {
    attention_f16: "attention.rs" "flash_attention" "T = f16, D = 64" A100 "B=1 H=1 S=256";
    attention_f32: "attention.rs" "flash_attention" "T = f32, D = 64" A100 "B=1 H=1 S=64";
    attention_on_hopper: "attention.rs" "flash_attention" "T = f16, D = 64" H100 "B=1 H=1 S=200";
    conv2d: "conv.rs" "conv2d" "" A100 "B=1 H=2 W=20 C=16 F=8";
    depthwise_conv1d: "conv.rs" "depthwise_conv1d" "" A100 "B=2 C=8 L=512";
    decode_attention: "decode.rs" "decode_attention" "D = 64" A100 "B=1 H=2 G=4 S=140 len=131";
    kv_append: "decode.rs" "kv_append" "" A100 "B=2 H=9 D=136 S=3 pos=1";
    paged_append: "decode.rs" "paged_append" "" A100 "B=7 D=128 S=128";
    saxpy: "elementwise.rs" "saxpy" "T = f32" A100 "N=5000 a=2";
    transpose: "elementwise.rs" "transpose" "" A100 "M=68 N=72";
    linear_gelu: "fused.rs" "linear_gelu" "" A100 "M=128 K=64 N=128";
    embedding: "gather.rs" "embedding" "" A100 "N=16 V=128 D=128";
    histogram: "gather.rs" "histogram" "" A100 "N=2048 B=128";
    matmul_f32: "gemm.rs" "matmul" "T = f32" GTX_1080 "M=131 K=40 N=24";
    matmul_f16: "gemm.rs" "matmul" "T = f16" A100 "M=131 K=72 N=136";
    matmul_on_hopper: "gemm.rs" "matmul" "T = bf16" H100 "M=131 K=136 N=136";
    cross_entropy: "loss.rs" "cross_entropy" "" A100 "M=3 V=2048";
    grouped_matmul: "moe.rs" "grouped_matmul" "" A100 "M=128 K=64 N=128 E=2";
    layer_norm: "norms.rs" "layer_norm" "" A100 "M=2 N=2052 eps=0";
    rms_norm: "norms.rs" "rms_norm" "T = f16" A100 "M=8 N=2056 eps=0";
    int4_matmul: "quant.rs" "int4_matmul" "" A100 "M=128 K=128 N=128";
    rope: "rotary.rs" "rope" "" A100 "H=2 S=9 P=132";
    argmax: "scan.rs" "argmax" "" A100 "M=3 N=1032";
    cumsum: "scan.rs" "cumsum" "" A100 "M=3 N=1032";
    online_softmax: "softmaxes.rs" "online_softmax" "" A100 "M=3 N=1032";
    softmax: "softmaxes.rs" "softmax" "" A100 "M=2 N=1032";
}

/// The examples' own schedules have next to none.
#[test]
fn schedules_with_bank_conflicts() {
    let halves = matmul!("f16" -> "f32");
    let singles = matmul!("f32" -> "f32", "M, K", "m, k", "N, K", "n, k");
    for (kernel, steps) in [
        (halves, "tile(m = 64, n = 64, k = 32), stage(a, b), tensor_cores"),
        (
            halves,
            "tile(m = 64, n = 64, k = 64), stage(a, b), pad(a), pipeline(k, stages = 2), tensor_cores",
        ),
        (singles, "tile(m = 32, n = 32, k = 32), stage(a, b), register_tile(m = 2, n = 2)"),
        (singles, "tile(m = 32, n = 32, k = 16), stage(a, b), tensor_cores, tf32"),
    ] {
        let definition = scheduled("", steps, kernel, Target::A100);
        let mut subject = subjects(&definition, Target::A100).remove(0);
        subject.looseness = 1e4;
        assert!(
            compare(&definition.variants[0].kernel.signature, subject, "M=64 N=64 K=128") > 0,
            "{steps}"
        );
    }
}
