//! The methods of tiles. The element type decides which a tile has, so rustc refuses the others.

use std::fmt;
use std::rc::Rc;

use tilewright_ir::{MapOp, ReduceOp};

use super::closed::Closed;
use super::dense::Dense;
use super::element::float_functions;
use super::{Axes, Element, Float, Integer, Number, Tile, TileAxis};

/// A tile, or a scalar that stands for one.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a tile nor an element")]
pub trait Operand {
    /// The type of its elements.
    type Element: Element;

    #[doc(hidden)]
    fn dense(self) -> Rc<Dense>;
}

impl<T: Element> Operand for T {
    type Element = T;

    fn dense(self) -> Rc<Dense> {
        Rc::new(Dense::scalar(self.to_raw()))
    }
}

impl<T: Element> Operand for Tile<T> {
    type Element = T;

    fn dense(self) -> Rc<Dense> {
        Self::dense(self)
    }
}

/// A tile with `axes` in which every element is `value`.
pub fn full<T: Element>(axes: impl Axes, value: impl Operand<Element = T>) -> Tile<T> {
    Tile::new(value.dense().broadcast(&axes.list()))
}

macro_rules! elementwise {
    ($($(#[$doc:meta])* $method:ident($($operand:ident),*) $op:ident;)*) => {
        elementwise!(-> T: $($(#[$doc])* $method($($operand),*) $op;)*);
    };
    (-> $result:ty: $($(#[$doc:meta])* $method:ident($($operand:ident),*) $op:ident;)*) => {$(
        $(#[$doc])*
        pub fn $method(self $(, $operand: impl Operand<Element = T>)*) -> Tile<$result> {
            Tile::map(MapOp::$op, T::DTYPE, &[&self.dense() $(, &$operand.dense())*])
        }
    )*};
}

impl<T: Element> Tile<T> {
    /// The value of a tile with no axes.
    #[must_use]
    pub fn scalar(self) -> T {
        T::from_raw(self.dense().spread(&[])[0])
    }

    /// Converts each element as `as` does. Anything but zero gives `true`.
    pub fn cast<U: Element>(self) -> Tile<U> {
        if T::DTYPE == U::DTYPE {
            return self.retyped();
        }
        Tile::new(self.dense().cast(T::DTYPE, U::DTYPE))
    }

    elementwise! { -> bool:
        /// Whether each element is less than `other`'s.
        lt(other) Lt;
        /// Whether each element is at most `other`'s.
        le(other) Le;
        /// Whether each element is greater than `other`'s.
        gt(other) Gt;
        /// Whether each element is at least `other`'s.
        ge(other) Ge;
        /// Whether each element equals `other`'s.
        eq(other) Eq;
        /// Whether each element differs from `other`'s, as NaN does from itself.
        ne(other) Ne;
    }

    fn reduce<U>(self, op: ReduceOp, axis: TileAxis) -> Tile<U> {
        Tile::new(self.dense().reduce(op, T::DTYPE, axis))
    }

    /// The greatest element along `axis`, ignoring NaN.
    pub fn max_over(self, axis: TileAxis) -> Self {
        self.reduce(ReduceOp::Max, axis)
    }

    /// The least element along `axis`, ignoring NaN.
    pub fn min_over(self, axis: TileAxis) -> Self {
        self.reduce(ReduceOp::Min, axis)
    }

    /// The position of the first greatest element along `axis`; its start if all are NaN.
    pub fn argmax_over(self, axis: TileAxis) -> Tile<i64> {
        self.reduce(ReduceOp::ArgMax, axis)
    }

    /// The position of the first least element along `axis`; its start if all are NaN.
    pub fn argmin_over(self, axis: TileAxis) -> Tile<i64> {
        self.reduce(ReduceOp::ArgMin, axis)
    }
}

impl Tile<bool> {
    /// `chosen` where this is true, and `otherwise` elsewhere.
    pub fn select<T: Element>(
        self,
        chosen: impl Operand<Element = T>,
        otherwise: impl Operand<Element = T>,
    ) -> Tile<T> {
        Tile::map(MapOp::Select, T::DTYPE, &[&self.dense(), &chosen.dense(), &otherwise.dense()])
    }
}

impl<T: Number> Tile<T> {
    elementwise! {
        /// The magnitude of each element.
        abs() Abs;
        /// The lesser of the two at each element, ignoring NaN.
        min(other) Min;
        /// The greater of the two at each element, ignoring NaN.
        max(other) Max;
        /// `self * factor + term`, fused where the device can.
        mul_add(factor, term) MulAdd;
    }

    fn running_sum(self, axis: TileAxis) -> Self {
        Self::new(self.dense().scan(T::DTYPE, axis))
    }

    fn contract(self, other: Self, axis: TileAxis) -> Self {
        Self::new(self.dense().dot(&other.dense(), T::DTYPE, axis))
    }
}

impl<T: Float> Tile<T> {
    float_functions!(elementwise);

    /// The sum along `axis`.
    pub fn sum_over(self, axis: TileAxis) -> Tile<T::Acc> {
        self.cast::<T::Acc>().reduce(ReduceOp::Sum, axis)
    }

    /// The mean along a `whole` axis.
    pub fn mean_over(self, axis: TileAxis) -> Tile<T::Acc> {
        self.sum_over(axis) / T::Acc::from_f64(axis.len().max(1) as f64)
    }

    /// The inclusive running sum along `axis`, from the start of this tile.
    pub fn cumsum_over(self, axis: TileAxis) -> Tile<T::Acc> {
        self.cast().running_sum(axis)
    }

    /// The sum along `axis` of the products with `other`. Other shared axes pair up.
    pub fn dot(self, other: Self, axis: TileAxis) -> Tile<T::Acc> {
        self.cast().contract(other.cast(), axis)
    }
}

/// The sums of integer tiles, which wrap at the tile's own width.
pub trait IntegerSums: Sized + Closed {
    /// The sum along `axis`.
    #[must_use]
    fn sum_over(self, axis: TileAxis) -> Self;

    /// The inclusive running sum along `axis`, from the start of this tile.
    #[must_use]
    fn cumsum_over(self, axis: TileAxis) -> Self;
}

// A trait, because Rust cannot tell that no type is both a `Float` and an `Integer`.
impl<T: Integer> IntegerSums for Tile<T> {
    fn sum_over(self, axis: TileAxis) -> Self {
        self.reduce(ReduceOp::Sum, axis)
    }

    fn cumsum_over(self, axis: TileAxis) -> Self {
        self.running_sum(axis)
    }
}

impl Tile<i8> {
    /// The sum along `axis` of the products with `other`, computed in `i32`.
    pub fn dot(self, other: Self, axis: TileAxis) -> Tile<i32> {
        self.cast().contract(other.cast(), axis)
    }
}

impl Tile<i32> {
    /// The sum along `axis` of the products with `other`. It wraps.
    pub fn dot(self, other: Self, axis: TileAxis) -> Self {
        self.contract(other, axis)
    }
}

/// Nested lists, with the axis that was defined first outermost.
impl<T: Element> fmt::Display for Tile<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dense().print(T::DTYPE, false, f)
    }
}

impl<T: Element> fmt::Debug for Tile<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dense().print(T::DTYPE, true, f)
    }
}
