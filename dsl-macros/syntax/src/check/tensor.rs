//! Checks the loads from a tensor and the writes to it.

use tilewright_ir::{Id, ParamId, WriteMode};

use super::call::{parts_of, spread};
use super::{Checker, unbracketed};
use crate::signature::Header;
use crate::spans::{Tokens, refuse};
use crate::tree::{Expr, Operation};
use crate::types::{Class, Elem, Ty};

impl Checker<'_> {
    pub(super) fn tensor_method(
        &mut self,
        header: &Header,
        tensor: ParamId,
        call: &syn::ExprMethodCall,
        at: Tokens,
    ) -> syn::Result<Expr> {
        let (param, elem) = (&header.signature.params[tensor], header.params[tensor.index()].1);
        let (name, method) = (&param.name, call.method.to_string());
        let modes = [WriteMode::Store, WriteMode::Scatter, WriteMode::ScatterAdd];
        let mode = modes.into_iter().find(|mode| mode.name() == method);
        let second = match (method.as_str(), mode) {
            ("load", _) => "",
            ("load_or", _) => ", fill",
            (_, Some(_)) => ", tile",
            _ => {
                let help = "a tensor has `load`, `load_or`, `store`, `scatter` and `scatter_add`; \
                            its extents are the names in its type";
                return Err(refuse(
                    &call.method,
                    format!("a tensor has no method `{method}`"),
                    help,
                ));
            }
        };
        if mode.is_some() && !param.is_mutable() {
            let help = format!("declare it as `{name}: &mut Tensor<..>`");
            return Err(at.refuse(format!("`{name}` is an input, so it cannot be written"), help));
        }
        let written: Vec<&syn::Expr> = call.args.iter().collect();
        let usage = format!("{name}.{method}((i, j){second})");
        Self::arity(&written, 1 + usize::from(!second.is_empty()), &call.method, &usage)?;
        let mut args = self.index(header, tensor, &method, written[0])?;
        match (mode, written.get(1)) {
            (Some(mode), Some(value)) => {
                args.push(self.written_value(name, elem, value)?);
                Ok(self.apply(Operation::Write(tensor, mode), args, Ty::UNIT, at))
            }
            (_, fill) => {
                if let Some(fill) = fill {
                    let fill = self.expr(fill)?;
                    self.expect(&fill, &Ty::Scalar(elem), &format!("the fill for `{name}`"))?;
                    args.push(fill);
                }
                Ok(self.apply(Operation::Load(tensor), args, Ty::Tile(elem), at))
            }
        }
    }

    fn index(
        &mut self,
        header: &Header,
        tensor: ParamId,
        method: &str,
        written: &syn::Expr,
    ) -> syn::Result<Vec<Expr>> {
        let (signature, param) = (&header.signature, &header.signature.params[tensor]);
        let index = spread(self.expr(written)?);
        let parts: Vec<_> = index.iter().flat_map(parts_of).collect();
        let (name, rank) = (&param.name, param.shape().len());
        if parts.len() != rank {
            let shape: Vec<_> = param.shape().iter().map(|extent| signature.show(extent)).collect();
            let help = match rank {
                0 => "write `()` for a tensor with no axes".to_owned(),
                _ => format!("give one for each axis of its shape, [{}]", shape.join(", ")),
            };
            let message = format!("`{name}` has rank {rank}, but this index has {}", parts.len());
            return Err(Tokens::of_expr(written).refuse(message, help));
        }
        for (ty, at) in parts {
            let is_integer = ty.elem().is_some_and(|elem| self.types.is(elem, Class::Integer));
            let shown = self.types.show(ty);
            let (message, help) = match (ty, method) {
                (Ty::Axis | Ty::Position, _) => continue,
                (Ty::Tile(_), "load" | "store") if is_integer => (
                    format!(
                        "`{method}` cannot take a tile as an index: nothing proves it in bounds"
                    ),
                    match method {
                        "load" => "gather with `load_or(index, fill)`, or index by an axis itself",
                        _ => "write with `scatter(index, tile)`, or index by an axis itself",
                    },
                ),
                _ if is_integer => continue,
                _ => (
                    format!("an index cannot be `{shown}`"),
                    "use an integer, an axis, or arithmetic on axes such as `w * 2 + 1`",
                ),
            };
            return Err(at.refuse(message, help));
        }
        self.indices.extend(index.iter().filter_map(|part| match part.ty {
            Ty::Scalar(elem) => Some(elem),
            _ => None,
        }));
        Ok(index)
    }

    fn written_value(
        &mut self,
        tensor: &str,
        elem: Elem,
        written: &syn::Expr,
    ) -> syn::Result<Expr> {
        if let syn::Expr::MethodCall(call) = unbracketed(written)
            && call.method == "cast"
            && call.turbofish.is_none()
        {
            let receiver = self.expr(&call.receiver)?;
            self.spell_out(call, Ty::Scalar(elem));
            return self.tile_cast(receiver, elem, call, Tokens::of_expr(written));
        }
        let value = self.expr(written)?;
        let expected = match value.ty {
            Ty::Scalar(_) => Ty::Scalar(elem),
            _ => Ty::Tile(elem),
        };
        self.expect(&value, &expected, &format!("the value written to `{tensor}`"))?;
        Ok(value)
    }
}
