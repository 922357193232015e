//! Rewrites a scheduled kernel for the facts of its tensors.
//!
//! All later passes take the last index of an access to be the one along which memory is
//! contiguous. So a transposed tensor has its axes reordered here, in its shape and in each access.
//! Its tiles then get the vectors, the swizzles and the tensor maps of a row-major one.

use tilewright_ir::{Op, ParamKind};
use tilewright_schedule::{Scheduled, can_fetch};

use crate::facts::Facts;

pub fn specialize(scheduled: &Scheduled, facts: &Facts) -> Scheduled {
    let mut special = scheduled.clone();
    let kernel = &mut special.kernel;
    let nodes = kernel.walk(&kernel.body);
    for &node in &nodes {
        if let Op::Load { access, .. } | Op::Stage { access, .. } | Op::Write { access, .. } =
            &mut kernel.nodes[node].op
        {
            access.index = facts.of(access.tensor).reordered(&access.index);
        }
    }
    for tensor in kernel.signature.params.ids() {
        if let ParamKind::Tensor { shape, .. } = &mut kernel.signature.params[tensor].kind {
            *shape = facts.of(tensor).reordered(shape);
        }
    }

    special.gpu.tma.retain(|&tensor| facts.of(tensor).suits_tma);
    // The step has checked the copies only as they were written.
    for node in nodes {
        let op = &special.kernel.nodes[node].op;
        if let Op::Stage { access, .. } = op
            && *op != scheduled.kernel.nodes[node].op
            && special.gpu.tma.contains(&access.tensor)
            && !can_fetch(&special, op)
        {
            special.gpu.tma.retain(|&tensor| tensor != access.tensor);
        }
    }
    special
}
