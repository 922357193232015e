//! Copies that run ahead of their loop.
//!
//! With `s` stages, the first `s - 1` copies start before the loop. An iteration waits for its own
//! copies, passes one barrier, and starts those of `s - 1` iterations later, into the slot that the
//! previous iteration read. Where `cp.async` cannot be used, it loads them into registers then, and
//! stores them when it has computed.

use tilewright_ir::{Diagnostic, Op, Region};

use super::control::Counter;
use super::expr::C;
use super::function::Emitter;
use super::global::{Ahead, Copy};

pub struct Pipeline<'a> {
    slots: u32,
    ahead: u32,
    in_flight: u32,
    copies: &'a Region,
    /// The variable that holds the slot which this iteration reads.
    slot: C,
    is_async: bool,
    /// The stores that end an iteration, each with its line of Rust.
    deferred: Vec<(Option<u32>, String)>,
}

impl<'a> Emitter<'a> {
    /// Starts the first copies of a loop with this `body`, if it is pipelined.
    pub(super) fn fill_pipeline(
        &mut self,
        counter: &Counter,
        body: &Region,
    ) -> Result<Option<Pipeline<'a>>, Diagnostic> {
        let kernel = self.facts.kernel;
        let Some(&Op::Pipelined { ahead, in_flight, ref copies }) =
            body.nodes.first().map(|&it| &kernel.nodes[it].op)
        else {
            return Ok(None);
        };
        let slot = C::atom(self.names.fresh(&format!("{}_slot", kernel.loop_name(counter.var))));
        let rings = kernel.filled_buffers(copies).into_iter().map(|it| kernel.buffers[it].slots);
        let (slots, deferred) = (rings.min().unwrap_or(1), Vec::new());
        let mut pipeline =
            Pipeline { slots, ahead, in_flight, copies, slot, is_async: false, deferred };
        let stage = C::atom(self.local("stage"));
        let header =
            format!("_Pragma(\"unroll 1\") for (int {stage} = 0; {stage} < {ahead}; ++{stage})");
        self.repeated(&header, |this| {
            let at = this.ahead(counter.var, counter.lo.clone(), stage.clone(), &counter.hi);
            this.copy(&mut pipeline, counter, at, &Ahead { slot: &stage, may_defer: false })
        })?;
        self.code.plain(format!("int {} = 0;", pipeline.slot));
        for &node in &copies.nodes {
            let Op::Stage { buffer, .. } = &kernel.nodes[node].op else { continue };
            let tile = self.buffers.get_mut(buffer).expect("buffers are declared first");
            tile.base = pipeline.slot.clone() * tile.layout.elements();
        }
        Ok(Some(pipeline))
    }

    /// Opens the iteration that starts at `at`.
    pub(super) fn copy_ahead(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        counter: &Counter,
        at: &C,
    ) -> Result<(), Diagnostic> {
        let (slot, ahead) = (pipeline.slot.clone(), pipeline.ahead);
        if pipeline.is_async {
            self.code.statement(format!("tw::wait_for_copies<{}>();", pipeline.in_flight));
        }
        self.barrier();
        let behind = C::from(pipeline.slots.saturating_sub(ahead));
        let free = slot.binary("<", &behind);
        let free = free.choose(&slot.binary("+", &ahead.into()), &slot.binary("-", &behind));
        let free = self.constant("int", &format!("{at}_free_slot"), free);
        let at = self.ahead(counter.var, at.clone(), ahead.into(), &counter.hi);
        self.copy(pipeline, counter, at, &Ahead { slot: &free, may_defer: true })
    }

    /// Starts the copies of the iteration that starts at `at`, if the loop gets that far.
    fn copy(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        counter: &Counter,
        at: C,
        ahead: &Ahead<'_>,
    ) -> Result<(), Diagnostic> {
        let (kernel, var, line) = (self.facts.kernel, counter.var, self.code.rust_line);
        let at =
            self.constant(self.counter_type(var), &format!("{}_ahead", kernel.loop_name(var)), at);
        let declarations = self.code.plain("");
        let is_reached = format!("if ({})", at.binary("<", &counter.hi));
        self.code.open(&is_reached);
        self.conditionally(|this| {
            this.bind(var, at.clone(), &counter.hi);
            for &node in &pipeline.copies.nodes {
                if !matches!(kernel.nodes[node].op, Op::Stage { .. }) {
                    this.nodes(&[node])?;
                    continue;
                }
                this.locate(kernel.nodes[node].pos);
                match this.stage(node, Some(ahead))? {
                    Copy::Done => {}
                    Copy::Async => pipeline.is_async = true,
                    Copy::Deferred { declaration, store } => {
                        let text = this.code.text_at(declarations);
                        *text = format!("{text} {declaration}").trim_start().to_owned();
                        pipeline
                            .deferred
                            .push((this.code.rust_line, format!("{is_reached} {{ {store} }}")));
                    }
                }
            }
            Ok::<(), Diagnostic>(())
        })?;
        self.code.close();
        self.code.rust_line = line;
        if pipeline.is_async {
            self.code.statement("tw::commit_copies();");
        }
        Ok(())
    }

    /// Ends an iteration.
    pub(super) fn turn_pipeline(&mut self, pipeline: &Pipeline<'a>) {
        for (line, store) in &pipeline.deferred {
            self.code.rust_line = *line;
            self.code.statement(store);
        }
        let (slot, last) = (&pipeline.slot, pipeline.slots - 1);
        self.code.plain(format!("{slot} = {slot} == {last} ? 0 : {slot} + 1;"));
    }

    /// After the loop only empty groups of copies remain, which a later pipeline must not count.
    pub(super) fn drain_pipeline(&mut self, pipeline: &Pipeline<'a>) {
        if pipeline.is_async {
            self.code.plain("tw::wait_for_copies<0>();");
        }
    }
}
