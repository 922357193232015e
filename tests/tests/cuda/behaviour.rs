//! What holds on any `Cuda`. Each check runs on the emulator, and through the driver's interface.

use std::thread;

use tilewright::ndarray::prelude::*;
use tilewright::prelude::*;
use tilewright_kernels::{saxpy, transpose};
use tilewright_test_driver::{Installation, in_child};

use crate::assert_says;

macro_rules! on_both {
    ($($check:ident),* $(,)?) => {$(
        mod $check {
            use super::*;

            #[test]
            fn emulated() {
                $check(&crate::emulated::a100());
            }

            #[test]
            fn through_the_driver() {
                in_child(&Installation::complete(), &[], || $check(&Cuda::new(0).unwrap()));
            }
        }
    )*};
}

on_both![
    tensors_and_arrays_mix,
    interleaved_arrays_keep_to_their_own_elements,
    empty_tensors_need_no_memory,
    streams_keep_the_order_of_the_calls,
    threads_share_a_gpu,
    a_huge_tensor_is_an_error,
];

fn tensors_and_arrays_mix(gpu: &Cuda) {
    let x = Array::from_shape_fn((5, 7), |(i, j)| (10 * i + j) as f32);
    let (mut turned, mut back) = (gpu.zeros((7, 5)).unwrap(), Array::zeros((5, 7).f()));
    assert_eq!(turned.download().unwrap(), Array2::<f32>::zeros((7, 5)));
    // The whole of `x`, with both strides negative.
    let mut reversed = x.view();
    (0..2).for_each(|axis| reversed.invert_axis(Axis(axis)));
    transpose(gpu, &reversed, &mut turned).unwrap();
    transpose(gpu, &turned, &mut back).unwrap();
    assert_eq!(back, reversed);

    let repeated = x.column(2);
    transpose(gpu, &repeated.broadcast((7, 5)).unwrap(), &mut back).unwrap();
    assert_eq!(back, Array::from_shape_fn((5, 7), |(i, _)| x[[i, 2]]));
}

fn interleaved_arrays_keep_to_their_own_elements(gpu: &Cuda) {
    let mut table = array![[1.0, 10.0, -1.0], [2.0, 20.0, -2.0], [3.0, 30.0, -3.0]];
    let [x, mut y, _] = table.columns_mut().into_iter().collect::<Vec<_>>().try_into().unwrap();
    saxpy(gpu, 2.0, &x, &mut y).unwrap();
    assert_eq!(table, array![[1.0, 12.0, -1.0], [2.0, 24.0, -2.0], [3.0, 36.0, -3.0]]);
}

fn empty_tensors_need_no_memory(gpu: &Cuda) {
    let mut y = gpu.upload(&Array1::zeros(0)).unwrap();
    saxpy(gpu, 2.0, &Array1::zeros(0), &mut y).unwrap();
    assert_eq!(y.download().unwrap().len(), 0);
}

fn streams_keep_the_order_of_the_calls(gpu: &Cuda) {
    let [first, second] = [(); 2].map(|()| gpu.new_stream().unwrap());
    let one = gpu.upload(&array![1.0]).unwrap();
    let [mut x, mut y, mut z] = [(); 3].map(|()| gpu.zeros(1).unwrap());

    // A read after a write, then a write after that read.
    saxpy(&first, 3.0, &one, &mut x).unwrap();
    saxpy(&second, 1.0, &x, &mut y).unwrap();
    saxpy(&first, 4.0, &one, &mut x).unwrap();
    assert_eq!(x.download().unwrap(), array![7.0]);
    assert_eq!(y.download().unwrap(), array![3.0]);

    // A write after a write. Then the input and the stream go while their work is queued.
    saxpy(&first, 1.0, &one, &mut z).unwrap();
    saxpy(&second, 1.0, &x, &mut z).unwrap();
    drop((second, x));
    assert_eq!(z.download().unwrap(), array![8.0]);
    first.synchronize().unwrap();
}

fn threads_share_a_gpu(gpu: &Cuda) {
    let x = &gpu.upload(&Array::<f32, _>::ones(300)).unwrap();
    let work = |factor: u8| {
        let gpu = if factor < 4 { gpu.clone() } else { gpu.new_stream().unwrap() };
        let mut y = gpu.zeros(300).unwrap();
        (0..3).for_each(|_| saxpy(&gpu, factor.into(), x, &mut y).unwrap());
        assert_eq!(y.download().unwrap(), Array::from_elem(300, f32::from(3 * factor)));
    };
    thread::scope(|scope| (0..8).for_each(|factor| drop(scope.spawn(move || work(factor)))));
}

fn a_huge_tensor_is_an_error(gpu: &Cuda) {
    assert_says(gpu.zeros::<f32, _>(1usize << 40), &["out of memory", "Cuda(", "1099511627776"]);
    tensors_and_arrays_mix(gpu);
}
