//! Resolves the names and paths that stand in an expression.

use tilewright_ir::{DType, ExtentId, Id};

use super::Checker;
use super::imports::consts_type;
use super::items::Name;
use crate::constants::{self, Constant};
use crate::spans::{Tokens, name_of, quoted_list};
use crate::tree::{Expr, ExprKind, Operation};
use crate::types::{Class, Elem, Ty, USIZE};
use crate::written_types::{elem_named, path_names};

impl Checker<'_> {
    /// The names along a path, after `use` declarations and without a leading `self`.
    pub(super) fn full_path(&self, qself: Option<&syn::QSelf>, path: &syn::Path) -> Vec<String> {
        let mut names = path_names(qself, path);
        if names.len() > 1 && names[0] == "self" {
            names.remove(0);
        }
        let first = names.first().filter(|first| !self.module.names.contains_key(*first));
        let imported = first.and_then(|first| {
            self.imports.path_of(first).or_else(|| self.module.imports.path_of(first))
        });
        if let Some(imported) = imported {
            names.splice(..1, imported);
        }
        names
    }

    /// The name that `path` has in the prelude, unless it leads elsewhere.
    pub(super) fn prelude_name(&self, path: &syn::Path) -> Option<String> {
        match &self.full_path(None, path)[..] {
            [name] if !self.module.names.contains_key(name) => Some(name.clone()),
            [root, .., name] if root == "tilewright" => Some(name.clone()),
            _ => None,
        }
    }

    pub(super) fn path(&mut self, path: &syn::ExprPath, at: Tokens) -> syn::Result<Expr> {
        if let Some(ident) = path.path.get_ident()
            && let Some(found) = self.variable(&name_of(ident), at)
        {
            return Ok(found);
        }
        let names = self.full_path(path.qself.as_ref(), &path.path);
        self.item_value(&names, at)
    }

    /// The variable or extent called `name`.
    pub(super) fn variable(&mut self, name: &str, at: Tokens) -> Option<Expr> {
        if let Some(local) = self.lookup(name) {
            return Some(self.node(ExprKind::Local(local), self.variables[local].ty.clone(), at));
        }
        let extents = &self.header?.signature.extents;
        let index = extents.iter().position(|(_, extent)| extent.name == name)?;
        Some(self.node(ExprKind::Extent(ExtentId::new(index)), Ty::Scalar(USIZE), at))
    }

    /// The `const` of the module or of a number type that has this path.
    pub(super) fn item_value(&mut self, names: &[String], at: Tokens) -> syn::Result<Expr> {
        let Some((name, owner)) = names.split_last() else { return Err(self.unknown(names, at)) };
        match self.module.names.get(name).filter(|_| owner.is_empty()) {
            Some(Name::Const(index)) => {
                let index = index.clone()?;
                self.calls.push((index, at));
                let ty = self.module.helpers[index].result.clone();
                return Ok(self.apply(Operation::Call(index, Vec::new()), Vec::new(), ty, at));
            }
            Some(_) => {
                let help = format!("call it: `{name}(..)`");
                return Err(at.refuse("a function is not a value in a kernel", help));
            }
            None => {}
        }
        if let Some(dtype) = consts_type(owner)
            && constants::mathematical(name).is_some()
        {
            return Ok(self.constant(Constant::Named(name.clone()), Elem::Known(dtype), at));
        }
        match elem_named(owner, &self.types) {
            Some(elem) => self.associated_constant(elem, name, at),
            None => Err(self.unknown(names, at)),
        }
    }

    fn associated_constant(&mut self, elem: Elem, name: &str, at: Tokens) -> syn::Result<Expr> {
        let has = |dtype| constants::named(name, dtype).is_some();
        let exists = match elem {
            Elem::Known(dtype) if dtype.is_int() && name == "BITS" => {
                let bits = Constant::Int(i128::from(dtype.bytes()) * 8);
                return Ok(self.constant(bits, Elem::Known(DType::U32), at));
            }
            Elem::Known(dtype) => has(dtype),
            _ if self.types.is(elem, Class::Float) => has(DType::F32),
            _ if self.types.is(elem, Class::Number) => has(DType::I32),
            _ => has(DType::Bool),
        };
        if exists {
            return Ok(self.constant(Constant::Named(name.to_owned()), elem, at));
        }
        Err(at.refuse(
            format!("a kernel knows no constant `{}::{name}`", self.types.show_elem(elem)),
            "numbers have `ZERO`, `ONE`, `MIN` and `MAX`; floats also have `INFINITY`, \
             `NEG_INFINITY`, `NAN`, `EPSILON`, `MIN_POSITIVE` and `std::f32::consts`",
        ))
    }

    /// The error for a path that leads to nothing that a kernel can see.
    pub(super) fn unknown(&self, names: &[String], at: Tokens) -> syn::Error {
        let sight = "a kernel sees only the prelude, and the `const`s and helpers of its \
                     `#[kernel] mod`";
        let is_capital = names.len() == 1 && names[0].starts_with(char::is_uppercase);
        let help = match self.header {
            None if is_capital => format!("a helper gets an extent only as an argument; {sight}"),
            Some(header) if is_capital && !header.extents.is_empty() => {
                format!("the extents are {}; {sight}", quoted_list(&header.extents))
            }
            _ => sight.to_owned(),
        };
        at.refuse(format!("cannot find `{}` in this kernel", names.join("::")), help)
    }
}
