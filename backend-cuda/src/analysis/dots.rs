//! How each dot is computed.

use tilewright_ir::{AxisId, Node, Op, ValueId, words};
use tilewright_schedule::{CHUNK, MatrixDot, WarpgroupDot};

use super::Facts;
use crate::layout::{Builder, Digit, Layout};

/// The multiply-adds that a register tile's loop is unrolled to.
pub const UNROLLED_PRODUCTS: u64 = 2048;

pub enum DotMethod {
    /// `mma.sync`.
    Matrix(MatrixDot),
    /// `wgmma`.
    Warpgroups(WarpgroupDot),
    /// Each thread owns a piece of the result, and reads the operands from memory as it sums.
    RegisterTile,
    /// Threads share the contracted axis too, in this layout, and their sums are then combined.
    /// For results too small to occupy a block, and operands of which no element is used twice.
    Fold(Layout),
}

pub struct DotPlan {
    pub method: DotMethod,
    /// Of the result.
    pub layout: Layout,
    /// For each operand, the layout in which it must be in registers, unless it is read from memory.
    pub operands: [Option<Layout>; 2],
}

impl Facts<'_> {
    pub(super) fn plan_dot(&self, node: &Node) -> DotPlan {
        let (kernel, scheduled) = (self.kernel, self.scheduled);
        let Op::Dot { left, right, axis, .. } = node.op else {
            unreachable!("only dots are planned")
        };
        let axes = &kernel.ty(node.results[0]).axes;
        let order = |first: ValueId, second: ValueId| {
            words::distinct(self.memory_order(first).into_iter().chain(self.memory_order(second)))
        };
        let mut result_order = order(right, left);
        result_order.retain(|&kept| kept != axis);
        let builder = self.builder(&result_order, true);
        if let Some(Ok(shared)) = scheduled.warpgroup_dot(&node.op) {
            let layout = Layout::of_warpgroups(&shared, axes.iter().map(|&it| (it, self.size(it))));
            let operands = [self.left_fragments(&layout, &shared.matrix, left), None];
            return DotPlan { method: DotMethod::Warpgroups(shared), layout, operands };
        }
        if let Some(matrix) = scheduled.matrix_dot(&node.op) {
            return self.plan_matrix(builder, matrix, left);
        }
        let is_named = axes.iter().any(|&axis| scheduled.register_count(axis).is_some());
        if is_named || self.suits_register_tile(&node.op, axes) {
            let run = |axis| {
                let is_row = |&operand: &ValueId| self.memory_order(operand)[0] == axis;
                let chunk = (CHUNK / kernel.ty(node.results[0]).dtype.bytes()) as u32;
                if [left, right].iter().any(is_row) { chunk } else { 1 }
            };
            let layout = builder.register_tiled(|axis| scheduled.register_count(axis), run);
            return DotPlan { method: DotMethod::RegisterTile, layout, operands: [None, None] };
        }
        let elements = |value| kernel.elements(&kernel.ty(value).axes);
        let (large, small) =
            if elements(left) > elements(right) { (left, right) } else { (right, left) };
        let frame = self.coalesced(&order(large, small), self.source_of(large), true);
        let operands = [left, right].map(|operand| Some(frame.restrict(&kernel.ty(operand).axes)));
        DotPlan { layout: frame.restrict(axes), method: DotMethod::Fold(frame), operands }
    }

    fn plan_matrix(&self, builder: Builder, matrix: MatrixDot, left: ValueId) -> DotPlan {
        let kernel = self.kernel;
        let folds_columns = |op: &Op| match op {
            Op::Reduce { axis, .. } | Op::Scan { axis, .. } => *axis != matrix.rows,
            _ => false,
        };
        let layout =
            builder.matrix(&matrix, kernel.chains_dots() || kernel.ops().any(folds_columns));
        let operands = [self.left_fragments(&layout, &matrix, left), None];
        DotPlan { method: DotMethod::Matrix(matrix), layout, operands }
    }

    /// The layout in which a matrix instruction takes `left` from registers, unless that is staged.
    fn left_fragments(&self, result: &Layout, matrix: &MatrixDot, left: ValueId) -> Option<Layout> {
        let kernel = self.kernel;
        (!matches!(kernel.op_of(left), Some(Op::Staged(_)))).then(|| {
            let per_word = 4 / kernel.ty(left).dtype.bytes() as u32;
            let words = Digit::Registers(self.size(matrix.inner) / (4 * per_word));
            let inner = Layout::matrix_words(per_word).into_iter().chain([words]);
            result.restrict(&kernel.ty(left).axes).with(matrix.inner, inner)
        })
    }

    fn suits_register_tile(&self, dot: &Op, result: &[AxisId]) -> bool {
        let (kernel, scheduled) = (self.kernel, self.scheduled);
        let is_shared = kernel.own_axes(dot).iter().flatten().all(|own| kernel.elements(own) > 1);
        let is_computed = |&operand: &ValueId| {
            !matches!(kernel.op_of(operand), Some(Op::Staged(_))) && !self.is_read_in_place(operand)
        };
        let computed = dot.operands().into_iter().take(2).filter(is_computed);
        let bytes = computed.map(|it| kernel.bytes(kernel.ty(it))).fold(0, u64::saturating_add);
        let room = scheduled.target.scratchpad().1.saturating_sub(scheduled.buffer_bytes());
        is_shared && kernel.elements(result) >= self.threads.into() && bytes <= room / 4 * 3
    }

    /// Whether a register tile can read this operand from its tensor, as it needs each part.
    pub fn is_read_in_place(&self, operand: ValueId) -> bool {
        let Some(Op::Load { access, .. }) = self.kernel.op_of(operand) else { return false };
        self.uses[operand] == 1
            && access.index.iter().all(|&index| self.inlining.is_positional(index))
            && !self.kernel.signature.params[access.tensor].is_mutable()
            && !self.scheduled.choices.hoisted.contains(&access.tensor)
            && !self.scheduled.choices.prefetched.contains(&access.tensor)
            && self.pinned_width(access.tensor).is_none()
    }
}
