//! A view is a part of a device tensor, or another shape for it. Making one copies nothing.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use ndarray::{Dimension, IntoDimension};

use super::DeviceTensor;
use super::argument::{Argument, Readable, Writable};
use super::memory::Home;
use crate::{Element, Error};

/// A borrowed part of a [`DeviceTensor`], which a kernel can read. With `MUTABLE` it can write it.
///
/// ```
/// use tilewright::ndarray::array;
/// use tilewright::prelude::*;
///
/// #[kernel]
/// fn copy(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
///     for n in blocks(tiles(N)) {
///         y.store(n, x.load(n));
///     }
/// }
///
/// let cpu = Cpu::new();
/// let (x, mut y) = (cpu.upload(&array![[1.0, 2.0], [3.0, 4.0]])?, cpu.zeros(3)?);
/// copy(&cpu, &x.view().index(1, 0)?, &mut y.view_mut().slice(0, 1..)?)?;
/// assert_eq!(y.download()?, array![0.0, 1.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct DeviceView<'a, T, D, const MUTABLE: bool = false> {
    pub(super) address: u64,
    shape: D,
    /// In elements.
    strides: D,
    pub(super) home: Home,
    borrow: PhantomData<&'a [T]>,
}

/// A [`DeviceView`] that a kernel can write.
pub type DeviceViewMut<'a, T, D> = DeviceView<'a, T, D, true>;

impl<T: Element, D: Dimension> DeviceTensor<T, D> {
    /// All of it, to be read.
    pub fn view(&self) -> DeviceView<'_, T, D> {
        DeviceView::row_major(self.address(), self.shape.clone(), self.home.clone())
    }

    /// All of it, to be written.
    pub fn view_mut(&mut self) -> DeviceViewMut<'_, T, D> {
        DeviceView::row_major(self.address(), self.shape.clone(), self.home.clone())
    }
}

impl<'a, T: Element, D: Dimension, const MUTABLE: bool> DeviceView<'a, T, D, MUTABLE> {
    /// That memory must be borrowed for `'a`, exclusively if the view is `MUTABLE`.
    pub(super) fn row_major(address: u64, shape: D, home: Home) -> Self {
        let (mut strides, mut stride) = (shape.clone(), 1);
        for (own, &len) in strides.slice_mut().iter_mut().zip(shape.slice()).rev() {
            (*own, stride) = (stride, stride * len.max(1));
        }
        Self::strided(address, shape, strides, home)
    }

    /// As [`row_major`](Self::row_major), with strides in elements.
    pub(super) fn strided(address: u64, shape: D, strides: D, home: Home) -> Self {
        Self { address, shape, strides, home, borrow: PhantomData }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// The same elements, to be read for a shorter time.
    pub fn view(&self) -> DeviceView<'_, T, D> {
        self.with(self.shape.clone(), self.strides.clone())
    }

    /// Only the positions `range` of `axis`.
    ///
    /// # Errors
    ///
    /// If there is no such axis, or the range reaches beyond it.
    pub fn slice(mut self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self, Error> {
        let len =
            *self.shape().get(axis).ok_or_else(|| self.refuse(format!("it has no axis {axis}")))?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            return Err(
                self.refuse(format!("axis {axis} does not have the positions {start}..{end}"))
            );
        }
        self.shape[axis] = end - start;
        if self.shape.size() > 0 {
            self.address += (start * self.strides[axis] * size_of::<T>()) as u64;
        }
        Ok(self)
    }

