//! The wording of a proof that failed. Each error gets its position from the caller.

use crate::limits::MAX_TILE_SIZE;
use crate::{
    Access, AxisBound, AxisId, DType, Diagnostic, Kernel, Literal, LoopVar, MapOp, Op, Pos, ValueId,
};

/// Operations deeper than this in an expression are left out of its text.
const DEPTH: usize = 5;
/// The values that are searched for something to note.
const MAX_ORIGINS: usize = 64;
const MAX_NOTES: usize = 4;

pub(super) struct Describer<'a> {
    kernel: &'a Kernel,
}

/// Whether to write a variable's name or what it was computed from.
#[derive(Clone, Copy, PartialEq)]
enum Names {
    Keep,
    Expand,
}

impl<'a> Describer<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        Self { kernel }
    }

    pub fn past_the_end(&self, access: &Access, axis: usize, is_store: bool) -> Diagnostic {
        let (signature, index) = (&self.kernel.signature, access.index[axis]);
        let tensor = &signature.params[access.tensor];
        let length = signature.show(&tensor.shape()[axis]);
        let message = format!(
            "cannot prove that the index `{}` is below `{length}`, the length of axis {axis} of `{}`",
            self.show(index),
            tensor.name
        );
        let fact = match self.loop_of(index).and_then(|var| self.range_of(var).1) {
            Some(end) => Some(format!("{end} <= {length}")),
            None => self.at_launch(index).map(|index| format!("{index} < {length}")),
        };
        let help = match fact.filter(|fact| fact.contains(char::is_alphabetic)) {
            Some(fact) if self.loop_of(index).is_some() => format!(
                "check the order of the indices; or state `requires({fact})` in `#[kernel(..)]`, \
                 or {}",
                unproven(is_store)
            ),
            Some(fact) => {
                format!("state `requires({fact})` in `#[kernel(..)]`, or {}", unproven(is_store))
            }
            None => format!("{}, or {}", self.limit(index), unproven(is_store)),
        };
        self.error(message, &[index]).help(help)
    }

    pub fn negative_index(&self, access: &Access, axis: usize, is_store: bool) -> Diagnostic {
        let (index, tensor) = (access.index[axis], &self.kernel.signature.params[access.tensor]);
        let message = format!(
            "cannot prove that the index `{}` for axis {axis} of `{}` is at least 0",
            self.show(index),
            tensor.name
        );
        let first = match self.at_launch(index) {
            Some(index) => format!("state `requires({index} >= 0)` in `#[kernel(..)]`"),
            None => self.limit(index).to_owned(),
        };
        self.error(message, &[index]).help(format!("{first}, or {}", unproven(is_store)))
    }

    fn limit(&self, index: ValueId) -> &'static str {
        match self.kernel.ty(index).is_scalar() {
            true => "test it with `if`",
            false => "limit it with `min` and `max`",
        }
    }

    pub fn negative_difference(&self, operands: &[ValueId]) -> Diagnostic {
        let [left, right] =
            [0, 1].map(|place| self.text(operands[place], Names::Keep, DEPTH, 4 + place as u8));
        let guard = match (self.at_launch(operands[0]), self.at_launch(operands[1])) {
            (Some(left), Some(right)) => format!("state `requires({left} >= {right})`"),
            _ => format!("test `if {left} >= {right}` first"),
        };
        let message =
            format!("cannot prove that the `usize` difference `{left} - {right}` is at least 0");
        self.error(message, operands)
            .help(format!("{guard}, use `saturating_sub`, or compute with `as i64`"))
    }

    pub fn zero_divisor(&self, divisor: ValueId) -> Diagnostic {
        let guard = match self.at_launch(divisor) {
            Some(divisor) => format!("state `requires({divisor} > 0)`"),
            None => format!("test `if {} != 0` first", self.show(divisor)),
        };
        let message = format!("cannot prove that the divisor `{}` is not 0", self.show(divisor));
        self.error(message, &[divisor]).help(format!("{guard}, or divide by `.max(1)` of it"))
    }

    pub fn named_twice(&self, access: &Access, axis: AxisId) -> Diagnostic {
        let (name, tensor) =
            (&self.kernel.axes[axis].name, &self.kernel.signature.params[access.tensor]);
        let parts: Vec<String> = access.index.iter().map(|&part| self.show(part)).collect();
        let message = format!("this store may name an element of `{}` twice", tensor.name);
        Diagnostic::new(Pos::default(), message)
            .note(format!(
                "two positions of `{name}` may give the same index `({})`",
                parts.join(", ")
            ))
            .help(format!("put `{name}` alone in the index, or use `scatter` or `scatter_add`"))
    }

    pub fn unbounded(&self, len: ValueId, bound: Option<i128>) -> Diagnostic {
        let shown = self.show(len);
        let looped = format!("loop over `tiles({shown})`");
        if let Some(bound) = bound.or(self.constant(len)) {
            let message = format!(
                "`whole({shown})` may have {bound} positions, but the limit is {MAX_TILE_SIZE}"
            );
            return Diagnostic::new(Pos::default(), message).help(looped);
        }
        let bounded = match self.at_launch(len) {
            Some(len) => {
                format!("state one in `#[kernel(requires({len} <= 4096))]` or `specialize`")
            }
            None => "limit it, as with `.min(64)`".to_owned(),
        };
        let message = format!("`whole({shown})` is held in one tile, so it needs a constant bound");
        self.error(message, &[len]).help(format!("{bounded}, or {looped}"))
    }

    pub fn negative_length(&self, len: ValueId) -> Diagnostic {
        let message = format!("cannot prove that the length `{}` is at least 0", self.show(len));
        self.error(message, &[len]).help("limit it with `.max(0)`, or state it in `requires`")
    }

    /// An error with notes on what is known of `values`.
    fn error(&self, message: String, values: &[ValueId]) -> Diagnostic {
        let mut error = Diagnostic::new(Pos::default(), message);
        for note in self.origins(values).into_iter().filter_map(|value| self.note(value)) {
            if !error.notes.contains(&note) && error.notes.len() < MAX_NOTES {
                error.notes.push(note);
            }
        }
        error
    }

    /// `values` and what they are computed from, nearest first.
    fn origins(&self, values: &[ValueId]) -> Vec<ValueId> {
        let (mut found, mut next) = (values.to_vec(), 0);
        while let Some(&value) = found.get(next).filter(|_| next < MAX_ORIGINS) {
            if let Some(Op::Map(_, operands)) = self.kernel.op_of(value) {
                found.extend(operands.iter().filter(|&&it| !self.kernel.ty(it).dtype.is_float()));
            }
            next += 1;
        }
        found
    }

    fn note(&self, value: ValueId) -> Option<String> {
        let (shown, dtype) = (self.show(value), self.kernel.ty(value).dtype);
        if let Some(var) = self.loop_of(value) {
            return Some(format!("`{shown}` lies in `{}`", self.range_of(var).0));
        }
        let is_constant = |value: &ValueId| self.constant(*value).is_some();
        Some(match self.kernel.op_of(value) {
            None | Some(Op::For(_)) => {
                format!("`{shown}` changes in a loop, so it may be any `{dtype}`")
            }
            Some(Op::Load { .. }) => format!("`{shown}` is loaded, so it may be any `{dtype}`"),
            Some(Op::Extent(_)) => {
                format!("the extent `{shown}` is any length from 0 that `requires` allows")
            }
            Some(Op::Scalar(_)) => {
                format!("the argument `{shown}` is any `{dtype}` that `requires` allows")
            }
            Some(Op::Map(MapOp::Mul, factors)) if !factors.iter().any(is_constant) => {
                format!("`{shown}` is not linear: neither factor is a constant")
            }
            Some(Op::Map(MapOp::Div, operands)) if !is_constant(&operands[1]) => {
                format!("`{shown}` is not linear: the divisor is no constant")
            }
            Some(Op::Map(MapOp::Cast, from)) => {
                let from = self.kernel.ty(from[0]).dtype;
                if from.is_int() && from.bytes() <= dtype.bytes() || from == DType::Bool {
                    return None;
                }
                format!("a cast from `{from}` to `{dtype}` keeps no facts")
            }
            _ => return None,
        })
    }

    fn constant(&self, value: ValueId) -> Option<i128> {
        match self.kernel.literal(value)? {
            Literal::Int(bits) if self.kernel.ty(value).dtype == DType::U64 => {
                Some((bits as u64).into())
            }
            Literal::Int(value) => Some(value.into()),
            _ => None,
        }
    }

    /// The loop or `whole` axis whose position `value` is.
    fn loop_of(&self, value: ValueId) -> Option<LoopVar> {
        if let Some(Op::Index(axis)) = self.kernel.op_of(value) {
            return Some(LoopVar::Tiles(*axis));
        }
        let var = LoopVar::Range(value);
        (self.kernel.grid.contains(&var) || self.kernel.binder(var).is_some()).then_some(var)
    }

    /// The range of `var` as text, and its end if a launch can evaluate that.
    fn range_of(&self, var: LoopVar) -> (String, Option<String>) {
        let signature = &self.kernel.signature;
        if let Some(place) = self.kernel.grid.iter().position(|&own| own == var) {
            let [lo, hi] =
                [&signature.grid[place].lo, &signature.grid[place].hi].map(|it| signature.show(it));
            return (format!("{lo}..{hi}"), Some(hi));
        }
        let (lo, hi) = match self.kernel.binder(var) {
            Some(Op::For(looped)) => (self.show(looped.lo), looped.hi),
            Some(Op::Whole { len, .. }) => ("0".to_owned(), *len),
            _ => return Default::default(),
        };
        (format!("{lo}..{}", self.show(hi)), self.at_launch(hi))
    }

    /// `value` as `requires` would spell it, if it can.
    fn at_launch(&self, value: ValueId) -> Option<String> {
        use MapOp::{Add, Cast, Div, Max, Min, Mul, Rem, Sub};
        let is_known = |value: &ValueId| match self.kernel.op_of(*value) {
            Some(Op::Map(Cast, from)) => self.kernel.ty(from[0]).dtype.is_int(),
            Some(Op::Map(op, _)) => matches!(op, Add | Sub | Mul | Div | Rem | Min | Max),
            op => matches!(op, Some(Op::Const(_) | Op::Extent(_) | Op::Scalar(_))),
        };
        let text = self.text(value, Names::Expand, DEPTH, 0);
        (self.origins(&[value]).iter().all(is_known) && !text.contains("..")).then_some(text)
    }

    /// `value` much as the kernel spells it, without casts.
    pub fn show(&self, value: ValueId) -> String {
        self.text(value, Names::Keep, DEPTH, 0)
    }

    /// In parentheses if it binds less tightly than `tightness`.
    fn text(&self, value: ValueId, names: Names, depth: usize, tightness: u8) -> String {
        let (kernel, op) = (self.kernel, self.kernel.op_of(value));
        let name =
            kernel.values[value].name.clone().filter(|_| names == Names::Keep || op.is_none());
        match (name, op) {
            (Some(name), _) => name,
            (_, Some(Op::Const(literal))) => {
                self.constant(value).map_or(literal.to_string(), |it| it.to_string())
            }
            (_, Some(Op::Extent(extent))) => kernel.signature.extents[*extent].name.clone(),
            (_, Some(Op::Scalar(param))) => kernel.signature.params[*param].name.clone(),
            (_, Some(Op::Index(axis))) => kernel.axes[*axis].name.clone(),
            (_, Some(Op::Bound(axis, bound))) => {
                let method = match bound {
                    AxisBound::Start => "start",
                    AxisBound::End => "end",
                    AxisBound::Len => "len",
                };
                format!("{}.{method}()", kernel.axes[*axis].name)
            }
            (_, Some(Op::Load { access, .. })) => {
                format!("{}.load(..)", kernel.signature.params[access.tensor].name)
            }
            (_, Some(Op::Map(op, operands))) if depth > 0 => {
                self.map_text(*op, operands, names, depth - 1, tightness)
            }
            _ => "..".to_owned(),
        }
    }

    fn map_text(
        &self,
        op: MapOp,
        operands: &[ValueId],
        names: Names,
        depth: usize,
        tightness: u8,
    ) -> String {
        let operand = |place: usize, tightness| self.text(operands[place], names, depth, tightness);
        let (symbol, own) = match op {
            MapOp::Cast => return operand(0, tightness),
            // The lower bound of a loop is kept within `i64`.
            MapOp::Min if self.constant(operands[1]) == Some(i64::MAX.into()) => {
                return operand(0, tightness);
            }
            MapOp::Neg => return format!("-{}", operand(0, 6)),
            MapOp::Select => return "if ..".to_owned(),
            MapOp::Or => ("|", 1),
            MapOp::Xor => ("^", 1),
            MapOp::And => ("&", 2),
            MapOp::Shl => ("<<", 3),
            MapOp::Shr => (">>", 3),
            MapOp::Add => ("+", 4),
            MapOp::Sub => ("-", 4),
            MapOp::Mul => ("*", 5),
            MapOp::Div => ("/", 5),
            MapOp::Rem => ("%", 5),
            _ => {
                let rest: Vec<String> =
                    (1..operands.len()).map(|place| operand(place, 0)).collect();
                return format!("{}.{}({})", operand(0, 6), op.name(), rest.join(", "));
            }
        };
        let text = format!("{} {symbol} {}", operand(0, own), operand(1, own + 1));
        if own < tightness { format!("({text})") } else { text }
    }
}

/// The access that needs no proof.
fn unproven(is_store: bool) -> &'static str {
    match is_store {
        true => "use `scatter`, which skips what is out of bounds",
        false => "use `load_or(index, fill)`",
    }
}
