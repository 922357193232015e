//! A kernel's body sees each tensor argument as a `Tensor`, which it loads tiles from and stores
//! tiles to.

use ndarray::{ArrayRef, ArrayViewD, ArrayViewMutD, Dimension};
use tilewright_cpu::scalar::raw;
use tilewright_ir::MapOp;
use tilewright_ir::limits::MAX_RANK;

use super::dense::{Dense, count, union};
use super::{Element, Index, Number, Operand, Tile, TileAxis};

/// An argument of a kernel, from which tiles are loaded and to which they are written.
///
/// A kernel's signature lists its extents, as in `&Tensor<f32, M, { N + 1 }>`, and `#[kernel]`
/// turns those into the rank.
pub struct Tensor<'a, T, const RANK: usize>(View<'a, T>);

enum View<'a, T> {
    Input(ArrayViewD<'a, T>),
    Output(ArrayViewMutD<'a, T>),
}

impl<'a, T: Element, const RANK: usize> Tensor<'a, T, RANK> {
    #[doc(hidden)]
    pub fn input(array: &'a ArrayRef<T, impl Dimension>) -> Self {
        Self(View::Input(array.view().into_dyn()))
    }

    #[doc(hidden)]
    pub fn output(array: &'a mut ArrayRef<T, impl Dimension>) -> Self {
        Self(View::Output(array.view_mut().into_dyn()))
    }

    /// The elements at `index`, which must be provably in bounds, as a tile with the index's axes.
    #[track_caller]
    pub fn load(&self, index: impl Index<RANK>) -> Tile<T> {
        self.0.read(self.places(index).all_inside(), T::default())
    }

    /// As [`load`](Self::load), with `fill` for what is out of bounds. An index may be a tile.
    pub fn load_or(&self, index: impl Index<RANK>, fill: T) -> Tile<T> {
        self.0.read(self.places(index), fill)
    }

    /// Writes `value` at `index`, which must be provably in bounds and no other block's.
    #[track_caller]
    pub fn store(&mut self, index: impl Index<RANK>, value: impl Operand<Element = T>) {
        self.0.write(self.places(index).all_inside(), &value.dense(), |_, new, _| new);
    }

    /// Writes `value` at `index`, skipping what is out of bounds. On collision any one value wins.
    pub fn scatter(&mut self, index: impl Index<RANK>, value: impl Operand<Element = T>) {
        self.0.write(self.places(index), &value.dense(), |_, new, _| new);
    }

    /// Adds `value` at `index`, skipping what is out of bounds. Collisions sum in any order.
    pub fn scatter_add(&mut self, index: impl Index<RANK>, value: impl Operand<Element = T>)
    where
        T: Number,
    {
        self.0.write(self.places(index), &value.dense(), raw::function(MapOp::Add, T::DTYPE));
    }

    fn places(&self, index: impl Index<RANK>) -> Places {
        Places::new(&index.coordinates(), self.0.array().shape())
    }
}

impl<T: Element> View<'_, T> {
    fn array(&self) -> &ArrayRef<T, ndarray::IxDyn> {
        match self {
            Self::Input(array) => array,
            Self::Output(array) => array,
        }
    }

    fn read(&self, places: Places, fill: T) -> Tile<T> {
        let array = self.array();
        let element = |place: &Place| place.map_or(fill, |index| array[&index[..array.ndim()]]);
        let values = places.each.iter().map(|place| element(place).to_raw()).collect();
        Tile::new(Dense { axes: places.axes, values })
    }

    /// `combine` gives what an element becomes, from its old value and the written one.
    fn write(&mut self, places: Places, value: &Dense, combine: raw::Function) {
        let Self::Output(array) = self else { panic!("only a `&mut` tensor can be written") };
        let rank = array.ndim();
        for (place, &new) in places.each.iter().zip(value.spread(&places.axes).iter()) {
            if let Some(index) = place {
                let element = &mut array[&index[..rank]];
                *element = T::from_raw(combine(element.to_raw(), new, 0));
            }
        }
    }
}

/// The index of an element, unless it is out of bounds.
type Place = Option<[usize; MAX_RANK]>;

/// Where each element of a tile lies in a tensor.
struct Places {
    axes: Vec<TileAxis>,
    each: Vec<Place>,
}

impl Places {
    fn new(coordinates: &[Dense], shape: &[usize]) -> Self {
        let axes = union(coordinates.iter().flat_map(|coordinate| &coordinate.axes));
        let mut each = vec![Some([0; MAX_RANK]); count(&axes)];
        for (axis, (coordinate, &len)) in coordinates.iter().zip(shape).enumerate() {
            for (place, &position) in each.iter_mut().zip(coordinate.spread(&axes).iter()) {
                // The bits of a negative position are beyond any length.
                match place {
                    Some(index) if position < len as u64 => index[axis] = position as usize,
                    _ => *place = None,
                }
            }
        }
        Self { axes, each }
    }

    #[track_caller]
    fn all_inside(self) -> Self {
        assert!(self.each.iter().all(Option::is_some), "an index is out of bounds");
        self
    }
}
