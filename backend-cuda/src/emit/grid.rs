//! From a block's number to the variables of `blocks`.
//!
//! Blocks are numbered in one sequence, in the schedule's order, so no variable meets a limit of
//! the grid's y or z.

use tilewright_ir::{DType, Diagnostic};

use super::expr::C;
use super::function::Emitter;
use super::scalar::{c_type, literal};
use crate::Path;
use crate::launch::Parameter;

impl Emitter<'_> {
    /// Writes the work for a block's tile, or for each tile of a persistent one.
    pub(super) fn each_block(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let dtype = if self.facts.path == Path::Fast { DType::U32 } else { DType::U64 };
        let (ty, blocks) = (c_type(dtype), self.declare(Parameter::AllBlocks, dtype, "blocks"));
        if self.facts.is_in_graph {
            let indices = C::atom(self.local("indices"));
            for place in 0..self.facts.kernel.grid.len() {
                self.bind_block_variable(place, &indices.index(&C::atom(place)));
            }
            return write(self);
        }
        let run = |this: &mut Self, block: C| {
            this.find_block(block, dtype);
            write(this)
        };
        if self.facts.scheduled.gpu.persistent {
            let block = self.names.fresh("block");
            let header = format!(
                "_Pragma(\"unroll 1\") for ({ty} {block} = blockIdx.x; {block} < {blocks}; {block} += gridDim.x)"
            );
            return self.repeated(&header, |this| run(this, C::atom(block)));
        }
        let number = match self.facts.path {
            Path::Fast => "blockIdx.x",
            Path::General => "((u64)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x",
        };
        let block = self.constant(ty, "block", C::atom(number));
        if self.facts.path == Path::General {
            self.code.plain(format!("if ({block} >= {blocks}) return;"));
        }
        self.scoped(|this| run(this, block))
    }

    fn find_block(&mut self, block: C, dtype: DType) {
        let (kernel, scheduled, ty) = (self.facts.kernel, self.facts.scheduled, c_type(dtype));
        let count = |(place, &var)| {
            self.declare(
                Parameter::GridBlocks(place),
                dtype,
                &format!("{}_blocks", kernel.loop_name(var)),
            )
        };
        let counts: Vec<C> = kernel.grid.iter().enumerate().map(count).collect();
        let order = &scheduled.choices.block_order;
        let mut indices = vec![C::from(0); order.len()];
        let mut split = |number: C, places: &[usize]| {
            let mut rest = number;
            for (depth, &place) in places.iter().enumerate().rev() {
                indices[place] =
                    if depth == 0 { rest.clone() } else { rest.binary("%", &counts[place]) };
                rest = rest.binary("/", &counts[place]);
            }
        };
        match scheduled.choices.group {
            None => split(block, order),
            Some((place, size)) => {
                let depth = order.iter().position(|&it| it == place).unwrap_or(0);
                let (outer, inner) = (&order[..depth], &order[depth + 1..]);
                let least = |a: C, b: C| C::call(format!("tw::min<{ty}>"), [a, b]);
                let sweep = inner.iter().fold(C::from(1), |all, &it| all * counts[it].clone());
                let all_groups = sweep.clone() * counts[place].clone();
                let within =
                    if outer.is_empty() { block.clone() } else { block.binary("%", &all_groups) };
                let per_group = least(size.into(), counts[place].clone()) * sweep;
                let per_group = self.constant(ty, "group_blocks", per_group);
                let first = self.constant(ty, "group_first", within.binary("/", &per_group) * size);
                let width = least(size.into(), counts[place].binary("-", &first));
                let width = self.constant(ty, "group_width", width);
                let member = self.constant(ty, "group_member", within.binary("%", &per_group));
                split(block.binary("/", &all_groups), outer);
                split(member.binary("/", &width), inner);
                indices[place] = first + member.binary("%", &width);
            }
        }
        for (place, index) in indices.into_iter().enumerate() {
            self.bind_block_variable(place, &index);
        }
    }

    fn bind_block_variable(&mut self, place: usize, index: &C) {
        let kernel = self.facts.kernel;
        let (var, range) = (kernel.grid[place], &kernel.signature.grid[place]);
        let (name, dtype) = (kernel.loop_name(var), self.position_type());
        let mut bound = |term, parameter, suffix| match kernel.signature.constant(term) {
            Some(constant) => literal(tilewright_ir::Literal::Int(constant), DType::I64),
            None => self.declare(parameter, dtype, &format!("{name}_{suffix}")),
        };
        let lo = bound(&range.lo, Parameter::GridLo(place), "lo");
        let hi = bound(&range.hi, Parameter::GridHi(place), "hi");
        let ty = self.counter_type(var);
        let start = self.constant(ty, name, lo + index.cast(ty) * self.facts.step(var));
        self.bind(var, start, &hi);
    }
}
