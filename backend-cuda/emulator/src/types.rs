//! Names PTX's data types, its state spaces (such as global and shared memory) and the scopes of
//! its atomics and fences.

use crate::number::Format;

/// One value for each thread of a warp. Bits above a value's type are unspecified, so whatever
/// reads a value narrows it first.
pub(crate) type Lanes = [u64; 32];

/// The lanes whose bits are set, in order.
pub(crate) fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 32);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes of `among` that pass `test`.
pub(crate) fn lanes_where(among: u32, test: impl Fn(usize) -> bool) -> u32 {
    (0..32).fold(0, |mask, lane| mask | u32::from(test(lane)) << lane) & among
}

/// Splits the lanes of `mask` into the groups that have the same key.
pub(crate) fn lane_groups<K: PartialEq>(
    mut mask: u32,
    key: impl Fn(usize) -> K,
) -> impl Iterator<Item = (K, u32)> {
    std::iter::from_fn(move || {
        let first = key(lanes(mask).next()?);
        let group = lanes_where(mask, |lane| key(lane) == first);
        mask &= !group;
        Some((first, group))
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    Pred,
    Bits(u32),
    Unsigned(u32),
    Signed(u32),
    Float(Format),
    /// Two floats in one register: `f16x2`.
    FloatPair(Format),
    /// `u16x2` or `s16x2`.
    ShortPair {
        signed: bool,
    },
}

impl Type {
    pub const B32: Type = Type::Bits(32);
    pub const B64: Type = Type::Bits(64);
    pub const F32: Type = Type::Float(Format::F32);
    pub const F64: Type = Type::Float(Format::F64);

    pub fn named(name: &str) -> Option<Type> {
        if let Some(element) = name.strip_suffix("x2") {
            return match element {
                "u16" | "s16" => Some(Type::ShortPair { signed: element == "s16" }),
                _ => Format::named(element).filter(|f| f.bits() <= 32).map(Type::FloatPair),
            };
        }
        match name.split_at_checked(1)? {
            ("p", "red") => Some(Type::Pred),
            ("b", bits @ ("8" | "16" | "32" | "64")) => bits.parse().ok().map(Type::Bits),
            ("u", bits @ ("4" | "8" | "16" | "32" | "64")) => bits.parse().ok().map(Type::Unsigned),
            ("s", bits @ ("4" | "8" | "16" | "32" | "64")) => bits.parse().ok().map(Type::Signed),
            _ => Format::named(name).map(Type::Float),
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Type::Pred => 1,
            Type::Bits(bits) | Type::Unsigned(bits) | Type::Signed(bits) => bits,
            Type::Float(format) => format.bits(),
            Type::FloatPair(format) => 2 * format.bits(),
            Type::ShortPair { .. } => 32,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Type::Bits(_) | Type::Unsigned(_) | Type::Signed(_))
    }

    /// The format of a float, or of each float of a pair.
    pub fn format(self) -> Option<Format> {
        match self {
            Type::Float(format) | Type::FloatPair(format) => Some(format),
            _ => None,
        }
    }

    pub fn width(self) -> Width {
        Width::new(self.bits(), matches!(self, Type::Signed(_)))
    }
}

/// The width and signedness of an integer, in a form that needs no branches.
#[derive(Clone, Copy)]
pub(crate) struct Width {
    pub mask: u64,
    sign: u64,
}

impl Width {
    pub fn new(bits: u32, signed: bool) -> Width {
        Width { mask: u64::MAX >> (64 - bits), sign: u64::from(signed) << (bits - 1) }
    }

    /// Maps a value to an unsigned number that sorts as the value does.
    #[inline]
    pub fn rank(self, value: u64) -> u64 {
        (value & self.mask) ^ self.sign
    }

    /// Sign-extends or zero-extends to 64 bits.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        self.rank(value).wrapping_sub(self.sign)
    }

    #[inline]
    pub fn value(self, bits: u64) -> i128 {
        i128::from(self.rank(bits)) - i128::from(self.sign)
    }

    #[inline]
    pub fn saturate(self, value: i128) -> u64 {
        value.clamp(-i128::from(self.sign), i128::from(self.mask - self.sign)) as u64
    }
}

/// A state space of PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
pub enum Space {
    /// Device memory.
    Global,
    /// A block's shared memory.
    Shared,
    /// A thread's own memory.
    Local,
    /// A module's constants.
    Const,
    /// A kernel's parameters.
    Param,
}

impl Space {
    pub(crate) fn named(name: &str) -> Option<Space> {
        Some(match name {
            "global" => Space::Global,
            // Every cluster has one block, so its shared memory is the block's.
            "shared" | "shared::cta" | "shared::cluster" => Space::Shared,
            "local" => Space::Local,
            "const" => Space::Const,
            "param" | "param::entry" | "param::func" => Space::Param,
            _ => return None,
        })
    }
}

impl std::fmt::Display for Space {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Space::Global => "global",
            Space::Shared => "shared",
            Space::Local => "local",
            Space::Const => "constant",
            Space::Param => "parameter",
        })
    }
}

/// The threads that an atomic or a fence reaches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scope {
    Block,
    Device,
}
