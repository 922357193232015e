//! Which values are written out where they are used, and have no variable.

use tilewright_ir::{Arena, Kernel, Node, Op, ValueId};

use super::fusion::Fusion;
use super::scores::Scores;

/// The most operations and operands in one expression.
const LONGEST_EXPRESSION: u32 = 16;

pub struct Inlining {
    /// The length of each inlined value's expression.
    lengths: Arena<ValueId, Option<u32>>,
    positional: Arena<ValueId, bool>,
}

impl Inlining {
    pub fn new(
        kernel: &Kernel,
        uses: &Arena<ValueId, u32>,
        fusion: &Fusion,
        scores: &Scores,
    ) -> Self {
        let (nesting, formulas, mut feeds_map) =
            (kernel.nesting(), kernel.formulas(), kernel.values.map(|_| false));
        for id in kernel.walk(&kernel.body) {
            let Node { op: Op::Map(_, operands), results, .. } = &kernel.nodes[id] else {
                continue;
            };
            for &operand in operands {
                let is_alike = kernel.ty(operand).axes == kernel.ty(results[0]).axes;
                feeds_map[operand] =
                    uses[operand] == 1 && is_alike && nesting.is_beside(operand, id);
            }
        }
        let mut lengths = kernel.values.map(|_| None);
        for node in kernel.walk(&kernel.body).into_iter().map(|node| &kernel.nodes[node]) {
            let (&[result], operands) = (node.results.as_slice(), node.op.operands()) else {
                continue;
            };
            let value = &kernel.values[result];
            let length = 1 + operands.iter().map(|&it| lengths[it].unwrap_or(1)).sum::<u32>();
            let is_inlined = match node.op {
                Op::Const(_) | Op::Extent(_) | Op::Scalar(_) | Op::Index(_) | Op::Bound(..) => true,
                Op::Broadcast(_) => true,
                Op::Map(..) if fusion.factors(result).is_some() || scores.absorbs(result) => true,
                Op::Map(..) if scores.exponential(result).is_some() => false,
                Op::Map(..) if length <= LONGEST_EXPRESSION => {
                    let is_index = formulas[result] && !value.ty.dtype.is_float();
                    let is_unnamed = value.name.is_none();
                    (is_index && !value.ty.is_scalar())
                        || (is_unnamed && (is_index || feeds_map[result]))
                }
                _ => false,
            };
            lengths[result] = is_inlined.then_some(length);
        }
        Self { positional: kernel.formulas_where(|value| lengths[value].is_some()), lengths }
    }

    pub fn is_inlined(&self, value: ValueId) -> bool {
        self.lengths[value].is_some()
    }

    /// Whether any thread can compute any element from scalars and its position, so that the
    /// value needs no layout.
    pub fn is_positional(&self, value: ValueId) -> bool {
        self.positional[value]
    }
}
