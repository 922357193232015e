//! Dots as `wgmma`, which reads its operands from shared memory by itself and runs on while the
//! warps do something else. The left operand may be in registers, as for `mma.sync`.

use tilewright_ir::{AxisId, DType, Loop, NodeId, Op, ValueId, words};
use tilewright_schedule::{Arrangement, WarpgroupDot, swizzled_panel};

use super::dot::Dot;
use super::expr::C;
use super::function::Emitter;
use super::matrix::Fragment;
use super::registers::{Offset, Point};
use super::scalar::c_type;
use super::shared::SharedTile;
use crate::Path;
use crate::analysis::DotMethod;
use crate::layout::{Layout, SharedLayout};

/// The rows of the left operand in one instruction.
const ROWS: u32 = 64;

/// How a dot begins and ends.
#[derive(Clone, Copy)]
pub struct Timing {
    /// Whether its sums hold nothing yet, so that the first instruction must not add to them.
    pub starts_empty: bool,
    /// Whether its loop waits for it, an iteration later.
    pub is_overlapped: bool,
}

impl Emitter<'_> {
    /// The dots of a pipelined loop, if all can stay in flight into the next iteration: each reads
    /// only staged tiles, and adds to a variable that nothing else in the loop uses.
    pub(super) fn overlapped_dots(&self, looped: &Loop, copies: &[NodeId]) -> Vec<NodeId> {
        let (kernel, body) = (self.facts.kernel, &looped.body);
        let inside = kernel.walk(body);
        let is_refilled = |value| {
            let Some(Op::Staged(read)) = kernel.op_of(value) else { return true };
            let fills = |op: &Op| matches!(op, Op::Stage { buffer, .. } if buffer == read);
            inside.iter().any(|node| fills(&kernel.nodes[*node].op) && !copies.contains(node))
        };
        let can_overlap = |id: &NodeId| {
            let (node, plan) = (&kernel.nodes[*id], self.placement.dot(*id));
            let Op::Dot { left, right, acc: Some(acc), .. } = node.op else { return false };
            let mut carried = body.params.iter().zip(&body.yields);
            carried.any(|pair| pair == (&acc, &node.results[0]))
                && [acc, node.results[0]].iter().all(|&it| self.facts.uses[it] == 1)
                && self.placement.of(acc) == plan.layout
                && ![left, right].into_iter().any(is_refilled)
        };
        let mut dots = inside.clone();
        dots.retain(|&node| {
            matches!(kernel.nodes[node].op, Op::Dot { .. })
                && matches!(self.placement.dot(node).method, DotMethod::Warpgroups(_))
        });
        let overlaps = self.facts.path == Path::Fast && dots.iter().all(can_overlap);
        if overlaps { dots } else { Vec::new() }
    }

    /// `in_registers` is the layout of the left operand, unless that is staged.
    pub(super) fn warpgroup_dot(
        &mut self,
        dot: &Dot<'_>,
        shared: &WarpgroupDot,
        in_registers: Option<&Layout>,
        timing: Timing,
    ) {
        let WarpgroupDot { matrix, row_warps, columns, .. } = *shared;
        in_registers.iter().for_each(|layout| self.prepare(dot.operands[0], layout));
        let in_shared = &dot.operands[usize::from(in_registers.is_some())..];
        let tiles = self.in_shared_memory(dot, in_shared, Some(shared));

        let (header, batch) = self.each(&dot.batch_layout(&matrix));
        let step = self.step_variable(dot);
        let header = format!("{header}each({step}, {})", self.facts.size(dot.axis) / matrix.depth);
        let words = in_registers
            .map(|layout| self.pack_left_operand(dot, shared, layout, &header, (&batch, &step)));

        let (first, group) = (C::atom(self.counter(matrix.rows)), C::atom(self.local("warp")) / 4);
        let row_groups = row_warps / 4;
        let (mut row_group, mut column_group) =
            (group.clone() % row_groups, group.clone() / row_groups);
        if shared.column_groups == 1 {
            (row_group, column_group) = (if row_groups > 1 { group } else { 0.into() }, 0.into());
        }
        let descriptor = |tile: &SharedTile, own: AxisId, start: Offset| {
            let corner = |axis| match axis {
                _ if axis == own => start.clone(),
                _ if axis == dot.axis => Offset::common(step.clone() * matrix.depth),
                _ => batch.parts(axis),
            };
            describe(tile, tile.layout.row_axis() == own, corner)
        };
        let (left, left_transposed) = match words {
            Some(words) => (format!("{words}[{first}], {words}[{first} + 1]"), false),
            None => {
                let start =
                    Offset { mine: row_group * ROWS, common: first.clone() * (8 * row_warps) };
                let left = descriptor(&tiles[0], matrix.rows, start);
                (left.to_string(), tiles[0].layout.row_axis() == matrix.rows)
            }
        };
        let right = &tiles[tiles.len() - 1];
        let start = Offset { mine: column_group * columns, common: 0.into() };
        let right_transposed = right.layout.row_axis() == matrix.columns;
        let right = descriptor(right, matrix.columns, start);

        let i = C::atom(self.local("i"));
        let register = |axis| match axis {
            _ if axis == matrix.rows => first.clone() + i.clone() / 2 % 2,
            _ if axis == matrix.columns => i.clone() / 4 * 2 + i.clone() % 2,
            _ => batch.register(axis),
        };
        let sum = self.point(dot.layout, register).index(dot.sums, dot.layout);
        let adds = if timing.starts_empty { format!("{step} > 0") } else { "true".to_owned() };
        if !timing.starts_empty {
            self.code.statement(format!("tw::pin({});", dot.sums));
        }
        self.code.statement("tw::begin_products();");
        let name = helper_name(dot.dtype, columns, in_registers.is_some());
        let row_registers = dot.layout.of(matrix.rows).registers();
        self.code.open(format!("{header} each_by({first}, {row_registers}, 2)"));
        let (sums, sum_type) = (self.local("sum"), c_type(dot.sum_type));
        self.code
            .plain(format!("const auto {sums} = [&](int {i}) -> {sum_type}& {{ return {sum}; }};"));
        self.code.statement(format!(
            "tw::{name}<{left_transposed}, {right_transposed}>({sums}, {adds}, {left}, {right});"
        ));
        self.code.close();
        self.code.statement("tw::commit_products();");
        if !timing.is_overlapped {
            self.wait_for_products([dot.sums]);
        }
    }

    /// Waits for every dot in flight, and lets the arrays `sums` be read.
    pub(super) fn wait_for_products<'n>(&mut self, sums: impl IntoIterator<Item = &'n str>) {
        let pins: String = sums.into_iter().map(|name| format!(" tw::pin({name});")).collect();
        self.code.statement(format!("tw::wait_for_products<0>();{pins}"));
    }

    /// Packs all of the left operand, as no register may change once the instructions have begun.
    /// Gives the words of the step that `header` has come to.
    fn pack_left_operand(
        &mut self,
        dot: &Dot<'_>,
        shared: &WarpgroupDot,
        layout: &Layout,
        header: &str,
        (batch, step): (&Point, &C),
    ) -> String {
        let (value, matrix) = (dot.operands[0], shared.matrix);
        let array = self.names.fresh(&format!("{}_words", self.label(value)));
        let (groups, steps) =
            (dot.layout.of(matrix.rows).registers(), self.facts.size(dot.axis) / matrix.depth);
        let batches = super::registers::dimensions(&batch.layout);
        self.code.plain(format!("u32 {array}{batches}[{steps}][{groups}][2];"));
        let name = format!("{}[{step}]", batch.index(&array, &batch.layout));
        let per_word = 4 / dot.dtype.bytes() as u32;
        let fragment =
            Fragment { name, own: matrix.rows, groups, halves: 2, per_word, step, batch };
        self.code.open(header);
        self.pack_registers(dot, &fragment, value, layout);
        self.round_to_tf32(dot, &fragment);
        self.code.close();
        self.code.statement(format!("tw::pin({array});"));
        fragment.name
    }

    /// How to lay out the right operand `value`, which is not staged.
    pub(super) fn panelled_operand(&self, value: ValueId, shared: &WarpgroupDot) -> SharedLayout {
        let (WarpgroupDot { matrix, columns, .. }, dtype) =
            (*shared, self.facts.kernel.ty(value).dtype);
        let source = self.facts.memory_order(value);
        let is_transposed = dtype.is_half() && source[0] == matrix.columns;
        let first = if is_transposed {
            [matrix.columns, matrix.inner]
        } else {
            [matrix.inner, matrix.columns]
        };
        let order = words::distinct(first.into_iter().chain(source));
        let row = if is_transposed { columns } else { self.facts.size(matrix.inner) };
        let order = order.into_iter().map(|axis| (axis, self.facts.size(axis))).collect();
        let panel = swizzled_panel(dtype, [row]);
        SharedLayout::panelled(order, dtype.bytes() as u32, Arrangement::Swizzled, panel)
    }
}

