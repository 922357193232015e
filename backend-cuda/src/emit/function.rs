//! One entry point: its parameters, and the state that writing its body needs.

use std::collections::{HashMap, HashSet};

use tilewright_ir::{
    AxisId, BufferId, DType, Diagnostic, Id, LoopVar, NodeId, Op, ParamKind, Pos, ValueId, WARP,
    words,
};

use super::Origin;
use super::bulk::Ring;
use super::code::Code;
use super::expr::C;
use super::names::{Names, sanitize};
use super::opening::{Declared, kernel_opening, member_opening};
use super::scalar::c_type;
use super::scratch::SharedMemory;
use super::shared::SharedTile;
use crate::analysis::{Alignment, DotMethod, Facts, Placement};
use crate::launch::Parameter;
use crate::layout::{Digits, Layout};
use crate::tensor_map::BoxShape;
use crate::{Entry, Path, PrintFormats};

/// The most elements of one tile in a thread, and the most products in its part of a dot. Beyond
/// these the unrolled code would take minutes to compile.
const MOST_ELEMENTS: u64 = 1024;
const MOST_PRODUCTS: u64 = 4096;

/// All that writing one path gives.
pub struct Written {
    pub entry: Entry,
    pub prints: PrintFormats,
    pub notes: Vec<String>,
    pub tally: super::tally::Notes,
}

/// A variable that holds a value in some layout.
pub struct Held {
    pub value: ValueId,
    pub layout: Layout,
    pub name: String,
}

/// The positions that an axis covers now.
#[derive(Clone)]
pub struct Covered {
    pub start: C,
    pub len: C,
    /// At least `len`, and equal to it if that is below the tile's size. It may be cheaper.
    pub reach: C,
}

/// What is visible in the block of C++ that is being written. Later entries hide earlier ones.
#[derive(Default)]
pub struct Scope {
    pub held: Vec<Held>,
    pub axes: Vec<(AxisId, Covered)>,
    /// The enclosing loops over tiles, with their ends.
    pub loops: Vec<(AxisId, C)>,
}

