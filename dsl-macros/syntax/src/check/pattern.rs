//! Checks variables: their declaration by `let` and patterns, their scopes, and assignments to
//! them.

use syn::{Ident, Pat};
use tilewright_ir::MapOp;

use super::items::Name;
use super::{Checker, Role, Variable, unbracketed};
use crate::spans::{Tokens, name_of, refuse};
use crate::tree::{Expr, ExprKind, Local, Operation, Pattern, Place};
use crate::types::Ty;
use crate::written_types::{generic_arguments, last_segment, plain, read_type};

impl Checker<'_> {
    /// Runs `check` in a scope of its own.
    pub(super) fn scoped<T>(
        &mut self,
        check: impl FnOnce(&mut Self) -> syn::Result<T>,
    ) -> syn::Result<T> {
        let (live, imports) = (self.live.len(), self.imports.len());
        let checked = check(self)?;
        for local in self.live.drain(live..) {
            self.visible.get_mut(&self.variables[local].name).and_then(Vec::pop);
        }
        self.imports.truncate(imports);
        Ok(checked)
    }

    /// Runs `check`, and lists the variables from outside that it assigns.
    pub(super) fn tracking_assignments<T>(
        &mut self,
        check: impl FnOnce(&mut Self) -> syn::Result<T>,
    ) -> syn::Result<(T, Vec<Local>)> {
        let (outer, earlier) = (self.variables.len(), self.assignments.len());
        let checked = check(self)?;
        let mut assigned = self.assignments.split_off(earlier);
        assigned.retain(|&local| local < outer);
        assigned.sort_unstable();
        assigned.dedup();
        self.assignments.extend(&assigned);
        Ok((checked, assigned))
    }

    pub(super) fn lookup(&self, name: &str) -> Option<Local> {
        self.visible.get(name)?.last().copied()
    }

    pub(super) fn declare(&mut self, ident: &Ident, ty: Ty, role: Role) -> syn::Result<Local> {
        let name = name_of(ident);
        if let Some(what) = self.unshadowable(ident, &name) {
            let help = "choose another name, so that each name in a schedule means one thing";
            return Err(refuse(ident, format!("this shadows {what} `{name}`"), help));
        }
        let local = self.variables.len();
        self.visible.entry(name.clone()).or_default().push(local);
        self.live.push(local);
        self.variables.push(Variable { name, ty, role });
        Ok(local)
    }

    fn unshadowable(&self, ident: &Ident, name: &str) -> Option<&'static str> {
        match self.lookup(name).map(|local| &self.variables[local]) {
            Some(Variable { ty: Ty::Axis, .. }) => Some("the axis"),
            Some(Variable { role: Role::LoopVariable, .. }) => Some("the loop variable"),
            _ if self.header.is_some_and(|header| header.extents.contains(ident)) => {
                Some("the extent")
            }
            _ if matches!(self.module.names.get(name), Some(Name::Const(_))) => Some("the `const`"),
            _ => None,
        }
    }

    pub(super) fn pattern(&mut self, pattern: &Pat, ty: &Ty, role: Role) -> syn::Result<Pattern> {
        match pattern {
            Pat::Wild(_) => Ok(Pattern::Ignore),
            Pat::Paren(inner) => self.pattern(&inner.pat, ty, role),
            Pat::Ident(syn::PatIdent { ident, by_ref: None, subpat: None, mutability, .. }) => {
                let role = match (mutability, role) {
                    (None, role) => role,
                    (Some(_), Role::Fixed) if *ty != Ty::Axis => Role::Mutable,
                    (Some(keyword), _) => {
                        let message = "an axis or loop variable cannot be `mut`";
                        return Err(refuse(keyword, message, "remove `mut`"));
                    }
                };
                self.declare(ident, ty.clone(), role).map(Pattern::Bind)
            }
            Pat::Tuple(tuple) => {
                let types = self.tuple_parts(ty, tuple.elems.len(), Tokens::of(tuple))?;
                let parts = tuple.elems.iter().zip(types);
                let parts = parts.map(|(part, ty)| self.pattern(part, ty, role));
                parts.collect::<syn::Result<_>>().map(Pattern::Tuple)
            }
            _ => Err(refuse(
                pattern,
                "a kernel cannot use this pattern",
                "use names, `_` and tuples",
            )),
        }
    }

    fn tuple_parts<'t>(&self, ty: &'t Ty, count: usize, at: Tokens) -> syn::Result<&'t [Ty]> {
        match ty {
            Ty::Tuple(parts) if parts.len() == count => Ok(parts),
            _ => Err(at.refuse(
                format!("this tuple has {count} parts, but the value is `{}`", self.types.show(ty)),
                "write one name for each part of the value",
            )),
        }
    }

    pub(super) fn let_statement(&mut self, local: &syn::Local) -> syn::Result<Expr> {
        let Some(init) = &local.init else {
            let help = "give it one here; an `if` can be that value";
            return Err(refuse(local, "a `let` needs a value", help));
        };
        if let Some((keyword, _)) = &init.diverge {
            return Err(refuse(keyword, "a kernel cannot use `let .. else`", "use `if`"));
        }
        let value = self.expr(&init.expr)?;
        let pattern = match &local.pat {
            Pat::Type(typed) => {
                let written = self.written_type(&typed.ty, &value.ty)?;
                self.expect(&value, &written, "this value")?;
                &*typed.pat
            }
            untyped => {
                self.spell_out(local, value.ty.clone());
                untyped
            }
        };
        let pattern = self.pattern(pattern, &value.ty, Role::Fixed)?;
        Ok(self.bind(pattern, value))
    }

    /// A `const` in a block, which is an immutable `let` with a type.
    pub(super) fn local_const(&mut self, constant: &syn::ItemConst) -> syn::Result<Expr> {
        let (ty, value) = (read_type(&constant.ty, &self.types)?, self.expr(&constant.expr)?);
        self.expect(&value, &ty, "this value")?;
        let local = self.declare(&constant.ident, ty, Role::Fixed)?;
        Ok(self.bind(Pattern::Bind(local), value))
    }

    fn bind(&mut self, pattern: Pattern, value: Expr) -> Expr {
        let at = value.site.whole;
        self.node(ExprKind::Let(pattern, Box::new(value)), Ty::UNIT, at)
    }

    /// The type on a `let`, with each `_` filled in from the value's.
    fn written_type(&self, written: &syn::Type, value: &Ty) -> syn::Result<Ty> {
        let infers_elem = last_segment(written).is_some_and(|segment| {
            let infers = matches!(
                generic_arguments(segment)[..],
                [syn::GenericArgument::Type(syn::Type::Infer(_))]
            );
            segment.ident == "Tile" && infers
        });
        match (plain(written), value) {
            (syn::Type::Infer(_), _) => Ok(value.clone()),
            (_, Ty::Tile(_)) if infers_elem => Ok(value.clone()),
            (syn::Type::Tuple(tuple), Ty::Tuple(parts)) if tuple.elems.len() == parts.len() => {
                let parts = tuple.elems.iter().zip(parts);
                let parts = parts.map(|(written, part)| self.written_type(written, part));
                parts.collect::<syn::Result<_>>().map(Ty::Tuple)
            }
            _ => read_type(written, &self.types),
        }
    }

    pub(super) fn assign(&mut self, assign: &syn::ExprAssign, at: Tokens) -> syn::Result<Expr> {
        let value = self.expr(&assign.right)?;
        let (place, ty) = self.place(&assign.left, &value.ty)?;
        self.expect(&value, &ty, "the value assigned")?;
        Ok(self.node(ExprKind::Assign(place, Box::new(value)), Ty::UNIT, at))
    }

    /// `left op= right`. As in Rust, `right` is evaluated before `left` is read.
    pub(super) fn compound_assign(
        &mut self,
        op: MapOp,
        binary: &syn::ExprBinary,
        at: Tokens,
    ) -> syn::Result<Expr> {
        let right = self.expr(&binary.right)?;
        let (place, ty) = self.place(&binary.left, &right.ty)?;
        let Place::Part(local, fields) = &place else {
            return Err(refuse(&binary.left, "this operator changes one variable", "name one"));
        };
        let target = Tokens::of_expr(&binary.left);
        let mut left = self.node(ExprKind::Local(*local), ty.clone(), target);
        for &field in fields {
            left = self.apply(Operation::Field(field), vec![left], ty.clone(), target);
        }
        let held = self.variables.len();
        self.variables.push(Variable { name: String::new(), ty: Ty::UNIT, role: Role::Fixed });
        let operand = self.node(ExprKind::Local(held), right.ty.clone(), right.site.whole);
        let value = self.arithmetic(op, left, operand, at)?;
        self.expect(&value, &ty, "the value assigned")?;
        let hold = self.bind(Pattern::Bind(held), right);
        let assign = self.node(ExprKind::Assign(place, Box::new(value)), Ty::UNIT, at);
        Ok(self.node(ExprKind::Block(vec![hold, assign]), Ty::UNIT, at))
    }

    /// The left side of an assignment of a `value`, with its type.
    fn place(&mut self, target: &syn::Expr, value: &Ty) -> syn::Result<(Place, Ty)> {
        match unbracketed(target) {
            syn::Expr::Infer(_) => return Ok((Place::Ignore, value.clone())),
            syn::Expr::Path(path) => {
                if let Some(ident) = path.path.get_ident() {
                    let local = self.assignable(ident)?;
                    return Ok((Place::Part(local, Vec::new()), self.variables[local].ty.clone()));
                }
            }
            syn::Expr::Field(field) => {
                if let (Place::Part(local, mut fields), ty) = self.place(&field.base, value)? {
                    let (index, ty) = self.member(&ty, &field.member)?;
                    fields.push(index);
                    return Ok((Place::Part(local, fields), ty));
                }
            }
            syn::Expr::Tuple(tuple) => {
                let values = self.tuple_parts(value, tuple.elems.len(), Tokens::of(tuple))?;
                let parts = tuple.elems.iter().zip(values).map(|(part, ty)| self.place(part, ty));
                let (places, types) = parts.collect::<syn::Result<(Vec<_>, Vec<_>)>>()?;
                return Ok((Place::Tuple(places), Ty::Tuple(types)));
            }
            _ => {}
        }
        let help = "write to a tensor with `y.store(index, tile)`; change part of a tile with \
                    `mask.select(new, old)`";
        Err(refuse(target, "only a `let mut` variable can be assigned", help))
    }

    fn assignable(&mut self, ident: &Ident) -> syn::Result<Local> {
        let Some(local) = self.lookup(&name_of(ident)) else {
            let help = format!("declare a new one with `let mut {ident} = ..`");
            return Err(refuse(ident, format!("`{ident}` is not a variable"), help));
        };
        let help = match &self.variables[local] {
            Variable { role: Role::Mutable, .. } => {
                self.assignments.push(local);
                return Ok(local);
            }
            Variable { ty: Ty::Tensor(_), .. } => format!("write `{ident}.store(index, tile)`"),
            Variable { ty: Ty::Axis, .. } | Variable { role: Role::LoopVariable, .. } => {
                "an axis or loop variable never changes; bind a new name with `let`".to_owned()
            }
            _ => format!("declare it with `let mut {ident}`, inside the `blocks` loop"),
        };
        Err(refuse(ident, format!("`{ident}` cannot be assigned"), help))
    }
}
