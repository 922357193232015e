//! The Rust types of a kernel's values, and their inference.
//!
//! Whether a value is a scalar, a tile or an axis is always known where it is made. Only its
//! element type may wait for a later use, as that of an unsuffixed literal does in rustc.

use syn::Ident;
use tilewright_ir::{DType, ParamId};

/// The type of a scalar, or of a tile's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Elem {
    Known(DType),
    /// The function's generic parameter with this index.
    Generic(usize),
    /// `T::Acc`, for the generic parameter with this index.
    Acc(usize),
    /// Not yet inferred.
    Var(usize),
}

pub(crate) const BOOL: Elem = Elem::Known(DType::Bool);
pub(crate) const I64: Elem = Elem::Known(DType::I64);
pub(crate) const USIZE: Elem = Elem::Known(DType::U64);

/// The type of an expression. A tile's axes are no part of it: lowering checks those.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ty {
    Scalar(Elem),
    Tile(Elem),
    Axis,
    Position,
    Tensor(ParamId),
    Tuple(Vec<Ty>),
}

impl Ty {
    pub const UNIT: Self = Self::Tuple(Vec::new());

    /// The element type of a scalar or a tile.
    pub fn elem(&self) -> Option<Elem> {
        match self {
            Self::Scalar(elem) | Self::Tile(elem) => Some(*elem),
            _ => None,
        }
    }

    /// Whether it is an axis, or arithmetic on one.
    pub fn is_positional(&self) -> bool {
        matches!(self, Self::Axis | Self::Position)
    }

    /// The number of types in it, itself included.
    pub fn size(&self) -> usize {
        match self {
            Self::Tuple(parts) => 1 + parts.iter().map(Self::size).sum::<usize>(),
            _ => 1,
        }
    }

    /// The same shape with each element type replaced.
    pub fn map(&self, replace: &mut impl FnMut(Elem) -> Elem) -> Self {
        match self {
            Self::Scalar(elem) => Self::Scalar(replace(*elem)),
            Self::Tile(elem) => Self::Tile(replace(*elem)),
            Self::Tuple(parts) => Self::Tuple(parts.iter().map(|part| part.map(replace)).collect()),
            other => other.clone(),
        }
    }
}

/// A set of element types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Float,
    Integer,
    Number,
    /// Integers and `bool`.
    Bits,
    Any,
}

impl Class {
    /// The class that the prelude's trait `name` stands for.
    pub fn of_trait(name: &str) -> Option<Self> {
        match name {
            "Float" => Some(Self::Float),
            "Integer" => Some(Self::Integer),
            "Number" => Some(Self::Number),
            "Element" => Some(Self::Any),
            _ => None,
        }
    }

    pub fn contains(self, dtype: DType) -> bool {
        match self {
            Self::Float => dtype.is_float(),
            Self::Integer => dtype.is_int(),
            Self::Number => dtype != DType::Bool,
            Self::Bits => !dtype.is_float(),
            Self::Any => true,
        }
    }

    pub fn includes(self, other: Self) -> bool {
        DType::ELEMENTS.into_iter().all(|dtype| self.contains(dtype) || !other.contains(dtype))
    }

    /// Its members, as an error names them.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Float => "floats",
            Self::Integer => "integers",
            Self::Number => "numbers",
            Self::Bits => "integers or `bool`s",
            Self::Any => "elements",
        }
    }
}

/// A generic parameter, such as `T: Float<Acc = f32>`.
#[derive(Clone)]
pub(crate) struct Generic {
    pub ident: Ident,
    pub class: Class,
    /// What its bound says that `Acc` is.
    pub acc: Option<Elem>,
}

/// The type in which floats of type `dtype` are summed.
pub(crate) fn accumulator(dtype: DType) -> DType {
    if dtype.is_half() { DType::F32 } else { dtype }
}

/// The type that `elem`, which holds no variable, stands for when the generics are `bound`.
pub(crate) fn concrete(elem: Elem, bound: &[DType]) -> DType {
    match elem {
        Elem::Known(dtype) => dtype,
        Elem::Generic(index) => bound[index],
        Elem::Acc(index) => accumulator(bound[index]),
        Elem::Var(_) => unreachable!("inference settles every variable"),
    }
}

#[derive(Clone, Copy)]
enum Var {
    Is(Elem),
    /// The type of an unsuffixed literal, with the type that it gets if nothing decides.
    Open(DType),
}

/// The element types of one function.
#[derive(Default)]
pub(crate) struct Inference {
    pub generics: Vec<Generic>,
    vars: Vec<Var>,
}

impl Inference {
    pub fn new(generics: Vec<Generic>) -> Self {
        Self { generics, vars: Vec::new() }
    }

