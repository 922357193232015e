//! Times the example matmul and cuBLAS's on the same inputs, and checks both results.

use tilewright::ndarray::Array2;
use tilewright::prelude::*;
use tilewright_kernels::matmul;
use tilewright_tests::Outcome;

use crate::cublas::{Cublas, Factor};
use crate::driver::Context;
use crate::timing::{Batch, Comparison, Seconds, Work, expect, launches, random, time_in_turn};

const CHECKED_ELEMENTS: usize = 256;

pub fn measure<T: Factor>(gpu: &Cuda, context: &Context, size: usize) -> Outcome<Comparison> {
    let cublas = Cublas::open(context);
    Ok(Comparison {
        work: Work::Flops(2.0 * (size as f64).powi(3)),
        peer: match &cublas {
            Ok(cublas) => format!("cuBLAS {}", cublas.version),
            Err(why) => format!("cuBLAS (put it on the library path: {why})"),
        },
        goal: T::GOAL,
        seconds: compare::<T>(gpu, cublas.as_ref().ok(), size)?,
    })
}

fn compare<T: Factor>(gpu: &Cuda, cublas: Option<&Cublas<'_>>, size: usize) -> Outcome<Seconds> {
    // The outputs come first, so that a size that the card cannot hold costs the host nothing.
    let (mut our_c, mut their_c) = (gpu.zeros((size, size))?, gpu.zeros((size, size))?);
    let inputs = [1, 2].map(|seed| random::<T, _>((size, size), seed));
    let (a, b) = (gpu.upload(&inputs[0])?, gpu.upload(&inputs[1])?);
    let theirs = cublas.map(|cublas| -> Batch<'_> {
        Box::new(|times| cublas.multiply([&a, &b], &mut their_c, times))
    });
    let seconds = time_in_turn(launches(gpu, || matmul(gpu, &a, &b, &mut our_c)), theirs)?;
    if cublas.is_some() {
        check("cuBLAS", &inputs, &their_c.download()?)?;
    }
    check("Tilewright", &inputs, &our_c.download()?).map(|()| seconds)
}

/// Compares elements from all over `c` with sums in `f64`.
fn check<T: Factor>(who: &str, [a, b]: &[Array2<T>; 2], c: &Array2<T>) -> Outcome {
    let size = c.nrows();
    for sample in 0..CHECKED_ELEMENTS {
        let (i, j) = ((size - 1) * sample / (CHECKED_ELEMENTS - 1), sample * 7919 % size);
        let expected: f64 = (0..size).map(|k| a[[i, k]].into() * b[[k, j]].into()).sum();
        expect(who, &[i, j], [c[[i, j]].into(), expected], T::TOLERANCE * (size as f64).sqrt())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_product_is_noticed() {
        let inputs = [1, 2].map(|seed| random::<f32, _>((40, 40), seed));
        let [a, b] = &inputs;
        assert!(check("it", &inputs, &a.dot(b)).is_ok());
        for wrong in [b.dot(a), a.dot(b) * 1.001, a * f32::NAN] {
            assert!(check("it", &inputs, &wrong).is_err());
        }
    }
}