pub struct Emitter<'a> {
    pub facts: &'a Facts<'a>,
    pub placement: &'a Placement,
    origin: Origin<'a>,
    pub names: Names,
    /// Constants that depend only on the thread.
    pub preamble: Code,
    pub code: Code,
    pub scope: Scope,
    pub memory: SharedMemory,
    pub buffers: HashMap<BufferId, SharedTile>,
    /// By the loop whose pipeline it guards, or by a lone `Stage`.
    pub rings: HashMap<NodeId, Ring>,
    pub tensor_maps: Vec<BoxShape>,
    /// The dots that their loops wait for.
    pub overlapped: HashSet<NodeId>,
    /// The constant that holds each thread's first position, by the axis's name and digits.
    pub thread_offsets: HashMap<(String, Digits), String>,
    /// The constant that holds a thread's offsets for `ldmatrix`, by its value.
    pub lanes: HashMap<String, String>,
    /// The variables of short loops, which are reused.
    locals: HashMap<String, String>,
    /// Those that the body does not use are left out.
    parameters: Vec<Declared>,
    pub alignments: Vec<Alignment>,
    /// What those alignments make each tile's length along an axis a multiple of.
    pub even_lengths: Vec<(AxisId, u32)>,
    pub prints: PrintFormats,
    pub notes: Vec<String>,
    pub tally: super::tally::Notes,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(facts: &'a Facts<'a>, placement: &'a Placement, origin: Origin<'a>) -> Self {
        Self {
            facts,
            placement,
            origin,
            names: Names::default(),
            preamble: Code::default(),
            code: Code::default(),
            scope: Scope::default(),
            memory: SharedMemory::new(facts.scheduled),
            buffers: HashMap::new(),
            rings: HashMap::new(),
            tensor_maps: Vec::new(),
            overlapped: HashSet::new(),
            thread_offsets: HashMap::new(),
            lanes: HashMap::new(),
            locals: HashMap::new(),
            parameters: Vec::new(),
            alignments: Vec::new(),
            even_lengths: Vec::new(),
            prints: PrintFormats::default(),
            notes: Vec::new(),
            tally: Default::default(),
        }
    }

    pub fn write(mut self, name: &str) -> Result<Written, Diagnostic> {
        let (facts, kernel) = (self.facts, self.facts.kernel);
        self.check_sizes()?;
        self.declare_parameters();
        let thread = self.local("thread");
        self.preamble.constant("u32", &thread, "threadIdx.x");
        let warp = self.local("warp");
        self.preamble.constant("u32", &warp, format!("tw::uniform({thread} / {WARP})"));
        self.declare_buffers();
        self.declare_rings();
        match facts.producer {
            Some(producer) => self.both_roles(producer)?,
            None => self.each_block(Self::body)?,
        }
        let shared_bytes = self.place_shared_memory()?;

        let (values, indices) = (self.local("values"), self.local("indices"));
        let mut code = self.preamble;
        code.append(self.code);
        let uses = code.prune();
        self.parameters.retain(|(.., name)| uses.contains_key(name));
        self.parameters.sort_by_key(|(parameter, ..)| *parameter);
        let name = sanitize(name)
            + match facts.path {
                Path::Fast if facts.fit.is_some() => "_fitted",
                Path::Fast if facts.whole_tiles.is_empty() => "_fast",
                Path::Fast => "_whole_tiles",
                Path::General => "_general",
            };
        let threads = facts.threads + facts.producer.map_or(0, |producer| producer.threads);
        let opening = match facts.is_in_graph {
            true => member_opening(&name, [&values, &indices], &self.parameters),
            false => kernel_opening(&name, threads, facts, &self.parameters),
        };
        let function = format!("{opening}{}}}\n", code.render(self.origin.file));
        let block_size = |var: &LoopVar| match *var {
            LoopVar::Range(_) => 1,
            LoopVar::Tiles(axis) => kernel.size(axis),
        };
        let entry = Entry {
            name,
            path: facts.path,
            function,
            threads,
            shared_bytes,
            is_persistent: facts.scheduled.gpu.persistent,
            tensor_maps: self.tensor_maps,
            alignments: words::distinct(self.alignments),
            multiples: Vec::new(),
            parameters: self.parameters.iter().map(|&(it, _, size, _)| (it, size)).collect(),
            block_sizes: kernel.grid.iter().map(block_size).collect(),
        };
        Ok(Written { entry, prints: self.prints, notes: self.notes, tally: self.tally })
    }

    fn check_sizes(&self) -> Result<(), Diagnostic> {
        let (kernel, placement) = (self.facts.kernel, self.placement);
        for id in kernel.walk(&kernel.body) {
            let node = &kernel.nodes[id];
            let mut values = node.results.clone();
            values.retain(|&it| !self.facts.inlining.is_positional(it));
            let mut layouts: Vec<_> =
                values.iter().map(|&it| (placement.of(it), MOST_ELEMENTS)).collect();
            layouts.push((placement.of_access(id), MOST_ELEMENTS));
            match node.op {
                Op::Print(_) | Op::Reduce { .. } => {
                    let operands = node.op.operands().into_iter();
                    layouts.extend(operands.map(|it| (placement.of(it), MOST_ELEMENTS)));
                }
                Op::Dot { .. } => {
                    let plan = placement.dot(id);
                    layouts.extend(
                        plan.operands.iter().flatten().map(|it| (it.clone(), MOST_ELEMENTS)),
                    );
                    if let DotMethod::Fold(frame) = &plan.method {
                        layouts.push((frame.clone(), MOST_PRODUCTS));
                    }
                }
                _ => {}
            }
            if let Some((layout, most)) = layouts.iter().find(|(it, most)| it.registers() > *most) {
                let axes: Vec<AxisId> = layout.axes().map(|(axis, _)| axis).collect();
                let message = format!(
                    "each of {} threads would have {} elements of a tile over {}, but the limit is {most}",
                    self.facts.threads,
                    layout.registers(),
                    words::names(axes.iter().map(|&axis| &kernel.axes[axis].name)),
                );
                return Err(Diagnostic::new(self.facts.scheduled.blame_sizes(&axes), message)
                    .help("choose smaller tiles, or more warps"));
            }
        }
        Ok(())
    }

    /// The type of positions, lengths and strides that the host passes.
    pub fn position_type(&self) -> DType {
        if self.facts.path == Path::Fast { DType::I32 } else { DType::I64 }
    }

    fn declare_parameters(&mut self) {
        let signature = &self.facts.kernel.signature;
        for (id, param) in signature.params.iter() {
            let element = c_type(param.dtype);
            // An output is not `__restrict__`, which would let loads move across barriers.
            let (ty, size) = match param.kind {
                ParamKind::Scalar => (element.to_owned(), param.dtype.bytes() as usize),
                ParamKind::Tensor { mutable: true, .. } => (format!("{element}*"), 8),
                ParamKind::Tensor { .. } => (format!("const {element}* __restrict__"), 8),
            };
            let name = self.names.fresh(&param.name);
            self.parameters.push((Parameter::Argument(id), ty, size, name));
        }
        for (id, extent) in signature.extents.iter() {
            let dtype = if self.facts.path == Path::Fast { DType::I32 } else { DType::U64 };
            self.declare(Parameter::Extent(id), dtype, &extent.name);
        }
        for (id, param) in signature.params.iter() {
            for axis in 0..param.shape().len() {
                let (name, dtype) = (&param.name, self.position_type());
                self.declare(Parameter::Stride(id, axis), dtype, &format!("{name}_stride{axis}"));
                self.declare(Parameter::Length(id, axis), dtype, &format!("{name}_len{axis}"));
            }
        }
        let name = self.names.fresh("print_log");
        self.parameters.push((Parameter::PrintLog, "u64*".to_owned(), 8, name));
    }

    pub(super) fn declare(&mut self, parameter: Parameter, dtype: DType, name: &str) -> C {
        self.declare_as(parameter, c_type(dtype), dtype.bytes() as usize, name)
    }

    /// Adds a parameter of `size` bytes, unless the function has it already.
    pub(super) fn declare_as(
        &mut self,
        parameter: Parameter,
        ty: &str,
        size: usize,
        name: &str,
    ) -> C {
        if !self.parameters.iter().any(|(known, ..)| *known == parameter) {
            let name = self.names.fresh(name);
            self.parameters.push((parameter, ty.to_owned(), size, name));
        }
        self.parameter(parameter)
    }

    pub(super) fn parameter(&self, wanted: Parameter) -> C {
        let found = self.parameters.iter().find(|(parameter, ..)| *parameter == wanted);
        C::atom(&found.expect("parameters are declared first").3)
    }

    /// The name of a variable that lives for one statement, or that is the same throughout.
    pub fn local(&mut self, wanted: &str) -> String {
        self.locals.entry(wanted.to_owned()).or_insert_with(|| self.names.fresh(wanted)).clone()
    }

    /// Declares `const ty wanted = value;` in the body.
    pub fn constant(&mut self, ty: &str, wanted: &str, value: C) -> C {
        let name = self.names.fresh(wanted);
        self.code.constant(ty, &name, value);
        C::atom(name)
    }

    /// Traces the statements that follow to `pos`.
    pub fn locate(&mut self, pos: Pos) {
        let location = self.origin.locations.get(pos.0 as usize);
        self.code.rust_line = location.map(|it| it.line).filter(|&line| line > 0);
    }

    /// What the user would call `value`: its name, or else where it comes from.
    pub fn label(&self, value: ValueId) -> String {
        let kernel = self.facts.kernel;
        let tile_of = |tensor| format!("{}_tile", kernel.signature.params[tensor].name);
        kernel.values[value].name.clone().unwrap_or_else(|| match kernel.op_of(value) {
            Some(Op::Load { access, .. }) => tile_of(access.tensor),
            Some(Op::Staged(buffer)) => tile_of(kernel.buffers[*buffer].tensor),
            Some(Op::Map(op, _)) => format!("{}_result", op.name()),
            Some(Op::Reduce { op, axis, .. }) => {
                format!("{}_over_{}", op.name(), kernel.axes[*axis].name)
            }
            Some(Op::Scan { axis, .. }) => format!("cumsum_over_{}", kernel.axes[*axis].name),
            Some(Op::Dot { axis, .. }) => format!("dot_over_{}", kernel.axes[*axis].name),
            _ => format!("value{}", value.index()),
        })
    }

    /// Runs `write` in a scope of its own.
    pub fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let Scope { held, axes, loops } = &self.scope;
        let (held, axes, loops) = (held.len(), axes.len(), loops.len());
        let result = write(self);
        self.scope.held.truncate(held);
        self.scope.axes.truncate(axes);
        self.scope.loops.truncate(loops);
        result
    }

    pub fn covered(&self, axis: AxisId) -> &Covered {
        let found = self.scope.axes.iter().rev().find(|(bound, _)| *bound == axis);
        &found.expect("a verified kernel binds an axis before its use").1
    }
}
