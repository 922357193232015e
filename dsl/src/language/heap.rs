//! Where tiles' elements live.
//!
//! A tile is `Copy`, so it has no destructor: it is a number that names an entry in this thread's
//! heap. A tile outlives the iteration that made it only through an assigned variable, so the macro
//! starts each iteration by listing those variables, and the loop's other tiles are freed. Numbers
//! are never reused: using a freed tile is a panic, and never another tile's data.

use std::cell::RefCell;
use std::rc::Rc;

use super::TileAxis;
use super::dense::Dense;

#[derive(Default)]
struct Heap {
    /// In order of their numbers.
    tiles: Vec<(u64, Rc<Dense>)>,
    next_number: u64,
}

thread_local! {
    static HEAP: RefCell<Heap> = RefCell::default();
}

/// A number above all that this thread has been given, for a tile or an axis.
pub(super) fn fresh_number() -> u64 {
    HEAP.with_borrow_mut(|heap| {
        heap.next_number += 1;
        heap.next_number
    })
}

pub(super) fn insert(dense: Dense) -> u64 {
    let number = fresh_number();
    HEAP.with_borrow_mut(|heap| heap.tiles.push((number, Rc::new(dense))));
    number
}

pub(super) fn get(number: u64) -> Rc<Dense> {
    let found = HEAP.with_borrow(|heap| {
        let place = heap.tiles.binary_search_by_key(&number, |&(number, _)| number).ok()?;
        Some(Rc::clone(&heap.tiles[place].1))
    });
    found.expect("a tile was used after the end of the kernel or iteration that made it")
}

/// A moment in the heap's life.
#[derive(Clone, Copy, Debug)]
pub struct Mark(u64);

impl Mark {
    pub(crate) fn now() -> Self {
        Self(fresh_number())
    }

    /// Frees the tiles made since this moment, except those in `variables`.
    pub fn keep_only(self, variables: &[&dyn Variable]) {
        let is_kept = |number| number < self.0 || variables.iter().any(|v| v.holds(number));
        HEAP.with_borrow_mut(|heap| heap.tiles.retain(|&(number, _)| is_kept(number)));
    }
}

/// The items of a loop, each with the moment at which the loop began.
pub fn marked<I: IntoIterator>(items: I) -> impl Iterator<Item = (Mark, I::Item)> {
    std::iter::repeat(Mark::now()).zip(items)
}

/// What a variable of a kernel may hold.
pub trait Variable {
    /// Whether the tile with this number is part of it.
    fn holds(&self, _tile: u64) -> bool {
        false
    }
}

impl Variable for () {}
impl Variable for TileAxis {}

macro_rules! tuple_variables {
    () => {};
    ($first:ident $($type:ident)*) => {
        impl<$first: Variable, $($type: Variable),*> Variable for ($first, $($type,)*) {
            #[allow(non_snake_case)]
            fn holds(&self, tile: u64) -> bool {
                let ($first, $($type,)*) = self;
                $first.holds(tile) $(|| $type.holds(tile))*
            }
        }

        tuple_variables!($($type)*);
    };
}

tuple_variables!(A B C D E F G H I J K L M N O P);

#[cfg(test)]
mod tests {
    use super::{HEAP, Mark, marked};
    use crate::prelude::*;

    #[test]
    fn a_long_loop_keeps_few_tiles() {
        let mut total = full((), 0i64);
        for (mark, n) in marked(tiles(3000)) {
            mark.keep_only(&[&total]);
            total += n.index().sum_over(n);
        }
        assert_eq!(total.scalar(), 2999 * 3000 / 2);
        assert!(HEAP.with_borrow(|heap| heap.tiles.len()) < 10);
    }

    #[test]
    #[should_panic(expected = "a tile was used after")]
    fn a_freed_tile_is_not_mistaken_for_a_new_one() {
        let mark = Mark::now();
        let freed = full((), 1);
        mark.keep_only(&[]);
        let _ = (full((), 2) + freed).scalar();
    }
}
