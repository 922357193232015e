//! Indented lines, and the names and constants in them.
//!
//! Every name that comes from the user's gets a suffix, and each kind of name a different one, so
//! none can clash with another, with a keyword or with the runtime's.

use std::fmt::Display;

use tilewright_ir::{AxisId, DType, Id, Kernel, Literal, Op, ParamId, ValueId};

use super::code::{Code, Name, code};

/// Whether a statement can be moved into a closure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Statement {
    Movable,
    Pinned,
}

#[derive(Clone)]
pub(super) struct Line {
    pub depth: usize,
    pub code: Code,
    /// The variable that it defines, and whether that is `mut`.
    pub defines: Option<(Name, bool)>,
    /// How much code it inlines to, in the units of [`weight`](super::vector::weight).
    pub weight: u32,
    /// Whether a statement starts here. That runs on to the next such line of the same depth.
    pub starts: Option<Statement>,
}

impl Line {
    pub fn new(depth: usize, code: Code) -> Self {
        Self { depth, code, defines: None, weight: 1, starts: None }
    }
}

#[derive(Default)]
pub(super) struct Text {
    pub lines: Vec<Line>,
    depth: usize,
    begun: Option<Statement>,
}

impl Text {
    pub fn of(lines: Vec<Line>) -> Self {
        Self { lines, ..Self::default() }
    }

    pub fn line(&mut self, line: impl Into<Code>) {
        self.lines.push(Line { starts: self.begun.take(), ..Line::new(self.depth, line.into()) });
    }

    /// `let variable = value;`
    pub fn bind(&mut self, variable: &Code, value: impl Display) {
        self.define(variable, false, code!("let {variable} = {value};"));
    }

    /// `let mut variable = value;`
    pub fn bind_mut(&mut self, variable: &Code, value: impl Display) {
        self.define(variable, true, code!("let mut {variable} = {value};"));
    }

    /// A `line` that defines `variable`.
    pub fn define(&mut self, variable: &Code, is_mutable: bool, line: Code) {
        let defines = Some((variable.variables[0].clone(), is_mutable));
        self.lines.push(Line { starts: self.begun.take(), defines, ..Line::new(self.depth, line) });
    }

    /// The next line starts a statement, unless it closes a brace.
    pub fn begin(&mut self, statement: Statement) {
        self.begun = Some(statement);
    }

    /// Gives the last line its weight.
    pub fn weigh(&mut self, weight: u32) {
        self.lines.last_mut().expect("a line has been written").weight = weight;
    }

    pub fn weight(&self) -> u32 {
        self.lines.iter().map(|line| line.weight).sum()
    }

    pub fn open(&mut self, line: impl Into<Code>) {
        self.line(line);
        self.depth += 1;
    }

    pub fn close(&mut self, line: impl Into<Code>) {
        (self.depth, self.begun) = (self.depth - 1, None);
        self.line(line);
    }

    pub fn include(&mut self, other: &Self) {
        let indented = |line: &Line| Line { depth: self.depth + line.depth, ..line.clone() };
        self.lines.extend(other.lines.iter().map(indented));
    }

    pub fn finish(self) -> String {
        let mut text = String::new();
        for Line { depth, code: Code { text: line, .. }, .. } in self.lines {
            text += &"    ".repeat(if line.is_empty() { 0 } else { depth });
            text += &line;
            text.push('\n');
        }
        text
    }
}

fn plain(name: &str) -> &str {
    name.trim_start_matches("r#")
}

pub(super) fn tensor_name(kernel: &Kernel, tensor: ParamId) -> Code {
    Code::variable(format!("{}_tensor", plain(&kernel.signature.params[tensor].name)))
}

/// A name that belongs to `axis`, such as `m_axis0` for the role `axis`.
pub(super) fn axis_name(kernel: &Kernel, axis: AxisId, role: &str) -> Code {
    Code::variable(format!("{}_{role}{}", plain(&kernel.axes[axis].name), axis.index()))
}

/// A name that belongs to `value`, such as `acc_tile7`. With no role it holds one element or vector.
pub(super) fn value_name(kernel: &Kernel, value: ValueId, role: &str) -> Code {
    numbered_name(kernel, value, role, value.index())
}

/// The same with any `number`.
pub(super) fn numbered_name(kernel: &Kernel, value: ValueId, role: &str, number: usize) -> Code {
    let stem = match (&kernel.values[value].name, kernel.op_of(value)) {
        (Some(name), _) => plain(name),
        (_, Some(Op::Load { access, .. })) => plain(&kernel.signature.params[access.tensor].name),
        (_, Some(Op::Map(op, _))) => op.name(),
        (_, Some(Op::Reduce { op, .. })) => op.name(),
        (_, Some(Op::Index(axis) | Op::Bound(axis, _))) => plain(&kernel.axes[*axis].name),
        (_, Some(Op::Extent(extent))) => plain(&kernel.signature.extents[*extent].name),
        (_, Some(Op::Scalar(param))) => plain(&kernel.signature.params[*param].name),
        (_, Some(Op::Dot { .. })) => "dot",
        _ => "value",
    };
    Code::variable(format!("{stem}_{role}{number}"))
}

pub(super) fn type_name(dtype: DType) -> &'static str {
    if dtype == DType::U64 { "u64" } else { dtype.name() }
}

pub(super) fn zero(dtype: DType) -> Code {
    code!("<{} as scalar::Scalar>::ZERO", type_name(dtype))
}

pub(super) fn constant(literal: Literal, dtype: DType) -> Code {
    let ty = type_name(dtype);
    match literal {
        Literal::Bool(value) => code!("{value}"),
        Literal::Int(value) if dtype == DType::U64 => code!("{}{ty}", value as u64),
        Literal::Int(value) if value < 0 => code!("({value}{ty})"),
        Literal::Int(value) => code!("{value}{ty}"),
        Literal::Float(_) if dtype.is_half() => {
            code!("{ty}::from_f32_const({})", constant(literal, DType::F32))
        }
        Literal::Float(bits) => {
            let value = f64::from_bits(bits);
            let magnitude = match value.abs() {
                magnitude if magnitude.is_nan() => code!("{ty}::NAN"),
                f64::INFINITY => code!("{ty}::INFINITY"),
                magnitude if dtype == DType::F32 => code!("{:?}{ty}", magnitude as f32),
                magnitude => code!("{magnitude:?}{ty}"),
            };
            if value.is_sign_negative() { code!("(-{magnitude})") } else { magnitude }
        }
    }
}

/// The place of `axis` among a tile's `axes`.
pub(super) fn place_of(axes: &[AxisId], axis: AxisId) -> usize {
    axes.iter().position(|&other| other == axis).expect("the tile has this axis")
}
