//! What only a block of many threads can get wrong.

use tilewright_cuda::nvrtc::Nvrtc;
use tilewright_cuda::{Entry, source};
use tilewright_ir::limits::MAX_RANK;
use tilewright_ir::{Arg, DType, Target, TensorDesc};

use crate::harness::{parse, run_all, scheduled, subjects};
use crate::tensors::Strides;

const A100: Target = Target::A100;

#[test]
fn threads_that_hold_copies_write_once() {
    let kernel = "fn count(at: &Tensor<i32, N>, x: &mut Tensor<i32, N>, bins: &mut Tensor<i64, B>, all: &mut Tensor<f32>) {
        for n in blocks(tiles(N)) {
            x.store(n, x.load(n) + 1);
            bins.scatter_add(at.load(n), 3);
            all.scatter_add((), 1.0);
        }
    }";
    run_all("", "tile(n = 4), warps(n = 4)", kernel, A100, &["N=12 B=40", "N=7 B=3"]);
}

#[test]
fn a_block_sees_its_own_stores() {
    let kernel = "fn mirror(x: &mut Tensor<f32, B, 24, 24>) {
        for b in blocks(0..B) {
            let (i, j) = (whole(24), whole(24));
            for _ in 0..3 {
                x.store((b, i, j), x.load((b, j, i)) * 0.5 + x.load((b, i, j)));
            }
        }
    }";
    run_all("", "warps(i = 2, j = 2)", kernel, A100, &["B=2"]);
}

#[test]
fn folds_cross_registers_lanes_and_warps() {
    let kernel = "fn folds<T: Float>(
        x: &Tensor<T, B, M, N>,
        top: &mut Tensor<T, B, N>,
        low: &mut Tensor<T, B, M>,
        at: &mut Tensor<i64, B, M, 2>,
    ) {
        for b in blocks(0..B) {
            let (m, n) = (whole(M), whole(N));
            let tile = x.load((b, m, n));
            top.store((b, n), tile.max_over(m));
            low.store((b, m), tile.min_over(n));
            at.store((b, m, 0), tile.argmax_over(n));
            at.store((b, m, 1), tile.argmin_over(n));
        }
    }";
    let options = "specialize(T = [f64, f16]), requires(M <= 12, N <= 96)";
    run_all(
        options,
        "warps(m = 3, n = 2)",
        kernel,
        A100,
        &["B=2 M=11 N=80", "B=1 M=1 N=3", "B=1 M=2 N=0", "B=1 M=0 N=16"],
    );
}

#[test]
fn scans_run_along_either_axis() {
    let kernel = "fn scans(x: &Tensor<i32, B, M, N>, y: &mut Tensor<i32, B, M, N>, z: &mut Tensor<f64, B, M, N>) {
        for b in blocks(0..B) {
            let (m, n) = (whole(M), whole(N));
            let tile = x.load((b, m, n));
            y.store((b, m, n), tile.cumsum_over(m).cumsum_over(n) + n.index().cumsum_over(n).cast::<i32>());
            z.store((b, m, n), tile.cast::<f64>().cumsum_over(n));
        }
    }";
    for (options, steps) in [
        ("requires(M <= 12, N <= 24)", "warps(m = 3)"),
        ("requires(M <= 3, N <= 600)", "warps(n = 2)"),
    ] {
        run_all(options, steps, kernel, A100, &["B=1 M=3 N=20", "B=2 M=2 N=7"]);
    }
    run_all("requires(M <= 2, N <= 600)", "warps(n = 2)", kernel, A100, &["B=1 M=2 N=596"]);
}

#[test]
fn a_tile_larger_than_shared_memory_changes_layout_in_parts() {
    let kernel = "fn transpose(x: &Tensor<f64, M, N>, y: &mut Tensor<f64, N, M>) {
        for (m, n) in blocks((tiles(M), tiles(N))) {
            y.store((n, m), x.load((m, n)));
        }
    }";
    run_all("", "tile(m = 96, n = 80)", kernel, Target::GTX_1080, &["M=100 N=82"]);
}

