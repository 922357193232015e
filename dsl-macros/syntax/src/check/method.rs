//! Checks calls of methods. Those of tiles and axes are here, and `scalar_method` has those of
//! numbers.

use syn::{ExprMethodCall, GenericArgument, Ident};
use tilewright_ir::{AxisBound, DType, MapOp, Operands, ReduceOp};

use super::operator::class_of;
use super::{Checker, unbracketed};
use crate::hints;
use crate::spans::{Tokens, refuse};
use crate::tree::{Expr, Fold, Operation};
use crate::types::{BOOL, Class, Elem, I64, Ty, USIZE};
use crate::written_types::read_element;

/// The elementwise operation that is a method called `name` on floats, tiles or both.
pub(super) fn map_method(name: &str) -> Option<MapOp> {
    let op = MapOp::ALL.iter().copied().find(|op| op.name() == name)?;
    let is_method = matches!(op.operands(), Operands::Floats | Operands::Compared)
        || matches!(op, MapOp::Abs | MapOp::Min | MapOp::Max | MapOp::MulAdd);
    is_method.then_some(op)
}

/// How a method with `count` arguments is called.
pub(super) fn usage(name: &Ident, count: usize) -> String {
    format!("x.{name}({})", ["a", "b"][..count].join(", "))
}

impl Checker<'_> {
    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> syn::Result<Expr> {
        // A link of a long chain gets only its own tokens.
        let first = match unbracketed(&call.receiver) {
            syn::Expr::Path(path) => Tokens::of(path).first,
            _ => call.method.span(),
        };
        let at = Tokens { first, last: call.paren_token.span.close() };
        let receiver = self.expr(&call.receiver)?;
        if call.method == "cast" {
            let to = self.cast_target(call)?;
            return self.tile_cast(receiver, to, call, at);
        }
        if let Some(turbofish) = &call.turbofish {
            return Err(refuse(turbofish, "only `cast` takes a type", "remove it"));
        }
        if let (Ty::Tensor(tensor), Some(header)) = (&receiver.ty, self.header) {
            return self.tensor_method(header, *tensor, call, at);
        }
        // The arguments of a method that does not exist, such as a type in `to(T)`, may be no values.
        if matches!(receiver.ty, Ty::Tile(_)) && (call.method == "to" || call.method == "astype") {
            return Err(self.no_method(&call.method, &receiver, &hints::tile_method("to")));
        }
        let mut args = vec![receiver];
        args.extend(self.exprs(&call.args)?);
        match args[0].ty {
            _ if call.method == "clone" && args.len() == 1 => Ok(args.remove(0)),
            Ty::Scalar(_) => self.scalar_method(&call.method, args, at),
            Ty::Tile(elem) => self.tile_method(&call.method, elem, args, at),
            Ty::Axis | Ty::Position => self.axis_method(&call.method, args, at),
            _ => {
                Err(self.no_method(&call.method, &args[0], "take it apart with `let (a, b) = ..`"))
            }
        }
    }

    pub(super) fn no_method(&self, name: &Ident, receiver: &Expr, help: &str) -> syn::Error {
        let shown = self.types.show(&receiver.ty);
        refuse(name, format!("`{shown}` has no method `{name}` in a kernel"), help)
    }

    fn cast_target(&self, call: &ExprMethodCall) -> syn::Result<Elem> {
        let written: Vec<_> = call.turbofish.iter().flat_map(|types| &types.args).collect();
        match written[..] {
            [GenericArgument::Type(ty)] => read_element(ty, &self.types),
            _ => Err(refuse(
                &call.method,
                "a bare `cast()` is allowed only as the whole value written to a tensor",
                "name the type: `cast::<f32>()`",
            )),
        }
    }

    pub(super) fn tile_cast(
        &mut self,
        receiver: Expr,
        to: Elem,
        call: &ExprMethodCall,
        at: Tokens,
    ) -> syn::Result<Expr> {
        Self::arity(&Vec::from_iter(&call.args), 0, &call.method, "x.cast::<f32>()")?;
        if !matches!(receiver.ty, Ty::Tile(_)) {
            let help = self.conversion(&receiver.ty, &Ty::Scalar(to));
            return Err(self.no_method(&call.method, &receiver, &help));
        }
        Ok(self.apply(Operation::Map(MapOp::Cast), vec![receiver], Ty::Tile(to), at))
    }

    fn axis_method(&mut self, name: &Ident, args: Vec<Expr>, at: Tokens) -> syn::Result<Expr> {
        let (operation, ty) = match (name.to_string().as_str(), &args[0].ty) {
            ("index", _) => (Operation::Positions, Ty::Tile(I64)),
            ("start", Ty::Axis) => (Operation::Bound(AxisBound::Start), Ty::Scalar(USIZE)),
            ("end", Ty::Axis) => (Operation::Bound(AxisBound::End), Ty::Scalar(USIZE)),
            ("len", Ty::Axis) => (Operation::Bound(AxisBound::Len), Ty::Scalar(USIZE)),
            (method @ ("min" | "max"), _) => {
                Self::arity(&args[1..], 1, name, &usage(name, 1))?;
                let op = if method == "min" { MapOp::Min } else { MapOp::Max };
                return self.position(op, &format!("`{name}`"), args, at);
            }
            _ => {
                let help = "an axis has `index()`, which gives its positions as an `i64` tile, \
                            and `start()`, `end()` and `len()`";
                return Err(self.no_method(name, &args[0], help));
            }
        };
        Self::arity(&args[1..], 0, name, &format!("m.{name}()"))?;
        Ok(self.apply(operation, args, ty, at))
    }

    fn tile_method(
        &mut self,
        name: &Ident,
        elem: Elem,
        args: Vec<Expr>,
        at: Tokens,
    ) -> syn::Result<Expr> {
        let (method, what) = (name.to_string(), format!("`{name}`"));
        let folded = method.strip_suffix("_over");
        if let Some(fold) = Fold::ALL.into_iter().find(|fold| Some(fold.name()) == folded) {
            return self.fold(name, fold, args, at);
        }
        let op = match (method.as_str(), map_method(&method)) {
            ("dot", _) => return self.dot(name, args, at),
            ("scalar", _) => {
                Self::arity(&args[1..], 0, name, "x.scalar()")?;
                return Ok(self.apply(Operation::OnlyElement, args, Ty::Scalar(elem), at));
            }
            ("select", _) => {
                Self::arity(&args[1..], 2, name, "mask.select(a, b)")?;
                self.expect(&args[0], &Ty::Tile(BOOL), "the mask of `select`")?;
                let elem = self.common_elem(&args[1..], Class::Any, &what, at)?;
                return Ok(self.apply(Operation::Map(MapOp::Select), args, Ty::Tile(elem), at));
            }
            (_, Some(op)) => op,
            _ => return Err(self.no_method(name, &args[0], &hints::tile_method(&method))),
        };
        let count = op.arity() - 1;
        if matches!(op, MapOp::Max | MapOp::Min) && args.len() == 1 {
            let help = format!("name the axis to reduce, as in `x.{name}_over(n)`");
            return Err(at.refuse(format!("{what} compares two values by element"), help));
        }
        Self::arity(&args[1..], count, name, &usage(name, count))?;
        self.common_elem(&args, class_of(op), &what, at).map_err(|error| {
            let is_axis = |it: &Expr| match it.ty {
                Ty::Scalar(elem) => self.types.is(elem, Class::Integer),
                _ => it.ty == Ty::Axis,
            };
            if !matches!(op, MapOp::Max | MapOp::Min) || !is_axis(&args[1]) {
                return error;
            }
            let (ours, theirs) = (self.types.show(&args[0].ty), self.types.show(&args[1].ty));
            at.refuse(
                format!("{what} compares by element, so it cannot take `{ours}` and `{theirs}`"),
                format!(
                    "to reduce an axis, write `x.{name}_over(n)`; else give both one element type"
                ),
            )
        })?;
        let result = if op.operands() == Operands::Compared { BOOL } else { elem };
        Ok(self.apply(Operation::Map(op), args, Ty::Tile(result), at))
    }

    fn fold(&mut self, name: &Ident, fold: Fold, args: Vec<Expr>, at: Tokens) -> syn::Result<Expr> {
        Self::arity(&args[1..], 1, name, &format!("x.{name}(n)"))?;
        self.expect(&args[1], &Ty::Axis, &format!("the argument of `{name}`"))?;
        let class = if fold == Fold::Mean { Class::Float } else { Class::Number };
        let elem = self.require(&args[0], class, &format!("`{name}`"), at)?;
        let result = match fold {
            Fold::Reduce(ReduceOp::Max | ReduceOp::Min) => elem,
            Fold::Reduce(ReduceOp::ArgMax | ReduceOp::ArgMin) => I64,
            _ => self.types.accumulator(elem),
        };
        Ok(self.apply(Operation::Fold(fold), args, Ty::Tile(result), at))
    }

    fn dot(&mut self, name: &Ident, args: Vec<Expr>, at: Tokens) -> syn::Result<Expr> {
        Self::arity(&args[1..], 2, name, "a.dot(b, k)")?;
        // Matrix units take halves, so an `f32` operand is the one to convert.
        if let [Ty::Tile(left), Ty::Tile(right)] = [&args[0].ty, &args[1].ty]
            && self.types.resolve(*left) == Elem::Known(DType::F32)
            && !matches!(self.types.resolve(*right), Elem::Var(_) | Elem::Known(DType::F64))
            && self.types.is(*right, Class::Float)
            && !self.types.unify(*left, *right)
        {
            let narrow = self.types.show_elem(*right);
            return Err(at.refuse(
                format!("`dot` needs one element type, but here it has `Tile<f32>` and `Tile<{narrow}>`"),
                format!("for tensor cores, write `.cast::<{narrow}>()` on the first, or else widen the second"),
            ));
        }
        let elem = self.common_elem(&args[..2], Class::Number, "`dot`", at)?;
        self.expect(&args[1], &Ty::Tile(elem), "the other operand of `dot`")?;
        self.expect(&args[2], &Ty::Axis, "the last argument of `dot`")?;
        if self.types.is(elem, Class::Integer) {
            self.types.decide(elem);
        }
        let result = match self.types.resolve(elem) {
            _ if self.types.is(elem, Class::Float) => self.types.accumulator(elem),
            Elem::Known(dtype) if dtype.dot_result().is_some() => Elem::Known(DType::I32),
            _ => {
                let shown = self.types.show_elem(elem);
                let help = "`dot` takes floats, `i8` or `i32`; cast both tiles, or write \
                            `(a * b).sum_over(k)`";
                return Err(at.refuse(format!("there is no `dot` of `{shown}`"), help));
            }
        };
        Ok(self.apply(Operation::Dot, args, Ty::Tile(result), at))
    }
}
