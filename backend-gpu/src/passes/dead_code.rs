//! Removes what no instruction needs: variables, the loops and branches around them, and parameters.
//!
//! Lowering declares freely, since it cannot know what will be used. A tile's length may mask
//! nothing, and a scalar may serve only one role of `warp_specialize`.

use std::collections::HashSet;

use crate::ir::{Expr, Function, Kind, Op, Stmt, walk};

pub fn run(function: &mut Function) {
    let mut liveness = Liveness { is_live: vec![false; function.variables], has_grown: true };
    // Backwards, one sweep finds all but what a loop carries to its next iteration.
    while std::mem::take(&mut liveness.has_grown) {
        liveness.mark(&function.body);
    }
    liveness.sweep(&mut function.body);

    let mut used = HashSet::new();
    walk(&function.body, &mut |stmt| {
        stmt.walk_exprs(&mut |expr| {
            if let Op::Parameter(parameter) = expr.op() {
                used.insert(*parameter);
            }
        });
    });
    function.parameters.retain(|parameter, _| used.contains(parameter));
}

struct Liveness {
    is_live: Vec<bool>,
    has_grown: bool,
}

impl Liveness {
    /// Whether `stmt` is needed for its own sake, and not for what is nested in it.
    fn is_needed(&self, stmt: &Stmt) -> bool {
        match &stmt.kind {
            Kind::Let(var, _) | Kind::Declare(var, _) => self.is_live[var.id],
            Kind::Assign(place, _) => matches!(place.op(), Op::Var(var) if self.is_live[var.id]),
            Kind::Do { .. } => true,
            Kind::Each(..) | Kind::For(_) | Kind::While(..) | Kind::If { .. } => false,
        }
    }

    /// Marks what the needed statements of `body` use, and says whether there are any.
    fn mark(&mut self, body: &[Stmt]) -> bool {
        let mut has_any = false;
        for stmt in body.iter().rev() {
            let (exprs, inner) = stmt.parts();
            let is_needed = self.is_needed(stmt);
            if inner.into_iter().fold(is_needed, |so_far, inner| self.mark(inner) | so_far) {
                exprs.into_iter().for_each(|expr| self.use_all(expr));
                has_any = true;
            }
        }
        has_any
    }

    fn use_all(&mut self, expr: &Expr) {
        expr.walk(&mut |part| {
            if let Op::Var(var) = part.op() {
                self.has_grown |= !std::mem::replace(&mut self.is_live[var.id], true);
            }
        });
    }

    fn sweep(&self, body: &mut Vec<Stmt>) {
        body.retain_mut(|stmt| {
            stmt.parts_mut().1.into_iter().for_each(|inner| self.sweep(inner));
            self.is_needed(stmt) || stmt.parts().1.iter().any(|inner| !inner.is_empty())
        });
    }
}
