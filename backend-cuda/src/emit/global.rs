//! Loads, stores, scatters and copies to staging buffers.

use tilewright_ir::{Access, DType, Diagnostic, LoopVar, Node, NodeId, Op, ValueId, WriteMode};

use super::expr::{C, guard};
use super::function::Emitter;
use super::registers::{Offset, Point, Runs, dimensions};
use super::scalar::{c_type, zero};
use super::shared::{SharedTile, Step};
use super::tally::Note;
use crate::Path;
use crate::analysis::DotMethod;
use crate::launch::Parameter;
use crate::layout::{Digit, Layout};

/// How a pipeline wants a copy made.
pub struct Ahead<'a> {
    /// The slot to fill.
    pub slot: &'a C,
    /// Whether a copy through registers may leave its second half for later.
    pub may_defer: bool,
}

/// What is left to do of a copy.
pub enum Copy {
    Done,
    /// It must be committed and awaited.
    Async,
    /// Its registers must be declared earlier, and stored later.
    Deferred {
        declaration: String,
        store: String,
    },
}

fn access_of(op: &Op) -> &Access {
    op.access().expect("the operation is an access")
}

impl Emitter<'_> {
    fn element_type(&self, op: &Op) -> DType {
        self.facts.kernel.signature.params[access_of(op).tensor].dtype
    }

    /// For each index of `access` at `point`: its stride, the part that is the same throughout the
    /// tile, and the rest.
    fn index_parts(&self, access: &Access, point: &Point) -> Vec<(C, C, Offset)> {
        let (kernel, is_fast) = (self.facts.kernel, self.facts.path == Path::Fast);
        let parts = |(place, &index): (usize, &ValueId)| {
            let is_cut = is_fast && self.facts.type_of(index) != "int";
            let cut = |position: C| if is_cut { position.cast("int") } else { position };
            let stride = match is_fast && place + 1 == access.index.len() {
                true => C::from(1),
                false => self.parameter(Parameter::Stride(access.tensor, place)),
            };
            match kernel.op_of(index) {
                Some(Op::Index(axis)) => {
                    (stride, cut(self.covered(*axis).start.clone()), point.parts(*axis))
                }
                _ if kernel.ty(index).is_scalar() => {
                    (stride, cut(self.scalar(index)), Offset::common(0.into()))
                }
                _ => (stride, 0.into(), Offset::common(cut(self.element(index, point)))),
            }
        };
        access.index.iter().enumerate().map(parts).collect()
    }

    /// The element of the tensor that `access` names at `point`. What is the same for all of a
    /// thread's elements moves the pointer, so that the subscripts are few and do not change.
    fn tensor_element(&self, access: &Access, point: &Point) -> C {
        let (mut first, mut rest) = (C::from(0), C::from(0));
        for (stride, start, Offset { mine, common }) in self.index_parts(access, point) {
            (first, rest) = (first + (start + mine) * stride.clone(), rest + common * stride);
        }
        (self.parameter(Parameter::Argument(access.tensor)) + first).index(&rest)
    }

    /// Its address, for a copy in a main loop. The thread's own part stays in a register, and each
    /// further row of a box costs one instruction.
    fn copy_source(&self, access: &Access, point: &Point) -> C {
        let kernel = self.facts.kernel;
        let is_plain = |&index: &ValueId| {
            kernel.ty(index).is_scalar() || matches!(kernel.op_of(index), Some(Op::Index(_)))
        };
        if self.facts.path == Path::General || !access.index.iter().all(is_plain) {
            return self.tensor_element(access, point).prefix("&");
        }
        let parts = self.index_parts(access, point);
        let sum = |part: fn(&C, &Offset) -> C| {
            let terms =
                parts.iter().map(|(stride, start, offset)| part(start, offset) * stride.clone());
            terms.fold(C::from(0), |sum, term| sum + term)
        };
        let first =
            sum(|start, _| start.clone()) + C::call("tw::keep", [sum(|_, it| it.mine.clone())]);
        let first = self.parameter(Parameter::Argument(access.tensor)) + first;
        parts.into_iter().fold(first, |address, (stride, _, Offset { common, .. })| {
            match stride == 1.into() || common == 0.into() {
                true => address + common,
                false => C::call("tw::step", [address, common, stride]),
            }
        })
    }

    /// The conditions under which an index that nothing proved is in bounds.
    fn is_in_bounds(&self, op: &Op, point: &Point) -> Vec<C> {
        let access = match op {
            Op::Load { access, fill: Some(_) } | Op::Stage { access, fill: Some(_), .. } => access,
            Op::Write { access, mode, .. } if *mode != WriteMode::Store => access,
            _ => return Vec::new(),
        };
        let within = |(axis, &index)| {
            let is_small = self.facts.path == Path::Fast && self.facts.type_of(index) == "int";
            let ty = if is_small { "u32" } else { "u64" };
            let len = self.parameter(Parameter::Length(access.tensor, axis));
            self.element(index, point).cast(ty).binary("<", &len.cast(ty))
        };
        access.index.iter().enumerate().map(within).collect()
    }

    /// Prepares the index of `op`, and gives the widest runs, up to `most`, that `layout` allows.
    fn tensor_runs(&mut self, op: &Op, layout: &Layout, most: u32) -> Runs {
        let access = access_of(op);
        access.index.iter().for_each(|&index| self.prepare(index, layout));
        let run = self.facts.kernel.contiguous_axis(access).map_or(1, |axis| layout.of(axis).run());
        let vector = self.facts.vector(op, run.min(most));
        let along = vector.as_ref().map(|(axis, alignment)| (*axis, alignment.width));
        self.even_lengths.extend(along);
        self.alignments.extend(vector.map(|(_, alignment)| alignment));
        self.runs(layout, along)
    }

    /// Refuses runs that are narrower than `vectorize` asked for.
    fn check_width(&self, op: &Op, runs: &Runs) -> Result<(), Diagnostic> {
        let (scheduled, access) = (self.facts.scheduled, access_of(op));
        let is_tile = runs.first.layout.axes().next().is_some();
        let Some(width) =
            self.facts.pinned_width(access.tensor).filter(|&it| is_tile && it > runs.width)
        else {
            return Ok(());
        };
        let name = &scheduled.kernel.signature.params[access.tensor].name;
        let message = format!(
            "`{name}` cannot move {width} elements at a time: a tile of it may start or end between \
             multiples of {width}"
        );
        Err(Diagnostic::new(self.blame("vectorize", name), message)
            .help(format!("choose fewer bytes, or remove `{name}` from this step")))
    }

    /// Where `step` names `tensor`.
    pub(super) fn blame(&self, step: &str, tensor: &str) -> tilewright_ir::Pos {
        let calls = self.facts.scheduled.steps.iter().filter(|call| call.name == step);
        calls
            .flat_map(|call| &call.args)
            .find(|arg| arg.name == tensor)
            .map(|arg| arg.pos)
            .unwrap_or_default()
    }

    /// The first run of `runs`, with zeros beyond the tile's edges and the fill beyond the tensor's.
    fn loaded_run(&self, op: &Op, runs: &Runs) -> C {
        let (dtype, point) = (self.element_type(op), &runs.first);
        let splat = |value: C| match runs.width {
            1 => value,
            width => C::call(format!("tw::splat<{}, {width}>", c_type(dtype)), [value]),
        };
        let mut run = runs.read(&self.tensor_element(access_of(op), point));
        let mut conditions = self.is_within_edges(point);
        match self.nonzero_fill(op).zip(C::all(self.is_in_bounds(op, point))) {
            Some((fill, in_bounds)) => run = in_bounds.choose(&run, &splat(fill)),
            None => conditions.extend(self.is_in_bounds(op, point)),
        }
        C::all(conditions).map_or(run.clone(), |inside| inside.choose(&run, &splat(zero(dtype))))
    }

    fn nonzero_fill(&self, op: &Op) -> Option<C> {
        let (Op::Load { fill, .. } | Op::Stage { fill, .. }) = op else { return None };
        fill.filter(|&fill| !self.facts.kernel.is_zero(fill)).map(|fill| self.scalar(fill))
    }

    /// Declares an array like `wanted`, and loads into it. Gives its name, and how it was filled.
    pub fn read_tensor(
        &mut self,
        op: &Op,
        layout: &Layout,
        wanted: &str,
        step: Step<'_>,
    ) -> (String, Runs) {
        let runs = self.tensor_runs(op, layout, u32::MAX).stepped(step);
        self.tally.add(Note::Tensor(op.clone(), layout.clone(), runs.width, false));
        let (name, ty, run) =
            (self.names.fresh(wanted), c_type(self.element_type(op)), self.loaded_run(op, &runs));
        let statement = match layout.registers() {
            1 => format!("const {ty} {name} = {run};"),
            _ => {
                let copy = self.unpack(&runs, &run, &name);
                format!("{ty} {name}{}; {}{copy}", dimensions(layout), runs.header)
            }
        };
        self.code.statement(statement);
        (name, runs)
    }

    pub(super) fn load(&mut self, node: &Node) -> Result<(), Diagnostic> {
        let (kernel, value) = (self.facts.kernel, node.results[0]);
        let reads_it = |&dot: &NodeId| {
            matches!(kernel.nodes[dot].op, Op::Dot { left, right, .. } if left == value || right == value)
                && matches!(self.placement.dot(dot).method, DotMethod::RegisterTile)
        };
        if self.facts.is_read_in_place(value) && kernel.walk(&kernel.body).iter().any(reads_it) {
            return Ok(());
        }
        let kept = self.placement.of(value);
        let layout = self.facts.access_layout(&node.op, kept.clone());
        let (name, runs) = self.read_tensor(&node.op, &layout, &self.label(value), None);
        self.check_width(&node.op, &runs)?;
        self.prefetch(&node.op, &runs)?;
        self.hold_unless_unused(value, layout, name);
        self.prepare(value, &kept);
        Ok(())
    }

    /// Asks for the tile that `op` reads in the next iteration of the innermost loop that moves it.
    fn prefetch(&mut self, op: &Op, runs: &Runs) -> Result<(), Diagnostic> {
        let (kernel, access) = (self.facts.kernel, access_of(op));
        if !self.facts.scheduled.choices.prefetched.contains(&access.tensor)
            || !kernel.is_regular(access)
        {
            return Ok(());
        }
        let axes = kernel.axes_of(&access.index);
        let Some((axis, hi)) = self.scope.loops.iter().rfind(|(it, _)| axes.contains(it)).cloned()
        else {
            let name = &kernel.signature.params[access.tensor].name;
            let message = format!(
                "a block has no next tile of `{name}`: it is loaded outside any loop over its tiles, \
                 or is pipelined already"
            );
            return Err(Diagnostic::new(self.blame("prefetch", name), message).help(format!(
                "remove `{name}` from this step; a GPU overlaps its blocks by itself"
            )));
        };
        let var = LoopVar::Tiles(axis);
        let next = self.ahead(var, self.covered(axis).start.clone(), 1.into(), &hi);
        let next = self.constant(
            self.counter_type(var),
            &format!("{}_next", kernel.axes[axis].name),
            next,
        );
        self.scoped(|this| {
            this.bind(var, next.clone(), &hi);
            let point = &runs.first;
            let conditions = [
                vec![next.binary("<", &hi)],
                this.is_within_edges(point),
                this.is_in_bounds(op, point),
            ];
            let (guard, element) =
                (guard(C::all(conditions.concat())), this.tensor_element(access, point));
            this.code.statement(format!("{}{guard}tw::prefetch(&{element});", runs.header));
        });
        Ok(())
    }

    pub(super) fn store(&mut self, id: NodeId) -> Result<(), Diagnostic> {
        let op = &self.facts.kernel.nodes[id].op;
        let Op::Write { access, value, mode } = op else { unreachable!("the node is a write") };
        let kept = self.placement.of_access(id);
        let trade = self.trade_for(op, &kept);
        let (layout, source) = match &trade {
            Some(trade) => (trade.layout.clone(), kept),
            None => {
                let layout = self.facts.access_layout(op, kept);
                (layout.clone(), layout)
            }
        };
        self.prepare(*value, &source);
        let runs = self.tensor_runs(op, &layout, u32::MAX);
        self.tally.add(Note::Tensor(op.clone(), layout.clone(), runs.width, false));
        self.check_width(op, &runs)?;
        let point = &runs.first;
        let conditions = [
            self.is_first_copy(layout.threads()),
            self.is_within_edges(point),
            self.is_in_bounds(op, point),
        ];
        let (first, dtype) = (self.tensor_element(access, point), self.element_type(op));
        let is_streamed = self.facts.scheduled.choices.streamed.contains(&access.tensor);
        let held = self.point(&source, |axis| runs.element.register(axis));
        let (element, mine) = (self.element(*value, &held), guard(C::all(conditions.concat())));
        let write = |run: &C| match mode {
            WriteMode::Store if is_streamed => {
                format!("tw::stream<{}>(&{first}, {run});", c_type(dtype))
            }
            WriteMode::Store => runs.write("global", &first, run),
            _ => format!("tw::{}<{}>(&{first}, {run});", mode.name(), c_type(dtype)),
        };
        let statement = match trade {
            Some(trade) => self.pack(&runs, dtype, &element, |run| {
                format!("{} {mine}{}", trade.statement(run), write(run))
            }),
            None => format!("{mine}{}", self.pack(&runs, dtype, &element, write)),
        };
        self.code.statement(format!("{}{statement}", runs.header));
        Ok(())
    }

    /// Fills a staging buffer, with zeros beyond the tile's edges so that dots need no mask.
    pub(super) fn stage(
        &mut self,
        id: NodeId,
        ahead: Option<&Ahead<'_>>,
    ) -> Result<Copy, Diagnostic> {
        let op = &self.facts.kernel.nodes[id].op;
        let Op::Stage { buffer, access, .. } = op else { unreachable!("the node is a stage") };
        let mut tile: SharedTile = self.buffers[buffer].clone();
        ahead.iter().for_each(|ahead| tile.slot = ahead.slot.clone());
        let layout = self.facts.access_layout(op, self.placement.of_access(id));
        let row = tile.layout.row_axis();
        let is_along_rows = self.facts.kernel.contiguous_axis(access) == Some(row);
        let runs = self.tensor_runs(
            op,
            &layout,
            if is_along_rows { tile.layout.width(&layout) } else { 1 },
        );
        self.check_width(op, &runs)?;
        let point = &runs.first;
        let mine = guard(C::all([self.is_first_copy(layout.threads()), tile.has(point)].concat()));
        let (header, target) = (&runs.header, tile.at(|axis| point.parts(axis)));

        let can_be_async = self.facts.scheduled.architecture() >= 80
            && u64::from(runs.width) * tile.dtype.bytes() >= 4
            && self.nonzero_fill(op).is_none();
        self.tally.copy(id, op, &tile.layout, &layout, runs.width, ahead.is_some() && can_be_async);
        if ahead.is_some() && can_be_async {
            let inside =
                C::all([self.is_within_edges(point), self.is_in_bounds(op, point)].concat());
            let addresses = [target.prefix("&"), self.copy_source(access, point)];
            let call = C::call(
                format!("tw::copy_async<{}>", runs.width),
                addresses.into_iter().chain(inside),
            );
            self.prefetch(op, &runs)?;
            self.code.statement(format!("{header}{mine}{call};"));
            return Ok(Copy::Async);
        }

        let tensor = &self.facts.kernel.signature.params[access.tensor].name;
        let name = self.names.fresh(&format!("{tensor}_runs"));
        let in_runs = layout.with(row, [Digit::Registers(layout.of(row).registers() / runs.width)]);
        let held =
            self.moved(point, row, &(point.register(row) / runs.width)).index(&name, &in_runs);
        let declaration =
            format!("{} {name}{}{{}};", runs.c_type(tile.dtype), dimensions(&in_runs));
        let load = format!("{header}{mine}{held} = {};", self.loaded_run(op, &runs));
        let store = format!("{header}{mine}{}", runs.write("shared", &target, &held));
        self.prefetch(op, &runs)?;
        if ahead.is_some() {
            self.notes.push(format!("The pipeline copies `{tensor}` through registers."));
        }
        if ahead.is_some_and(|ahead| ahead.may_defer) {
            self.code.statement(load);
            return Ok(Copy::Deferred { declaration, store });
        }
        self.code.statement(format!("{declaration} {load}"));
        self.code.statement(store);
        Ok(Copy::Done)
    }
}
