//! Copies that run ahead of their loop.
//!
//! With `s` stages, the first `s - 1` copies start before the loop. An iteration waits for its own
//! copies, passes one barrier, and starts those of `s - 1` iterations later, into the slot that the
//! previous iteration read. Where a copy cannot be asynchronous, it loads them into registers then,
//! and stores them when it has computed.
//!
//! If the previous iteration's product is still reading its slot, the free one is the slot before.
//! An iteration then starts the copies of `s - 2` iterations later first, and waits for its own
//! after that, so as many are in flight. With a producer, an iteration only waits and hands back.

use tilewright_ir::{DType, Loop, LoopVar, MapOp, NodeId, Op, Region, Unroll, ValueId};

use super::builder::{Builder, Written};
use super::point::Array;
use super::stage::{Ahead, Copy};
use super::tile::Ring;
use crate::analysis::DotMethod;
use crate::ir::{Expr, Instruction, Kind, Stmt};

/// A loop's variable with its bounds, which have its counter's type.
pub struct Span {
    pub var: LoopVar,
    pub lo: Expr,
    pub hi: Expr,
}

/// Writes any node.
pub type WriteNode<'a> = fn(&mut Builder<'a>, NodeId) -> Written;

pub struct Pipeline<'a> {
    /// The `Pipelined` node.
    node: NodeId,
    slots: u32,
    ahead: u32,
    in_flight: u32,
    copies: &'a Region,
    /// For the nodes among those that compute indices.
    write_node: WriteNode<'a>,
    /// The variable that holds the slot which this iteration reads.
    slot: Expr,
    /// If the TMA makes any of the copies.
    ring: Option<Ring>,
    /// The dots that run on into the next iteration.
    pub overlapped: Vec<NodeId>,
    is_async: bool,
    /// The stores that end an iteration.
    deferred: Vec<Kind>,
}

impl Pipeline<'_> {
    /// The slot that comes `count` after the current one.
    fn slot_after(&self, count: u32) -> Expr {
        let (slot, behind) = (&self.slot, self.slots - count);
        if count == 0 {
            slot.clone()
        } else {
            slot.below(behind).select(&(slot + count), &(slot - behind))
        }
    }
}

