//! Computes once, before the loops that use it, what depends only on the thread's number.
//!
//! Lowering marks such values as [`Op::Named`]: a thread's first position along an axis, or its
//! offset in a swizzled tile. The GPU's compiler would not take the latter out of a loop by itself.
//! Equal values share one variable. One that takes a few values, as an unrolled loop counts, becomes
//! a table.

use std::collections::HashMap;

use crate::ir::{Counter, Expr, Function, Kind, Op, Stmt, Var};

/// More entries than this would cost more registers than they save instructions.
const LONGEST_TABLE: i64 = 8;

pub fn run(function: &mut Function) {
    let mut body = std::mem::take(&mut function.body);
    Hoister { function, known: HashMap::new(), fresh: Vec::new() }.outside_loops(&mut body);
    function.body = body;
}

struct Hoister<'a> {
    function: &'a mut Function,
    /// The values that are in scope.
    known: HashMap<Expr, Var>,
    /// Those that are still to be declared.
    fresh: Vec<Stmt>,
}

impl Hoister<'_> {
    /// Declares each value as late as it can, so that it takes no register before it is needed.
    fn outside_loops(&mut self, body: &mut Vec<Stmt>) {
        let scope_start = self.function.variables;
        for mut stmt in std::mem::take(body) {
            let is_branch = matches!(stmt.kind, Kind::If { .. });
            self.rewrite(&mut stmt, !is_branch);
            body.append(&mut self.fresh);
            if is_branch {
                stmt.parts_mut().1.into_iter().for_each(|arm| self.outside_loops(arm));
            }
            body.push(stmt);
        }
        self.known.retain(|_, var| var.id < scope_start);
    }

    fn rewrite(&mut self, stmt: &mut Stmt, goes_inside: bool) {
        let (exprs, inner) = stmt.parts_mut();
        exprs.into_iter().for_each(|expr| *expr = self.hoisted(expr));
        let inner = inner.into_iter().flatten().filter(|_| goes_inside);
        inner.for_each(|stmt| self.rewrite(stmt, true));
    }

    fn hoisted(&mut self, expr: &Expr) -> Expr {
        let Op::Named(name) = expr.op() else { return expr.with_operands(|it| self.hoisted(it)) };
        let value = &expr.operands()[0];
        match (value.is_invariant(), value.has_counters()) {
            (true, false) => Some(self.variable(name, value)),
            (true, true) => self.table(name, value),
            (false, _) => None,
        }
        .unwrap_or_else(|| self.hoisted(value))
    }

    fn variable(&mut self, name: &str, value: &Expr) -> Expr {
        let value = self.hoisted(value);
        if !self.known.contains_key(&value) {
            let var = self.function.new_var(name, value.ty(), &[]);
            self.fresh.push(Stmt {
                kind: Kind::Let(var.clone(), value.clone()),
                pos: None,
                node: None,
            });
            self.known.insert(value.clone(), var);
        }
        (&self.known[&value]).into()
    }

    /// `value` as an entry of a table, if its counters all lie in one term with few values.
    fn table(&mut self, name: &str, value: &Expr) -> Option<Expr> {
        let mut terms = Vec::new();
        static_terms(value, &mut terms);
        let (&term, others) = terms.split_first()?;
        let (step, greatest) = (term.divisor().max(1), term.greatest()?);
        if others.iter().any(|&other| other != term) || greatest / step >= LONGEST_TABLE {
            return None;
        }
        let (entry, step) = (Counter::new("entry", (greatest / step + 1) as u32), step as u32);
        let entries = value.replace(term, &(Expr::from(&entry) * step)).vector(&entry);
        Some(self.variable(name, &entries).extract(term / step))
    }
}

/// The largest sums and products of counters within `expr`.
fn static_terms<'a>(expr: &'a Expr, terms: &mut Vec<&'a Expr>) {
    if expr.is_static() && expr.has_counters() && expr.greatest().is_some() {
        return terms.push(expr);
    }
    expr.operands().iter().for_each(|operand| static_terms(operand, terms));
}
