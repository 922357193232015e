//! Tiles in shared memory, and their way to and from registers.

use tilewright_ir::{AxisId, BufferId, DType, NodeId, Op, ValueId};

use super::expr::{C, guard};
use super::function::Emitter;
use super::registers::{Offset, Point, Runs, dimensions};
use super::scalar::c_type;
use super::scratch::Area;
use super::tally::Note;
use crate::layout::{Layout, SharedLayout};

/// A tile in shared memory.
#[derive(Clone)]
pub struct SharedTile {
    pub array: String,
    pub dtype: DType,
    pub layout: SharedLayout,
    /// Its place among the like tiles of the array.
    pub slot: C,
    /// If the array holds only a part: the offset at which that starts, and its length.
    pub window: Option<(C, u32)>,
}

/// The axis along which a dot steps, and how far it has come.
pub type Step<'a> = Option<(AxisId, &'a C)>;

impl SharedTile {
    pub fn new(array: String, dtype: DType, layout: SharedLayout) -> Self {
        Self { array, dtype, layout, slot: 0.into(), window: None }
    }

    /// The number of the row that has `position` along each other axis.
    fn row(&self, position: &impl Fn(AxisId) -> Offset) -> Offset {
        let row = |part: fn(Offset) -> C| {
            let outermost_first = self.layout.order[1..].iter().rev().filter(|(_, size)| *size > 1);
            outermost_first.fold(C::from(0), |row, &(axis, size)| row * size + part(position(axis)))
        };
        Offset { mine: row(|it| it.mine), common: row(|it| it.common) }
    }

    /// Where an element would lie unswizzled. A thread's part of the column must be whole panels.
    pub fn corner(&self, position: impl Fn(AxisId) -> Offset) -> Offset {
        let (row, column) = (self.row(&position), position(self.layout.row_axis()));
        let (pitch, rows) = (self.layout.pitch, self.layout.rows());
        let within = match self.layout.panels {
            1 => column.common,
            _ => column.common.clone() / pitch * (rows * pitch) + column.common % pitch,
        };
        Offset { mine: row.mine * pitch + column.mine * rows, common: row.common * pitch + within }
    }

    /// The tile's first element.
    pub fn start(&self) -> C {
        C::atom(&self.array) + self.slot.clone() * self.layout.elements()
    }

    /// The helper that knows where its elements lie, unless its rows are plain.
    fn swizzle(&self) -> Option<String> {
        let SharedLayout { pitch, rows_per_phase, phases, panels, .. } = &self.layout;
        let rows = if *panels > 1 { format!(", {}", self.layout.rows()) } else { String::new() };
        (*phases > 1 || *panels > 1)
            .then(|| format!("tw::Swizzled<{pitch}, {rows_per_phase}, {phases}{rows}>"))
    }

    fn parts(&self, position: impl Fn(AxisId) -> Offset) -> [C; 4] {
        let (row, column) = (self.row(&position), position(self.layout.row_axis()));
        [row.mine, row.common, column.mine, column.common]
    }

    fn offset(&self, position: impl Fn(AxisId) -> Offset) -> C {
        let offset = match (self.swizzle(), self.parts(position)) {
            (Some(swizzle), parts) => {
                let bytes = C::call(format!("{swizzle}::offset<{}>", c_type(self.dtype)), parts);
                bytes / self.layout.element_bytes
            }
            (None, [my_row, row, my_column, column]) => {
                (my_row + row) * self.layout.pitch + my_column + column
            }
        };
        self.window.as_ref().map_or(offset.clone(), |(start, _)| offset.binary("-", start))
    }

    /// The element with `position` along each axis.
    pub fn at(&self, position: impl Fn(AxisId) -> Offset) -> C {
        match self.swizzle().filter(|_| self.window.is_none()) {
            Some(swizzle) => C::call(
                format!("{swizzle}::at"),
                [self.start()].into_iter().chain(self.parts(position)),
            ),
            None => self.start().index(&self.offset(position)),
        }
    }

    /// The conditions under which the array has a place for `point`.
    pub fn has(&self, point: &Point) -> Vec<C> {
        let overhangs = |&&(axis, size): &&(AxisId, u32)| point.layout.of(axis).capacity() > size;
        let within = |&(axis, size): &(AxisId, u32)| point.offset(axis).binary("<", &size.into());
        let in_window = self.window.iter().map(|(_, len)| {
            self.offset(|axis| point.parts(axis)).cast("u32").binary("<", &(*len).into())
        });
        self.layout.order.iter().filter(overhangs).map(within).chain(in_window).collect()
    }
}

impl Runs {
    /// These runs, further along an axis.
    pub fn stepped(self, step: Step<'_>) -> Self {
        let Some((axis, by)) = step else { return self };
        Self {
            first: self.first.shifted(axis, by),
            element: self.element.shifted(axis, by),
            ..self
        }
    }

    /// The run that starts at the element `first` of some memory.
    pub fn read(&self, first: &C) -> C {
        match self.width {
            1 => first.clone(),
            width => C::call(format!("tw::load<{width}>"), [first.prefix("&")]),
        }
    }

