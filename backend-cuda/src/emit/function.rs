//! One entry point, and the state that writing it needs.

use std::collections::{HashMap, HashSet};

use tilewright_ir::{AxisId, BufferId, Diagnostic, Id, NodeId, Op, Pos, ValueId, WARP, words};

use super::Origin;
use super::bulk::Ring;
use super::code::Code;
use super::expr::C;
use super::names::{Names, sanitize};
use super::opening::{Declared, kernel_opening, member_opening};
use super::scratch::SharedMemory;
use super::shared::SharedTile;
use crate::analysis::{Alignment, Facts, Placement};
use crate::layout::{Digits, Layout};
use crate::tensor_map::BoxShape;
use crate::{Entry, Path, PrintFormats};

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
    pub parameters: Vec<Declared>,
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
        self.placement.check_sizes(facts)?;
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
            block_sizes: kernel.grid.iter().map(|&var| facts.step(var).into()).collect(),
        };
        Ok(Written { entry, prints: self.prints, notes: self.notes, tally: self.tally })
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
