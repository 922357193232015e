//! Copies that threads make to a staging buffer. They leave zeros beyond the tile's edges, so that
//! dots need no mask.

use tilewright_ir::{BufferId, NodeId, Op};

use super::builder::{Builder, Written};
use super::point::Array;
use crate::analysis::DotMethod;
use crate::ir::{Expr, Instruction, Kind, Stmt, Type};
use crate::layout::Digit;

/// How a pipeline wants a copy made.
pub struct Ahead<'a> {
    /// The slot to fill.
    pub slot: &'a Expr,
    /// Whether a copy through registers may leave its second half for later.
    pub may_defer: bool,
}

/// What is left to do of a copy.
pub enum Copy {
    Done,
    /// It must be committed and awaited.
    Async,
    /// Its registers must be declared earlier, and stored later.
    Deferred {
        declaration: Kind,
        store: Vec<Stmt>,
    },
}

impl Builder<'_> {
    pub fn stage(&mut self, node: NodeId, ahead: Option<&Ahead<'_>>) -> Written<Copy> {
        let (cx, op) = (self.cx, self.cx.op(node));
        let Op::Stage { buffer, access, .. } = op else { unreachable!("the node is a stage") };
        let mut tile = self.memory.buffers[buffer].clone();
        ahead.iter().for_each(|ahead| tile.slot = ahead.slot.clone());
        let (layout, row) =
            (cx.access_layout(op, self.layouts.of_access(node)), tile.layout.row_axis());
        let is_along_rows = cx.kernel.contiguous_axis(access) == Some(row);
        let runs = self.tensor_runs(
            node,
            &layout,
            if is_along_rows { tile.layout.width(&layout) } else { 1 },
        )?;
        let (point, run_type) = (&runs.first, Type::run(tile.buffer.dtype(), runs.width()));
        let (mine, target) =
            ([self.is_first_copy(layout.threads()), tile.has(point)].concat(), tile.at(point));
        self.prefetch(node, &runs)?;

        let keeps_order = !self.is_reversed(node) || runs.width() == 1;
        let can_be_async = cx.gpu.has_async_copies && run_type.bytes() >= 4 && keeps_order;
        if ahead.is_some() && can_be_async && self.nonzero_fill(node).is_none() {
            let inside =
                Expr::all([self.is_within_edges(point), self.is_in_bounds(node, point)].concat());
            let operands =
                Vec::from_iter([target, self.copy_source(node, &runs)].into_iter().chain(inside));
            let copy = Instruction::CopyAsync(runs.width());
            self.each(&runs.loops, |this| this.when(mine, |this| this.run(copy, operands)));
            return Ok(Copy::Async);
        }

        let tensor = &cx.kernel.signature.params[access.tensor].name;
        if ahead.is_some() {
            self.note(format!("The pipeline copies `{tensor}` through registers."));
        }
        let layout =
            layout.with(row, [Digit::Registers(layout.of(row).registers() / runs.width())]);
        let var =
            self.function.new_var(&format!("{tensor}_runs"), run_type, &Array::dimensions(&layout));
        let declaration = Kind::Declare(var.clone(), Some(Expr::zero(run_type.dtype)));
        let held = Array { var, layout }
            .in_registers(|axis| point.register(axis) / if axis == row { runs.width() } else { 1 });
        let load = |this: &mut Self| {
            let run = this.loaded_run(node, &runs);
            this.each(&runs.loops, |this| this.when(mine.clone(), |this| this.assign(&held, run)));
        };
        let store = |this: &mut Self| {
            this.each(&runs.loops, |this| {
                this.when(mine.clone(), |this| {
                    let run = this.reordered(node, &runs, held.clone());
                    this.store(target, run);
                });
            });
        };
        if ahead.is_some_and(|ahead| ahead.may_defer) {
            load(self);
            return Ok(Copy::Deferred { declaration, store: self.capture(store).0 });
        }
        self.push(declaration);
        load(self);
        store(self);
        Ok(Copy::Done)
    }

    /// How many times what `buffer` holds is used, and how many of those are by a warpgroup's product.
    pub fn reads_of(&self, buffer: BufferId) -> (usize, usize) {
        let (cx, values) = (self.cx, &self.cx.staged[buffer]);
        let multiplies = |value, &user: &NodeId| {
            matches!(*cx.op(user), Op::Dot { left, right, .. } if left == value || right == value)
                && matches!(self.layouts.dot(user).method, DotMethod::Warpgroups(_))
        };
        let by_warpgroups = values
            .iter()
            .map(|&value| cx.users[value].iter().filter(|it| multiplies(value, it)).count());
        (values.iter().map(|&value| cx.uses[value] as usize).sum(), by_warpgroups.sum())
    }

    /// Whether `node` is a `Stage` that threads make and a warpgroup's product reads, which takes a fence.
    pub fn feeds_warpgroups(&self, node: NodeId) -> bool {
        matches!(*self.cx.op(node), Op::Stage { buffer, .. } if !self.cx.is_tma(node) && self.reads_of(buffer).1 > 0)
    }
}