    /// A statement that writes `run` from the element `first` of `shared` or `global` memory on.
    pub fn write(&self, space: &str, first: &C, run: &C) -> String {
        match self.width {
            1 => format!("{first} = {run};"),
            _ => format!("tw::store_{space}(&{first}, {run});"),
        }
    }

    /// The C++ type of a run.
    pub fn c_type(&self, dtype: DType) -> String {
        match self.width {
            1 => c_type(dtype).to_owned(),
            width => format!("tw::Run<{}, {width}>", c_type(dtype)),
        }
    }
}

impl Emitter<'_> {
    /// As [`SharedTile::at`], for a `position` whose constants are whole chunks, and multiples of 8
    /// along `across`. The compiler would not take the swizzling out of a loop by itself.
    pub fn matrix_row(
        &mut self,
        tile: &SharedTile,
        across: AxisId,
        position: impl Fn(AxisId) -> Offset,
    ) -> C {
        let next = tile.layout.order[1..].iter().find(|(_, size)| *size > 1);
        let Some(swizzle) = tile.swizzle().filter(|_| next.is_some_and(|it| it.0 == across)) else {
            return tile.at(position);
        };
        let [my_row, row, my_column, column] = tile.parts(position);
        let lane = C::call(format!("{swizzle}::Lane<{}>", c_type(tile.dtype)), [my_row, my_column]);
        let name = self.lanes.entry(lane.to_string()).or_insert_with(|| {
            let name = self.names.fresh(&format!("{}_lane", tile.array));
            self.preamble.constant("auto", &name, &lane);
            name
        });
        C::call(format!("{name}.at"), [tile.start(), row, column])
    }

    /// A statement that copies `run` into its place in the array `name`.
    pub fn unpack(&mut self, runs: &Runs, run: &C, name: &str) -> String {
        let (Runs { width, counter, element, .. }, temporary) = (runs, self.local("run"));
        let target = element.index(name, &element.layout);
        if *width == 1 {
            return format!("{target} = {run};");
        }
        format!(
            "{{ const auto {temporary} = {run}; each({counter}, {width}) {target} = {temporary}.get({counter}); }}"
        )
    }

    /// A statement that gathers each `element` into a run, and hands it to `write`.
    pub fn pack(
        &mut self,
        runs: &Runs,
        dtype: DType,
        element: &C,
        write: impl Fn(&C) -> String,
    ) -> String {
        let (Runs { width, counter, .. }, run) = (runs, self.local("run"));
        if *width == 1 {
            return write(element);
        }
        let (ty, written) = (runs.c_type(dtype), write(&C::atom(&run)));
        format!(
            "{{ {ty} {run}{{}}; each({counter}, {width}) {run}.set({counter}, {element}); {written} }}"
        )
    }

    fn shared_runs(&mut self, tile: &SharedTile, layout: &Layout) -> Runs {
        self.runs(layout, Some((tile.layout.row_axis(), tile.layout.width(layout))))
    }

    /// A statement that reads `tile` into the array `name`, and whether it sets every element.
    fn reading(
        &mut self,
        tile: &SharedTile,
        layout: &Layout,
        name: &str,
        step: Step<'_>,
    ) -> (String, bool) {
        let runs = self.shared_runs(tile, layout).stepped(step);
        self.tally.add(Note::Shared(tile.layout.clone(), layout.clone(), runs.width, false));
        let (has, run) =
            (tile.has(&runs.first), runs.read(&tile.at(|axis| runs.first.parts(axis))));
        let (is_whole, copy) = (has.is_empty(), self.unpack(&runs, &run, name));
        (format!("{}{}{copy}", runs.header, guard(C::all(has))), is_whole)
    }

    /// Declares an array like `wanted`, and reads `tile` into it.
    pub fn read_shared(
        &mut self,
        tile: &SharedTile,
        layout: &Layout,
        wanted: &str,
        step: Step<'_>,
    ) -> String {
        let name = self.names.fresh(wanted);
        let (statement, is_whole) = self.reading(tile, layout, &name, step);
        let (ty, zeroed) = (c_type(tile.dtype), if is_whole { "" } else { "{}" });
        self.code.statement(format!("{ty} {name}{}{zeroed}; {statement}", dimensions(layout)));
        name
    }

    /// Writes each `element` of a tile in `layout` to `tile`, once.
    pub fn write_shared(
        &mut self,
        tile: &SharedTile,
        layout: &Layout,
        element: impl Fn(&Self, &Point) -> C,
    ) {
        let runs = self.shared_runs(tile, layout);
        self.tally.add(Note::Shared(tile.layout.clone(), layout.clone(), runs.width, true));
        let conditions = [self.is_first_copy(layout.threads()), tile.has(&runs.first)].concat();
        let (first, element) =
            (tile.at(|axis| runs.first.parts(axis)), element(self, &runs.element));
        let write = self.pack(&runs, tile.dtype, &element, |run| runs.write("shared", &first, run));
        self.code.statement(format!("{}{}{write}", runs.header, guard(C::all(conditions))));
    }

    /// The axes of `value` with their sizes, in the order of its source in memory.
    pub fn sized_order(&self, value: ValueId) -> Vec<(AxisId, u32)> {
        self.facts.memory_order(value).into_iter().map(|it| (it, self.facts.size(it))).collect()
    }

    /// Moves `value` from one layout to another through shared memory, and names the new array.
    pub fn convert(&mut self, value: ValueId, from: &Layout, to: &Layout) -> String {
        let (label, dtype) = (self.label(value), self.facts.kernel.ty(value).dtype);
        self.notes.push(format!("`{label}` changes layout through shared memory."));
        let bytes = dtype.bytes() as u32;
        let layout = SharedLayout::best_for(&self.sized_order(value), bytes, &[from, to]);
        let room = layout.bytes().min(self.conversion_room());
        let request = (format!("{label}_shared"), c_type(dtype).to_owned(), room);
        let array = self.begin_exchange(vec![request]).remove(0);
        let mut tile = SharedTile::new(array, dtype, layout);
        let element = |this: &Self, point: &Point| this.element(value, point);
        if room == tile.layout.bytes() {
            self.write_shared(&tile, from, element);
            self.publish();
            let name = self.read_shared(&tile, to, &label, None);
            return self.narrowed(value, name, to);
        }
        let (name, start, len) = (self.names.fresh(&label), self.local("part"), room / bytes);
        tile.window = Some((C::atom(&start), len));
        self.code.plain(format!("{} {name}{}{{}};", c_type(dtype), dimensions(to)));
        let end = tile.layout.elements();
        self.code.open(format!(
            "_Pragma(\"unroll 1\") for (int {start} = 0; {start} < {end}; {start} += {len})"
        ));
        self.code.statement(format!("if ({start} > 0) {}", self.synchronization()));
        self.write_shared(&tile, from, element);
        self.publish();
        let (statement, _) = self.reading(&tile, to, &name, None);
        self.code.statement(statement);
        self.code.close();
        self.narrowed(value, name, to)
    }

    /// The array `name`, which has the IR's element type, in the C++ type of `value`.
    fn narrowed(&mut self, value: ValueId, name: String, layout: &Layout) -> String {
        if !self.facts.ranges.is_narrow(self.facts.kernel, value) {
            return name;
        }
        self.define("int", &name, layout, |_, point| point.index(&name, layout).cast("int"))
    }

    pub(super) fn declare_buffers(&mut self) {
        let (kernel, scheduled) = (self.facts.kernel, self.facts.scheduled);
        for (id, buffer) in kernel.buffers.iter() {
            let order = kernel.buffer_order(id).into_iter().map(|it| (it, self.facts.size(it)));
            let (dtype, arrangement) = (buffer.ty.dtype, scheduled.gpu.arrangement(buffer.tensor));
            let (order, bytes) = (order.collect(), dtype.bytes() as u32);
            let layout = match scheduled.panel(id) {
                Some(width) => SharedLayout::panelled(order, bytes, arrangement, width),
                None => SharedLayout::new(order, bytes, arrangement),
            };
            let name = format!("{}_staged", kernel.signature.params[buffer.tensor].name);
            let request =
                (name, c_type(dtype).to_owned(), layout.bytes() * kernel.buffers[id].slots);
            let array = match self.buffers.get(&kernel.buffer_homes()[id]) {
                Some(home) => home.array.clone(),
                None => self.allocate(Area::Buffers, vec![request]).remove(0),
            };
            self.buffers.insert(id, SharedTile::new(array, dtype, layout));
        }
    }

    /// Whether `node` is a `Stage` that threads make and `wgmma` reads, which takes a fence.
    pub fn feeds_warpgroups(&self, node: NodeId) -> bool {
        matches!(self.facts.kernel.nodes[node].op, Op::Stage { buffer, .. }
            if !self.facts.is_bulk(node) && !self.facts.scheduled.warpgroup_reads(buffer).is_empty())
    }

    /// Whether every use of `value` is by a dot that reads it from memory.
    pub fn feeds_dots_from_memory(&self, value: ValueId) -> bool {
        let kernel = self.facts.kernel;
        let uses_in = |node: NodeId| match kernel.nodes[node].op {
            Op::Dot { left, right, .. } => {
                let operands = [left, right].into_iter().zip(&self.placement.dot(node).operands);
                operands.filter(|(operand, layout)| *operand == value && layout.is_none()).count()
            }
            _ => 0,
        };
        kernel.walk(&kernel.body).into_iter().map(uses_in).sum::<usize>()
            == self.facts.uses[value] as usize
    }

    pub(super) fn read_staged(&mut self, buffer: BufferId, value: ValueId) {
        if !self.feeds_dots_from_memory(value) {
            let (tile, layout) = (self.buffers[&buffer].clone(), self.placement.of(value));
            let name = self.read_shared(&tile, &layout, &self.label(value), None);
            self.hold(value, layout, name);
        }
    }
}
