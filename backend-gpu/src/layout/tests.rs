//! Layouts, checked by enumerating every thread and register.

use std::collections::{HashMap, HashSet};

use tilewright_ir::{AxisId, DType, Id, Target};
use tilewright_schedule::{Arrangement, MatrixDot};

use super::*;

const SIZES: [u32; 9] = [1, 3, 8, 16, 17, 48, 64, 96, 128];
const BLOCKS: [u32; 5] = [32, 96, 128, 384, 1024];

fn axes() -> [AxisId; 3] {
    [0, 1, 2].map(AxisId::new)
}

fn builder(threads: u32, sizes: [u32; 2]) -> Builder {
    Builder::new(threads, 32, axes().into_iter().zip(sizes).map(|(axis, size)| (axis, size, 1)))
}

/// Every element is held by exactly one first copy, and its other copies are in the same register.
fn assert_covers(layout: &Layout, sizes: [u32; 2], threads: u32) {
    let [first, second] = [0, 1].map(|place| layout.of(axes()[place]));
    let unused = unused_threads(layout.threads(), threads);
    let copies: u32 = unused.iter().map(|part| part.count).product();
    let mut holders: HashMap<[u32; 2], Vec<(u32, [u32; 2])>> = HashMap::new();
    for thread in 0..threads {
        for i in 0..first.registers() {
            for j in 0..second.registers() {
                let at = [first.position(thread, i), second.position(thread, j)];
                holders.entry(at).or_default().push((thread, [i, j]));
            }
        }
    }
    assert!(first.capacity() >= sizes[0] && second.capacity() >= sizes[1], "{layout:?}");
    assert_eq!(holders.len() as u32, first.capacity() * second.capacity(), "{layout:?}");
    for held in holders.values() {
        let is_first = |thread: u32| unused.iter().all(|part| part.of(thread) == 0);
        assert_eq!(held.iter().filter(|(thread, _)| is_first(*thread)).count(), 1, "{layout:?}");
        assert_eq!(held.len() as u32, copies, "{layout:?}");
        assert!(held.iter().all(|(_, register)| *register == held[0].1), "{layout:?}");
    }
    let is_shufflable = |it: &Threads| it.count.is_power_of_two() && it.stride * it.count <= 32;
    assert!(layout.threads().iter().filter(|it| it.is_lanes(32)).all(is_shufflable), "{layout:?}");
}

#[test]
fn every_element_has_one_owner() {
    for threads in BLOCKS {
        for sizes in SIZES.into_iter().flat_map(|first| SIZES.map(|second| [first, second])) {
            let run = power_of_two_in(sizes[0]).min(4);
            let coalesced = builder(threads, sizes).coalesced(run, |axis| axis == axes()[1]);
            assert_covers(&coalesced, sizes, threads);
            assert!(coalesced.of(axes()[0]).run() >= run);
            assert_covers(&builder(threads, sizes).register_tiled(|_| None, |_| 4), sizes, threads);
        }
    }
}

#[test]
fn a_tile_of_96_wastes_no_thread() {
    let layout = builder(128, [96, 48]).coalesced(4, |_| false);
    assert_eq!(layout.registers() * 128, 96 * 48);
    assert_eq!(layout.of(axes()[0]).span(32), 32);
}

#[test]
fn a_register_tile_is_what_the_step_says() {
    let piece = |axis| Some(if axis == axes()[0] { 8 } else { 4 });
    let layout = builder(192, [128, 48]).register_tiled(piece, |_| 4);
    assert_covers(&layout, [128, 48], 192);
    assert_eq!([0, 1].map(|place| layout.of(axes()[place]).registers()), [8, 4]);
}

#[test]
fn a_matrix_result_lies_where_the_instruction_puts_it() {
    let [rows, columns, inner] = axes();
    let instruction = Target::A100.gpu().unwrap().matrix(DType::F16).unwrap();
    let dot = MatrixDot { rows, columns, inner, instruction };
    for (threads, sizes) in [(32, [16, 8]), (128, [128, 128]), (192, [96, 48]), (256, [16, 24])] {
        for whole_rows in [false, true] {
            let layout = builder(threads, sizes).matrix(
                &dot,
                instruction.fragments.unwrap().sums,
                whole_rows,
            );
            assert_covers(&layout, sizes, threads);
            for (lane, register) in (0..32).flat_map(|lane| [(lane, 0), (lane, 1)]) {
                assert_eq!(layout.of(rows).position(lane, register), lane / 4 + 8 * register);
                assert_eq!(layout.of(columns).position(lane, register), lane % 4 * 2 + register);
            }
        }
    }
}

#[test]
fn swizzled_and_padded_columns_span_every_bank() {
    let [row, other, _] = axes();
    for arrangement in [Arrangement::Swizzled, Arrangement::Padded] {
        for chunks in 1..=32 {
            let shared = SharedLayout::new(vec![(row, chunks * 8), (other, 16)], 2, arrangement);
            let offset = |i, j| shared.offset(|axis| if axis == row { i } else { j });
            let all: HashSet<u32> =
                (0..chunks * 8).flat_map(|i| (0..16).map(move |j| offset(i, j))).collect();
            assert_eq!(all.len() as u32, chunks * 8 * 16);
            assert!(all.iter().all(|&offset| offset < shared.elements()));
            for chunk in 0..chunks {
                let banks: HashSet<u32> = (8..16).map(|j| offset(chunk * 8, j) / 8 % 8).collect();
                assert_eq!(banks.len(), 8, "{shared:?}");
            }
        }
    }
}

#[test]
fn a_transposition_finds_an_arrangement_without_conflicts() {
    let [m, n, _] = axes();
    let along =
        |order: [(AxisId, u32, u32); 2]| Builder::new(256, 32, order).coalesced(4, |_| false);
    let (loaded, stored) = (along([(n, 64, 1), (m, 32, 1)]), along([(m, 32, 1), (n, 64, 1)]));
    let shared = SharedLayout::best_for(&[(n, 64), (m, 32)], 4, 32, &[&loaded, &stored]);
    for layout in [&loaded, &stored] {
        assert_eq!(shared.passes(layout, 32), u64::from(shared.width(layout)), "{shared:?}");
    }
    let plain = SharedLayout::new(vec![(n, 64), (m, 32)], 4, Arrangement::Plain);
    assert_eq!(plain.passes(&stored, 32), 8);
}
