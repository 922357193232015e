//! Kernels in awkward places and with awkward names, in a crate where any lint is an error.
//!
//! Most of the test is that `cargo clippy` and `cargo doc` accept this file.

#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, missing_debug_implementations, unreachable_pub)]
#![deny(rust_2018_idioms, rust_2024_compatibility, trivial_casts, trivial_numeric_casts)]
#![deny(unused_qualifications, unused_results, unnameable_types)]
#![deny(clippy::all, clippy::pedantic, clippy::nursery)]

use tw::prelude::*;

#[kernel]
pub fn undocumented(x: &Tensor<f32, N>, unused: usize, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        y.store(n, x.load(n) / N as f32 + 0.5f32.erf());
    }
}

#[kernel]
pub mod unlaunched {
    /// A constant stays visible.
    pub const WIDTH: usize = 4;

    fn twice(x: Tile<i32>) -> Tile<i32> {
        x + x
    }

    #[kernel]
    fn private(x: &mut Tensor<i32, N, WIDTH>) {
        for n in blocks(tiles(N)) {
            let w = whole(WIDTH);
            x.store((n, w), twice(x.load((n, w))));
        }
    }

    #[cfg(any())]
    #[kernel]
    pub fn left_out(x: &mut Tensor<i32, N>) {
        for n in blocks(tiles(N)) {
            x.store(n, 0);
        }
    }
}

/// Nothing of the prelude is imported here, and what is in scope has misleading names.
pub mod hostile {
    #![allow(non_camel_case_types, clippy::missing_const_for_fn)]

    /// Not the extent.
    pub const N: &str = "";
    /// Not the element.
    pub type f16 = ();
    /// Not the standard one.
    pub type Result = ();
    /// Not the bound.
    pub trait Float {}
    /// Not the marker.
    pub trait Sized {}
    /// Not the crate.
    pub mod core {}
    /// Not the prelude's.
    pub fn tiles() {}

    /// Its parameters are named like what the macro writes.
    #[tw::kernel(specialize(T = [f16, f64]))]
    pub fn reference<T: Float>(
        device: &Tensor<T, N>,
        tile_sizes: &Tensor<f16, N>,
        run: T::Acc,
        r#type: &mut Tensor<T::Acc, N>,
    ) {
        for r#loop in blocks(tiles(N)) {
            let mut loop_start = device.load(r#loop).cast::<T::Acc>();
            for plan in 0..2 {
                loop_start += tile_sizes.load_or(r#loop + plan, f16::ZERO).cast::<T::Acc>() * run;
            }
            r#type.store(r#loop, loop_start);
        }
    }

    /// Its helpers are named like what the macro writes.
    #[tw::kernel]
    pub mod helpers {
        fn plan(x: Tile<u8>) -> Tile<u8> {
            reference(x) + 1
        }

        fn reference(x: Tile<u8>) -> Tile<u8> {
            x * 2
        }

        /// It is named with a keyword.
        #[kernel]
        pub fn r#match(x: &mut Tensor<u8, KERNEL>) {
            for n in blocks(tiles(KERNEL)) {
                x.store(n, plan(x.load(n)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tw::ndarray::prelude::*;
    use tw::prelude::*;

    use crate::hostile;

    mod outer {
        pub(super) mod inner {
            use tw::prelude::*;

            /// `T` appears only in the body.
            #[kernel(module = rounding, specialize(T = [f16, bf16]))]
            pub(in crate::tests) fn round_to<T: Float>(x: &mut Tensor<f32, N>) {
                for n in blocks(tiles(N)) {
                    x.store(n, x.load(n).cast::<T>().cast());
                }
            }
        }
    }

    #[test]
    fn names_do_not_clash() -> Result<(), Error> {
        let (x, sim) = (array![1.0, 2.0].mapv(f16::from_f32), Sim::new(Target::CPU));
        let (mut y, mut expected) = (Array::zeros(2), Array::zeros(2));
        hostile::reference(&sim, &x, &x, 10.0, &mut y)?;
        hostile::reference::reference_with(&[("loop", 1)], &x, &x, 10.0, &mut expected)?;
        assert_eq!([y, expected], [array![31.0, 22.0], array![31.0, 22.0]]);

        let mut bytes = array![1, 2];
        hostile::helpers::r#match(&sim, &mut bytes)?;
        hostile::helpers::r#match::reference(&mut bytes)?;
        assert_eq!(bytes, array![7, 11]);
        Ok(())
    }

    #[test]
    fn a_type_may_be_given_by_name() -> Result<(), Error> {
        let mut x = array![2049.0, 259.0];
        outer::inner::round_to::<f16>(&Sim::new(Target::CPU), &mut x)?;
        assert_eq!(x, array![2048.0, 259.0]);
        outer::inner::rounding::reference::<bf16>(&mut x)?;
        assert_eq!(x, array![2048.0, 260.0]);
        Ok(())
    }

    #[test]
    fn a_kernel_may_stand_inside_a_function() -> Result<(), Error> {
        #[kernel]
        fn count(x: &mut Tensor<i64, N>) {
            for n in blocks(tiles(N)) {
                x.store(n, n.index());
            }
        }

        let mut x = Array::zeros(3);
        count(&Sim::new(Target::CPU), &mut x)?;
        assert_eq!(x, array![0, 1, 2]);
        Ok(())
    }
}