impl<'a> Builder<'a> {
    /// Starts the first copies of the loop at `node`, if it is pipelined.
    pub fn fill_pipeline(
        &mut self,
        node: NodeId,
        span: &Span,
        looped: &Loop,
        write_node: WriteNode<'a>,
    ) -> Written<Option<Pipeline<'a>>> {
        let (cx, kernel) = (self.cx, self.cx.kernel);
        let Some((first, &Op::Pipelined { ahead, in_flight, ref copies })) =
            looped.body.nodes.first().map(|&it| (it, cx.op(it)))
        else {
            return Ok(None);
        };
        let (ring, buffers) =
            (self.memory.rings.get(&node).cloned(), kernel.filled_buffers(copies));
        let (name, overlapped) =
            (kernel.loop_name(span.var), self.overlapped_dots(looped, &copies.nodes));
        if !overlapped.is_empty() {
            self.note(format!("Each dot over `{name}` runs on while the next is issued."));
        }
        let slot = match &ring {
            Some(ring) => ring.slot.clone(),
            None => self.variable(&format!("{name}_slot"), Expr::zero(DType::I32)),
        };
        let mut pipeline = Pipeline {
            node: first,
            slots: buffers.iter().map(|&it| kernel.buffers[it].slots).min().unwrap_or(1),
            ahead: ahead - u32::from(!overlapped.is_empty()),
            in_flight,
            copies,
            write_node,
            slot,
            ring,
            overlapped,
            is_async: false,
            deferred: Vec::new(),
        };
        if cx.producer.is_none() && pipeline.ahead > 0 {
            let (mut prologue, result) =
                self.capture(|this| this.start_first_copies(&mut pipeline, span));
            disown(&mut prologue);
            self.function.body.append(&mut prologue);
            result?;
        }
        for buffer in buffers {
            self.memory.buffers.get_mut(&buffer).expect("buffers are declared first").slot =
                pipeline.slot.clone();
        }
        Ok(Some(pipeline))
    }

    /// The dots of a pipelined loop, if all can stay in flight into the next iteration: each reads
    /// only staged tiles, and adds to a variable that nothing else in the loop uses.
    fn overlapped_dots(&self, looped: &Loop, copies: &[NodeId]) -> Vec<NodeId> {
        let (cx, body) = (self.cx, &looped.body);
        let inside = cx.kernel.walk(body);
        let is_refilled = |value: ValueId| match cx
            .buffer_of(value)
            .and_then(|buffer| cx.kernel.stages.get(&buffer).copied())
        {
            Some(stage) => inside.contains(&stage) && !copies.contains(&stage),
            None => true,
        };
        let can_overlap = |&id: &NodeId| {
            let Op::Dot { left, right, acc: Some(acc), .. } = *cx.op(id) else { return false };
            let result = cx.kernel.nodes[id].results[0];
            body.params.iter().zip(&body.yields).any(|pair| pair == (&acc, &result))
                && [acc, result].iter().all(|&it| cx.uses[it] == 1)
                && self.layouts.of(acc) == self.layouts.dot(id).layout
                && ![left, right].into_iter().any(is_refilled)
        };
        let is_async = |&node: &NodeId| {
            matches!(cx.op(node), Op::Dot { .. })
                && matches!(self.layouts.dot(node).method, DotMethod::Warpgroups(_))
        };
        let dots = Vec::from_iter(inside.iter().copied().filter(is_async));
        // Code for any strides has no registers to spare for copies that are under way meanwhile.
        if cx.facts.has_small_extents && dots.iter().all(can_overlap) { dots } else { Vec::new() }
    }

    fn start_first_copies(&mut self, pipeline: &mut Pipeline<'a>, span: &Span) -> Written {
        // The tile IR leaves these buffers for a producer to guard, and this function has none.
        if self.cx.scheduled.gpu.warp_specialize {
            self.barrier();
        }
        self.count(
            "stage",
            (pipeline.ahead.into(), 1, pipeline.ahead),
            Unroll::No,
            |this, stage| {
                let slot = pipeline.ring.as_ref().map_or(stage.clone(), |ring| {
                    (&ring.slot + stage.cast(DType::U32)) % ring.slots
                });
                let at = this.ahead(span.var, &span.lo, stage, &span.hi);
                this.copy(pipeline, span, at, &Ahead { slot: &slot, may_defer: false })
            },
        )
    }

    /// Opens the iteration that starts at `at`.
    pub fn copy_ahead(&mut self, pipeline: &mut Pipeline<'a>, span: &Span, at: &Expr) -> Written {
        let (cx, waits_first) = (self.cx, pipeline.overlapped.is_empty());
        self.enter(pipeline.node);
        if cx.producer.is_none() {
            if waits_first {
                self.wait_for_threads(pipeline)
            } else {
                self.barrier()
            }
            let free = self.constant(
                &format!("{}_free_slot", cx.kernel.loop_name(span.var)),
                pipeline.slot_after(pipeline.ahead),
            );
            let at = self.ahead(span.var, at, pipeline.ahead, &span.hi);
            self.copy(pipeline, span, at, &Ahead { slot: &free, may_defer: waits_first })?;
            let by_threads =
                |&node: &NodeId| matches!(cx.op(node), Op::Stage { .. }) && !cx.is_tma(node);
            if !waits_first && pipeline.copies.nodes.iter().any(by_threads) {
                self.wait_for_threads(pipeline);
            }
        }
        pipeline.ring.iter().for_each(|ring| self.wait_until_full(ring));
        Ok(())
    }

    /// Waits until every thread's copies for this iteration have landed.
    fn wait_for_threads(&mut self, pipeline: &Pipeline<'a>) {
        if pipeline.is_async {
            self.run(Instruction::WaitCopies(pipeline.in_flight), []);
        }
        if pipeline.copies.nodes.iter().any(|&node| self.feeds_warpgroups(node)) {
            self.run(Instruction::ProxyFence, []);
        }
        self.barrier();
    }

    /// Starts the copies of the iteration that starts at `at`, if the loop gets that far.
    fn copy(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        span: &Span,
        at: Expr,
        ahead: &Ahead<'_>,
    ) -> Written {
        let cx = self.cx;
        let at = self.constant_var(&format!("{}_ahead", cx.kernel.loop_name(span.var)), at);
        let is_reached = Expr::from(&at).below(&span.hi);
        let if_reached = |then| Kind::If {
            condition: is_reached.clone(),
            then,
            otherwise: Vec::new(),
            is_rare: false,
        };
        let mut declarations = Vec::new();
        let (copies, result) = self.capture(|this| {
            this.bind(span.var, &at, &span.hi);
            let (by_tma, others): (Vec<_>, Vec<_>) =
                pipeline.copies.nodes.iter().partition(|&&node| cx.is_tma(node));
            for node in others {
                if !matches!(cx.op(node), Op::Stage { .. }) {
                    (pipeline.write_node)(this, node)?;
                    continue;
                }
                this.enter(node);
                match this.stage(node, Some(ahead))? {
                    Copy::Done => {}
                    Copy::Async => pipeline.is_async = true,
                    Copy::Deferred { declaration, store } => {
                        declarations.push(declaration);
                        pipeline.deferred.push(if_reached(store));
                    }
                }
            }
            pipeline.ring.iter().try_for_each(|ring| {
                this.when(this.is_elected(0), |this| this.fetch(&by_tma, ring, ahead.slot))
            })
        });
        declarations.into_iter().chain([if_reached(copies)]).for_each(|kind| self.push(kind));
        if pipeline.is_async {
            self.run(Instruction::CommitCopies, []);
        }
        result
    }

    /// Hands `slot` back to the producer, if there is one.
    fn release(&mut self, pipeline: &Pipeline<'a>, slot: Expr) {
        if let Some(Ring { free: Some(free), .. }) = &pipeline.ring {
            self.run(Instruction::ReleaseMbarrier, [free.offset(slot)]);
        }
    }

    /// Ends the iteration that starts at `at`.
    pub fn turn_pipeline(&mut self, pipeline: &mut Pipeline<'a>, span: &Span, at: &Expr) {
        if pipeline.copies.nodes.iter().any(|&node| self.is_tma_for_threads(node)) {
            self.run(Instruction::ProxyFence, []);
        }
        if pipeline.overlapped.is_empty() {
            self.release(pipeline, pipeline.slot.clone());
        } else {
            self.run(Instruction::WaitProducts(pipeline.overlapped.len() as u32), []);
            self.when([at.with(MapOp::Gt, &span.lo)], |this| {
                this.release(pipeline, pipeline.slot_after(pipeline.slots - 1))
            });
        }
        pipeline.deferred.drain(..).for_each(|store| self.push(store));
        match (&pipeline.ring, &pipeline.slot) {
            (Some(ring), _) => self.turn(ring),
            (None, slot) => {
                self.assign(slot, slot.equals(pipeline.slots - 1).select(&0.into(), &(slot + 1)))
            }
        }
    }

    /// Follows the loop, whose `yields` are in the arrays `carried`. One that overlaps dots has run.
    pub fn drain_pipeline(
        &mut self,
        pipeline: &Pipeline<'a>,
        yields: &[ValueId],
        carried: &[Array],
    ) {
        if !pipeline.overlapped.is_empty() {
            let kernel = self.cx.kernel;
            let is_sum = |value| {
                pipeline.overlapped.iter().any(|&dot| kernel.nodes[dot].results[0] == value)
            };
            self.wait_for_products(
                yields.iter().zip(carried).filter(|it| is_sum(*it.0)).map(|it| &it.1.var),
            );
            self.release(pipeline, pipeline.slot_after(pipeline.slots - 1));
        }
        // Only empty groups of copies remain, which a later pipeline must not count.
        if pipeline.is_async {
            self.run(Instruction::WaitCopies(0), []);
        }
    }
}

/// Makes `body` part of no node. The first copies take the place of the last iterations', which are
/// not made, so each `Stage` still runs once for each iteration.
fn disown(body: &mut [Stmt]) {
    for stmt in body {
        stmt.node = None;
        stmt.parts_mut().1.into_iter().for_each(|inner| disown(inner));
    }
}
