//! The checks of a launch, in the order that they are made. None allocates unless it fails.

use super::eval::Undefined;
use super::explain::Explainer;
use super::{Arg, Launch, LaunchError, overlap, tensors};
use crate::limits::{MAX_EXTENTS, MAX_GRID_RANK};
use crate::{DType, Definition, Expr, Id, Signature, Variant};

type Checked<T = ()> = Result<T, LaunchError>;

impl Definition {
    /// Checks `args`, and gives the index of the variant that they select, with its launch.
    ///
    /// `types` has the type of each generic element, in the order of a variant's bindings.
    pub fn check_launch<'a>(
        &self,
        types: &[DType],
        args: &'a [Arg],
    ) -> Checked<(usize, Launch<'a>)> {
        let mut typed = self
            .variants
            .iter()
            .enumerate()
            .filter(|(_, variant)| variant.types().eq(types.iter().copied()));
        let (_, first) = typed.clone().next().ok_or_else(|| LaunchError::no_types(self, types))?;
        let mut launch = Launch { args, extents: [0; MAX_EXTENTS], grid: [(0, 0); MAX_GRID_RANK] };
        check_kinds(&first.kernel.signature, args)?;
        bind_extents(&first.kernel.signature, &mut launch);
        let Some((index, variant)) = typed.find(|(_, variant)| variant.has_extents(&launch)) else {
            return Err(Explainer::new(&first.kernel.signature, &launch).no_extents(self));
        };
        let signature = &variant.kernel.signature;
        check_shapes(signature, &launch)?;
        check_facts(signature, &launch)?;
        launch.grid = grid(signature, &launch)?;
        check_overlap(signature, args)?;
        Ok((index, launch))
    }
}

impl Variant {
    fn has_extents(&self, launch: &Launch<'_>) -> bool {
        let mut extents = self.kernel.signature.extents.iter();
        extents.all(|(id, extent)| extent.fixed.is_none_or(|n| n == launch.extents[id.index()]))
    }
}

fn check_kinds(signature: &Signature, args: &[Arg]) -> Checked {
    if args.len() != signature.params.len() {
        return Err(LaunchError::count(signature.params.len(), args.len()));
    }
    for ((_, param), arg) in signature.params.iter().zip(args) {
        let wanted = (param.dtype, param.is_tensor().then(|| param.shape().len()));
        let given = match arg {
            Arg::Tensor(tensor) => (tensor.dtype, Some(tensor.rank)),
            Arg::Scalar(dtype, _) => (*dtype, None),
        };
        if wanted != given {
            return Err(LaunchError::kind(param, wanted, given));
        }
    }
    Ok(())
}

/// Goes backwards, so that the first place where an extent appears bare binds it.
fn bind_extents(signature: &Signature, launch: &mut Launch<'_>) {
    for (param, tensor) in tensors(signature, launch.args).rev() {
        for (extent, &len) in param.shape().iter().zip(&tensor.shape).rev() {
            if let Expr::Extent(extent) = extent {
                launch.extents[extent.index()] = len;
            }
        }
    }
}

fn check_shapes(signature: &Signature, launch: &Launch<'_>) -> Checked {
    for (param, tensor) in tensors(signature, launch.args) {
        for (axis, (extent, &len)) in param.shape().iter().zip(&tensor.shape).enumerate() {
            if launch.value(extent) != Some(len) {
                return Err(Explainer::new(signature, launch).shape(param, axis, len));
            }
        }
    }
    Ok(())
}

fn check_facts(signature: &Signature, launch: &Launch<'_>) -> Checked {
    let explainer = Explainer::new(signature, launch);
    for requirement in &signature.requires {
        if !launch.satisfies(std::slice::from_ref(&requirement.holds)) {
            return Err(explainer.requirement(&requirement.holds));
        }
    }
    // A division by zero can only stand under an `if` that keeps the body from reaching it.
    for term in &signature.must_fit {
        if let Err(overflow @ Undefined::Overflow(_)) = launch.evaluate(term) {
            return Err(explainer.undefined(overflow));
        }
    }
    Ok(())
}

fn grid(signature: &Signature, launch: &Launch<'_>) -> Checked<[(i64, i64); MAX_GRID_RANK]> {
    let bound = |expr| {
        launch.evaluate(expr).map_err(|why| Explainer::new(signature, launch).undefined(why))
    };
    let mut grid = [(0, 0); MAX_GRID_RANK];
    let mut positions = Some(1i64);
    for (bounds, range) in grid.iter_mut().zip(&signature.grid) {
        let (lo, hi) = (bound(&range.lo)?, bound(&range.hi)?);
        if hi <= lo {
            // Emptying every range keeps partial products of their lengths in range too.
            return Ok([(0, 0); MAX_GRID_RANK]);
        }
        *bounds = (lo, hi);
        positions = positions.and_then(|count| count.checked_mul(hi.checked_sub(lo)?));
    }
    positions.map(|_| grid).ok_or_else(|| LaunchError::grid(&grid[..signature.grid.len()]))
}

fn check_overlap(signature: &Signature, args: &[Arg]) -> Checked {
    for (output, written) in tensors(signature, args).filter(|(param, _)| param.is_mutable()) {
        if overlap::with_itself(written) {
            return Err(LaunchError::overlaps_itself(output, written));
        }
        for (other, tensor) in tensors(signature, args) {
            if !std::ptr::eq(output, other) && overlap::between(written, tensor) {
                return Err(LaunchError::overlaps(output, other));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check_overlap;
    use crate::{Arg, DType, Expr, Param, ParamKind, Pos, Signature, TensorDesc};

    /// ndarray makes no such mutable view, so only a descriptor can show this.
    #[test]
    fn only_an_input_may_overlap_itself() {
        let (shape, strides) = ([3, 2, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0]);
        let tensor = TensorDesc { address: 64, dtype: DType::F32, rank: 2, shape, strides };
        let checked = |mutable| {
            let kind = ParamKind::Tensor { shape: vec![Expr::Const(3), Expr::Const(2)], mutable };
            let param = Param { name: "y".into(), dtype: DType::F32, kind, pos: Pos::default() };
            let signature =
                Signature { params: [param].into_iter().collect(), ..Signature::default() };
            check_overlap(&signature, &[Arg::Tensor(tensor)]).map_err(|error| error.to_string())
        };
        assert_eq!(checked(false), Ok(()));
        let message = "the output `y` overlaps itself: it has shape [3, 2] and strides [1, 1]";
        assert_eq!(checked(true), Err(message.to_owned()));
    }
}
