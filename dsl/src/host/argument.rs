//! Turns what a user passes to a kernel into an `Argument`, which holds a scalar's bits, or a
//! tensor's address and layout together with its borrow.

use std::marker::PhantomData;

use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dim, Dimension, IxDyn};
use tilewright_ir::limits::MAX_RANK;
use tilewright_ir::{Arg, DType, TensorDesc};

use super::memory::Home;
use crate::Element;
use crate::language::Raw;

/// A scalar, or a borrowed tensor. Only this module can make one, so its description is true.
pub struct Argument<'a> {
    pub(super) arg: Arg,
    /// `None` for what lives on the host.
    pub(super) home: Option<&'a Home>,
    /// Whether the borrow is exclusive.
    pub(super) writable: bool,
    borrow: PhantomData<&'a ()>,
}

impl<'a> Argument<'a> {
    /// A scalar.
    pub fn scalar<T: Raw>(value: T) -> Self {
        let arg = Arg::Scalar(T::DTYPE, value.to_raw());
        Self { arg, home: None, writable: false, borrow: PhantomData }
    }

    /// A tensor that is read.
    pub fn input(tensor: &'a (impl Readable + ?Sized)) -> Self {
        tensor.read()
    }

    /// A tensor that may be written.
    pub fn output(tensor: &'a mut (impl Writable + ?Sized)) -> Self {
        tensor.write()
    }

    /// The argument's address must stay valid, with this layout, for `'a`.
    pub(super) fn tensor(
        address: u64,
        dtype: DType,
        shape: &[usize],
        stride: impl Fn(usize) -> isize,
        home: Option<&'a Home>,
    ) -> Self {
        // A greater rank is kept, so that the launch refuses it.
        let rank = shape.len();
        let mut tensor =
            TensorDesc { address, dtype, rank, shape: [0; MAX_RANK], strides: [0; MAX_RANK] };
        for (axis, &len) in shape.iter().enumerate().take(MAX_RANK) {
            (tensor.shape[axis], tensor.strides[axis]) = (len as i64, stride(axis) as i64);
        }
        Self { arg: Arg::Tensor(tensor), home, writable: false, borrow: PhantomData }
    }

    /// One that a graph has recorded, and whose tensor it holds.
    pub(super) fn recorded(arg: Arg, home: &'a Home) -> Self {
        Self { arg, home: Some(home), writable: false, borrow: PhantomData }
    }

    /// The same tensor, which the caller has borrowed exclusively.
    pub(super) fn into_output(self) -> Self {
        Self { writable: true, ..self }
    }

    fn array<T: Element>(first: *const T, shape: &[usize], strides: &[isize]) -> Self {
        Self::tensor(first.expose_provenance() as u64, T::DTYPE, shape, |axis| strides[axis], None)
    }
}

/// The sealed part of [`Input`].
pub trait Readable {
    type Element;
    type Shape;

    fn read(&self) -> Argument<'_>;
}

/// The sealed part of [`Output`].
pub trait Writable: Readable {
    fn write(&mut self) -> Argument<'_>;
}

/// What a kernel's `&Tensor` takes: an ndarray array or view, a
/// [`DeviceTensor`](crate::DeviceTensor), or a view of one.
pub trait Input<T, const RANK: usize>: Readable<Element = T, Shape: HasRank<RANK>> {}

/// What a kernel's `&mut Tensor` takes: a mutable ndarray array or view, a
/// [`DeviceTensor`](crate::DeviceTensor), or a view of one.
pub trait Output<T, const RANK: usize>: Input<T, RANK> + Writable {}

impl<A, T, const RANK: usize> Input<T, RANK> for A where
    A: Readable<Element = T, Shape: HasRank<RANK>> + ?Sized
{
}

impl<A: Input<T, RANK> + Writable + ?Sized, T, const RANK: usize> Output<T, RANK> for A {}

/// A dimension of ndarray that has this rank, or whose rank is checked at launch.
#[diagnostic::on_unimplemented(message = "this argument must have {RANK} axes")]
pub trait HasRank<const RANK: usize>: Dimension {}

impl<const RANK: usize> HasRank<RANK> for Dim<[usize; RANK]> where Self: Dimension {}
impl<const RANK: usize> HasRank<RANK> for IxDyn {}

impl<T: Element, D: Dimension> Readable for ArrayRef<T, D> {
    type Element = T;
    type Shape = D;

    fn read(&self) -> Argument<'_> {
        Argument::array(self.as_ptr(), self.shape(), self.strides())
    }
}

impl<T: Element, D: Dimension> Writable for ArrayRef<T, D> {
    fn write(&mut self) -> Argument<'_> {
        let first = self.as_mut_ptr();
        Argument::array(first, self.shape(), self.strides()).into_output()
    }
}

impl<T: Element, S: Data<Elem = T>, D: Dimension> Readable for ArrayBase<S, D, T> {
    type Element = T;
    type Shape = D;

    fn read(&self) -> Argument<'_> {
        <ArrayRef<T, D>>::read(self)
    }
}

impl<T: Element, S: DataMut<Elem = T>, D: Dimension> Writable for ArrayBase<S, D, T> {
    /// Dereferencing gives a shared array its own copy first.
    fn write(&mut self) -> Argument<'_> {
        <ArrayRef<T, D>>::write(self)
    }
}

macro_rules! references {
    ($($reference:ty),*) => {$(
        impl<A: Readable + ?Sized> Readable for $reference {
            type Element = A::Element;
            type Shape = A::Shape;

            fn read(&self) -> Argument<'_> {
                A::read(self)
            }
        }
    )*};
}

references!(&A, &mut A);

impl<A: Writable + ?Sized> Writable for &mut A {
    fn write(&mut self) -> Argument<'_> {
        A::write(self)
    }
}
