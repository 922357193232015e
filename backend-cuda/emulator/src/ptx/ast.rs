//! The syntax tree of a PTX module. It borrows its names from the text.

use std::collections::HashMap;

use crate::types::{Space, Type};

#[derive(Default)]
pub(crate) struct Source<'a> {
    /// As written after `.target`: `sm_90a`.
    pub target: &'a str,
    pub files: HashMap<u64, &'a str>,
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
}

pub(crate) struct Variable<'a> {
    pub name: &'a str,
    pub line: u32,
    /// `None` for a register.
    pub space: Option<Space>,
    pub ty: Type,
    pub align: u64,
    pub bytes: u64,
    /// The 8 of `%r<8>`.
    pub numbered: Option<u64>,
    pub is_extern: bool,
    pub initializer: Vec<Operand<'a>>,
}

#[derive(Default)]
pub(crate) struct Function<'a> {
    pub name: &'a str,
    pub line: u32,
    pub is_entry: bool,
    pub results: Vec<&'a str>,
    /// Declared in the first scope, as the results are.
    pub params: Vec<&'a str>,
    pub required_block: Option<[u32; 3]>,
    pub max_threads: Option<u64>,
    pub scopes: Vec<Scope<'a>>,
    pub body: Vec<Statement<'a>>,
}

#[derive(Default)]
pub(crate) struct Scope<'a> {
    pub parent: Option<usize>,
    pub variables: HashMap<&'a str, Variable<'a>>,
    /// Registers declared as `%r<8>`, by their prefix.
    pub numbered: HashMap<&'a str, Variable<'a>>,
    /// Each label's index in the function's body.
    pub labels: HashMap<&'a str, usize>,
    pub branch_tables: HashMap<&'a str, Vec<&'a str>>,
}

/// A file number, a line and a column, as `.loc` gives them.
pub(crate) type Position = [u64; 3];

#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub position: Position,
    /// The outermost call that this code was inlined into.
    pub inlined_at: Option<Position>,
}

pub(crate) struct Statement<'a> {
    pub line: u32,
    pub scope: usize,
    pub origin: Option<Origin>,
    /// The predicate, and the value under which the instruction runs.
    pub guard: Option<(&'a str, bool)>,
    /// From `.pragma "used_bytes_mask"`, or else all ones.
    pub used_bytes: u32,
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

pub(crate) enum Operand<'a> {
    /// A register, label or variable, plus an offset.
    Name(&'a str, i64),
    Not(&'a str),
    Int(i64),
    F32(f32),
    F64(f64),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `(a, b)`
    List(Vec<Operand<'a>>),
    /// `[a + 4]`, or `[map, {x, y}]`
    Address(Vec<Operand<'a>>),
    /// `a|b`
    Pair(&'a str, &'a str),
    /// `generic(a) + 4`, in an initializer.
    Generic(&'a str, i64),
}
