//! The meeting of the blocks that share a sum.

use tilewright_ir::{Access, ValueId};

use super::function::Emitter;
use crate::launch::Parameter;
use crate::layout::Layout;

impl Emitter<'_> {
    /// One thread counts the block's arrival, and tells the others whether it was the last.
    pub(super) fn arrive(&mut self, counter: &Access, blocks: u32, result: ValueId) {
        let request = ("arrival".to_owned(), "bool".to_owned(), 1);
        let answer = self.begin_exchange(vec![request]).remove(0);
        self.publish();
        let (thread, team) = (self.local("thread"), self.scalar(counter.index[0]));
        let counter = self.parameter(Parameter::Argument(counter.tensor)).index(&team);
        self.code
            .statement(format!("if ({thread} == 0) *{answer} = tw::arrive(&{counter}, {blocks});"));
        self.publish();
        let name = self.names.fresh("is_last");
        self.code.statement(format!("const bool {name} = *{answer};"));
        self.hold(result, Layout::default(), name);
    }
}
