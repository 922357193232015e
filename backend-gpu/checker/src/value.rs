//! A value in each lane of a subgroup. Elements are held as their bits, extended with zeros.

use std::rc::Rc;

use tilewright_ir::DType;

/// A set of lanes.
pub type Mask = u128;

#[derive(Clone)]
pub enum Value {
    /// Every element in every lane.
    Uniform(u64),
    /// Each lane's first element, then each one's second, and so on. For an opaque fragment it is
    /// the whole matrix, in row-major order.
    Lanes(Rc<[u64]>),
}

impl Value {
    pub fn from_fn(len: usize, element: impl FnMut(usize) -> u64) -> Self {
        Self::Lanes((0..len).map(element).collect())
    }

    /// What a variable holds before it is set: NaN in any float, and a large integer.
    pub fn poison(dtype: DType) -> Self {
        let bits = if dtype == DType::Bool { 1 } else { 8 * dtype.bytes() - 1 };
        Self::Uniform(u64::MAX >> (64 - bits))
    }

    #[inline]
    pub fn at(&self, place: usize) -> u64 {
        match self {
            Self::Uniform(bits) => *bits,
            Self::Lanes(all) => all[place],
        }
    }

    /// The lanes of `mask` in which a `bool` is true.
    pub fn holds_in(&self, mask: Mask) -> Mask {
        match self {
            Self::Uniform(bits) => Mask::from(*bits) * mask,
            Self::Lanes(all) => {
                all.iter().rev().fold(0, |set, &bits| set << 1 | Mask::from(bits)) & mask
            }
        }
    }

    /// This in the lanes of `mask`, and `other` in the rest of `lanes`. Each has `width` elements.
    pub fn merge(&self, other: &Self, mask: Mask, lanes: usize, width: usize) -> Self {
        let mut each =
            (0..lanes).cycle().map(|lane| if mask >> lane & 1 == 1 { self } else { other });
        Self::from_fn(lanes * width, |place| each.next().unwrap_or(other).at(place))
    }
}

/// Each lane of `mask`, in order.
pub fn lanes_of(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// The number that the `bits` of an integer stand for.
pub fn signed(bits: u64, dtype: DType) -> i64 {
    match dtype {
        DType::I8 => (bits as i8).into(),
        DType::I32 => (bits as i32).into(),
        _ => bits as i64,
    }
}