    /// Only one position of `axis`, without that axis.
    ///
    /// # Errors
    ///
    /// If there is no such axis or position.
    pub fn index(
        self,
        axis: usize,
        position: usize,
    ) -> Result<DeviceView<'a, T, D::Smaller, MUTABLE>, Error> {
        let (one, axis) = (self.slice(axis, position..=position)?, ndarray::Axis(axis));
        Ok(one.with(one.shape.try_remove_axis(axis), one.strides.try_remove_axis(axis)))
    }

    /// With two axes exchanged.
    ///
    /// # Errors
    ///
    /// If it lacks either.
    pub fn swap_axes(mut self, first: usize, second: usize) -> Result<Self, Error> {
        if first.max(second) >= self.shape.ndim() {
            return Err(self.refuse(format!("it has no axis {}", first.max(second))));
        }
        self.shape.slice_mut().swap(first, second);
        self.strides.slice_mut().swap(first, second);
        Ok(self)
    }

    /// The same elements in row-major order, in another shape.
    ///
    /// # Errors
    ///
    /// If that shape has another number of elements, or joins axes that have a gap between them in
    /// memory or have been swapped. An axis can always be split.
    pub fn reshape<Shape: IntoDimension>(
        self,
        shape: Shape,
    ) -> Result<DeviceView<'a, T, Shape::Dim, MUTABLE>, Error> {
        let shape = shape.into_dimension();
        let spanned = super::device_tensor::bytes_of::<T>(shape.slice());
        if spanned != Some(self.shape.size() * size_of::<T>()) {
            return Err(self
                .refuse(format!("the shape {:?} has another number of elements", shape.slice())));
        }
        if self.is_row_major() {
            return Ok(DeviceView::row_major(self.address, shape, self.home));
        }
        match self.strides_for(&shape) {
            Some(strides) => Ok(self.with(shape, strides)),
            None => Err(self.refuse("its elements do not follow one another in memory".to_owned())),
        }
    }

    /// Cuts the axes of `shape`, which has as many elements, from runs of evenly spaced ones.
    fn strides_for<E: Dimension>(&self, shape: &E) -> Option<E> {
        let axes = self.shape().iter().zip(self.strides.slice());
        let mut axes = axes.filter(|&(&len, _)| len != 1).rev();
        let (mut strides, mut left, mut stride) = (shape.clone(), 1, 1);
        for (own, &len) in strides.slice_mut().iter_mut().zip(shape.slice()).rev() {
            while left % len != 0 {
                let (&next_len, &next_stride) = axes.next()?;
                if left == 1 {
                    stride = next_stride;
                } else if next_stride != left * stride {
                    return None;
                }
                left *= next_len;
            }
            (*own, stride, left) = (stride, stride * len, left / len);
        }
        Some(strides)
    }

    pub(super) fn is_row_major(&self) -> bool {
        let plain = Self::row_major(self.address, self.shape.clone(), self.home.clone());
        let agrees =
            |axis: usize| self.shape[axis] == 1 || self.strides[axis] == plain.strides[axis];
        self.shape.size() == 0 || (0..self.shape.ndim()).all(agrees)
    }

    pub(super) fn raw_dim(&self) -> D {
        self.shape.clone()
    }

    /// The caller chooses a lifetime and a mutability that its own borrow allows.
    fn with<'b, E: Dimension, const WRITES: bool>(
        &self,
        shape: E,
        strides: E,
    ) -> DeviceView<'b, T, E, WRITES> {
        DeviceView::strided(self.address, shape, strides, self.home.clone())
    }

    fn refuse(&self, reason: String) -> Error {
        Error::Usage {
            message: format!("cannot view a tensor with shape {:?} so: {reason}", self.shape()),
        }
    }
}

impl<T: Element, D: Dimension> DeviceViewMut<'_, T, D> {
    /// The same elements, to be written for a shorter time.
    pub fn view_mut(&mut self) -> DeviceViewMut<'_, T, D> {
        self.with(self.shape.clone(), self.strides.clone())
    }
}

impl<T: Element, D: Dimension> Clone for DeviceView<'_, T, D> {
    fn clone(&self) -> Self {
        self.with(self.shape.clone(), self.strides.clone())
    }
}

impl<T: Element, D: Dimension, const MUTABLE: bool> fmt::Debug for DeviceView<'_, T, D, MUTABLE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceView({}, {:?}, on {})", T::DTYPE, self.shape(), self.home.name)
    }
}

impl<T: Element, D: Dimension, const MUTABLE: bool> Readable for DeviceView<'_, T, D, MUTABLE> {
    type Element = T;
    type Shape = D;

    fn read(&self) -> Argument<'_> {
        let stride = |axis: usize| self.strides[axis] as isize;
        Argument::tensor(self.address, T::DTYPE, self.shape(), stride, Some(&self.home))
    }
}

impl<T: Element, D: Dimension> Writable for DeviceViewMut<'_, T, D> {
    fn write(&mut self) -> Argument<'_> {
        Self::read(self).into_output()
    }
}
