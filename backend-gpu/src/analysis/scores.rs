//! The exponentials of a dot's scaled scores, which `fast_math` computes with one multiply-add.

use std::collections::{HashMap, HashSet};

use tilewright_ir::{Arena, Kernel, MapOp, Op, ValueId};
use tilewright_schedule::Scheduled;

/// The operands of `exp(dot * scale - top)`, where `top` has fewer axes than `dot`.
#[derive(Clone, Copy)]
pub struct Exponential {
    pub dot: ValueId,
    pub scale: ValueId,
    pub top: ValueId,
}

#[derive(Default)]
pub struct Scores {
    exponentials: HashMap<ValueId, Exponential>,
    /// Their differences, and their products that nothing else uses.
    absorbed: HashSet<ValueId>,
}

impl Scores {
    pub fn new(scheduled: &Scheduled, uses: &Arena<ValueId, u32>) -> Self {
        let (kernel, mut scores) = (&scheduled.kernel, Self::default());
        let nodes =
            if scheduled.choices.fast_math { kernel.walk(&kernel.body) } else { Vec::new() };
        for node in nodes.into_iter().map(|id| &kernel.nodes[id]) {
            if let Op::Map(MapOp::Exp, operand) = &node.op
                && uses[operand[0]] == 1
                && let Some((product, exponential)) = parts(kernel, operand[0])
            {
                scores.exponentials.insert(node.results[0], exponential);
                scores.absorbed.insert(operand[0]);
                scores.absorbed.extend((uses[product] == 1).then_some(product));
            }
        }
        scores
    }

    pub fn exponential(&self, value: ValueId) -> Option<Exponential> {
        self.exponentials.get(&value).copied()
    }

    /// Whether only such an exponential needs `value`, and so nothing computes it.
    pub fn absorbs(&self, value: ValueId) -> bool {
        self.absorbed.contains(&value)
    }
}

/// The product in `exponent` and all its operands, if it has the form.
fn parts(kernel: &Kernel, exponent: ValueId) -> Option<(ValueId, Exponential)> {
    let Op::Map(MapOp::Sub, terms) = kernel.op_of(exponent)? else { return None };
    let ((dot, scale), top) = (kernel.scaled_tile(terms[0])?, terms[1]);
    let (axes, top_axes) = (&kernel.ty(dot).axes, &kernel.ty(top).axes);
    let is_shared = top_axes.len() < axes.len() && *axes == kernel.ty(exponent).axes;
    (is_shared && matches!(kernel.op_of(dot)?, Op::Dot { acc: None, .. }))
        .then_some((terms[0], Exponential { dot, scale, top }))
}
