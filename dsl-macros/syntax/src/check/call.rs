//! Checks calls of functions: those of the prelude, the user's helpers, and those of number types.

use syn::{GenericArgument, Ident};
use tilewright_ir::{DType, MapOp};

use super::items::Name;
use super::{Checker, unbracketed};
use crate::spans::{Tokens, refuse};
use crate::tree::{Expr, ExprKind, Operation};
use crate::types::{Class, Elem, Ty, USIZE};
use crate::written_types::{elem_named, generic_arguments, read_elem};

impl Checker<'_> {
    pub(super) fn call(&mut self, call: &syn::ExprCall, at: Tokens) -> syn::Result<Expr> {
        let not_a_name =
            || refuse(&call.func, "a kernel cannot call this", "call a helper by name");
        let syn::Expr::Path(path) = unbracketed(&call.func) else { return Err(not_a_name()) };
        let last = path.path.segments.last().ok_or_else(not_a_name)?;
        let names = self.full_path(path.qself.as_ref(), &path.path);
        let (name, owner) = names.split_last().ok_or_else(not_a_name)?;
        let ident = &last.ident;
        match self.module.names.get(name).filter(|_| owner.is_empty()) {
            Some(&Name::Helper(index)) => {
                let args = self.exprs(&call.args)?;
                return self.helper_call(index, last, args, at);
            }
            Some(Name::Kernel) => {
                let help = "move what they share into a helper, or launch both from the host";
                return Err(refuse(ident, "a kernel cannot call a kernel", help));
            }
            Some(Name::Const(_)) => return Err(not_a_name()),
            None => {}
        }
        match self.prelude_name(&path.path).as_deref() {
            Some("full") => return self.full(call, last, at),
            Some("whole") => return self.whole(call, ident, at),
            Some(name @ ("tiles" | "blocks")) => {
                let help = format!("write `for m in {name}(..) {{ .. }}`; `whole(N)` is one axis");
                return Err(at.refuse(format!("`{name}` belongs in the head of a loop"), help));
            }
            _ => {}
        }
        let is_cmp =
            matches!(owner, [root, cmp] if cmp == "cmp" && (root == "std" || root == "core"));
        if is_cmp && (name == "min" || name == "max") {
            let args = self.exprs(&call.args)?;
            Self::arity(&args, 2, ident, &format!("{name}(a, b)"))?;
            let elem = self.require(&args[0], Class::Integer, "`std::cmp`", at)?;
            args.iter().try_for_each(|arg| self.expect(arg, &Ty::Scalar(elem), "this argument"))?;
            let op = if name == "min" { MapOp::Min } else { MapOp::Max };
            return Ok(self.apply(Operation::Map(op), args, Ty::Scalar(elem), at));
        }
        match elem_named(owner, &self.types) {
            Some(elem) => {
                self.exprs(&call.args).and_then(|args| self.associated(elem, ident, args, at))
            }
            None => Err(match crate::hints::function(name) {
                Some(hint) => {
                    refuse(path, format!("a kernel has no function `{}`", names.join("::")), hint)
                }
                None => self.unknown(&names, Tokens::of(path)),
            }),
        }
    }

    fn whole(&mut self, call: &syn::ExprCall, name: &Ident, at: Tokens) -> syn::Result<Expr> {
        let args = self.exprs(&call.args)?;
        Self::arity(&args, 1, name, "whole(N)")?;
        let elem = self.length(&args[0], "`whole`")?;
        self.indices.push(elem);
        Ok(self.apply(Operation::Whole, args, Ty::Axis, at))
    }

    fn full(
        &mut self,
        call: &syn::ExprCall,
        name: &syn::PathSegment,
        at: Tokens,
    ) -> syn::Result<Expr> {
        if !name.arguments.is_none() {
            let help = "give the value a suffix, as in `full(m, 0.0f32)`";
            return Err(refuse(&name.arguments, "`full` takes its type from its value", help));
        }
        let mut args = self.exprs(&call.args)?;
        Self::arity(&args, 2, &name.ident, "full((m, n), 0.0f32)")?;
        let value = args.remove(1);
        let mut args = spread(args.remove(0));
        for (ty, at) in args.iter().flat_map(parts_of) {
            if *ty != Ty::Axis {
                let message = format!("`full` takes axes, but this is `{}`", self.types.show(ty));
                let help = "name the variables of `tiles` loops and `whole` axes; a scalar index \
                            adds no axis, so leave it out";
                return Err(at.refuse(message, help));
            }
        }
        let elem = match value.ty {
            Ty::Scalar(elem) | Ty::Tile(elem) if self.types.resolve(elem) != USIZE => elem,
            _ => {
                let shown = self.types.show(&value.ty);
                let help = "pass a scalar or a tile; convert a `usize` with `as i64`";
                let message = format!("`full` cannot fill a tile with `{shown}`");
                return Err(value.site.whole.refuse(message, help));
            }
        };
        args.push(value);
        Ok(self.apply(Operation::Full, args, Ty::Tile(elem), at))
    }

    /// `f32::max(a, b)`, `T::from_f32(x)` and the like.
    fn associated(
        &mut self,
        elem: Elem,
        name: &Ident,
        args: Vec<Expr>,
        at: Tokens,
    ) -> syn::Result<Expr> {
        let source = match name.to_string().as_str() {
            "from_f32" | "from_f32_const" => Some(DType::F32),
            "from_f64" | "from_f64_const" => Some(DType::F64),
            "from" => None,
            _ => {
                let Some(receiver) = args.first() else {
                    let message = format!("a kernel knows no function `{name}` of this type");
                    return Err(
                        at.refuse(message, "write a literal, or a constant such as `T::ZERO`")
                    );
                };
                self.expect(receiver, &Ty::Scalar(elem), "this argument")?;
                return self.scalar_method(name, args, at);
            }
        };
        Self::arity(&args, 1, name, &format!("{name}(x)"))?;
        let expected = match (source, &args[0].ty) {
            (Some(source), _) => Elem::Known(source),
            (None, Ty::Scalar(own)) => {
                // rustc has no conversion of an `f64` to fall back on here.
                self.types.prefer(*own, elem);
                *own
            }
            (None, _) => elem,
        };
        self.expect(&args[0], &Ty::Scalar(expected), "this argument")?;
        Ok(self.apply(Operation::Map(MapOp::Cast), args, Ty::Scalar(elem), at))
    }

    fn helper_call(
        &mut self,
        index: usize,
        name: &syn::PathSegment,
        args: Vec<Expr>,
        at: Tokens,
    ) -> syn::Result<Expr> {
        let helper = &self.module.helpers[index];
        let usage = format!("{}({})", name.ident, vec!["_"; helper.params.len()].join(", "));
        Self::arity(&args, helper.params.len(), &name.ident, &usage)?;
        let generics = self.generic_types(index, name, &args)?;
        let filled = |checker: &Self, ty: &Ty| {
            ty.map(&mut |elem| match elem {
                Elem::Generic(index) => generics[index],
                Elem::Acc(index) => checker.types.accumulator(generics[index]),
                other => other,
            })
        };
        for (arg, (_, ty)) in args.iter().zip(&helper.params) {
            self.expect(arg, &filled(self, ty), "this argument")?;
        }
        for (generic, &elem) in helper.generics.iter().zip(&generics) {
            let acc = Ty::Scalar(self.types.accumulator(elem));
            let wanted = generic.acc.map_or(acc.clone(), |acc| filled(self, &Ty::Scalar(acc)));
            if !self.types.is(elem, generic.class) || !self.types.unify_types(&acc, &wanted) {
                let shown = self.types.show_elem(elem);
                return Err(at.refuse(
                    format!(
                        "`{shown}` does not meet the bound on `{}` in `{}`",
                        generic.ident, name.ident
                    ),
                    "convert the argument with `cast`, or give both functions the same bound",
                ));
            }
        }
        self.calls.push((index, at));
        let result = filled(self, &helper.result);
        Ok(self.apply(Operation::Call(index, generics), args, result, at))
    }

    /// What each generic parameter of a helper stands for: as written, or else as in `args`.
    fn generic_types(
        &self,
        index: usize,
        name: &syn::PathSegment,
        args: &[Expr],
    ) -> syn::Result<Vec<Elem>> {
        let helper = &self.module.helpers[index];
        let mut found = vec![None; helper.generics.len()];
        for (place, written) in generic_arguments(name).into_iter().enumerate() {
            match (written, found.get_mut(place)) {
                (GenericArgument::Type(syn::Type::Infer(_)), Some(_)) => {}
                (GenericArgument::Type(ty), Some(slot)) => {
                    *slot = Some(read_elem(ty, &self.types)?)
                }
                _ => {
                    let message = format!("`{}` has no such generic parameter", name.ident);
                    return Err(refuse(written, message, "remove it"));
                }
            }
        }
        for (arg, (_, ty)) in args.iter().zip(&helper.params) {
            match_generics(ty, &arg.ty, &mut found);
        }
        let decided = found.into_iter().zip(&helper.generics).map(|(elem, generic)| {
            elem.ok_or_else(|| {
                let message = format!("no argument says what `{}` is", generic.ident);
                refuse(name, message, format!("write `{}::<f32>(..)`", name.ident))
            })
        });
        decided.collect()
    }
}

