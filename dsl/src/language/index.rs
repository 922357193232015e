//! What a tensor is indexed with: integers, axes, integer tiles, and the positions that arithmetic
//! on those gives.

use std::fmt;

use tilewright_ir::DType;

use super::dense::Dense;
use super::element::position_of;
use super::heap::Variable;
use super::{Integer, Tile, TileAxis, Whole, tuples};

impl TileAxis {
    /// Its positions, as a tile with this one axis.
    pub fn index(self) -> Tile<i64> {
        Tile::new(self.positions())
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

impl Variable for Position {
    fn holds(&self, tile: u64) -> bool {
        self.index().holds(tile)
    }
}

/// An index into one axis of a tensor: an integer, an axis, a position or an integer tile.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot index a tensor",
    note = "use an integer, an axis, arithmetic on those, or an integer tile"
)]
pub trait Coordinate {
    #[doc(hidden)]
    fn positions(self) -> Dense;
}

impl<I: Whole> Coordinate for I {
    fn positions(self) -> Dense {
        Dense::scalar(position_of(self) as u64)
    }
}

impl Coordinate for TileAxis {
    fn positions(self) -> Dense {
        let values = (0..self.len()).map(|offset| (self.first() + offset as i64) as u64).collect();
        Dense { axes: vec![self], values }
    }
}

impl Coordinate for Position {
    fn positions(self) -> Dense {
        self.index().positions()
    }
}

impl<I: Integer> Coordinate for Tile<I> {
    fn positions(self) -> Dense {
        self.dense().cast(I::DTYPE, DType::I64)
    }
}

/// One [`Coordinate`] for each axis of a tensor: `()`, a single one, or a tuple.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot index a tensor of rank {RANK}")]
pub trait Index<const RANK: usize> {
    #[doc(hidden)]
    fn coordinates(self) -> [Dense; RANK];
}

impl Index<0> for () {
    fn coordinates(self) -> [Dense; 0] {
        []
    }
}

impl<C: Coordinate> Index<1> for C {
    fn coordinates(self) -> [Dense; 1] {
        [self.positions()]
    }
}

macro_rules! tuple_index {
    ($count:literal: $($type:ident $field:tt),*) => {
        impl<$($type: Coordinate),*> Index<$count> for ($($type,)*) {
            fn coordinates(self) -> [Dense; $count] {
                [$(self.$field.positions()),*]
            }
        }
    };
}

tuples!(tuple_index);
