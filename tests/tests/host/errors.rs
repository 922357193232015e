//! Launches that are refused: each error names its cause, and no output is touched.

use tilewright::__private::Argument;
use tilewright::ndarray::prelude::*;
use tilewright::prelude::*;
use tilewright_kernels::{
    decode_attention, depthwise_conv1d, flash_attention, int4_matmul, kv_append, matmul, saxpy,
    softmax, transpose,
};
use tilewright_tests::{launch, runners};

use crate::devices;

/// Asserts that every runner refuses the launch with `$message`, and leaves `$output` as it was.
macro_rules! refused {
    ($output:ident = $initial:expr, $kernel:ident $arguments:tt, $message:expr) => {
        for on in &runners() {
            let mut $output = $initial;
            let untouched = $output.clone();
            let error = launch!(on, $kernel $arguments).unwrap_err();
            assert!(matches!(error, Error::Arguments { .. }), "{error:?}");
            let expected = format!("cannot launch `{}`: {}", stringify!($kernel), $message);
            assert_eq!(error.to_string(), expected, "{on}");
            assert_eq!($output, untouched, "{on}");
        }
    };
}

fn ones<T: Element, Shape: ShapeBuilder>(shape: Shape) -> Array<T, Shape::Dim> {
    Array::from_elem(shape, T::ONE)
}

#[test]
fn extents_must_agree() {
    refused!(
        c = ones::<f32, _>((2, 5)),
        matmul(&ones((2, 3)), &ones((4, 5)), &mut c),
        "axis 0 of `b` has length 4, but must be `K` = 3 (axis 1 of `a`)"
    );
    refused!(
        y = ones((1, 2, 7)),
        depthwise_conv1d(&ones((1, 2, 9)), &ones((2, 4)), &mut y),
        "axis 2 of `x` has length 9, but must be `L + 3` = 10, with `L` = 7 (axis 2 of `y`)"
    );
    refused!(
        y = ones((1, 2, 7)),
        depthwise_conv1d(&ones((1, 2, 10)), &ones((2, 3)), &mut y),
        "axis 1 of `taps` has length 3, but must be 4"
    );
}

#[test]
fn a_dynamic_rank_must_be_right() {
    for rank in [0, 3, 9] {
        refused!(
            y = ones((1, 1)),
            transpose(&ones(vec![1; rank]), &mut y),
            format!("`x` must have rank 2, but has rank {rank}")
        );
    }
}

#[test]
fn a_division_in_an_extent_must_be_exact() {
    refused!(
        c = ones((1, 1)),
        int4_matmul(&ones((1, 40)), &ones((20, 1)), &ones((1, 1)), &mut c),
        "axis 0 of `scales` has length 1, but must be `K / 32`, and `K / 32` leaves a remainder, \
         with `K` = 40 (axis 1 of `a`); `div_ceil` rounds up"
    );
}

#[test]
fn requirements_must_hold() {
    refused!(
        y = ones((1, 4097)),
        softmax(&ones((1, 4097)), &mut y),
        "it requires `N <= 4096`, but `N` = 4097 (axis 1 of `x`)"
    );
    refused!(
        cache = ones((1, 1, 4, 2)),
        kv_append(&ones((1, 1, 2)), 4, &mut cache),
        "it requires `pos < S`, but `pos` = 4 and `S` = 4 (axis 2 of `cache`)"
    );
    let (q, cache) = (ones((0, 1, 1, 64)), ones((0, 1, 3, 64)));
    refused!(
        o = q.clone(),
        decode_attention(&q, &cache, &cache, 0, &mut o),
        "it requires `len > 0`, but `len` = 0"
    );
}

#[kernel(requires(first + count <= N, shift > -3))]
fn clear(first: usize, count: usize, shift: i8, x: &mut Tensor<i8, N>) {
    for n in blocks(tiles(first..first + count)) {
        x.store(n, shift);
    }
}

#[test]
fn requirements_are_checked_without_overflow() {
    refused!(
        x = ones(4),
        clear(2, usize::MAX, 0, &mut x),
        "it requires `first + count <= N`, but `count` does not fit `i64`, with `count` = \
         18446744073709551615"
    );
    refused!(
        x = ones(4),
        clear(1 << 62, 1 << 62, 0, &mut x),
        "it requires `first + count <= N`, but `first + count` does not fit `i64`, with `first` = \
         4611686018427387904 and `count` = 4611686018427387904"
    );
    refused!(x = ones(4), clear(0, 4, -3, &mut x), "it requires `shift > -3`, but `shift` = -3");
}

