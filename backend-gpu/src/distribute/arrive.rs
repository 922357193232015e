//! The meeting of the blocks that share a sum.

use tilewright_ir::{Access, DType, ValueId};

use super::builder::Builder;
use super::point::Array;
use crate::ir::{AtomicOp, Expr, Instruction, Parameter};
use crate::layout::Layout;

impl Builder<'_> {
    /// One thread counts the block's arrival, and tells the others whether it was the last. The fences
    /// release what the block wrote, and let the last acquire what all did.
    pub fn arrive(&mut self, counter: &Access, blocks: u32, result: ValueId) {
        self.barrier();
        let answer =
            self.begin_exchange(vec![("arrival".to_owned(), DType::Bool, 1)], true).remove(0);
        let counter = self
            .parameter(Parameter::Argument(counter.tensor))
            .offset(self.scalar(counter.index[0]));
        self.when([self.is_first_thread()], |this| {
            let earlier = Expr::from(&this.declare("earlier", DType::U32, &[], false));
            this.run(Instruction::DeviceFence, []);
            this.run_into(
                vec![earlier.clone()],
                Instruction::Atomic(AtomicOp::Add),
                [counter.clone(), Expr::int(1, DType::U32)],
            );
            let is_last = earlier.equals(blocks - 1);
            this.when([is_last.clone()], |this| {
                this.run(Instruction::DeviceFence, []);
                // For the next launch.
                this.run(
                    Instruction::Atomic(AtomicOp::Exchange),
                    [counter, Expr::zero(DType::U32)],
                );
            });
            this.store(answer.clone(), is_last);
        });
        self.barrier();
        let var = self.constant_var("is_last", answer.load(1));
        self.hold(result, Array { var, layout: Layout::default() });
    }
}