    /// The type of a literal: any primitive type of the same kind as `fallback`.
    pub fn literal(&mut self, fallback: DType) -> Elem {
        self.vars.push(Var::Open(fallback));
        Elem::Var(self.vars.len() - 1)
    }

    /// What is known of `elem` so far.
    pub fn resolve(&self, mut elem: Elem) -> Elem {
        while let Elem::Var(var) = elem {
            match self.vars[var] {
                Var::Is(next) => elem = next,
                Var::Open(_) => break,
            }
        }
        elem
    }

    /// What `elem` is if nothing more is learned.
    pub fn settled(&self, elem: Elem) -> Elem {
        match self.resolve(elem) {
            Elem::Var(var) => Elem::Known(self.fallback(var)),
            decided => decided,
        }
    }

    fn fallback(&self, var: usize) -> DType {
        match self.vars[var] {
            Var::Open(fallback) => fallback,
            Var::Is(_) => unreachable!("the variable was resolved"),
        }
    }

    /// Makes two element types the same, if they can be.
    #[must_use]
    pub fn unify(&mut self, left: Elem, right: Elem) -> bool {
        let (left, right) = (self.resolve(left), self.resolve(right));
        let (var, other) = match (left, right) {
            _ if left == right => return true,
            // The younger variable points at the older, which keeps chains short.
            (Elem::Var(a), Elem::Var(b)) => (a.max(b), Elem::Var(a.min(b))),
            (Elem::Var(var), other) | (other, Elem::Var(var)) => (var, other),
            _ => return false,
        };
        let Elem::Known(dtype) = self.settled(other) else { return false };
        let fits = if self.fallback(var).is_int() {
            dtype.is_int()
        } else {
            dtype.is_float() && !dtype.is_half()
        };
        if fits {
            self.vars[var] = Var::Is(other);
        }
        fits
    }

    /// Makes `elem` the same as `wanted`, unless some use has decided otherwise.
    pub fn prefer(&mut self, elem: Elem, wanted: Elem) {
        if matches!(self.resolve(elem), Elem::Var(_)) {
            let _ = self.unify(elem, wanted);
        }
    }

    /// Settles `elem` now, because the type of a result depends on it.
    pub fn decide(&mut self, elem: Elem) {
        self.prefer(elem, self.settled(elem));
    }

    /// Makes two types the same, if they can be.
    #[must_use]
    pub fn unify_types(&mut self, left: &Ty, right: &Ty) -> bool {
        match (left, right) {
            (Ty::Scalar(a), Ty::Scalar(b)) | (Ty::Tile(a), Ty::Tile(b)) => self.unify(*a, *b),
            (Ty::Tuple(a), Ty::Tuple(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.unify_types(a, b))
            }
            _ => left == right,
        }
    }

    /// Whether `elem` is in `class`, whatever it turns out to be.
    pub fn is(&self, elem: Elem, class: Class) -> bool {
        match self.settled(elem) {
            Elem::Known(dtype) => class.contains(dtype),
            Elem::Generic(index) => class.includes(self.generics[index].class),
            _ => class.includes(Class::Float),
        }
    }

    /// The type in which `elem` is summed.
    pub fn accumulator(&self, elem: Elem) -> Elem {
        match self.resolve(elem) {
            Elem::Known(dtype) => Elem::Known(accumulator(dtype)),
            Elem::Generic(index) if self.generics[index].class == Class::Float => {
                self.generics[index].acc.unwrap_or(Elem::Acc(index))
            }
            // A literal is never a half, and `Acc` is its own accumulator.
            same => same,
        }
    }

    /// `elem` as Rust spells it.
    pub fn show_elem(&self, elem: Elem) -> String {
        match self.resolve(elem) {
            Elem::Known(dtype) => dtype.to_string(),
            Elem::Generic(index) => self.generics[index].ident.to_string(),
            Elem::Acc(index) => format!("{}::Acc", self.generics[index].ident),
            Elem::Var(var) if self.fallback(var).is_int() => "{integer}".to_owned(),
            Elem::Var(_) => "{float}".to_owned(),
        }
    }

    /// `ty` as Rust spells it.
    pub fn show(&self, ty: &Ty) -> String {
        match ty {
            Ty::Scalar(elem) => self.show_elem(*elem),
            Ty::Tile(elem) => format!("Tile<{}>", self.show_elem(*elem)),
            Ty::Axis => "TileAxis".to_owned(),
            Ty::Position => "Position".to_owned(),
            Ty::Tensor(_) => "&Tensor".to_owned(),
            Ty::Tuple(parts) => {
                let shown: Vec<String> = parts.iter().map(|part| self.show(part)).collect();
                format!("({}{})", shown.join(", "), if parts.len() == 1 { "," } else { "" })
            }
        }
    }
}
