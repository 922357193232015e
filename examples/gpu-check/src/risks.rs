//! What an emulator is least sure to get right, one thing to a case, so that a failure names it.
//!
//! The data are small integers. Every sum is exact, and so every element is compared exactly.

use std::ops::RangeInclusive;

use tilewright::ndarray::{Array2, Ix2};
use tilewright::prelude::*;
use tilewright_kernels::matmul;
use tilewright_tests::Outcome;

use crate::timing::expect;

/// A race may spare one launch, and a counter that is not reset spoils only the next.
const LAUNCHES: usize = 2;
/// The rows of `a` and the columns of `b` repeat, at distances that no tile divides, so that the
/// host has few sums to make.
const PERIODS: (usize, usize) = (61, 67);
const FROM_HOPPER: RangeInclusive<u32> = 90..=u32::MAX;
const ANY_CARD: RangeInclusive<u32> = 0..=u32::MAX;

type Matrix<T> = DeviceTensor<T, Ix2>;
type Product = fn(&Cuda, &Matrix<f16>, &Matrix<f16>, &mut Matrix<f32>) -> Result<(), Error>;

pub struct Risk {
    pub name: &'static str,
    architectures: RangeInclusive<u32>,
    product: Product,
}

pub const ALL: &[Risk] = &[
    Risk { name: "wgmma", architectures: 90..=90, product: |on, a, b, c| by_wgmma(on, a, b, c) },
    Risk { name: "tma", architectures: FROM_HOPPER, product: |on, a, b, c| by_tma(on, a, b, c) },
    Risk {
        name: "warp_specialize",
        architectures: FROM_HOPPER,
        product: |on, a, b, c| by_specialised_warps(on, a, b, c),
    },
    Risk {
        name: "split_reduction",
        architectures: ANY_CARD,
        product: |on, a, b, c| in_parts(on, a, b, c),
    },
    Risk { name: "megakernel", architectures: ANY_CARD, product: in_one_graph },
];

macro_rules! products {
    ($($(#[$schedule:meta])* $name:ident;)*) => {$(
        #[kernel]
        $(#[$schedule])*
        fn $name(a: &Tensor<f16, M, K>, b: &Tensor<f16, K, N>, c: &mut Tensor<f32, M, N>) {
            for (m, n) in blocks((tiles(M), tiles(N))) {
                let mut acc = full((m, n), 0.0f32);
                for k in tiles(K) {
                    acc += a.load((m, k)).dot(b.load((k, n)), k);
                }
                c.store((m, n), acc);
            }
        }
    )*};
}

products! {
    #[schedule(target = sm_90, tile(m = 128, n = 128, k = 64), warps(m = 8), stage(a, b),
               swizzle(a, b), pipeline(k, stages = 3), tensor_cores)]
    by_wgmma;
    // Two warps along the rows are too few for `wgmma`.
    #[schedule(target = sm_90, tile(m = 64, n = 64, k = 64), warps(m = 2, n = 2), stage(a, b),
               swizzle(a, b), pipeline(k, stages = 3), tensor_cores, tma(a, b))]
    by_tma;
    #[schedule(target = sm_90, tile(m = 64, n = 64, k = 64), warps(m = 2, n = 2), stage(a, b),
               swizzle(a, b), pipeline(k, stages = 3), tensor_cores, tma(a, b), warp_specialize,
               persistent)]
    by_specialised_warps;
    #[schedule(tile(m = 32, n = 32, k = 32), split_reduction(k = 4))]
    in_parts;
}

/// Reverses the rows of `a` twice before the product, so that each call waits for distant blocks.
fn in_one_graph(
    gpu: &Cuda,
    a: &Matrix<f16>,
    b: &Matrix<f16>,
    c: &mut Matrix<f32>,
) -> Result<(), Error> {
    let rows = a.dim().0;
    let one_if = |it: bool| if it { f16::ONE } else { f16::ZERO };
    let reversal =
        gpu.upload(&Array2::from_shape_fn((rows, rows), |(i, j)| one_if(i + j + 1 == rows)))?;
    let on = Recorder::new(gpu);
    let (mut reversed, mut restored) = (on.temporary(a.dim())?, on.temporary(a.dim())?);
    let reversal = on.input(&reversal)?;
    matmul(&on, &reversal, &on.input(a)?, &mut reversed)?;
    matmul(&on, &reversal, &reversed, &mut restored)?;
    let (unwritten, mut c) = (Array2::from_elem(c.dim(), f32::NAN), on.output(c)?);
    in_parts(&on, &restored, &on.input(b)?, &mut c)?;
    let mut graph = on.compile()?;
    (0..LAUNCHES).try_for_each(|_| graph.write(&c, &unwritten).and_then(|()| graph.run()))
}

impl Risk {
    /// Tries whole tiles, ragged ones that go round a pipeline's slots, and a square of `side`.
    pub fn check(&self, gpu: &Cuda, side: usize) -> Outcome<String> {
        for shape in [[128, 128, 64], [136, 72, 264], [side; 3]] {
            self.check_shape(gpu, shape).map_err(|why| format!("{shape:?}: {why}"))?;
        }
        let architecture = gpu.target().gpu().map_or(0, |it| it.architecture);
        Ok(match self.architectures.contains(&architecture) {
            true => String::new(),
            false => "this card lacks it, so other instructions ran".to_owned(),
        })
    }

    fn check_shape(&self, gpu: &Cuda, [m, n, k]: [usize; 3]) -> Outcome {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = |shape| Array2::from_shape_simple_fn(shape, || f32::from(rng.i8(-3..=3)));
        let (rows, columns) = (draw((PERIODS.0, k)), draw((k, PERIODS.1)));
        let a = Array2::from_shape_fn((m, k), |(i, p)| f16::from_f32(rows[[i % PERIODS.0, p]]));
        let b = Array2::from_shape_fn((k, n), |(p, j)| f16::from_f32(columns[[p, j % PERIODS.1]]));
        let (a, b, sums) = (gpu.upload(&a)?, gpu.upload(&b)?, rows.dot(&columns));
        for _ in 0..LAUNCHES {
            let mut c = gpu.upload(&Array2::from_elem((m, n), f32::NAN))?;
            (self.product)(gpu, &a, &b, &mut c)?;
            for ((i, j), &found) in c.download()?.indexed_iter() {
                let expected = sums[[i % PERIODS.0, j % PERIODS.1]];
                expect("it", &[i, j], [found.into(), expected.into()], 0.0)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_has_the_instructions_that_it_is_named_for() {
        let uses = |source: String| {
            ["wgmma.mma_async", "cp.async.bulk.tensor", "tw::release_mbarrier("]
                .map(|it| source.contains(it))
        };
        assert_eq!(uses(by_wgmma::cuda_source(Target::H100)), [true, false, false]);
        assert_eq!(uses(by_tma::cuda_source(Target::H100)), [false, true, false]);
        assert_eq!(uses(by_specialised_warps::cuda_source(Target::H100)), [false, true, true]);
    }

    #[test]
    fn a_wrong_product_is_noticed() {
        let product: Product = |on, a, b, c| in_parts(on, b, a, c);
        let swapped = Risk { name: "swapped", architectures: ANY_CARD, product };
        let gpu = Cuda::emulated(Target::A100).unwrap();
        assert!(swapped.check_shape(&gpu, [8; 3]).unwrap_err().to_string().contains("it gave"));
    }
}