/// The matrix descriptor of the part of `tile` that starts at `corner`. It `is_transposed` if the
/// rows in memory do not run along the contracted axis.
fn describe(tile: &SharedTile, is_transposed: bool, corner: impl Fn(AxisId) -> Offset) -> C {
    let layout = &tile.layout;
    let row_bytes = layout.pitch * layout.element_bytes;
    let (next_panel, next_eight) = (layout.bytes() / layout.panels, 8 * row_bytes);
    // The two offsets of PTX's canonical layouts. Unswizzled and transposed, they change places.
    let (leading, stride) = match (is_transposed, layout.phases) {
        (true, 1) => (next_eight, next_panel),
        _ => (next_panel, next_eight),
    };
    let Offset { mine, common } = tile.corner(corner);
    let chunks = tile.slot.clone() * (layout.elements() / layout.chunk()) + common / layout.chunk();
    C::call(
        format!("tw::describe<{row_bytes}, {leading}, {stride}>"),
        [C::atom(&tile.array) + mine, chunks],
    )
}

fn helper_name(dtype: DType, columns: u32, left_in_registers: bool) -> String {
    format!("wgmma_{dtype}_n{columns}_{}", if left_in_registers { "rs" } else { "ss" })
}

/// The definition of the helper called `name`, if that is one of [`helper_name`]'s. Each has as many
/// operands as a thread has sums, so the prelude cannot list them.
pub(super) fn helper(name: &str) -> Option<String> {
    let parts: Vec<&str> = name.strip_prefix("wgmma_")?.split('_').collect();
    let [dtype, columns, form] = parts[..] else { return None };
    let count = columns.strip_prefix('n')?.parse::<u32>().ok()? / 2;
    let (shape, constraint, options) = match dtype {
        "i8" => ("k32.s32.s8.s8".to_owned(), "+r", String::new()),
        "f32" => ("k8.f32.tf32.tf32".to_owned(), "+f", ", 1, 1".to_owned()),
        half => {
            let left = if form == "ss" { format!(", %{}", count + 3) } else { String::new() };
            let right = count + if form == "ss" { 4 } else { 7 };
            (format!("k16.f32.{half}.{half}"), "+f", format!(", 1, 1{left}, %{right}"))
        }
    };
    let numbered = |from: u32, count: u32| {
        (from..from + count).map(|place| format!("%{place}")).collect::<Vec<_>>().join(", ")
    };
    let (parameters, left, inputs) = match form {
        "ss" => ("u64 left", numbered(count + 2, 1), r#""l"(left)"#),
        _ => (
            "const u32 (&top)[2], const u32 (&bottom)[2]",
            format!("{{{}}}", numbered(count + 2, 4)),
            r#""r"(top[0]), "r"(bottom[0]), "r"(top[1]), "r"(bottom[1])"#,
        ),
    };
    let sums: Vec<String> = (0..count).map(|i| format!("\"{constraint}\"(sum({i}))")).collect();
    let sums: Vec<String> = sums.chunks(8).map(|line| line.join(", ")).collect();
    Some(format!(
        "template <bool LeftTransposed, bool RightTransposed, class Sums>\n\
         TW_INLINE void {name}(Sums sum, bool adds, {parameters}, u64 right) {{\n    \
         asm volatile(\"{{ .reg .pred adds; setp.ne.b32 adds, %{count}, 0;\\n\"\n        \
         \"wgmma.mma_async.sync.aligned.m64{columns}{shape} {{{}}}, {left}, %{}, adds{options}; }}\"\n        \
         : {}\n        \
         : \"r\"((u32)adds), \"l\"(right), {inputs}, \"n\"((int)LeftTransposed), \"n\"((int)RightTransposed) : \"memory\");\n\
         }}\n\n",
        numbered(0, count),
        count + 1,
        sums.join(",\n          "),
    ))
}
