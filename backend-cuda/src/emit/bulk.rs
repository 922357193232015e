//! Copies by the copy engine (TMA), and the `mbarrier`s that say when a slot is full or free.
//!
//! A ring has one barrier for each slot, and two variables: the slot that is read next, and the
//! parity of its round. They last for the whole kernel, so a loop that runs again, or the next
//! loop on the same buffers, goes on where the last one stopped.

use tilewright_ir::{Access, AxisId, BufferId, Diagnostic, Expr, NodeId, Op, ValueId, WARP};
use tilewright_schedule::{Arrangement, CHUNK};

use super::expr::C;
use super::function::Emitter;
use super::registers::Point;
use super::scratch::Area;
use super::shared::SharedTile;
use crate::launch::{LONGEST_FAST_EXTENT, Parameter};
use crate::layout::{Digits, Layout};
use crate::tensor_map::BoxShape;

#[derive(Clone)]
pub struct Ring {
    pub slots: u32,
    /// The barriers that complete when a slot's copies have landed.
    full: C,
    /// With a producer, those that complete when every warp has finished with a slot.
    free: Option<C>,
    pub slot: C,
    phase: C,
}

impl Ring {
    /// A statement that waits for the current slot's copies.
    pub fn wait_until_full(&self) -> String {
        format!("tw::wait({}, {});", self.full.clone() + self.slot.clone(), self.phase)
    }

    /// A statement with which the producer waits for the current slot. In the first round it passes.
    pub fn wait_until_free(&self) -> String {
        let free = self.free.clone().expect("a producer's rings have both kinds of barrier");
        format!("tw::wait({}, {} ^ 1);", free + self.slot.clone(), self.phase)
    }

    /// A statement that hands `slot` back to the producer, if there is one.
    pub fn release(&self, slot: C) -> Option<String> {
        self.free.clone().map(|free| format!("tw::release({});", free + slot))
    }

    pub fn turn(&self) -> String {
        let Self { slots, slot, phase, .. } = self;
        match slots {
            1 => format!("{phase} ^= 1;"),
            _ => format!("if (++{slot} == {slots}) {slot} = 0, {phase} ^= 1;"),
        }
    }
}

