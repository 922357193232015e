use tilewright_ir::{Arg, Launch, TensorDesc};

use super::{LIES, Lie, Matrix, levels};
use crate::runtime::{InstructionSet, Isa, LaneOps, Mask, PrivateSums, Tensor, bf16, with_isa};
use crate::scalar::{Scalar, cast};

fn copies_between_any_strides<T: Scalar>() {
    let element = |row: usize, column: usize| cast::<usize, T>((row * 7 + column) % 120 + 1);
    for level in levels() {
        for lens in [[0, 5], [1, 1], [3, 40], [16, 16], [17, 33], [50, 131]] {
            for (from, to, streams) in LIES.into_iter().flat_map(|from| {
                LIES.into_iter().flat_map(move |to| [(from, to, false), (from, to, true)])
            }) {
                let mut source = Matrix::new(lens, from, T::GREATEST, element);
                let mut copy = Matrix::new(lens, to, T::ZERO, |_, _| T::LEAST);
                let (source, tile) = (source.tile(), copy.tile());
                // SAFETY: two separate matrices of one shape.
                with_isa!(level, |isa| unsafe {
                    if streams {
                        tile.stream_from(isa, source)
                    } else {
                        _ = tile.copy_from(isa, source)
                    }
                });
                let expected = Matrix::new(lens, to, T::ZERO, element);
                assert!(
                    copy.storage == expected.storage,
                    "{level} {lens:?} from {from:?} to {to:?}"
                );
            }
        }
    }
}

#[test]
fn a_copy_writes_its_own_elements_and_no_others() {
    copies_between_any_strides::<u8>();
    copies_between_any_strides::<bf16>();
    copies_between_any_strides::<f32>();
    copies_between_any_strides::<i64>();
}

/// The 35 elements of `data`, as 5 rows of 7.
fn five_by_seven<T: Scalar>(data: &mut [T], strides: [i64; 2]) -> Tensor<T, 2> {
    let descriptor = TensorDesc {
        address: data[..35].as_mut_ptr().expose_provenance() as u64,
        dtype: T::DTYPE,
        rank: 2,
        shape: [5, 7, 0, 0, 0, 0],
        strides: [strides[0], strides[1], 0, 0, 0, 0],
    };
    let launch = Launch {
        args: &[Arg::Tensor(descriptor)],
        extents: Default::default(),
        grid: Default::default(),
    };
    Tensor::new(&launch, 0)
}

#[test]
fn a_tally_adds_what_each_addition_would() {
    for additions in [10, 1000] {
        let (mut data, mut expected) = ([-0.0f32; 35], [-0.0f32; 35]);
        let mut spare = vec![f32::NAN; crate::MOST_PRIVATE_SUMS];
        // SAFETY: `data` is the whole tensor, and `spare` is as long as a sums needs.
        unsafe {
            let sums =
                PrivateSums::new(five_by_seven(&mut data, [1, 5]), additions, spare.as_mut_ptr());
            for step in 0..additions as i64 {
                let (row, column, value) = (step % 7 - 1, step % 5 * 2, (step % 5) as f32);
                sums.scatter_add([row, column], value);
                if (0..5).contains(&row) && column < 7 {
                    expected[(row + 5 * column) as usize] += value;
                }
            }
            sums.finish();
        }
        assert_eq!(data.map(f32::to_bits), expected.map(f32::to_bits));
    }
}

#[test]
fn what_is_out_of_bounds_reads_as_the_fill() {
    let mut data: Vec<i32> = (1..=35).collect();
    let tensor = five_by_seven(&mut data, [7, 1]);
    let slopes = [[1, 0], [0, 1], [0, -2], [1, 1], [0, 0], [3, 0], [0, i64::MIN], [i64::MAX, 0]];
    for first in [[0, 0], [-2, 3], [4, -5], [2, 9], [5, 0], [i64::MAX, 1], [1, i64::MIN]] {
        for slopes in slopes.into_iter().flat_map(|row| slopes.map(|column| [row, column])) {
            let (mut spare, mut read) = (
                Matrix::new([4, 6], Lie::Rows, 0, |_, _| 0),
                Matrix::new([4, 6], Lie::Rows, 0, |_, _| 0),
            );
            let isa = crate::runtime::isa::Portable;
            // SAFETY: `data` is the whole tensor, and the two matrices are separate.
            unsafe {
                read.tile().copy_from(isa, tensor.tile_or(isa, first, slopes, -1, spare.tile()))
            };
            let expected = Matrix::new([4, 6], Lie::Rows, 0, |row, column| {
                let moved = |dim: usize| {
                    slopes[0][dim]
                        .wrapping_mul(row as i64)
                        .wrapping_add(slopes[1][dim].wrapping_mul(column as i64))
                };
                match [0, 1].map(|dim| first[dim].wrapping_add(moved(dim))) {
                    [row @ 0..5, column @ 0..7] => (row * 7 + column + 1) as i32,
                    _ => -1,
                }
            });
            assert_eq!(read.storage, expected.storage, "from {first:?} by {slopes:?}");
        }
    }
}

#[test]
fn a_mask_of_positions_equals_comparing_each() {
    fn check<I: Isa>(isa: I) {
        let edges = [i64::MIN, -17, -1, 0, 3, 7, 8, 15, 16, i64::MAX - 17, i64::MAX - 5, i64::MAX];
        for (first, limit) in edges.into_iter().flat_map(|first| edges.map(|limit| (first, limit)))
        {
            let below = isa.map1(isa.counting(first, 1), |position| position < limit);
            let up_to = isa.map1(isa.counting(first, 1), |position| position <= limit);
            assert_eq!(isa.counting_below(first, limit, false).bits(), isa.truths(below).bits());
            assert_eq!(isa.counting_below(first, limit, true).bits(), isa.truths(up_to).bits());
        }
    }
    for level in levels() {
        with_isa!(level, |isa| (check(isa), check(isa.unrolled())));
    }
}