/// The parts of a tuple that is written out, or else the one expression. Lowering spreads any
/// other tuple, so this only gives each part its own tokens.
pub(super) fn spread(expr: Expr) -> Vec<Expr> {
    match expr.kind {
        ExprKind::Apply(Operation::Tuple, parts)
            if parts.iter().all(|part| !matches!(part.ty, Ty::Tuple(_))) =>
        {
            parts
        }
        _ => vec![expr],
    }
}

/// The types that `expr` spreads into, each with its tokens.
pub(super) fn parts_of(expr: &Expr) -> Vec<(&Ty, Tokens)> {
    match &expr.ty {
        Ty::Tuple(parts) => parts.iter().map(|part| (part, expr.site.whole)).collect(),
        single => vec![(single, expr.site.whole)],
    }
}

/// Notes what the generic parameters in `declared` are in `actual`.
fn match_generics(declared: &Ty, actual: &Ty, found: &mut [Option<Elem>]) {
    match (declared, actual) {
        (Ty::Tuple(declared), Ty::Tuple(actual)) => {
            declared.iter().zip(actual).for_each(|(own, given)| match_generics(own, given, found));
        }
        _ => {
            if let Some(Elem::Generic(index)) = declared.elem() {
                found[index] = found[index].or(actual.elem());
            }
        }
    }
}
