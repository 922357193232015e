//! Which float products fuse with the addition that takes them. All others are rounded, and the GPU's
//! compiler is left no choice.
//!
//! A product that is rounded in one place and fused in another does not cancel. A softmax that
//! subtracts the greatest `x * scale` from each would be left with a rounding error in its exponent.
//! So products that may be equal fuse all or none: all, if each one's only use is the same addition.
//! The maximum may also come from another kernel, so a difference that is an exponent never fuses.

use std::collections::{HashMap, HashSet};

use tilewright_ir::{Arena, DType, Kernel, MapOp, Op, ReduceOp, ValueId};

use super::likeness;

#[derive(Default)]
pub struct Fusion {
    /// The factors of each product that fuses.
    fused: HashMap<ValueId, [ValueId; 2]>,
}

/// The only use of a product.
#[derive(Clone, Copy)]
enum Use {
    /// By `op`, which adds or subtracts it and `other` to give `result`.
    Term { op: MapOp, other: ValueId, result: ValueId },
    /// By a sum along an axis.
    Summed,
}

/// What two uses must share to be the same addition.
#[derive(Clone, Copy, PartialEq)]
enum Addition {
    /// With the class of the other term.
    Plain(MapOp, ValueId),
    /// A step such as `sum = sum * decay + term`, whose factor is new each time.
    Recurrence(MapOp),
    Summed,
}

impl Fusion {
    pub fn new(kernel: &Kernel, uses: &Arena<ValueId, u32>) -> Self {
        let only_uses = only_uses(kernel, uses);
        if only_uses.is_empty() {
            return Self::default();
        }
        let classes = likeness::classes(kernel);
        let results =
            kernel.walk(&kernel.body).into_iter().flat_map(|it| &kernel.nodes[it].results);
        let products: Vec<_> = results.filter_map(|&it| Some((it, factors(kernel, it)?))).collect();

        let (mut additions, mut rounded) = (HashMap::new(), HashSet::new());
        for &(product, own) in &products {
            let addition = only_uses.get(&product).map(|only| match *only {
                Use::Term { op, result, .. }
                    if own.iter().any(|&it| classes[it] == classes[result]) =>
                {
                    Addition::Recurrence(op)
                }
                Use::Term { op, other, .. } => Addition::Plain(op, classes[other]),
                Use::Summed => Addition::Summed,
            });
            if addition.is_none()
                || *additions.entry(classes[product]).or_insert(addition) != addition
            {
                rounded.insert(classes[product]);
            }
        }
        // Of two products that meet only one can fuse. Neither does if they share a factor, as in
        // `x * scale - top * scale`, since such terms are there to cancel.
        for &(product, own) in &products {
            let Some(&Use::Term { other, .. }) = only_uses.get(&product) else { continue };
            let Some(theirs) = factors(kernel, other) else { continue };
            if own.iter().any(|&one| theirs.iter().any(|&it| classes[it] == classes[one])) {
                rounded.insert(classes[product]);
            } else if !rounded.contains(&classes[product]) {
                rounded.insert(classes[other]);
            }
        }
        let fused = products.into_iter().filter(|&(it, _)| !rounded.contains(&classes[it]));
        Self { fused: fused.collect() }
    }

    /// The factors of `value`, if it is a product that fuses.
    pub fn factors(&self, value: ValueId) -> Option<[ValueId; 2]> {
        self.fused.get(&value).copied()
    }
}

/// Each operation on halves rounds to its type, so their products do not count.
fn factors(kernel: &Kernel, value: ValueId) -> Option<[ValueId; 2]> {
    let Op::Map(MapOp::Mul, factors) = kernel.op_of(value)? else { return None };
    matches!(kernel.ty(value).dtype, DType::F32 | DType::F64).then(|| [factors[0], factors[1]])
}

/// The values that reach an exponential, perhaps scaled, converted, clamped or masked.
fn exponents(kernel: &Kernel) -> HashSet<ValueId> {
    use MapOp::{Cast, Div, Exp, Exp2, Max, Min, Mul, Neg, Select};
    let mut found = HashSet::new();
    for node in kernel.walk(&kernel.body).into_iter().rev().map(|node| &kernel.nodes[node]) {
        let Op::Map(op, operands) = &node.op else { continue };
        let passes_on = matches!(op, Mul | Div | Neg | Cast | Min | Max | Select);
        if matches!(op, Exp | Exp2) || (passes_on && found.contains(&node.results[0])) {
            found.extend(operands);
        }
    }
    found
}

/// The products that are added once for each time that they are computed, and have no other use.
fn only_uses(kernel: &Kernel, uses: &Arena<ValueId, u32>) -> HashMap<ValueId, Use> {
    let exponents = exponents(kernel);
    let mut found = HashMap::new();
    for region in kernel.ops().flat_map(Op::regions).chain([&kernel.body]) {
        let mut products = HashSet::new();
        for node in region.nodes.iter().map(|&node| &kernel.nodes[node]) {
            let &[result] = node.results.as_slice() else { continue };
            match node.op {
                Op::Map(MapOp::Sub, _) if exponents.contains(&result) => {}
                Op::Map(op @ (MapOp::Add | MapOp::Sub), ref terms) => {
                    for (term, other) in [(terms[0], terms[1]), (terms[1], terms[0])] {
                        if products.contains(&term) && kernel.ty(term) == kernel.ty(result) {
                            found.insert(term, Use::Term { op, other, result });
                        }
                    }
                }
                Op::Reduce { op: ReduceOp::Sum, value, .. } if products.contains(&value) => {
                    found.insert(value, Use::Summed);
                }
                _ if uses[result] == 1 && factors(kernel, result).is_some() => {
                    products.insert(result);
                }
                _ => {}
            }
        }
    }
    found
}
