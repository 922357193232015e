//! Copies that run ahead of their loop.
//!
//! With `s` stages, the first `s - 1` copies start before the loop. An iteration waits for its own
//! copies, passes one barrier, and starts those of `s - 1` iterations later, into the slot that the
//! previous iteration read. Where `cp.async` cannot be used, it loads them into registers then, and
//! stores them when it has computed.
//!
//! If the previous iteration's `wgmma` is still reading its slot, the free one is the slot before.
//! An iteration then starts the copies of `s - 2` iterations later first, and waits for its own
//! after that, so as many are in flight. With a producer, an iteration only waits and hands back.

use tilewright_ir::{Diagnostic, Loop, NodeId, Op, Region, ValueId};

use super::bulk::Ring;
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
    /// If the copy engine makes any of the copies.
    ring: Option<Ring>,
    /// The dots that run on into the next iteration.
    overlapped: Vec<NodeId>,
    is_async: bool,
    /// Whether `wgmma` reads what threads copy.
    needs_fence: bool,
    /// The stores that end an iteration, each with its line of Rust.
    deferred: Vec<(Option<u32>, String)>,
}

impl Pipeline<'_> {
    pub fn overlaps_dots(&self) -> bool {
        !self.overlapped.is_empty()
    }

    /// The slot that comes `count` after the current one.
    fn slot_after(&self, count: u32) -> C {
        let (slot, behind) = (&self.slot, C::from(self.slots - count));
        match count {
            0 => slot.clone(),
            _ => slot
                .binary("<", &behind)
                .choose(&(slot.clone() + count), &slot.binary("-", &behind)),
        }
    }

    fn release(&self, slot: C) -> Option<String> {
        self.ring.as_ref()?.release(slot)
    }

    fn release_previous(&self) -> Option<String> {
        self.release(self.slot_after(self.slots - 1))
    }
}