#[kernel]
fn count_pairs(rows: i64, columns: i64, total: &mut Tensor<i64>) {
    for (_, _) in blocks((0..rows, 0..columns)) {
        total.scatter_add((), 1);
    }
}

#[test]
fn the_grid_must_fit() {
    refused!(
        total = arr0(0),
        count_pairs(1 << 32, 1 << 31, &mut total),
        "`blocks` covers 0..4294967296 by 0..2147483648, more positions than fit `i64`"
    );
    for on in &runners() {
        let mut total = arr0(0);
        launch!(on, count_pairs(i64::MAX, -1, &mut total)).unwrap();
        launch!(on, count_pairs(3, 5, &mut total)).unwrap();
        assert_eq!(total, arr0(15), "{on}");
    }
}

#[test]
fn a_variant_must_exist() {
    refused!(
        y = ones(2),
        saxpy(f16::ONE, &ones(2), &mut y),
        "there is no variant for `T` = f16; the kernel has `specialize(T = [f32, f64])`"
    );
    let x = ones::<f32, _>((1, 1, 2, 96));
    refused!(
        o = x.clone(),
        flash_attention(&x, &x, &x, &mut o),
        "there is no variant for `D` = 96 (axis 3 of `q`); the kernel has \
         `specialize(T = [f32, f16, bf16], D = [64, 128])`"
    );
}

#[test]
fn an_output_must_not_overlap_an_input() {
    for on in &runners() {
        let mut x = ones::<f32, _>(6);
        let raw = x.raw_view_mut();
        // SAFETY: the views only describe the memory, which the refused launch never touches.
        let (input, mut output) = unsafe {
            (
                raw.slice_move(s![..4]).deref_into_view(),
                raw.slice_move(s![2..]).deref_into_view_mut(),
            )
        };
        let error = launch!(on, saxpy(1.0, &input, &mut output)).unwrap_err().to_string();
        assert_eq!(error, "cannot launch `saxpy`: the output `y` overlaps the argument `x`");
        assert_eq!(x, ones::<f32, _>(6));
    }
}

#[test]
fn a_tensor_must_be_on_the_device_that_launches() {
    let x = Sim::new(Target::T4).upload(&ones::<f32, _>(2)).unwrap();
    for device in devices().chain([Box::new(Sim::new(Target::T4)) as _]) {
        assert_eq!(
            saxpy(&device, 1.0, &x, &mut ones(2)).unwrap_err().to_string(),
            "cannot launch `saxpy`: `x` lives on another device, Sim(t4); download it, and pass \
             that array or upload it to this device"
        );
    }
}

#[test]
fn a_tensor_too_large_for_memory_is_an_error() {
    for device in devices() {
        for shape in [(1 << 30, 1 << 28), (1 << 40, 1 << 40), (usize::MAX, 0)] {
            let error = device.zeros::<f64, _>(shape).unwrap_err();
            assert!(matches!(error, Error::OutOfMemory { .. }), "{error:?}");
            assert!(
                error.to_string().ends_with(&format!("f64 with shape {:?}", [shape.0, shape.1]))
            );
        }
        let one = arr0(1.0f64);
        assert!(device.upload(&one.broadcast((1 << 30, 1 << 28)).unwrap()).is_err());
    }
}

#[test]
fn the_hidden_launch_trusts_nothing_that_safe_code_gives_it() {
    let (x, floats) = (ones::<i8, _>(4), ones::<f32, _>(4));
    let scalars = || (Argument::scalar(0usize), Argument::scalar(4usize), Argument::scalar(0i8));
    for device in devices() {
        let refusal = |tensor| {
            let (first, count, shift) = scalars();
            let mut arguments = [first, count, shift, tensor];
            clear::__PROGRAM.launch(&device, &[], &mut arguments).unwrap_err().to_string()
        };
        assert!(refusal(Argument::input(&x)).ends_with("`x` is not borrowed mutably"));
        assert!(refusal(Argument::input(&floats)).ends_with("a tensor of f32 with rank 1"));
        assert!(refusal(Argument::scalar(1i8)).ends_with("is a scalar of type i8"));
        let too_few = clear::__PROGRAM.launch(&device, &[], &mut []).unwrap_err();
        assert!(too_few.to_string().ends_with("it takes 4 arguments, but was given 0"));
    }
}
