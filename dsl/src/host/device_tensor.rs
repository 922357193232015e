//! A `DeviceTensor` stays in a device's memory between launches, so that its elements are not
//! copied for each.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{Array, ArrayRef, Dimension, IntoDimension};

use super::Device;
use super::argument::{Argument, Readable, Writable};
use super::memory::{Allocation, Home};
use crate::{Element, Error};

/// A row-major tensor in a device's memory. Only that device can launch kernels on it.
///
/// It is borrowed as an array is, so one launch cannot both read and write it through two
/// arguments:
///
/// ```compile_fail,E0502
/// # use tilewright::prelude::*;
/// # #[kernel]
/// # fn copy(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
/// #     for n in blocks(tiles(N)) { y.store(n, x.load(n)); }
/// # }
/// let cpu = Cpu::new();
/// let mut x = cpu.zeros::<f32, _>(8)?;
/// copy(&cpu, &x, &mut x)?;
/// # Ok::<(), Error>(())
/// ```
pub struct DeviceTensor<T, D> {
    pub(super) memory: Box<dyn Allocation>,
    pub(super) shape: D,
    pub(super) home: Home,
    element: PhantomData<T>,
}

/// Makes tensors on any [`Device`].
pub trait DeviceMemory: Device {
    /// A copy of `array` on this device.
    ///
    /// # Errors
    ///
    /// If the device has no room for it.
    fn upload<T: Element, D: Dimension>(
        &self,
        array: &ArrayRef<T, D>,
    ) -> Result<DeviceTensor<T, D>, Error> {
        let mut tensor = self.zeros(array.raw_dim())?;
        write_array(&mut *tensor.memory, array).map(|()| tensor)
    }

    /// A tensor of zeros on this device.
    ///
    /// # Errors
    ///
    /// If the device has no room for it.
    fn zeros<T: Element, Shape: IntoDimension>(
        &self,
        shape: Shape,
    ) -> Result<DeviceTensor<T, Shape::Dim>, Error> {
        let (shape, home) = (shape.into_dimension(), self.runtime().home().clone());
        let bytes = bytes_of::<T>(shape.slice());
        let memory = bytes.map_or(Ok(None), |bytes| self.runtime().allocate(bytes))?;
        let memory = memory.ok_or_else(|| no_room::<T>(shape.slice(), &home.name))?;
        Ok(DeviceTensor { memory, shape, home, element: PhantomData })
    }
}

impl<D: Device + ?Sized> DeviceMemory for D {}

/// The size of a tensor, if its strides fit `isize`, as ndarray asks even of an empty one.
pub(super) fn bytes_of<T>(shape: &[usize]) -> Option<usize> {
    let spanned = shape.iter().try_fold(size_of::<T>(), |n, &len| n.checked_mul(len.max(1)))?;
    isize::try_from(spanned).ok()?;
    Some(if shape.contains(&0) { 0 } else { spanned })
}

pub(super) fn no_room<T: Element>(shape: &[usize], place: &str) -> Error {
    let message = format!("{place} has no room for a tensor of {} with shape {shape:?}", T::DTYPE);
    Error::OutOfMemory { message }
}

/// Replaces the elements in `memory`, which must hold as many `T`s as `array`.
pub(super) fn write_array<T: Element, D: Dimension>(
    memory: &mut dyn Allocation,
    array: &ArrayRef<T, D>,
) -> Result<(), Error> {
    let array = array.as_standard_layout();
    let elements = array.as_slice().expect("the layout is standard");
    // SAFETY: an element has no padding.
    memory.write(unsafe { elements.align_to::<u8>() }.1)
}

/// A copy of `memory`, which must hold `T`s in that `shape`.
pub(super) fn read_array<T: Element, D: Dimension>(
    memory: &dyn Allocation,
    shape: D,
) -> Result<Array<T, D>, Error> {
    let (mut elements, count) = (Vec::new(), shape.size());
    elements.try_reserve_exact(count).map_err(|_| no_room::<T>(shape.slice(), "the host"))?;
    elements.resize(count, T::ZERO);
    // SAFETY: an element has no padding, and the device holds only valid ones.
    memory.read(unsafe { elements.align_to_mut::<u8>() }.1)?;
    Ok(Array::from_shape_vec(shape, elements).expect("the shape is its own"))
}

impl<T: Element, D: Dimension> DeviceTensor<T, D> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// The shape as a tuple, as ndarray's `dim` gives it.
    pub fn dim(&self) -> D::Pattern {
        self.shape.clone().into_pattern()
    }

    /// A copy on the host, made once earlier launches have finished.
    ///
    /// # Errors
    ///
    /// If the host has no room for it, or the device fails.
    pub fn download(&self) -> Result<Array<T, D>, Error> {
        read_array(&*self.memory, self.shape.clone())
    }

    /// Where its first element lies, in the device's memory, for a call of another library. On a GPU,
    /// that call must be ordered with the launches that use the tensor, as by sharing their stream.
    pub fn address(&self) -> u64 {
        self.memory.address()
    }
}

impl<T: Element, D: Dimension> fmt::Debug for DeviceTensor<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceTensor({}, {:?}, on {})", T::DTYPE, self.shape(), self.home.name)
    }
}

impl<T: Element, D: Dimension> Readable for DeviceTensor<T, D> {
    type Element = T;
    type Shape = D;

    fn read(&self) -> Argument<'_> {
        let stride = |axis: usize| self.shape()[axis + 1..].iter().product::<usize>() as isize;
        Argument::tensor(self.memory.address(), T::DTYPE, self.shape(), stride, Some(&self.home))
    }
}

impl<T: Element, D: Dimension> Writable for DeviceTensor<T, D> {
    fn write(&mut self) -> Argument<'_> {
        Self::read(self).into_output()
    }
}
