//! Every variant of the example kernels, on every architecture, under each of its schedules. Each
//! entry point must compile without a warning, and give the right values with no hazard.
//!
//! The checker runs them all. NVRTC takes most of the time, so three of the cards take turns at the
//! emulator, unless `TILEWRIGHT_EVERY_VARIANT` is set.

use tilewright_ir::Target;

use crate::harness::{example, subjects};

const TAKE_TURNS: [Target; 3] = [Target::GTX_1080, Target::T4, Target::RTX_5090];

fn run(file: &str, name: &str, shapes: &[&str], target: Target) {
    let definition = example(file, name);
    let subjects = subjects(&definition, target);
    let turn = TAKE_TURNS.iter().position(|&it| it == target);
    let turn = turn.filter(|_| std::env::var_os("TILEWRIGHT_EVERY_VARIANT").is_none());
    let turns = subjects.len().min(TAKE_TURNS.len());
    for (place, mut subject) in subjects.into_iter().enumerate() {
        // Slots that collide could be filled in any order.
        subject.contents =
            vec![("slots", &[3., -1., 0., 9., 4., 50., 7.]), ("offsets", &[0., 5., 5., 37.])];
        if turn.is_none_or(|turn| place % turns == turn % turns) {
            subject.run_all(shapes);
        } else {
            subject.run_each(shapes, false);
        }
    }
}

macro_rules! examples {
    ($($file:literal $name:ident $shapes:expr;)*) => {$(
        mod $name {
            use super::{Target, run};

            const FILE: &str = $file;
            examples!(@on $name $shapes; sm_61 GTX_1080 sm_75 T4 sm_80 A100 sm_90 H100 sm_120 RTX_5090);
        }
    )*};
    (@on $name:ident $shapes:expr; $($architecture:ident $target:ident)*) => {$(
        #[test]
        fn $architecture() {
            run(FILE, stringify!($name), &$shapes, Target::$target);
        }
    )*};
}

examples! {
    "attention.rs" flash_attention ["B=1 H=2 S=5", "B=1 H=1 S=133"];
    "conv.rs" conv2d ["B=1 H=2 W=5 C=20 F=8", "B=2 H=1 W=1 C=3 F=1"];
    "conv.rs" depthwise_conv1d ["B=2 C=5 L=132", "B=1 C=1 L=1"];
    "decode.rs" decode_attention ["B=1 H=2 G=3 S=140 len=131", "B=1 H=1 G=1 S=2 len=1"];
    "decode.rs" kv_append ["B=2 H=9 D=136 S=3 pos=1", "B=1 H=1 D=3 S=1 pos=0"];
    "decode.rs" paged_append ["B=7 D=136 S=10", "B=2 D=3 S=0"];
    "elementwise.rs" saxpy ["N=2052 a=1.5", "N=3 a=-2", "N=0 a=1"];
    "elementwise.rs" transpose ["M=68 N=72", "M=3 N=1", "M=0 N=4"];
    "fused.rs" linear_gelu ["M=19 K=104 N=136", "M=3 K=5 N=7"];
    "gather.rs" embedding ["N=19 V=40 D=132", "N=3 V=0 D=5"];
    "gather.rs" histogram ["N=1028 B=40", "N=5 B=0"];
    "gemm.rs" matmul ["M=131 K=72 N=24", "M=3 K=17 N=5", "M=2 K=0 N=8"];
    "loss.rs" cross_entropy ["M=3 V=1032", "M=9 V=37"];
    "moe.rs" grouped_matmul ["M=37 K=40 N=16 E=3", "M=2 K=3 N=5 E=1"];
    "norms.rs" layer_norm ["M=2 N=2052 eps=1e-5", "M=3 N=3 eps=0", "M=1 N=0 eps=1"];
    "norms.rs" rms_norm ["M=3 N=1032 eps=1e-5", "M=9 N=7 eps=0"];
    "quant.rs" int4_matmul ["M=19 K=96 N=48", "M=1 K=32 N=3"];
    "rotary.rs" rope ["H=2 S=9 P=132", "H=1 S=1 P=3"];
    "scan.rs" argmax ["M=3 N=1032", "M=9 N=1"];
    "scan.rs" cumsum ["M=3 N=1032", "M=9 N=7"];
    "softmaxes.rs" online_softmax ["M=3 N=1032", "M=9 N=7"];
    "softmaxes.rs" softmax ["M=2 N=1032", "M=3 N=7"];
}
