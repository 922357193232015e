//! From a block's number to the variables of `blocks`.
//!
//! Blocks are numbered in one sequence, in the schedule's order, so no variable meets a limit of
//! one dimension of the hardware's grid.

use tilewright_ir::{DType, MapOp, Unroll};

use super::builder::{Builder, Written};
use crate::ir::{Builtin, Expr, Kind, Loop, Op, Parameter};

impl Builder<'_> {
    /// Writes the work for a block's tile, or for each tile of a persistent one.
    pub fn each_block(&mut self, write: impl FnOnce(&mut Self) -> Written) -> Written {
        let (cx, is_small) = (self.cx, self.cx.facts.has_small_extents);
        let dtype = if is_small { DType::U32 } else { DType::U64 };
        let builtin = |builtin, dtype: DType| Expr::new(Op::Builtin(builtin), [], dtype);
        let blocks = self.declare_parameter(Parameter::AllBlocks, "blocks", dtype, false);
        if self.function.is_member {
            for place in 0..cx.kernel.grid.len() {
                self.bind_block_variable(place, &builtin(Builtin::GraphIndex(place), DType::U64));
            }
            return write(self);
        }
        let run = |this: &mut Self, block: Expr| {
            this.find_block(block);
            write(this)
        };
        if cx.scheduled.gpu.persistent {
            let var = self.function.new_var("block", dtype, &[]);
            let (body, result) = self.capture(|this| run(this, (&var).into()));
            let (start, next) = (
                builtin(Builtin::Block, DType::U32).cast(dtype),
                Expr::from(&var) + builtin(Builtin::ResidentBlocks, DType::U32),
            );
            self.push(Kind::For(Box::new(Loop {
                var,
                start,
                end: blocks,
                next,
                unroll: Unroll::No,
                iterations: None,
                body,
            })));
            return result;
        }
        // So many blocks may be launched as a box, which has some to spare.
        let block = self.constant("block", builtin(Builtin::Block, dtype));
        self.when((!is_small).then(|| block.below(blocks)), |this| run(this, block))
    }

    fn find_block(&mut self, block: Expr) {
        let (kernel, order) = (self.cx.kernel, &self.cx.scheduled.choices.block_order);
        let counts = kernel.grid.iter().enumerate().map(|(place, &var)| {
            let name = format!("{}_blocks", kernel.loop_name(var));
            self.declare_parameter(Parameter::GridBlocks(place), &name, block.ty(), false)
        });
        let (counts, mut indices) = (Vec::from_iter(counts), vec![Expr::from(0); order.len()]);
        let mut split = |mut rest: Expr, places: &[usize]| {
            for (depth, &place) in places.iter().enumerate().rev() {
                indices[place] = if depth == 0 { rest.clone() } else { &rest % &counts[place] };
                rest = rest / &counts[place];
            }
        };
        match self.cx.scheduled.choices.group {
            None => split(block, order),
            Some((place, size)) => {
                let depth = order.iter().position(|&it| it == place).unwrap_or(0);
                let (outer, inner) = (&order[..depth], &order[depth + 1..]);
                let sweep = inner.iter().fold(Expr::from(1), |all, &it| all * &counts[it]);
                let all_groups = &sweep * &counts[place];
                let within = if outer.is_empty() { block.clone() } else { &block % &all_groups };
                let per_group =
                    self.constant("group_blocks", counts[place].with(MapOp::Min, size) * sweep);
                let first = self.constant("group_first", &within / &per_group * size);
                let width =
                    self.constant("group_width", (&counts[place] - &first).with(MapOp::Min, size));
                let member = self.constant("group_member", within % per_group);
                split(block / all_groups, outer);
                split(&member / &width, inner);
                indices[place] = first + member % width;
            }
        }
        indices
            .iter()
            .enumerate()
            .for_each(|(place, index)| self.bind_block_variable(place, index));
    }

    fn bind_block_variable(&mut self, place: usize, index: &Expr) {
        let (cx, kernel) = (self.cx, self.cx.kernel);
        let (var, range) = (kernel.grid[place], &kernel.signature.grid[place]);
        let (name, dtype) = (kernel.loop_name(var), cx.counter_type(var));
        let passed = if cx.facts.has_small_extents { DType::I32 } else { DType::I64 };
        let mut bound = |term, parameter, suffix| match kernel.signature.constant(term) {
            Some(constant) => Expr::int(constant, DType::I64).cast(dtype),
            None => self
                .declare_parameter(parameter, &format!("{name}_{suffix}"), passed, false)
                .cast(dtype),
        };
        let (lo, hi) = (
            bound(&range.lo, Parameter::GridLo(place), "lo"),
            bound(&range.hi, Parameter::GridHi(place), "hi"),
        );
        let start = self.constant_var(name, lo + index.cast(dtype) * cx.step(var));
        self.bind(var, &start, &hi);
    }
}
