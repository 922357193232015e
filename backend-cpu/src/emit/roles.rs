//! Sees a dot as products of matrices, and fits its register tile to each instruction set.

use tilewright_ir::{AxisId, DType, Diagnostic, Kernel, NodeId, Op, ValueId, words};
use tilewright_schedule::Scheduled;

use super::layout::Layout;

const USUAL_ROWS: u64 = 6;
const USUAL_COLUMNS: u64 = 16;
const MOST_VECTORS: u64 = 8;

/// `left[rows, depth] * right[depth, columns]`, once for each element of the result's other axes.
pub(super) struct Roles {
    /// The operand whose elements are broadcast, which need not be the one written first.
    pub left: ValueId,
    /// The operand that is read a vector at a time.
    pub right: ValueId,
    pub rows: Option<AxisId>,
    pub columns: Option<AxisId>,
    pub depth: AxisId,
    /// The type of the result.
    pub sums: DType,
}

/// Rows, and vectors in each.
#[derive(Clone, Copy)]
pub(super) struct RegisterTile(pub u64, pub u64);

impl Roles {
    pub fn of(kernel: &Kernel, layout: &Layout, dot: NodeId) -> Self {
        let op = &kernel.nodes[dot].op;
        let product = kernel.as_product(op, |axes| layout.vector_axis(axes));
        let (&Op::Dot { axis: depth, .. }, Some(([left, right], own, columns))) = (op, product)
        else {
            unreachable!("only a dot has roles")
        };
        let rows = own.into_iter().max_by_key(|&axis| kernel.size(axis));
        let sums = kernel.ty(kernel.nodes[dot].results[0]).dtype;
        Self { left, right, rows, columns, depth, sums }
    }

    /// The register tile with 16 registers of 256 bits, and with 32 of 512. `register_tile` counts
    /// 32-bit sums. A tile that suits the first takes twice as many vectors on the second.
    pub fn register_tiles(&self, scheduled: &Scheduled) -> [RegisterTile; 2] {
        let size = |axis: Option<AxisId>| axis.map_or(1, |axis| scheduled.kernel.size(axis));
        let count = |axis: Option<AxisId>| scheduled.register_count(axis?).map(u64::from);
        // Fewer rows than the tile has are an edge case, whose code all dots share.
        let rows = count(self.rows).unwrap_or(if self.rows.is_some() { USUAL_ROWS } else { 1 });
        let columns = count(self.columns).unwrap_or(if rows == 1 {
            4 * USUAL_COLUMNS
        } else {
            USUAL_COLUMNS
        });
        let fit = |registers: u64, bytes: u64, vectors: u64| {
            let in_tile = (size(self.columns) * self.sums.bytes()).div_ceil(bytes);
            let (mut rows, mut vectors) = (rows, vectors.min(in_tile).min(MOST_VECTORS));
            // Beside the sums, registers hold one row of `right` and one element of `left`.
            while rows > 1 && (rows + 1) * vectors + 1 > registers {
                if vectors > 2 { vectors -= 1 } else { rows -= 1 }
            }
            RegisterTile(rows, vectors)
        };
        let narrow = columns.div_ceil(8);
        let suits_narrow = rows == 1 || (rows + 1) * narrow < 16;
        [
            fit(16, 32, narrow),
            fit(32, 64, if suits_narrow { 2 * narrow } else { columns.div_ceil(16) }),
        ]
    }
}

/// Sentences for the plan on each dot's register tile.
pub(super) fn describe(scheduled: &Scheduled, layout: &Layout) -> Result<Vec<String>, Diagnostic> {
    let kernel = &scheduled.kernel;
    let mut sentences = Vec::new();
    for node in kernel.dot_nodes() {
        let roles = Roles::of(kernel, layout, node);
        let Some(columns) = roles.columns else { continue };
        let name = |axis: AxisId| &kernel.axes[axis].name;
        if let Some(count) =
            scheduled.register_count(columns).filter(|&count| u64::from(count) > 16 * MOST_VECTORS)
        {
            let pos = scheduled.step("register_tile").map(|step| step.pos).unwrap_or_default();
            let message = format!(
                "the register tile takes {count} of `{}`, but a row of it on cpu holds 128",
                name(columns)
            );
            return Err(Diagnostic::new(pos, message).help("6 by 16 suits most processors"));
        }
        let [narrow, wide] = roles.register_tiles(scheduled);
        let rows = roles.rows.map_or(String::new(), |rows| format!("`{}` by ", name(rows)));
        let shape = |RegisterTile(rows, vectors), bytes: u64| {
            let columns = vectors * bytes / roles.sums.bytes();
            if roles.rows.is_some() { format!("{rows}x{columns}") } else { columns.to_string() }
        };
        sentences.push(format!(
            "The dot over `{}` sums in registers, {rows}`{}`: {} with AVX2 or portable code, and {} with AVX-512.",
            name(roles.depth),
            name(columns),
            shape(narrow, 32),
            shape(wide, 64),
        ));
    }
    Ok(words::distinct(sentences))
}
