//! What a kernel's body is written with.
//!
//! rustc checks a body against these items, and `reference` runs it with them. Devices run the
//! compiled IR instead.

mod axis;
mod dense;
mod element;
pub(crate) mod heap;
mod index;
mod loops;
mod methods;
mod operators;
mod tensor;
mod tile;

pub use axis::{Axes, TileAxis};
pub(crate) use element::sealed::Raw;
pub use element::{Bits, Element, Float, Integer, Number, Whole};
pub use index::{Coordinate, Index, Position};
pub(crate) use loops::set_tile_sizes;
pub use loops::{Grid, GridAxis, Positions, Tiles, blocks, tiles, whole};
pub use methods::{IntegerSums, Operand, full};
pub use tensor::Tensor;
pub use tile::Tile;

/// Invokes `$each` for tuples of 1 to 6, with each field's type parameter and number.
macro_rules! tuples {
    ($each:ident) => {
        $each!(1: A 0);
        $each!(2: A 0, B 1);
        $each!(3: A 0, B 1, C 2);
        $each!(4: A 0, B 1, C 2, D 3);
        $each!(5: A 0, B 1, C 2, D 3, E 4);
        $each!(6: A 0, B 1, C 2, D 3, E 4, F 5);
    };
}
use tuples;

/// Keeps a trait to the types that the compiler knows, so that it can grow.
mod closed {
    pub trait Closed {}

    impl Closed for () {}

    macro_rules! closed_tuple {
        ($count:literal: $($type:ident $field:tt),*) => {
            impl<$($type: Closed),*> Closed for ($($type,)*) {}
        };
    }

    super::tuples!(closed_tuple);
}
