//! The two roles of `warp_specialize`. One thread runs the kernel's loops with nothing in them but
//! the pipelined copies; the warps before it run all the rest.

use std::collections::HashSet;

use tilewright_ir::{Diagnostic, NodeId, Op, WARP};
use tilewright_schedule::Producer;

use super::control::Counter;
use super::expr::C;
use super::function::Emitter;

impl Emitter<'_> {
    /// Registers change hands only if the roles are the two arms of one `if`.
    pub(super) fn both_roles(&mut self, producer: Producer) -> Result<(), Diagnostic> {
        let (kernel, warp, warps) =
            (self.facts.kernel, self.local("warp"), self.facts.threads / WARP);
        let needed = kernel.producer_nodes().expect("the step has checked them");
        self.code.open(format!("if ({warp} < {warps})"));
        if let Some((_, given)) = producer.registers {
            self.code.plain(format!("tw::take_registers<{given}>();"));
        }
        self.each_block(Self::body)?;
        self.code.otherwise();
        if let Some((kept, _)) = producer.registers {
            self.code.plain(format!("tw::give_registers<{kept}>();"));
        }
        self.code.open(format!("if ({warp} == {warps} && tw::elect())"));
        self.each_block(|this| this.produce(&kernel.body.nodes, &needed))?;
        self.code.close();
        self.code.close();
        Ok(())
    }

    fn produce(&mut self, nodes: &[NodeId], needed: &HashSet<NodeId>) -> Result<(), Diagnostic> {
        let kernel = self.facts.kernel;
        for &id in nodes.iter().filter(|node| needed.contains(node)) {
            self.locate(kernel.nodes[id].pos);
            match &kernel.nodes[id].op {
                Op::For(looped) => {
                    let (lo, hi) = (self.scalar(looped.lo), self.scalar(looped.hi));
                    let counter = Counter { var: looped.var, lo, hi };
                    let at = C::atom(self.names.fresh(kernel.loop_name(looped.var)));
                    self.code.open(self.loop_header(&counter, &at, "unroll 1"));
                    self.scoped(|this| {
                        this.bind(counter.var, at, &counter.hi);
                        this.produce(&looped.body.nodes, needed)
                    })?;
                    self.code.close();
                }
                Op::If { condition, then, otherwise } => {
                    self.code.open(format!("if ({})", self.scalar(*condition)));
                    self.scoped(|this| this.produce(&then.nodes, needed))?;
                    if otherwise.nodes.iter().any(|node| needed.contains(node)) {
                        self.code.otherwise();
                        self.scoped(|this| this.produce(&otherwise.nodes, needed))?;
                    }
                    self.code.close();
                }
                Op::Pipelined { copies, .. } => {
                    let looped =
                        kernel.nesting().ancestors(id).pop().expect("a pipeline opens a loop");
                    let ring = self.rings[&looped].clone();
                    let (stages, indices): (Vec<_>, Vec<_>) =
                        copies.nodes.iter().partition(|&&node| self.facts.is_bulk(node));
                    self.nodes(&indices)?;
                    self.code.statement(ring.wait_until_free());
                    self.fetch(&stages, &ring, &ring.slot)?;
                    self.code.plain(ring.turn());
                }
                _ => self.nodes(&[id])?,
            }
        }
        Ok(())
    }
}
