//! An axis names one dimension of a tile, and says which positions of a tensor the tile covers
//! along it.

use std::fmt;

use super::closed::Closed;
use super::tuples;

/// A run of consecutive positions, and the name of one axis of the tiles that it indexes.
///
/// [`tiles`](super::tiles) and [`whole`](super::whole) make one. Arithmetic on it gives a
/// [`Position`](super::Position).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TileAxis {
    /// What tells it from other axes; an axis that is defined later has a greater one.
    number: u64,
    first: i64,
    len: usize,
}

#[expect(clippy::len_without_is_empty, reason = "these are the methods of the kernel language")]
impl TileAxis {
    pub(super) fn new(number: u64, first: i64, len: usize) -> Self {
        Self { number, first, len }
    }

    pub(super) fn number(self) -> u64 {
        self.number
    }

    pub(super) fn first(self) -> i64 {
        self.first
    }

    /// Its first position.
    #[must_use]
    pub fn start(self) -> usize {
        self.first as usize
    }

    /// One past its last position.
    #[must_use]
    pub fn end(self) -> usize {
        self.start().wrapping_add(self.len)
    }

    /// The number of its positions, which is smaller at an edge.
    #[must_use]
    pub fn len(self) -> usize {
        self.len
    }
}

impl Closed for TileAxis {}

impl fmt::Debug for TileAxis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.first, self.first + self.len as i64)
    }
}

/// The axes of a new tile: `()`, one axis, or a tuple of up to six.
pub trait Axes: Closed {
    #[doc(hidden)]
    fn list(self) -> Vec<TileAxis>;
}

impl Axes for () {
    fn list(self) -> Vec<TileAxis> {
        Vec::new()
    }
}

impl Axes for TileAxis {
    fn list(self) -> Vec<TileAxis> {
        vec![self]
    }
}

macro_rules! tuple_axes {
    ($count:literal: $($type:ident $field:tt),*) => {
        impl<$($type: Axes),*> Axes for ($($type,)*) {
            fn list(self) -> Vec<TileAxis> {
                [$(self.$field.list()),*].concat()
            }
        }
    };
}

tuples!(tuple_axes);
