//! Statements of the thread IR, and ways to visit them.

use tilewright_ir::{NodeId, Pos, Unroll};

use super::expr::Expr;
use super::instruction::Instruction;
use super::types::{Counter, Var};

/// One step of a thread.
#[derive(Clone, Debug, PartialEq)]
pub struct Stmt {
    /// What it does.
    pub kind: Kind,
    /// The Rust that it came from, if it does something worth tracing there.
    pub pos: Option<Pos>,
    /// The node of the tile IR whose every run it is part of. Setting up belongs to none.
    pub node: Option<NodeId>,
}

/// What a [`Stmt`] does. A variable is in scope for the rest of the list that declares it.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// Declares a single value that never changes.
    Let(Var, Expr),
    /// Declares a variable, perhaps with a scalar for all of its elements. An array's is a zero.
    Declare(Var, Option<Expr>),
    /// Sets a variable, or an element of one.
    Assign(Expr, Expr),
    /// Runs an instruction.
    Do {
        /// Which.
        instruction: Instruction,
        /// The places that it sets or changes.
        results: Vec<Expr>,
        /// What it takes.
        operands: Vec<Expr>,
    },
    /// A loop that is always unrolled.
    Each(Counter, Vec<Stmt>),
    /// A loop that counts at run time.
    For(Box<Loop>),
    /// Repeats while a condition holds.
    While(Expr, Vec<Stmt>),
    /// Runs one of two lists. Threads may disagree on which.
    If {
        /// A `bool`.
        condition: Expr,
        /// Runs if it is true.
        then: Vec<Stmt>,
        /// Runs if it is false.
        otherwise: Vec<Stmt>,
        /// Whether it is nearly always false.
        is_rare: bool,
    },
}

/// `for (var = start; var < end; var = next) body`.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    /// An integer that only the loop changes.
    pub var: Var,
    /// Its first value.
    pub start: Expr,
    /// What it stays below.
    pub end: Expr,
    /// Its next value, in terms of itself.
    pub next: Expr,
    /// What the GPU's compiler is to do with it.
    pub unroll: Unroll,
    /// Its iterations over a full tile, if it lies within one node of the tile IR.
    pub iterations: Option<u32>,
    /// One iteration.
    pub body: Vec<Stmt>,
}

/// Lists the parts of a statement, through `&` or `&mut`.
macro_rules! parts {
    ($kind:expr, $($mutability:tt)?) => {
        match $kind {
            Kind::Let(_, value) => (vec![value], vec![]),
            Kind::Declare(_, value) => (Vec::from_iter(value), vec![]),
            Kind::Assign(place, value) => (vec![place, value], vec![]),
            Kind::Do { results, operands, .. } => {
                (results.into_iter().chain(operands).collect(), vec![])
            }
            Kind::Each(_, body) => (vec![], vec![body]),
            Kind::For(looped) => {
                let Loop { start, end, next, body, .. } = &$($mutability)? **looped;
                (vec![start, end, next], vec![body])
            }
            Kind::While(condition, body) => (vec![condition], vec![body]),
            Kind::If { condition, then, otherwise, .. } => (vec![condition], vec![then, otherwise]),
        }
    };
}

impl Stmt {
    /// Its own expressions, with the places that it sets, and the lists that are nested in it.
    pub fn parts(&self) -> (Vec<&Expr>, Vec<&Vec<Self>>) {
        parts!(&self.kind,)
    }

    /// As [`parts`](Self::parts), for rewriting.
    pub fn parts_mut(&mut self) -> (Vec<&mut Expr>, Vec<&mut Vec<Self>>) {
        parts!(&mut self.kind, mut)
    }

    /// Calls `visit` on everything within its own expressions.
    pub fn walk_exprs<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        self.parts().0.into_iter().for_each(|expr| expr.walk(visit));
    }

    /// The instruction that it runs, if it runs one.
    pub fn instruction(&self) -> Option<&Instruction> {
        if let Kind::Do { instruction, .. } = &self.kind { Some(instruction) } else { None }
    }
}

/// Calls `visit` on every statement of `body` at any depth; one comes before those inside it.
pub fn walk<'a>(body: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in body {
        visit(stmt);
        stmt.parts().1.into_iter().for_each(|inner| walk(inner, visit));
    }
}
