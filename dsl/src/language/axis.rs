//! Named axes, and the positions that arithmetic on them gives.

use std::fmt;

use super::closed::Closed;
use super::dense::Dense;
use super::element::position_of;
use super::{Coordinate, Tile, Whole, heap, tuples};

/// A run of consecutive positions, and the name of one axis of the tiles that it indexes.
///
/// [`tiles`](super::tiles) and [`whole`] make one. Arithmetic on it gives a [`Position`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TileAxis {
    /// What tells it from other axes; an axis that is defined later has a greater one.
    number: u64,
    first: i64,
    len: usize,
}

/// An axis over all of `0..extent`, which needs a bound that is known at compile time.
pub fn whole(extent: impl Whole) -> TileAxis {
    let len = usize::try_from(position_of(extent)).unwrap_or(0);
    TileAxis::new(heap::fresh_number(), 0, len)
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

    pub(super) fn positions(self) -> Dense {
        let values = (0..self.len).map(|offset| (self.first + offset as i64) as u64).collect();
        Dense { axes: vec![self], values }
    }

    /// Its positions, as a tile with this one axis.
    pub fn index(self) -> Tile<i64> {
        Tile::new(self.positions())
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

impl fmt::Debug for TileAxis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.first, self.first + self.len as i64)
    }
}

/// A signed index for each element of some axes, such as `w * 2 + r - 1`.
#[derive(Clone, Copy)]
pub struct Position(Tile<i64>);

impl Position {
    pub(super) fn of(coordinate: impl Coordinate) -> Self {
        Self(Tile::new(coordinate.positions()))
    }

    /// Its values, as a tile.
    pub fn index(self) -> Tile<i64> {
        self.0
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

macro_rules! bounded {
    ($($type:ty),*) => {$(
        impl $type {
            /// The lesser of the two, at each element.
            #[must_use]
            pub fn min(self, other: impl Coordinate) -> Position {
                Position(Position::of(self).0.min(Position::of(other).0))
            }

            /// The greater of the two, at each element.
            #[must_use]
            pub fn max(self, other: impl Coordinate) -> Position {
                Position(Position::of(self).0.max(Position::of(other).0))
            }
        }
    )*};
}

bounded!(TileAxis, Position);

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
