//! Writes one pass, which is a fused loop nest: outer loops, a loop over vectors, and within that perhaps
//! a reduction's loop. Each tile is computed in the outermost loop that has all of its axes, and the
//! results go to *sinks*: a tile in memory, a reduction, a scan or a scatter.

use std::collections::{BTreeMap, HashMap};

use tilewright_ir::{
    Access, AxisId, DType, MapOp, NodeId, Op, ReduceOp, Slope, ValueId, WriteMode,
};

use super::code::{Code, array, code, commas};
use super::placement::Place;
use super::state::Emitter;
use super::text::{axis_name, tensor_name, value_name, zero};
use super::vector::{self, Element, Form, Reduction, in_floats, scalar_map};

/// Accumulators that a reduction takes in turn, so that each step need not wait for the last.
const ACCUMULATORS: usize = 2;
/// In a vector of `f32`, on any instruction set.
const FEWEST_LANES: usize = 8;

/// Where the results of a pass go. Tiles are named by their variables.
pub(super) enum Sink<'a> {
    /// `in_tensor` says, for a tile that may lie in a tensor, whether to store past the cache.
    Tile {
        value: ValueId,
        to: Code,
        in_tensor: Option<bool>,
    },
    /// A reduction. With no tile, its result is a scalar.
    Reduce {
        result: ValueId,
        to: Option<Code>,
    },
    Scan {
        value: ValueId,
        axis: AxisId,
        to: Code,
    },
    /// A scatter or an irregular store, which goes an element at a time.
    Elements {
        access: &'a Access,
        value: ValueId,
        mode: WriteMode,
    },
}

/// The shape of a pass, and what it has computed so far.
struct Nest<'a> {
    axes: &'a [AxisId],
    /// Outermost first.
    loops: Vec<AxisId>,
    vector: Option<AxisId>,
    /// The axis that is reduced or scanned, whose loop is the innermost.
    reduced: Option<AxisId>,
    /// The tiles to compute or read, in program order, each with the depth of loops that it is
    /// in. One past the innermost means after that loop, as it follows from a reduction.
    tiles: Vec<(ValueId, usize)>,
    /// Reductions, from sinks and from fused tiles.
    reductions: Vec<ValueId>,
    /// The tile that this pass computes although it will lie in memory.
    made_here: Option<ValueId>,
    elements: HashMap<ValueId, Element>,
}

