//! A tile is a typed handle to elements that live in this thread's `heap`.

use std::marker::PhantomData;
use std::rc::Rc;

use tilewright_cpu::scalar::raw;
use tilewright_ir::{DType, MapOp};

use super::closed::Closed;
use super::dense::Dense;
use super::heap;

/// Elements along named axes. Operands pair up by axis, and repeat along the axes that they lack.
///
/// A tile belongs to the run of a kernel that made it. Using it afterwards is a panic.
#[derive(Clone, Copy)]
#[must_use]
pub struct Tile<T> {
    number: u64,
    /// The number means something only on the thread that gave it out.
    element: PhantomData<*const T>,
}

impl<T> Tile<T> {
    pub(super) fn new(dense: Dense) -> Self {
        Self { number: heap::insert(dense), element: PhantomData }
    }

    /// The same bits, under another name for their type.
    pub(super) fn retyped<U>(self) -> Tile<U> {
        Tile { number: self.number, element: PhantomData }
    }

    pub(super) fn dense(self) -> Rc<Dense> {
        heap::get(self.number)
    }

    /// `op` on operands of type `dtype`.
    pub(super) fn map(op: MapOp, dtype: DType, operands: &[&Dense]) -> Self {
        Self::new(Dense::map(raw::function(op, dtype), operands))
    }
}

impl<T> Closed for Tile<T> {}

impl<T> heap::Variable for Tile<T> {
    fn holds(&self, tile: u64) -> bool {
        self.number == tile
    }
}
