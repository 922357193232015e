//! On aligned input, the example kernels waste no sector, meet no bank conflict and spill nothing.

use tilewright_ir::Target;

use crate::harness::{Outcome, Path, example, parse, subjects};
use crate::tensors::Strides;

/// The first variant whose label has `variant`, under the schedule that large shapes get on an A100.
fn run(file: &str, name: &str, variant: &str, shape: &str) -> Outcome {
    let definition = example(file, name);
    let suits = |it: &crate::harness::Subject<'_>| {
        it.label().contains(variant) && it.scheduled.guards.is_empty()
    };
    let mut subject = subjects(&definition, Target::A100).into_iter().find(suits).unwrap();
    let outcome = subject.run(shape, Strides::Aligned);
    let traffic = &outcome.counters.traffic;
    assert_eq!(outcome.path, Path::Fast, "{name}");
    assert_eq!(traffic.sectors_moved, traffic.sectors_needed, "{name} wastes sectors");
    assert_eq!(traffic.bank_conflicts, 0, "{name} has bank conflicts");
    assert_eq!(outcome.resources.stack_bytes, 0, "{name} uses local memory");
    outcome
}

#[test]
fn kernels_that_memory_limits() {
    run("elementwise.rs", "saxpy", "f32", "N=2048 a=2");
    run("elementwise.rs", "transpose", "", "M=64 N=64");
    run("norms.rs", "layer_norm", "", "M=1 N=4096 eps=0");
    run("norms.rs", "rms_norm", "f32", "M=1 N=4096 eps=0");
    run("softmaxes.rs", "softmax", "", "M=1 N=4096");
}

#[test]
fn products() {
    run("gemm.rs", "matmul", "f32", "M=128 N=128 K=32");
    let barriers = |depth| {
        let shape = format!("M=128 N=128 K={depth}");
        run("gemm.rs", "matmul", "f16", &shape).counters.barriers
    };
    assert_eq!([0, 32, 64].map(barriers), [0, 1, 2], "one barrier in each iteration, and no other");
    run("attention.rs", "flash_attention", "f16, D = 64", "B=1 H=1 S=128");
}

#[test]
fn hopper_defaults_use_its_engines_and_store_16_bytes() {
    let kernel = include_str!("../../../examples/kernels/src/gemm.rs");
    let definition = parse(
        &format!("#[kernel(specialize(T = [f16]))] {}", &kernel[kernel.find("pub fn").unwrap()..]),
        "",
    );
    for mut subject in subjects(&definition, Target::H100).into_iter().skip(1) {
        let counters = subject.run("M=128 N=256 K=128", Strides::Aligned).counters;
        assert!(
            counters.of_opcode("wgmma.mma_async") > 0 && counters.of_opcode("cp.async.bulk") > 0
        );
        assert_eq!(counters.of_opcode("st.global"), counters.of_opcode("st.global.v4"));
        assert_eq!(counters.traffic.sectors_moved, counters.traffic.sectors_needed);
    }
}

#[test]
fn only_a_launch_with_no_ragged_edge_runs_without_masks() {
    let definition = example("gemm.rs", "matmul");
    let mut subject = subjects(&definition, Target::A100)
        .into_iter()
        .find(|it| it.label().contains("f16"))
        .unwrap();
    let mut comparisons = |shape| subject.run(shape, Strides::Aligned).counters.of_opcode("setp");
    let whole = comparisons("M=128 N=128 K=64");
    for ragged in ["M=120 N=128 K=64", "M=128 N=120 K=64", "M=128 N=128 K=56"] {
        assert!(comparisons(ragged) > 2 * whole, "{ragged}");
    }
}

#[test]
fn odd_sizes_narrow_only_the_accesses_that_they_touch() {
    let definition = example("fused.rs", "linear_gelu");
    for (target, shape, widest) in [
        (Target::A100, "M=9 K=64 N=21", "cp.async.cg"),
        (Target::A100, "M=9 K=36 N=64", "cp.async.ca"),
        (Target::H100, "M=70 K=64 N=24", "cp.async.bulk"),
        (Target::H100, "M=70 K=36 N=24", "cp.async.ca"),
        (Target::H100, "M=70 K=7 N=3", "wgmma"),
    ] {
        let mut subject = subjects(&definition, target).remove(1);
        subject.fits_launches = true;
        let outcome = subject.run(shape, Strides::Aligned);
        assert!(outcome.path == Path::Fast && outcome.counters.of_opcode(widest) > 0, "{shape}");
        assert_eq!(subject.run(shape, Strides::Shifted).path, Path::Fast);
    }
}

/// Only the tensor that lies differently pays, and hardly that.
#[test]
fn a_transposed_operand_or_a_reversed_bias_costs_little() {
    use Strides::{Reversed, Transposed};
    let products = "M=128 K=256 N=128";
    for (file, name, variant, shape, targets, changes) in [
        (
            "gemm.rs",
            "matmul",
            "T = f16",
            products,
            &[Target::A100, Target::H100][..],
            &[("a", Transposed), ("b", Transposed)][..],
        ),
        (
            "gemm.rs",
            "matmul",
            "T = f32",
            products,
            &[Target::A100],
            &[("a", Transposed), ("b", Transposed)],
        ),
        (
            "fused.rs",
            "linear_gelu",
            "",
            products,
            &[Target::H100],
            &[("w", Transposed), ("bias", Reversed)],
        ),
        (
            "attention.rs",
            "flash_attention",
            "T = f16, D = 64",
            "B=1 H=1 S=256",
            &[Target::H100],
            &[("k", Transposed)],
        ),
        ("norms.rs", "layer_norm", "", "M=1 N=4096 eps=0", &[Target::A100], &[("bias", Reversed)]),
    ] {
        let definition = example(file, name);
        for &target in targets {
            let mut all = subjects(&definition, target).into_iter();
            let mut subject = all.rfind(|it| it.label().contains(variant)).unwrap();
            subject.fits_launches = true;
            let plain = subject.run(shape, Strides::Aligned).counters;
            for &(tensor, strides) in changes {
                assert!(
                    subject
                        .scheduled
                        .kernel
                        .signature
                        .params
                        .iter()
                        .any(|(_, it)| it.name == tensor)
                );
                subject.only = Some(tensor);
                let changed = subject.run(shape, strides).counters;
                let ratio = changed.instructions as f64 / plain.instructions as f64;
                println!("{name} [{variant}] on {target} with `{tensor}` {strides:?}: {ratio:.3}");
                assert!(ratio <= 1.25, "{name} on {target} with `{tensor}` {strides:?}: {ratio}");
                for opcode in ["mma", "wgmma.mma_async", "cp.async.bulk", "cp.async.cg"] {
                    assert_eq!(
                        changed.of_opcode(opcode) > 0,
                        plain.of_opcode(opcode) > 0,
                        "{name}: {opcode}"
                    );
                }
            }
        }
    }
}