impl Emitter<'_> {
    pub(super) fn open_loop(&mut self, axis: AxisId) {
        self.text.open(code!(
            "for {} in 0..{} {{",
            axis_name(self.kernel, axis, "at"),
            self.len(axis)
        ));
    }

    /// The current offsets along `axes`, with 0 for those in `from_start`.
    pub(super) fn offsets(&self, axes: &[AxisId], from_start: &[AxisId]) -> Code {
        array(axes.iter().map(|axis| {
            if from_start.contains(axis) { code!("0") } else { axis_name(self.kernel, *axis, "at") }
        }))
    }

    /// Computes `sinks` over `axes`. `root` is the node that the pass stands for, if any.
    pub(super) fn pass(&mut self, root: Option<NodeId>, axes: &[AxisId], sinks: &[Sink<'_>]) {
        let mut nest = self.plan_nest(root, axes, sinks);
        let depth = nest.loops.len();
        let prefetches = match root.zip(nest.vector) {
            Some((root, vector)) => self.prefetch_statements(root, vector, nest.reduced),
            None => Vec::new(),
        };
        for (level, axis) in nest.loops.clone().into_iter().enumerate() {
            if level + 1 == depth {
                self.start_reductions(&nest, sinks);
            }
            if Some(axis) == nest.vector {
                self.open_vectors(&nest, axis, sinks);
                prefetches.iter().for_each(|statement| self.text.line(statement.clone()));
            } else {
                self.open_loop(axis);
            }
            self.compute_level(&mut nest, level + 1);
        }
        for &reduce in &nest.reductions {
            self.step_reduction(&nest, reduce);
        }
        let is_late =
            |nest: &Nest<'_>| nest.reduced.is_some_and(|reduced| !axes.contains(&reduced));
        if !is_late(&nest) {
            sinks.iter().for_each(|sink| self.drain(&nest, sink));
        }
        for (level, axis) in nest.loops.clone().into_iter().enumerate().rev() {
            self.text.close(if Some(axis) == nest.vector { "});" } else { "}" });
            if level + 1 == depth {
                self.finish_reductions(&mut nest, sinks);
                if is_late(&nest) {
                    self.compute_level(&mut nest, depth + 1);
                    sinks.iter().for_each(|sink| self.drain(&nest, sink));
                }
            }
        }
    }

    fn reduction(&self, result: ValueId) -> (Reduction, AxisId, ValueId) {
        let Some(&Op::Reduce { op, axis, value }) = self.kernel.op_of(result) else {
            unreachable!("this is a reduction")
        };
        (Reduction { op, dtype: self.kernel.ty(value).dtype }, axis, value)
    }

    fn plan_nest<'a>(
        &self,
        root: Option<NodeId>,
        axes: &'a [AxisId],
        sinks: &[Sink<'_>],
    ) -> Nest<'a> {
        let kernel = self.kernel;
        let (mut wanted, mut reductions, mut reduced, mut made_here) =
            (Vec::new(), Vec::new(), None, None);
        for sink in sinks {
            match *sink {
                Sink::Tile { value, .. } => {
                    made_here = Some(value)
                        .filter(|&value| root.is_some() && kernel.values[value].node == root);
                    wanted.push(value);
                }
                Sink::Reduce { result, .. } => reductions.push(result),
                Sink::Scan { value, axis, .. } => (reduced, ()) = (Some(axis), wanted.push(value)),
                Sink::Elements { access, value, .. } => {
                    wanted.extend(access.index.iter().chain([&value]))
                }
            }
        }
        wanted.extend(reductions.iter().map(|&reduce| self.reduction(reduce).2));
        let is_computed = |value: ValueId| {
            self.placement.places[value] != Place::Memory || made_here == Some(value)
        };
        let mut in_order = BTreeMap::new();
        while let Some(value) = wanted.pop() {
            let source = kernel.values[value].node;
            let is_new = !kernel.ty(value).is_scalar()
                && in_order
                    .insert((source.map(|node| self.placement.nesting.start(node)), value), value)
                    .is_none();
            if is_new && is_computed(value) {
                let op = kernel.op_of(value).expect("a computed tile has a node");
                reductions.extend(matches!(op, Op::Reduce { .. }).then_some(value));
                wanted.extend(op.operands());
            }
        }
        let reduced = reduced.or(reductions.first().map(|&reduce| self.reduction(reduce).1));
        let innermost = self.layout.vector_axis(axes);
        let mut loops: Vec<AxisId> = axes
            .iter()
            .copied()
            .filter(|&axis| ![innermost, reduced].contains(&Some(axis)))
            .collect();
        loops.extend(
            innermost.into_iter().chain(reduced.filter(|&reduced| Some(reduced) != innermost)),
        );

        let mut levels = HashMap::new();
        let tiles = in_order.into_values().map(|value| {
            let is_computed = is_computed(value);
            let operands =
                kernel.op_of(value).filter(|_| is_computed).map_or(Vec::new(), Op::operands);
            let is_late = reductions.contains(&value) && is_computed
                || operands.iter().any(|operand| levels.get(operand) > Some(&loops.len()));
            let deepest = loops
                .iter()
                .rposition(|&axis| kernel.ty(value).has(axis))
                .expect("a tile has an axis of its pass");
            let level = if is_late { loops.len() + 1 } else { deepest + 1 };
            levels.insert(value, level);
            (value, level)
        });
        let tiles = tiles.collect();
        let vector = innermost.filter(|_| !matches!(sinks, [Sink::Elements { .. }]));
        Nest {
            axes,
            loops,
            vector,
            reduced,
            tiles,
            reductions,
            made_here,
            elements: HashMap::new(),
        }
    }

    fn open_vectors(&mut self, nest: &Nest<'_>, axis: AxisId, sinks: &[Sink<'_>]) {
        let (len, at) = (self.len(axis), axis_name(self.kernel, axis, "at"));
        let fixed_len = self.prepared.fixed_lens.get(&axis);
        let call = match sinks {
            [Sink::Tile { to, in_tensor: Some(streams), .. }]
                if *streams || fixed_len.is_none() =>
            {
                code!("vectors_aligned_to({to}.at({}), {len}", self.offsets(nest.axes, &[axis]))
            }
            _ if fixed_len.is_some_and(|len| len % 16 == 0) => {
                code!("whole_vectors({len}")
            }
            _ => code!("vectors({len}"),
        };
        self.text.open(code!("isa.{call}, #[inline(always)] |{at}, lanes| {{"));
    }

    /// The address in `tile` of the current element or vector.
    fn address(&self, nest: &Nest<'_>, tile: &Code, axes: &[AxisId]) -> Code {
        match nest.vector.filter(|vector| axes.contains(vector)) {
            Some(vector) => {
                let offsets = self.offsets(axes, &[vector]);
                code!("{tile}.at({offsets}).wrapping_add({})", axis_name(self.kernel, vector, "at"))
            }
            None => code!("{tile}.at({})", self.offsets(axes, &[])),
        }
    }

    fn element(&self, nest: &Nest<'_>, value: ValueId) -> Element {
        let scalar = || Element {
            code: self.scalar(value),
            dtype: self.kernel.ty(value).dtype,
            form: Form::Uniform,
        };
        nest.elements.get(&value).cloned().unwrap_or_else(scalar)
    }

    fn define(&mut self, nest: &mut Nest<'_>, value: ValueId, form: Form, code: &Code) {
        let name = value_name(self.kernel, value, "");
        self.text.bind(&name, code);
        nest.elements
            .insert(value, Element { code: name, dtype: self.kernel.ty(value).dtype, form });
    }

    fn compute_level(&mut self, nest: &mut Nest<'_>, level: usize) {
        for (value, _) in nest.tiles.clone().into_iter().filter(|&(_, own)| own == level) {
            if !nest.elements.contains_key(&value) {
                let (form, code) = self.expression(nest, value);
                self.define(nest, value, form, &code);
                if self.placement.places[value] != Place::Memory || nest.made_here == Some(value) {
                    self.text.weigh(vector::weight(self.kernel, value));
                }
            }
        }
    }

    fn expression(&self, nest: &Nest<'_>, value: ValueId) -> (Form, Code) {
        let (kernel, ty) = (self.kernel, self.kernel.ty(value));
        let vector = nest.vector.filter(|&vector| ty.has(vector));
        if self.placement.places[value] == Place::Memory && nest.made_here != Some(value) {
            let tile = &self.buffers.find(value).expect("a tile is placed before it is used").name;
            let address = self.address(nest, tile, &ty.axes);
            return match vector {
                Some(_) => (Form::Vector, vector::load(ty.dtype, &address)),
                None => (Form::Uniform, code!("{address}.read()")),
            };
        }
        let op = kernel.op_of(value).expect("a computed tile has a node");
        let operands: Vec<Element> =
            op.operands().into_iter().map(|operand| self.element(nest, operand)).collect();
        let codes = || operands.iter().map(|operand| operand.code.clone());
        let all_are = |test: fn(Form) -> bool| operands.iter().all(|operand| test(operand.form));
        match op {
            Op::Index(axis) => {
                let position = code!(
                    "{}.at({})",
                    axis_name(kernel, *axis, "axis"),
                    axis_name(kernel, *axis, "at")
                );
                (if vector.is_some() { Form::Counting(1) } else { Form::Uniform }, position)
            }
            Op::Broadcast(_) => (operands[0].form, operands[0].code.clone()),
            Op::Map(op, _) if all_are(|form| form == Form::Uniform) => {
                (Form::Uniform, scalar_map(*op, ty.dtype, codes()))
            }
            Op::Map(op, _) => match vector
                .filter(|_| ty.dtype == DType::I64)
                .map(|vector| kernel.slope(value, vector))
            {
                Some(Slope::Constant(step)) if all_are(|form| form != Form::Vector) => {
                    (Form::Counting(step), scalar_map(*op, ty.dtype, codes()))
                }
                _ => (Form::Vector, vector::map(*op, ty.dtype, &operands)),
            },
            Op::Load { access, fill } => {
                self.gather(access, &operands[..access.index.len()], *fill, ty.dtype)
            }
            _ => unreachable!("no other operation is computed in a pass"),
        }
    }

    fn gather(
        &self,
        access: &Access,
        index: &[Element],
        fill: Option<ValueId>,
        dtype: DType,
    ) -> (Form, Code) {
        let first = array(index.iter().map(|position| &position.code));
        let varying: Vec<usize> =
            (0..index.len()).filter(|&dim| index[dim].form != Form::Uniform).collect();
        let (tensor, filler) = (
            tensor_name(self.kernel, access.tensor),
            fill.map_or(zero(dtype), |fill| self.scalar(fill)),
        );
        let lanes = match varying[..] {
            [] => return (Form::Uniform, self.read_element(access, first, fill)),
            [dim] if index[dim].form == Form::Counting(1) => {
                code!("{tensor}.gather_run(isa, {first}, {dim}, lanes, {filler})")
            }
            _ => code!(
                "{tensor}.gather(&{}, lanes, {filler})",
                array(index.iter().map(Element::lanes))
            ),
        };
        (Form::Vector, vector::from_lanes(dtype, lanes))
    }

    /// Whether `reduce` along `axis` would drift in that many accumulators. It then has two: a sum, and
    /// what the additions to that have lost.
    fn is_compensated(
        &self,
        nest: &Nest<'_>,
        reduce: Reduction,
        axis: AxisId,
        parts: usize,
    ) -> bool {
        let lanes = if nest.vector == Some(axis) { FEWEST_LANES } else { 1 };
        (reduce.op, reduce.dtype) == (ReduceOp::Sum, DType::F32)
            && self.kernel.size(axis) > (crate::LONGEST_SUM * lanes * parts) as u64
    }

    fn start_reductions(&mut self, nest: &Nest<'_>, sinks: &[Sink<'_>]) {
        for &result in &nest.reductions {
            let (name, start) =
                (value_name(self.kernel, result, "parts"), self.reduction(result).0.start());
            self.text.bind_mut(&name, code!("[{start}; {ACCUMULATORS}]"));
        }
        if let [Sink::Scan { value, axis, .. }] = sinks {
            let sum = Reduction { op: ReduceOp::Sum, dtype: self.kernel.ty(*value).dtype };
            self.text.line(code!("let mut carry = {};", sum.start()));
            if self.is_compensated(nest, sum, *axis, 1) {
                self.text.line("let mut lost = carry;");
            }
        }
    }

    fn step_reduction(&mut self, nest: &Nest<'_>, result: ValueId) {
        let ((reduce, axis, value), name) =
            (self.reduction(result), value_name(self.kernel, result, "parts"));
        let next = reduce.operand(&self.element(nest, value), nest.vector == Some(axis));
        if self.is_compensated(nest, reduce, axis, ACCUMULATORS) {
            return self.text.line(code!("{name} = add_compensated({name}, {next});"));
        }
        let waiting = (1..ACCUMULATORS).map(|part| code!("{name}[{part}]"));
        self.text.line(code!(
            "{name} = [{}, {}];",
            commas(waiting),
            reduce.combine(&code!("{name}[0]"), &next)
        ));
    }

    fn finish_reductions(&mut self, nest: &mut Nest<'_>, sinks: &[Sink<'_>]) {
        for result in nest.reductions.clone() {
            let ((reduce, axis, _), name) =
                (self.reduction(result), value_name(self.kernel, result, "parts"));
            let parts = (0..ACCUMULATORS).map(|part| code!("{name}[{part}]"));
            let reduced = parts
                .reduce(|reduced, part| reduce.combine(&reduced, &part))
                .expect("there is an accumulator");
            let is_compensated = self.is_compensated(nest, reduce, axis, ACCUMULATORS);
            let reduced = if is_compensated { code!("compensated({name})") } else { reduced };
            if nest.vector == Some(axis) {
                self.define(nest, result, Form::Uniform, &reduce.across_lanes(&reduced));
            } else {
                self.define(nest, result, Form::Vector, &reduce.vector(reduced));
            }
        }
        for sink in sinks {
            if let Sink::Reduce { result, to: Some(to) } = sink {
                let (element, axes) = (self.element(nest, *result), &self.kernel.ty(*result).axes);
                let address = self.address(nest, to, axes);
                self.text.line(match element.form {
                    Form::Uniform => code!("{address}.write({});", element.code),
                    _ => element.store(&address, false),
                });
            }
        }
    }

    /// Writes what the current step has computed.
    fn drain(&mut self, nest: &Nest<'_>, sink: &Sink<'_>) {
        match sink {
            Sink::Tile { value, to, in_tensor } => {
                let address = self.address(nest, to, nest.axes);
                let mut element = self.element(nest, *value);
                let is_choice = matches!(
                    self.kernel.op_of(*value),
                    Some(Op::Map(MapOp::Min | MapOp::Max | MapOp::Select, _))
                );
                if is_choice && element.dtype == DType::F32 && element.form == Form::Vector {
                    element.code = code!("{}.opaque()", element.code);
                }
                self.text.line(element.store(&address, *in_tensor == Some(true)));
            }
            Sink::Scan { value, axis, to } => {
                let element = self.element(nest, *value);
                let (sum, dtype) =
                    (Reduction { op: ReduceOp::Sum, dtype: element.dtype }, element.dtype);
                let is_compensated = self.is_compensated(nest, sum, *axis, 1);
                let carry = if is_compensated { "compensated([carry, lost])" } else { "carry" };
                let add_to_carry = |term: &Code| match is_compensated {
                    true => code!("[carry, lost] = add_compensated([carry, lost], {term});"),
                    false => code!("carry = {};", sum.combine(&code!("carry"), term)),
                };
                if nest.vector != Some(*axis) {
                    self.text.line(add_to_carry(&element.vector()));
                    self.text.line(code!("let sums = {carry};"));
                } else if in_floats(dtype) {
                    self.text.line(code!("let within = {}.running_sum();", element.vector()));
                    self.text.line(code!("let sums = {carry} + within;"));
                    self.text.line(add_to_carry(&code!("within.last(lanes)")));
                } else {
                    self.text
                        .line(code!("let sums = isa.running_sum({}, carry[0]);", element.vector()));
                    self.text.line("carry[0] = sums[lanes - 1];");
                }
                let sums = Element { code: code!("sums"), dtype, form: Form::Vector };
                self.text.line(sums.store(&self.address(nest, to, nest.axes), false));
            }
            Sink::Elements { access, value, mode } => {
                let index = array(access.index.iter().map(|&index| self.element(nest, index).code));
                self.text.line(self.write_element(
                    access,
                    index,
                    &self.element(nest, *value).code,
                    *mode,
                ));
            }
            Sink::Reduce { .. } => {}
        }
    }
}