impl Emitter<'_> {
    /// Whether `node` is a copy by the engine to memory that threads read, and not only `wgmma`. A
    /// barrier does not order those reads before the engine overwrites the tile; a fence does.
    pub(super) fn is_bulk_for_threads(&self, node: NodeId) -> bool {
        let (facts, kernel) = (self.facts, self.facts.kernel);
        let Op::Stage { buffer, .. } = kernel.nodes[node].op else { return false };
        let is_read_by_threads = |buffer| {
            let reads =
                kernel.values.ids().filter(|&it| kernel.op_of(it) == Some(&Op::Staged(buffer)));
            reads.map(|it| facts.uses[it] as usize).sum::<usize>()
                > facts.scheduled.warpgroup_reads(buffer).len()
        };
        // A lone copy fences before it starts, when another loop may have read its tensor from the
        // same place. A pipeline fences after its own reads.
        let lone = |it| (kernel.buffers[it].slots == 1).then_some(kernel.buffers[it].tensor);
        let may_share =
            |&it: &BufferId| it == buffer || lone(it).is_some_and(|of| Some(of) == lone(buffer));
        let mut sharers = kernel.buffers.ids().filter(may_share);
        facts.is_bulk(node) && sharers.any(is_read_by_threads)
    }

    /// Sets up a ring for each pipeline that uses the copy engine, and for each lone copy by it.
    pub(super) fn declare_rings(&mut self) {
        let kernel = self.facts.kernel;
        let mut shared: Vec<((Vec<NodeId>, u32), Ring)> = Vec::new();
        let mut setup = Vec::new();
        for stage in kernel.walk(&kernel.body) {
            let Op::Stage { buffer, .. } = kernel.nodes[stage].op else { continue };
            if !self.facts.is_bulk(stage) {
                continue;
            }
            let (mut around, slots) =
                (kernel.nesting().ancestors(stage), kernel.buffers[buffer].slots);
            let (owner, name) = match around[..] {
                [.., owner, _] if slots > 1 => {
                    let Op::For(looped) = &kernel.nodes[owner].op else { continue };
                    around.truncate(around.len() - 2);
                    (owner, kernel.loop_name(looped.var))
                }
                _ => {
                    around = vec![stage];
                    (stage, &*kernel.signature.params[kernel.buffers[buffer].tensor].name)
                }
            };
            // Loops that follow one another may share buffers, so they share the ring that guards them.
            let key = (around, slots);
            let known = shared.iter().find(|(of, _)| *of == key).map(|(_, ring)| ring.clone());
            let ring = known.unwrap_or_else(|| self.declare_ring(name, slots, &mut setup));
            shared.push((key, ring.clone()));
            self.rings.insert(owner, ring);
        }
        if !setup.is_empty() {
            let thread = self.local("thread");
            self.code.plain(format!("if ({thread} == 0) {{ {} }}", setup.join(" ")));
            self.code.plain("__syncthreads();");
        }
    }

    fn declare_ring(&mut self, name: &str, slots: u32, setup: &mut Vec<String>) -> Ring {
        let facts = self.facts;
        let mut barriers = |suffix: &str, arrivals: u32| {
            let request = (format!("{name}_{suffix}"), "u64".to_owned(), 8 * slots);
            let array = self.allocate(Area::Small, vec![request]).remove(0);
            setup.push(format!("tw::set_up<{slots}>({array}, {arrivals});"));
            C::atom(array)
        };
        let full = barriers("full", 1);
        let has_producer = slots > 1 && facts.producer.is_some();
        let free = has_producer.then(|| barriers("free", facts.threads / WARP));
        let mut variable = |suffix: &str| {
            let name = self.names.fresh(&format!("{name}_{suffix}"));
            self.code.plain(format!("u32 {name} = 0;"));
            C::atom(name)
        };
        let slot = if slots > 1 { variable("slot") } else { 0.into() };
        Ring { slots, full, free, slot, phase: variable("phase") }
    }

    /// A copy that no pipeline runs ahead.
    pub(super) fn stage_in_bulk(&mut self, stage: NodeId) -> Result<(), Diagnostic> {
        let (ring, kernel) = (self.rings[&stage].clone(), self.facts.kernel);
        if self.is_bulk_for_threads(stage) && !kernel.nesting().ancestors(stage).is_empty() {
            self.code.statement("tw::fence_async();");
            self.barrier();
        }
        self.elect_to_fetch(&[stage], &ring, &ring.slot)?;
        self.code.statement(format!("{} {}", ring.wait_until_full(), ring.turn()));
        Ok(())
    }

    /// Has one thread of the block [`fetch`](Self::fetch).
    pub(super) fn elect_to_fetch(
        &mut self,
        stages: &[NodeId],
        ring: &Ring,
        slot: &C,
    ) -> Result<(), Diagnostic> {
        let warp = self.local("warp");
        self.code.open(format!("if ({warp} == 0 && tw::elect())"));
        self.fetch(stages, ring, slot)?;
        self.code.close();
        Ok(())
    }

    /// Starts each of `stages` into `slot`, whose barrier then waits for their bytes.
    pub(super) fn fetch(
        &mut self,
        stages: &[NodeId],
        ring: &Ring,
        slot: &C,
    ) -> Result<(), Diagnostic> {
        let kernel = self.facts.kernel;
        let (full, expectation) = (ring.full.clone() + slot.clone(), self.code.statement(""));
        let mut bytes = 0;
        for &stage in stages {
            let op = &kernel.nodes[stage].op;
            let Op::Stage { buffer, access, .. } = op else { unreachable!("the node is a stage") };
            let (tile, map) = (self.buffers[buffer].clone(), self.tensor_map(op, *buffer, access)?);
            let layout = &tile.layout;
            bytes += layout.bytes();
            let axes = layout.order.iter().map(|&(axis, _)| (axis, Digits::default()));
            let origin = self.point(&axes.collect::<Layout>(), |_| 0.into());
            let mut corner: Vec<C> =
                access.index.iter().rev().map(|&index| self.coordinate(index, &origin)).collect();
            let mut target = SharedTile { slot: slot.clone(), ..tile.clone() }.start();
            let mut header = String::new();
            if layout.panels > 1 {
                let panel = C::atom(self.local("panel"));
                header = format!("each({panel}, {}) ", layout.panels);
                corner[0] = corner[0].clone() + panel.clone() * layout.pitch;
                target = target + panel * (layout.elements() / layout.panels);
            }
            let call = C::call("tw::fetch", [target, full.clone(), map].into_iter().chain(corner));
            self.locate(kernel.nodes[stage].pos);
            self.code.statement(format!("{header}{call};"));
        }
        *self.code.text_at(expectation) = format!("tw::expect({full}, {bytes});");
        Ok(())
    }

    /// The first element of `index`, as an `int`. One beyond every tensor stays beyond it.
    fn coordinate(&self, index: ValueId, origin: &Point) -> C {
        let first = self.element(index, origin);
        if self.facts.type_of(index) == "int" {
            return first;
        }
        let far = LONGEST_FAST_EXTENT;
        let below = C::call("tw::min<i64>", [first, C::atom(far)]);
        C::call("tw::max<i64>", [below, C::atom(-far)]).cast("int")
    }

    /// The parameter that describes the tiles of `access` to the copy engine.
    fn tensor_map(&mut self, op: &Op, buffer: BufferId, access: &Access) -> Result<C, Diagnostic> {
        let (facts, kernel, layout) =
            (self.facts, self.facts.kernel, &self.buffers[&buffer].layout);
        let name = &kernel.signature.params[access.tensor].name;
        let refusal = |reason: String| {
            let message = format!("the copy engine cannot fetch `{name}`: {reason}");
            Diagnostic::new(self.blame("tma", name), message)
                .help(format!("remove `{name}` from this step"))
        };
        let vector = facts.vector(op, layout.chunk()).filter(|(_, it)| it.width == layout.chunk());
        let Some((_, alignment)) = vector else {
            return Err(refusal(format!(
                "a row may start or end between multiples of {CHUNK} bytes"
            )));
        };
        if !access.index.iter().all(|&index| facts.inlining.is_positional(index)) {
            return Err(refusal("an index is too long an expression".to_owned()));
        }
        let mut axes = Vec::new();
        for &index in access.index.iter().rev() {
            let Some(&axis) = kernel.ty(index).axes.first() else {
                axes.push((1, None));
                continue;
            };
            let end = self.end_for_zeros(buffer, index, axis).map_err(refusal)?;
            axes.push((if axes.is_empty() { layout.pitch } else { facts.size(axis) }, end));
        }
        let is_swizzled = facts.scheduled.gpu.arrangement(access.tensor) == Arrangement::Swizzled;
        let swizzle_bytes = if is_swizzled { layout.phases * CHUNK as u32 } else { CHUNK as u32 };
        let shape = BoxShape { tensor: access.tensor, axes, swizzle_bytes };
        self.alignments.push(alignment);
        let place =
            self.tensor_maps.iter().position(|known| *known == shape).unwrap_or_else(|| {
                self.tensor_maps.push(shape);
                self.tensor_maps.len() - 1
            });
        let ty = "const __grid_constant__ tw::TensorMap";
        Ok(self.declare_as(Parameter::TensorMap(place), ty, 128, &format!("{name}_map")))
    }

    /// A dot needs zeros beyond a ragged edge of its contracted axis, and the engine gives them only
    /// beyond the tensor's. So this is where the tensor must seem to end, if anywhere.
    fn end_for_zeros(
        &self,
        buffer: BufferId,
        index: ValueId,
        axis: AxisId,
    ) -> Result<Option<Expr>, String> {
        let kernel = self.facts.kernel;
        let contracts = |op: &Op| {
            matches!(*op, Op::Dot { left, right, axis: inner, .. } if inner == axis
                && [left, right].iter().any(|&it| kernel.op_of(it) == Some(&Op::Staged(buffer))))
        };
        if !kernel.ops().any(contracts) || self.facts.is_full(axis) {
            return Ok(None);
        }
        let is_plain = kernel.op_of(index) == Some(&Op::Index(axis));
        self.facts.ragged_end(axis).filter(|_| is_plain).map(Some).ok_or_else(|| {
            let name = &kernel.axes[axis].name;
            format!(
                "a dot needs zeros past the end of a short tile of `{name}`, and that end is not known \
                 at launch"
            )
        })
    }
}
