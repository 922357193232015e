//! The wording of launch errors.

use std::fmt;

use super::eval::{Undefined, integer};
use super::{Launch, TensorDesc, tensors};
use crate::words::{distinct, list};
use crate::{Binding, DType, Definition, Expr, Id, Param, Signature};

/// Arguments that a kernel does not accept. The message names the one at fault, with the values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchError(String);

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for LaunchError {}

/// An element type, and a rank unless it is a scalar.
type Kind = (DType, Option<usize>);

impl LaunchError {
    pub(super) fn count(wanted: usize, given: usize) -> Self {
        Self(format!("it takes {wanted} arguments, but was given {given}"))
    }

    pub(super) fn kind(param: &Param, wanted: Kind, given: Kind) -> Self {
        let name = &param.name;
        if let (true, Some(wanted), Some(given)) = (wanted.0 == given.0, wanted.1, given.1) {
            return Self(format!("`{name}` must have rank {wanted}, but has rank {given}"));
        }
        let [wanted, given] = [wanted, given].map(|kind| match kind {
            (dtype, Some(rank)) => format!("a tensor of {dtype} with rank {rank}"),
            (dtype, None) => format!("a scalar of type {dtype}"),
        });
        Self(format!("`{name}` must be {wanted}, but is {given}"))
    }

    pub(super) fn no_types(definition: &Definition, types: &[DType]) -> Self {
        let bindings = definition.variants.iter().take(1).flat_map(|variant| &variant.bindings);
        let names = bindings.filter(|(_, binding)| matches!(binding, Binding::Type(_)));
        let given = names.zip(types).map(|((name, _), dtype)| format!("`{name}` = {dtype}"));
        Self::no_variant(definition, &list(given))
    }

    fn no_variant(definition: &Definition, given: &str) -> Self {
        let bindings = definition.variants.iter().take(1).flat_map(|variant| &variant.bindings);
        let lists = bindings.enumerate().map(|(place, (name, _))| {
            let values = definition.variants.iter().map(|variant| variant.bindings[place].1);
            format!("{name} = [{}]", distinct(values.map(|value| value.to_string())).join(", "))
        });
        let lists = lists.collect::<Vec<_>>().join(", ");
        Self(format!("there is no variant for {given}; the kernel has `specialize({lists})`"))
    }

    pub(super) fn grid(grid: &[(i64, i64)]) -> Self {
        let ranges: Vec<String> = grid.iter().map(|(lo, hi)| format!("{lo}..{hi}")).collect();
        Self(format!("`blocks` covers {}, more positions than fit `i64`", ranges.join(" by ")))
    }

    pub(super) fn overlaps_itself(output: &Param, tensor: &TensorDesc) -> Self {
        Self(format!(
            "the output `{}` overlaps itself: it has shape {:?} and strides {:?}",
            output.name,
            &tensor.shape[..tensor.rank],
            &tensor.strides[..tensor.rank],
        ))
    }

    pub(super) fn overlaps(output: &Param, other: &Param) -> Self {
        Self(format!("the output `{}` overlaps the argument `{}`", output.name, other.name))
    }
}

/// Words the errors that quote the values of extents and scalars.
pub(super) struct Explainer<'a> {
    signature: &'a Signature,
    launch: &'a Launch<'a>,
}

impl<'a> Explainer<'a> {
    pub fn new(signature: &'a Signature, launch: &'a Launch<'a>) -> Self {
        Self { signature, launch }
    }

    pub fn no_extents(&self, definition: &Definition) -> LaunchError {
        let fixed = self.signature.extents.iter().filter(|(_, extent)| extent.fixed.is_some());
        let given = fixed.map(|(id, _)| self.values(&Expr::Extent(id)));
        LaunchError::no_variant(definition, &list(given))
    }

    pub fn shape(&self, param: &Param, axis: usize, len: i64) -> LaunchError {
        let extent = &param.shape()[axis];
        let (shown, values) = (self.signature.show(extent), self.values(extent));
        let wanted = match self.launch.evaluate(extent) {
            Err(why) => format!("`{shown}`, and {}", self.undefined(why)),
            Ok(value) if values.is_empty() => value.to_string(),
            Ok(_) if matches!(extent, Expr::Extent(_)) => values,
            Ok(value) => format!("`{shown}` = {value}, with {values}"),
        };
        let name = &param.name;
        LaunchError(format!("axis {axis} of `{name}` has length {len}, but must be {wanted}"))
    }

    pub fn requirement(&self, holds: &Expr) -> LaunchError {
        let reason = match self.launch.evaluate(holds) {
            Err(why) => self.undefined(why).0,
            Ok(_) => self.values(holds),
        };
        LaunchError(format!("it requires `{}`, but {reason}", self.signature.show(holds)))
    }

    pub fn undefined(&self, why: Undefined<'_>) -> LaunchError {
        let (term, problem) = match why {
            Undefined::Overflow(term) => (term, "does not fit `i64`"),
            Undefined::ByZero(term) => (term, "divides by zero"),
            Undefined::Inexact(term) => (term, "leaves a remainder"),
        };
        let (shown, values) = (self.signature.show(term), self.values(term));
        let fix = if let Undefined::Inexact(_) = why { "; `div_ceil` rounds up" } else { "" };
        LaunchError(format!("`{shown}` {problem}, with {values}{fix}"))
    }

    /// Each extent and scalar in `expr`, with its value.
    fn values(&self, expr: &Expr) -> String {
        let values = leaves(expr).into_iter().filter_map(|leaf| {
            let value = match leaf {
                Expr::Extent(extent) => {
                    format!("{}{}", self.launch.extents[extent.index()], self.origin(leaf)?)
                }
                Expr::Scalar(param) => integer(&self.launch.args[param.index()]).to_string(),
                _ => return None,
            };
            Some(format!("`{}` = {value}", self.signature.show(leaf)))
        });
        list(distinct(values))
    }

    /// The axis that bound an extent.
    fn origin(&self, extent: &Expr) -> Option<String> {
        tensors(self.signature, self.launch.args).find_map(|(param, _)| {
            let axis = param.shape().iter().position(|written| written == extent)?;
            Some(format!(" (axis {axis} of `{}`)", param.name))
        })
    }
}

fn leaves(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Binary(_, left, right) => [leaves(left), leaves(right)].concat(),
        leaf => vec![leaf],
    }
}
