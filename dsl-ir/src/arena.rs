//! Vectors indexed by typed ids, in which the IR keeps its nodes, values, axes and buffers.
//!
//! `index_vec` and `cranelift-entity` offer the same, but the macro embeds a kernel with nanoserde, whose
//! traits neither implements. This crate may not implement them for another crate's type, so it would
//! need a wrapper with all of these methods anyway.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use nanoserde::{DeBin, DeBinErr, SerBin};

/// An index into one kind of [`Arena`].
pub trait Id: Copy {
    /// The id of the entry at `index`.
    fn new(index: usize) -> Self;
    /// The entry's position in its arena.
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl Id for $name {
            fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("the limits keep arenas small"))
            }
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl SerBin for $name {
            fn ser_bin(&self, output: &mut Vec<u8>) {
                self.0.ser_bin(output);
            }
        }

        impl DeBin for $name {
            fn de_bin(offset: &mut usize, bytes: &[u8]) -> Result<Self, DeBinErr> {
                u32::de_bin(offset, bytes).map(Self)
            }
        }
    )*};
}

ids! {
    /// Names a [`Value`](crate::Value).
    ValueId;
    /// Names a [`Node`](crate::Node).
    NodeId;
    /// Names an [`Axis`](crate::Axis).
    AxisId;
    /// Names a [`Buffer`](crate::Buffer).
    BufferId;
    /// Names a [`Param`](crate::Param), and the argument passed for it.
    ParamId;
    /// Names an [`Extent`](crate::Extent).
    ExtentId;
}

/// A growing list whose entries are named by ids of type `I`.
#[derive(Clone, Debug, PartialEq)]
pub struct Arena<I, T> {
    entries: Vec<T>,
    id: PhantomData<I>,
}

impl<I: Id, T> Arena<I, T> {
    /// Adds an entry and gives its id.
    pub fn push(&mut self, entry: T) -> I {
        self.entries.push(entry);
        I::new(self.entries.len() - 1)
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Every id, in order.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + use<I, T> {
        (0..self.len()).map(I::new)
    }

    /// Every entry with its id, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        self.entries.iter().enumerate().map(|(index, entry)| (I::new(index), entry))
    }

    /// A side table with one entry for each of this arena's.
    pub fn map<U>(&self, entry: impl FnMut(&T) -> U) -> Arena<I, U> {
        self.entries.iter().map(entry).collect()
    }
}

impl<I, T> Default for Arena<I, T> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl<I, T> FromIterator<T> for Arena<I, T> {
    fn from_iter<Entries: IntoIterator<Item = T>>(entries: Entries) -> Self {
        Self { entries: entries.into_iter().collect(), id: PhantomData }
    }
}

impl<I: Id, T> Index<I> for Arena<I, T> {
    type Output = T;
    fn index(&self, id: I) -> &T {
        &self.entries[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for Arena<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.entries[id.index()]
    }
}

impl<I, T: SerBin> SerBin for Arena<I, T> {
    fn ser_bin(&self, output: &mut Vec<u8>) {
        self.entries.ser_bin(output);
    }
}

impl<I, T: DeBin> DeBin for Arena<I, T> {
    fn de_bin(offset: &mut usize, bytes: &[u8]) -> Result<Self, DeBinErr> {
        Vec::de_bin(offset, bytes).map(Self::from_iter)
    }
}
