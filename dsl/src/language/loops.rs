//! `tiles`, `whole` and `blocks`, as `reference` runs them: plain iterators over small, odd tile
//! sizes.

use std::cell::RefCell;
use std::ops::Range;

use tilewright_ir::DType;

use super::closed::Closed;
use super::element::position_of;
use super::{TileAxis, Whole, heap, tuples};

/// The size of a sequential loop's tiles, unless `reference_with` gives one.
const SEQUENTIAL_SIZE: usize = 3;
/// Likewise for each place in `blocks`. Neighbours differ, so that tiles seldom line up.
const BLOCK_SIZES: [usize; 6] = [5, 7, 5, 7, 5, 7];

thread_local! {
    static TILE_SIZES: RefCell<Vec<(String, usize)>> = RefCell::default();
}

/// Sets the sizes of this thread's loops, by name.
pub(crate) fn set_tile_sizes(sizes: &[(&str, usize)]) {
    TILE_SIZES.set(sizes.iter().map(|&(name, size)| (name.to_owned(), size)).collect());
}

/// What [`tiles`] covers: `0..extent` for an extent, or a range.
pub trait Positions: Closed {
    #[doc(hidden)]
    fn range(self) -> Range<i64>;
}

impl<I: Whole> Positions for I {
    fn range(self) -> Range<i64> {
        0..position_of(self)
    }
}

impl<I: Whole + PartialOrd> Positions for Range<I> {
    fn range(self) -> Range<i64> {
        // A `usize` past `i64::MAX` is no position.
        let is_past = I::DTYPE == DType::U64 && position_of(self.end) < 0;
        let is_empty = self.is_empty() || is_past;
        if is_empty { 0..0 } else { position_of(self.start)..position_of(self.end) }
    }
}

/// Covers `positions` with consecutive axes. The schedule gives their size; the last may be smaller.
pub fn tiles(positions: impl Positions) -> Tiles {
    Tiles { number: heap::fresh_number(), rest: positions.range(), size: None }
}

/// An axis over all of `0..extent`, which needs a bound that is known at compile time.
pub fn whole(extent: impl Whole) -> TileAxis {
    let len = usize::try_from(position_of(extent)).unwrap_or(0);
    TileAxis::new(heap::fresh_number(), 0, len)
}

/// The loop that [`tiles`] gives.
#[derive(Clone, Debug)]
pub struct Tiles {
    number: u64,
    rest: Range<i64>,
    size: Option<usize>,
}

impl Closed for Tiles {}
impl<I: Whole> Closed for Range<I> {}

impl Tiles {
    /// Takes the size that `reference_with` was given for the loop called `name`.
    #[doc(hidden)]
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        let find = |sizes: &Vec<(String, usize)>| Some(sizes.iter().find(|(n, _)| n == name)?.1);
        Self { size: TILE_SIZES.with_borrow(find), ..self }
    }
}

impl Iterator for Tiles {
    type Item = TileAxis;

    fn next(&mut self) -> Option<TileAxis> {
        if self.rest.is_empty() {
            return None;
        }
        let Range { start, end } = self.rest;
        let len = end.abs_diff(start).min(self.size.unwrap_or(SEQUENTIAL_SIZE) as u64);
        self.rest.start = start.wrapping_add_unsigned(len);
        Some(TileAxis::new(self.number, start, len as usize))
    }
}

/// What one variable of [`blocks`] runs over: a range, or [`tiles`].
pub trait GridAxis: Iterator<Item: Copy> + Clone + Closed {
    #[doc(hidden)]
    #[must_use]
    fn at_place(self, _place: usize) -> Self {
        self
    }
}

impl<I: Whole> GridAxis for Range<I> where Self: Iterator<Item = I> {}

impl GridAxis for Tiles {
    fn at_place(self, place: usize) -> Self {
        Self { size: self.size.or(Some(BLOCK_SIZES[place])), ..self }
    }
}

/// What [`blocks`] runs over: one [`GridAxis`], a tuple of up to six, or `()` for one block.
pub trait Grid: Closed {
    /// The loop's variables.
    type Block;

    #[doc(hidden)]
    fn blocks(self) -> impl Iterator<Item = Self::Block>;
}

/// The parallel loop: one block runs for each combination of its variables, in any order.
pub fn blocks<G: Grid>(grid: G) -> impl Iterator<Item = G::Block> {
    grid.blocks()
}

impl Grid for () {
    type Block = ();

    fn blocks(self) -> impl Iterator<Item = ()> {
        std::iter::once(())
    }
}

impl<A: GridAxis> Grid for A {
    type Block = A::Item;

    fn blocks(self) -> impl Iterator<Item = A::Item> {
        self.at_place(0)
    }
}

macro_rules! tuple_grid {
    ($count:literal: $($type:ident $field:tt),*) => {
        impl<$($type: GridAxis),*> Grid for ($($type,)*) {
            type Block = ($($type::Item,)*);

            fn blocks(self) -> impl Iterator<Item = Self::Block> {
                let fresh = ($(self.$field.at_place($field),)*);
                let mut rest = fresh.clone();
                let mut start = || Some(($(rest.$field.next()?,)*));
                let first = start();
                std::iter::successors(first, move |&(mut block)| {
                    // An odometer: the last wheel turns, and each that runs out turns the next.
                    for place in (0..$count).rev() {
                        $(if place == $field {
                            if let Some(next) = rest.$field.next() {
                                block.$field = next;
                                return Some(block);
                            }
                            rest.$field = fresh.$field.clone();
                            block.$field = rest.$field.next()?;
                        })*
                    }
                    None
                })
            }
        }
    };
}

tuples!(tuple_grid);