impl<'a> Emitter<'a> {
    /// Starts the first copies of the loop at `node`, if it is pipelined.
    pub(super) fn fill_pipeline(
        &mut self,
        node: NodeId,
        counter: &Counter,
        looped: &Loop,
    ) -> Result<Option<Pipeline<'a>>, Diagnostic> {
        let kernel = self.facts.kernel;
        let Some(&Op::Pipelined { ahead, in_flight, ref copies }) =
            looped.body.nodes.first().map(|&it| &kernel.nodes[it].op)
        else {
            return Ok(None);
        };
        let (ring, buffers) = (self.rings.get(&node).cloned(), kernel.filled_buffers(copies));
        let slots = buffers.iter().map(|&it| kernel.buffers[it].slots).min().unwrap_or(1);
        let name = kernel.loop_name(counter.var);
        let slot = match &ring {
            Some(ring) => ring.slot.clone(),
            None => C::atom(self.names.fresh(&format!("{name}_slot"))),
        };
        let overlapped = self.overlapped_dots(looped, &copies.nodes);
        self.overlapped.extend(&overlapped);
        if !overlapped.is_empty() {
            self.notes.push(format!("Each dot over `{name}` runs on while the next is issued."));
        }
        let mut pipeline = Pipeline {
            slots,
            ahead: ahead - u32::from(!overlapped.is_empty()),
            in_flight,
            copies,
            slot,
            ring,
            overlapped,
            is_async: false,
            needs_fence: copies.nodes.iter().any(|&it| self.feeds_warpgroups(it)),
            deferred: Vec::new(),
        };
        if self.facts.producer.is_none() && pipeline.ahead > 0 {
            // The IR leaves these buffers for a producer to guard, and this entry has none.
            if self.facts.scheduled.gpu.warp_specialize {
                self.barrier();
            }
            self.start_first_copies(&mut pipeline, counter)?;
        }
        if pipeline.ring.is_none() {
            self.code.plain(format!("int {} = 0;", pipeline.slot));
        }
        for buffer in buffers {
            let tile = self.buffers.get_mut(&buffer).expect("buffers are declared first");
            tile.slot = pipeline.slot.clone();
        }
        Ok(Some(pipeline))
    }

    fn start_first_copies(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        counter: &Counter,
    ) -> Result<(), Diagnostic> {
        let (stage, ahead) = (C::atom(self.local("stage")), pipeline.ahead);
        let header =
            format!("_Pragma(\"unroll 1\") for (int {stage} = 0; {stage} < {ahead}; ++{stage})");
        let slot = match &pipeline.ring {
            Some(ring) => (ring.slot.clone() + stage.clone()) % ring.slots,
            None => stage.clone(),
        };
        self.repeated(&header, |this| {
            let at = this.ahead(counter.var, counter.lo.clone(), stage, &counter.hi);
            this.copy(pipeline, counter, at, &Ahead { slot: &slot, may_defer: false })
        })
    }

    /// Opens the iteration that starts at `at`.
    pub(super) fn copy_ahead(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        counter: &Counter,
        at: &C,
    ) -> Result<(), Diagnostic> {
        if self.facts.producer.is_none() {
            let waits_first = !pipeline.overlaps_dots();
            if waits_first {
                self.wait_for_threads(pipeline);
            } else {
                self.barrier();
            }
            let free = pipeline.slot_after(pipeline.ahead);
            let free = self.constant("int", &format!("{at}_free_slot"), free);
            let at = self.ahead(counter.var, at.clone(), pipeline.ahead.into(), &counter.hi);
            self.copy(pipeline, counter, at, &Ahead { slot: &free, may_defer: waits_first })?;
            let by_threads = |&node: &NodeId| {
                matches!(self.facts.kernel.nodes[node].op, Op::Stage { .. })
                    && !self.facts.is_bulk(node)
            };
            if !waits_first && pipeline.copies.nodes.iter().any(by_threads) {
                self.wait_for_threads(pipeline);
            }
        }
        if let Some(ring) = &pipeline.ring {
            self.code.statement(ring.wait_until_full());
        }
        Ok(())
    }

    /// Waits until every thread's copies for this iteration have landed.
    fn wait_for_threads(&mut self, pipeline: &Pipeline<'a>) {
        if pipeline.is_async {
            self.code.statement(format!("tw::wait_for_copies<{}>();", pipeline.in_flight));
        }
        if pipeline.needs_fence {
            self.code.statement("tw::fence_async();");
        }
        self.barrier();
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
            let (in_bulk, others): (Vec<_>, Vec<_>) =
                pipeline.copies.nodes.iter().partition(|&&node| this.facts.is_bulk(node));
            for node in others {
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
            pipeline
                .ring
                .iter()
                .try_for_each(|ring| this.elect_to_fetch(&in_bulk, ring, ahead.slot))
        })?;
        self.code.close();
        self.code.rust_line = line;
        if pipeline.is_async {
            self.code.statement("tw::commit_copies();");
        }
        Ok(())
    }

    /// Ends the iteration that starts at `at`.
    pub(super) fn turn_pipeline(&mut self, pipeline: &Pipeline<'a>, counter: &Counter, at: &C) {
        if pipeline.copies.nodes.iter().any(|&node| self.is_bulk_for_threads(node)) {
            self.code.statement("tw::fence_async();");
        }
        if pipeline.overlaps_dots() {
            let running = pipeline.overlapped.len();
            self.code.statement(format!("tw::wait_for_products<{running}>();"));
            if let Some(release) = pipeline.release_previous() {
                self.code.statement(format!("if ({}) {release}", at.binary(">", &counter.lo)));
            }
        } else {
            self.code.statement(pipeline.release(pipeline.slot.clone()).unwrap_or_default());
        }
        for (line, store) in &pipeline.deferred {
            self.code.rust_line = *line;
            self.code.statement(store);
        }
        let (slot, last) = (&pipeline.slot, pipeline.slots - 1);
        self.code.plain(match &pipeline.ring {
            Some(ring) => ring.turn(),
            None => format!("{slot} = {slot} == {last} ? 0 : {slot} + 1;"),
        });
    }

    /// Follows the loop, whose variables are the arrays `carried`. One that overlaps dots has run.
    pub(super) fn drain_pipeline(&mut self, pipeline: &Pipeline<'a>, carried: &[(ValueId, &str)]) {
        let kernel = self.facts.kernel;
        if pipeline.overlaps_dots() {
            let is_sum =
                |value| pipeline.overlapped.iter().any(|&it| kernel.nodes[it].results[0] == value);
            self.wait_for_products(carried.iter().filter(|it| is_sum(it.0)).map(|it| it.1));
            self.code.statement(pipeline.release_previous().unwrap_or_default());
        }
        // Only empty groups of copies remain, which a later pipeline must not count.
        if pipeline.is_async {
            self.code.plain("tw::wait_for_copies<0>();");
        }
    }
}