#[test]
fn lines_print_as_rust_would() {
    let kernel = r#"fn show(x: &Tensor<f16, M, N>, y: &mut Tensor<f16, M>) {
        for m in blocks(tiles(M)) {
            let n = whole(N);
            let tile = x.load((m, n));
            println!("from {}: {tile:.1}, {} \"%s\"", m.start(), m.index().ge(1));
            y.store(m, tile.max_over(n));
        }
    }"#;
    let definition = scheduled("requires(N <= 5)", "tile(m = 2), warps(m = 2)", kernel, A100);
    let mut subject = subjects(&definition, A100).remove(0);
    subject.contents = vec![("x", &[1.0, -2.5, 3.0, 4.0, 5.0, 6.0])];
    let expected = [
        r#"from 0: [[1.0, -2.5], [3.0, 4.0]], [false, true] "%s""#,
        r#"from 2: [[5.0, 6.0]], [true] "%s""#,
    ];
    assert_eq!(subject.run("M=3 N=2", Strides::Scattered).printed, expected);
    let lines = subject.run("M=40 N=5", Strides::Aligned).printed.len();
    assert!(0 < lines && lines < 20, "a full log keeps its first lines, and here kept {lines}");
}

#[test]
fn any_rust_name_is_safe_and_the_whole_source_compiles() {
    let kernel = "#[kernel(specialize(NULL = [2, 3]))]
    fn int(float: &Tensor<f32, NULL, N>, expf: f32, threadIdx: &mut Tensor<f32, NULL, N>) {
        for (r#struct, thread) in blocks((0..NULL, tiles(N))) {
            let (each, größe) = (float.load((r#struct, thread)), expf.exp());
            let shared = each.exp() * größe;
            let __syncthreads = shared + 1.0 / 0.0;
            threadIdx.store((r#struct, thread), __syncthreads.min(shared));
        }
    }";
    let definition = parse(kernel, "int");
    let text = source(&definition, A100);
    assert!(text.contains("#line 4 \"kernel.rs\"") && text.contains("int_3_general"), "{text}");
    let compiled = Nvrtc::for_architecture(80).and_then(|nvrtc| nvrtc.compile("int.cu", &text, 80));
    assert_eq!(compiled.unwrap_or_else(|error| panic!("{error}")).warnings(), Vec::<&str>::new());
}

#[test]
fn a_launch_too_large_for_32_bits_counts_in_64() {
    let kernel = "fn copy(x: &Tensor<u8, M, N>, y: &mut Tensor<u8, M, N>) {
        for (m, n) in blocks((0..M, tiles(N))) {
            y.store((m, n), x.load((m, n)));
        }
    }";
    let definition = scheduled("", "tile(n = 4)", kernel, A100);
    let scheduled = subjects(&definition, A100).remove(0).scheduled;
    let launched = |[rows, columns, stride]: [i64; 3]| {
        let args = [1 << 50, 1 << 60].map(|address| {
            let (mut shape, mut strides) = ([0; MAX_RANK], [0; MAX_RANK]);
            shape[..2].copy_from_slice(&[rows, columns]);
            strides[..2].copy_from_slice(&[stride, 1]);
            Arg::Tensor(TensorDesc { address, dtype: DType::U8, rank: 2, shape, strides })
        });
        let (_, launch) = definition.check_launch(&[], &args).unwrap();
        let entry = Entry::for_launch(&definition, &scheduled, &launch).unwrap();
        let facts = &entry.function().assumptions.facts;
        ([facts.has_small_extents, facts.tensors[0].has_short_offsets], entry.grid(&launch))
    };
    assert_eq!(launched([1, 262_144, 0]), ([true, true], Some([65_536, 1, 1])));
    assert_eq!(launched([3, 8, 1 << 30]), ([true, false], Some([6, 1, 1])));
    assert_eq!(launched([1, 1 << 35, 0]), ([false, false], Some([1_717_986_919, 5, 1])));
    assert_eq!(launched([0, 8, 8]).1, None);
}
