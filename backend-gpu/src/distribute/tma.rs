//! Copies by the TMA, and the `mbarrier`s that say when a slot is full or free.

use std::collections::HashMap;

use tilewright_ir::{AxisId, BufferId, DType, Diagnostic, MapOp, NodeId, Op, Region, ValueId};
use tilewright_schedule::{Arrangement, CHUNK};

use super::builder::{Builder, Written};
use super::tile::{Ring, SharedTile};
use crate::assumptions::{BoxAxis, BoxShape};
use crate::facts::LONGEST_SMALL_EXTENT;
use crate::ir::{self, Area, Builtin, Counter, Expr, Form, Instruction, Parameter, Type};
use crate::layout::{Digits, Layout};

impl Builder<'_> {
    /// Sets up a ring for each pipeline that uses the TMA, and for each lone copy by it.
    pub fn declare_rings(&mut self) {
        let mut barriers = Vec::new();
        self.declare_rings_in(&self.cx.kernel.body, &mut barriers);
        if barriers.is_empty() {
            return;
        }
        self.when([self.is_first_thread()], |this| {
            for (start, slots, arrivals) in barriers {
                let slot = Counter::new("slot", slots);
                let barrier = start.offset(&slot);
                this.each(&[slot], |this| this.run(Instruction::InitMbarrier(arrivals), [barrier]));
            }
            this.run(Instruction::ProxyFence, []);
        });
        self.run(
            Instruction::Barrier { threads: self.function.threads, before_writing: Vec::new() },
            [],
        );
    }

    /// Adds to `barriers` the start of each new array of them, its length and its arrivals.
    fn declare_rings_in(&mut self, region: &Region, barriers: &mut Vec<(Expr, u32, u32)>) {
        let (cx, kernel) = (self.cx, self.cx.kernel);
        // Loops that follow one another may share buffers, so they share the ring that guards them.
        let mut by_slots = HashMap::new();
        for &node in &region.nodes {
            match cx.op(node) {
                Op::Stage { access, .. } if cx.is_tma(node) => {
                    let ring = self.declare_ring(
                        &kernel.signature.params[access.tensor].name,
                        1,
                        barriers,
                    );
                    self.memory.rings.insert(node, ring);
                }
                Op::For(looped) => {
                    if let Some(Op::Pipelined { copies, .. }) =
                        looped.body.nodes.first().map(|&it| cx.op(it))
                        && let Some(&stage) = copies.nodes.iter().find(|&&it| cx.is_tma(it))
                        && let Op::Stage { buffer, .. } = *cx.op(stage)
                    {
                        let (name, slots) =
                            (kernel.loop_name(looped.var), kernel.buffers[buffer].slots);
                        let ring = by_slots
                            .entry(slots)
                            .or_insert_with(|| self.declare_ring(name, slots, barriers));
                        self.memory.rings.insert(node, ring.clone());
                    }
                    self.declare_rings_in(&looped.body, barriers);
                }
                Op::If { then, otherwise, .. } => [then, otherwise]
                    .into_iter()
                    .for_each(|arm| self.declare_rings_in(arm, barriers)),
                _ => {}
            }
        }
    }

    fn declare_ring(
        &mut self,
        name: &str,
        slots: u32,
        barriers: &mut Vec<(Expr, u32, u32)>,
    ) -> Ring {
        let cx = self.cx;
        let mut array = |suffix: &str, arrivals: u32| {
            let start =
                self.allocate(Area::Small, (format!("{name}_{suffix}"), DType::U64, slots.into()));
            barriers.push((start.clone(), slots, arrivals));
            start
        };
        let full = array("full", 1);
        let free = (slots > 1 && cx.producer.is_some())
            .then(|| array("free", cx.threads / cx.gpu.subgroup));
        let mut variable =
            |suffix: &str| self.variable(&format!("{name}_{suffix}"), Expr::zero(DType::U32));
        let slot = if slots > 1 { variable("slot") } else { 0.into() };
        Ring { slots, full, free, slot, phase: variable("phase") }
    }

    /// Waits for the copies into the ring's current slot.
    pub fn wait_until_full(&mut self, ring: &Ring) {
        self.run(Instruction::WaitMbarrier, [ring.full.offset(&ring.slot), ring.phase.clone()]);
    }

    /// Goes on to the ring's next slot.
    pub fn turn(&mut self, Ring { slots, slot, phase, .. }: &Ring) {
        if *slots == 1 {
            return self.assign(phase, phase.with(MapOp::Xor, 1));
        }
        self.assign(slot, slot + 1);
        self.when([slot.equals(*slots)], |this| {
            this.assign(slot, Expr::zero(DType::U32));
            this.assign(phase, phase.with(MapOp::Xor, 1));
        });
    }

    /// Whether `node` is a copy by the TMA to memory that threads read, and not only a warpgroup's
    /// product. A barrier does not order those reads before the TMA overwrites the tile; a fence does.
    pub fn is_tma_for_threads(&self, node: NodeId) -> bool {
        let (kernel, &Op::Stage { buffer, .. }) = (self.cx.kernel, self.cx.op(node)) else {
            return false;
        };
        let is_read_by_threads =
            |buffer| matches!(self.reads_of(buffer), (all, by_warpgroups) if all > by_warpgroups);
        // A lone copy fences before it starts, when another loop may have read its tensor from the
        // same place. A pipeline fences after its own reads.
        let is_lone_twin = |&other: &BufferId| {
            kernel.buffers[other].slots == 1
                && kernel.buffers[other].tensor == kernel.buffers[buffer].tensor
        };
        self.cx.is_tma(node)
            && (is_read_by_threads(buffer)
                || (is_lone_twin(&buffer)
                    && kernel.buffers.ids().filter(is_lone_twin).any(is_read_by_threads)))
    }

    /// A copy that no pipeline runs ahead. It `may_repeat` if it lies within a loop or a branch.
    pub fn stage_by_tma(&mut self, stage: NodeId, may_repeat: bool) -> Written {
        let ring = self.memory.rings[&stage].clone();
        if may_repeat && self.is_tma_for_threads(stage) {
            self.run(Instruction::ProxyFence, []);
            self.barrier();
        }
        self.when(self.is_elected(0), |this| this.fetch(&[stage], &ring, &ring.slot))?;
        self.wait_until_full(&ring);
        self.turn(&ring);
        Ok(())
    }

    /// The conditions that hold in one thread of the subgroup with this number.
    pub fn is_elected(&self, subgroup: u32) -> [Expr; 2] {
        [
            self.subgroup().equals(subgroup),
            Expr::new(ir::Op::Builtin(Builtin::Elected), [], DType::Bool),
        ]
    }

    /// Starts each of `stages` into `slot`, whose barrier then waits for their bytes.
    pub fn fetch(&mut self, stages: &[NodeId], ring: &Ring, slot: &Expr) -> Written {
        let (cx, full) = (self.cx, ring.full.offset(slot));
        let buffer_of = |stage| {
            if let Op::Stage { buffer, .. } = *cx.op(stage) {
                buffer
            } else {
                unreachable!("it is a stage")
            }
        };
        let bytes =
            stages.iter().map(|&stage| self.memory.buffers[&buffer_of(stage)].layout.bytes()).sum();
        self.run(Instruction::ExpectBytes(bytes), [full.clone()]);
        for &stage in stages {
            self.enter(stage);
            let tile =
                SharedTile { slot: slot.clone(), ..self.memory.buffers[&buffer_of(stage)].clone() };
            let (layout, map) = (&tile.layout, self.tensor_map(stage, buffer_of(stage))?);
            let axes = layout.order.iter().map(|&(axis, _)| (axis, Digits::default()));
            let origin = self.point(&axes.collect::<Layout>(), |_| 0.into());
            let firsts =
                self.access(stage).index.iter().rev().map(|&index| self.element(index, &origin));
            let (mut corner, panel) =
                (Vec::from_iter(firsts.map(coordinate)), Counter::new("panel", layout.panels));
            corner[0] = &corner[0] + Expr::from(&panel) * layout.pitch;
            let target =
                tile.start().offset(Expr::from(&panel) * (layout.elements() / layout.panels));
            let operands = [vec![target, full.clone(), map], corner].concat();
            self.each(&[panel], |this| this.run(Instruction::CopyTensor, operands));
        }
        Ok(())
    }

    /// The parameter that describes the tiles of `stage` to the TMA.
    fn tensor_map(&mut self, stage: NodeId, buffer: BufferId) -> Written<Expr> {
        let (cx, kernel, access) = (self.cx, self.cx.kernel, self.access(stage));
        let (param, layout) =
            (&kernel.signature.params[access.tensor], &self.memory.buffers[&buffer].layout);
        let refusal = |reason: String| {
            let (name, message) =
                (&param.name, format!("the copy engine cannot fetch `{}`: {reason}", param.name));
            Diagnostic::new(self.blame("tma", name), message)
                .help(format!("remove `{name}` from this step"))
        };
        let vector =
            cx.vector(cx.op(stage), layout.chunk()).filter(|(_, it)| it.width == layout.chunk());
        let Some((_, alignment)) = vector else {
            return Err(refusal(format!(
                "a row may start or end between multiples of {CHUNK} bytes"
            )));
        };
        if !access.index.iter().all(|&index| cx.inlining.is_positional(index)) {
            return Err(refusal("an index is too long an expression".to_owned()));
        }
        let mut axes = Vec::new();
        for (axis, &index) in cx
            .facts
            .of(access.tensor)
            .order(access.index.len())
            .rev()
            .zip(access.index.iter().rev())
        {
            let Some(&along) = kernel.ty(index).axes.first() else {
                axes.push(BoxAxis { axis, size: 1, end: None });
                continue;
            };
            let end = self.end_for_zeros(buffer, index, along).map_err(refusal)?;
            axes.push(BoxAxis {
                axis,
                size: if axes.is_empty() { layout.pitch } else { cx.size(along) },
                end,
            });
        }
        let is_swizzled = cx.scheduled.gpu.arrangement(access.tensor) == Arrangement::Swizzled;
        let swizzle_bytes = CHUNK as u32 * if is_swizzled { layout.phases } else { 1 };
        let shape = BoxShape { tensor: access.tensor, axes, swizzle_bytes };
        self.function.assumptions.require(alignment);
        let maps = &mut self.function.assumptions.tensor_maps;
        let place = maps.iter().position(|known| *known == shape).unwrap_or(maps.len());
        maps.extend((place == maps.len()).then_some(shape));
        let ty = Type { dtype: param.dtype, form: Form::TensorMap };
        Ok(self.declare_parameter(
            Parameter::TensorMap(place),
            &format!("{}_map", param.name),
            ty,
            false,
        ))
    }

    /// A dot needs zeros beyond a ragged edge of its contracted axis, and the TMA gives them only
    /// beyond the tensor's. So this is where the tensor must seem to end, if anywhere.
    fn end_for_zeros(
        &self,
        buffer: BufferId,
        index: ValueId,
        axis: AxisId,
    ) -> Result<Option<tilewright_ir::Expr>, String> {
        let (cx, kernel) = (self.cx, self.cx.kernel);
        let mut users = cx.staged[buffer].iter().flat_map(|&value| &cx.users[value]);
        if !users.any(|&user| matches!(*cx.op(user), Op::Dot { axis: inner, .. } if inner == axis))
            || cx.is_full(axis)
        {
            return Ok(None);
        }
        let is_plain = kernel.op_of(index) == Some(&Op::Index(axis));
        cx.ragged_end(axis).filter(|_| is_plain).map(Some).ok_or_else(|| {
            let name = &kernel.axes[axis].name;
            format!("a dot needs zeros past the end of a short tile of `{name}`, and that end is not known at launch")
        })
    }
}

/// An index as an `i32`. One beyond every tensor stays beyond it.
fn coordinate(index: Expr) -> Expr {
    if index.dtype() == DType::I32 {
        return index;
    }
    let far = |sign: i64| Expr::int(sign * LONGEST_SMALL_EXTENT, DType::I64);
    index.with(MapOp::Min, far(1)).with(MapOp::Max, far(-1)).cast(DType::I32)
}
