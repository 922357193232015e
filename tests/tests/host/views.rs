//! Views of device tensors.

use tilewright::ndarray::{Array, Array2, s};
use tilewright::prelude::*;
use tilewright_kernels::transpose;

use crate::devices;

fn counting(rows: usize, columns: usize) -> Array2<f32> {
    Array::from_shape_fn((rows, columns), |(row, column)| (row * columns + column) as f32)
}

#[test]
fn a_view_names_the_elements_that_ndarray_does() -> Result<(), Error> {
    let x = counting(6, 8);
    for device in devices() {
        let (on_device, mut y) = (device.upload(&x)?, device.zeros::<f32, _>((2, 5, 4))?);
        let part =
            on_device.view().reshape((3, 4, 4))?.index(0, 1)?.slice(1, 1..=3)?.swap_axes(0, 1)?;
        transpose(&device, &part, &mut y.view_mut().index(0, 1)?.slice(0, 1..)?.slice(1, ..3)?)?;
        let mut expected = Array::zeros((2, 5, 4));
        let source = x.to_shape((3, 4, 4)).unwrap();
        expected.slice_mut(s![1, 1.., ..3]).assign(&source.slice(s![1, .., 1..=3]));
        assert_eq!(y.download()?, expected, "{device:?}");
    }
    Ok(())
}

#[test]
fn a_view_stays_within_its_tensor() -> Result<(), Error> {
    let x = Cpu::new().upload(&counting(6, 8))?;
    let refusals = [
        (x.view().slice(1, 3..9).err(), "3..9"),
        (x.view().slice(0, ..=usize::MAX).err(), "axis 0"),
        (x.view().slice(2, ..).err(), "no axis 2"),
        (x.view().index(0, 6).err(), "6..7"),
        (x.view().swap_axes(0, 2).err(), "no axis 2"),
        (x.view().reshape((7, 7)).err(), "another number"),
        (x.view().reshape((usize::MAX, 2)).err(), "another number"),
        (x.view().slice(1, ..4)?.reshape(24).err(), "follow one another"),
    ];
    for (refusal, part) in refusals {
        assert!(
            refusal.as_ref().is_some_and(|it| it.to_string().contains(part)),
            "{part}: {refusal:?}"
        );
    }
    Ok(())
}

#[test]
fn a_view_with_gaps_is_reshaped_where_its_strides_allow() -> Result<(), Error> {
    let (cpu, x) = (Cpu::new(), counting(6, 8));
    let on_device = cpu.upload(&x)?;
    let part = x.slice(s![.., 1..7]);
    for shape in [(6, 2, 3, 1), (2, 3, 3, 2), (3, 2, 1, 6)] {
        let reshaped = on_device.view().slice(1, 1..7)?.reshape(shape)?;
        let mut y = Array2::zeros((shape.3, shape.1));
        transpose(&cpu, &reshaped.index(2, shape.2 - 1)?.index(0, 1)?, &mut y)?;
        let expected = part.to_shape(shape).unwrap();
        assert_eq!(y.t(), expected.slice(s![1, .., shape.2 - 1, ..]), "{shape:?}");
    }
    assert!(on_device.view().slice(1, 1..7)?.reshape((4, 9)).is_err());
    Ok(())
}
