//! Reads the signatures of the helpers and `const`s of a `#[kernel] mod`, and its `use`s.

use std::collections::HashMap;

use syn::{Ident, Item};
use tilewright_ir::limits::MAX_TUPLE_SIZE;

use super::imports::Imports;
use super::unsupported;
use crate::launch_expr::Consts;
use crate::signature::refuse_qualifiers;
use crate::spans::{Tokens, name_of, refuse};
use crate::types::{Generic, Inference, Ty};
use crate::written_types::{read_generics, read_type};

/// All that a kernel sees besides the prelude.
#[derive(Default)]
pub(crate) struct Module<'a> {
    pub consts: Consts<'a>,
    pub(super) names: HashMap<String, Name>,
    pub(super) imports: Imports,
    pub(super) helpers: Vec<Helper<'a>>,
}

/// What a name of the module stands for.
pub(super) enum Name {
    Helper(usize),
    /// A `const` may have any type, until a kernel uses it.
    Const(syn::Result<usize>),
    Kernel,
}

/// The signature of a helper or a `const`.
pub(super) struct Helper<'a> {
    pub ident: &'a Ident,
    pub generics: Vec<Generic>,
    pub params: Vec<(&'a syn::Pat, Ty)>,
    pub result: Ty,
    pub body: Body<'a>,
}

pub(super) enum Body<'a> {
    Block(&'a syn::Block),
    Value(&'a syn::Expr),
}

impl<'a> Module<'a> {
    /// Reads the signatures of `items`, which lie beside `kernels`.
    pub fn declare(items: &'a [Item], kernels: &[&Ident]) -> syn::Result<Self> {
        let mut module = Self::default();
        for kernel in kernels {
            module.name(kernel, Name::Kernel)?;
        }
        for item in items {
            match item {
                Item::Use(import) => module.imports.add(&import.tree),
                Item::Fn(function) => {
                    let index = module.add(Helper::of_function(function)?);
                    module.name(&function.sig.ident, Name::Helper(index))?;
                }
                Item::Const(constant) if constant.ident == "_" => {}
                Item::Const(constant) => {
                    let index = Helper::of_const(constant).map(|helper| module.add(helper));
                    module.name(&constant.ident, Name::Const(index))?;
                    module.consts.insert(name_of(&constant.ident), constant);
                }
                other => return Err(unsupported::item(other)),
            }
        }
        Ok(module)
    }

    fn add(&mut self, helper: Helper<'a>) -> usize {
        self.helpers.push(helper);
        self.helpers.len() - 1
    }

    fn name(&mut self, ident: &Ident, meaning: Name) -> syn::Result<()> {
        match self.names.insert(name_of(ident), meaning) {
            None => Ok(()),
            Some(_) => Err(refuse(ident, format!("`{ident}` is defined twice"), "rename one")),
        }
    }
}

impl<'a> Helper<'a> {
    fn of_function(function: &'a syn::ItemFn) -> syn::Result<Self> {
        let sig = &function.sig;
        refuse_qualifiers(sig)?;
        let types = Inference::new(read_generics(&sig.generics)?);
        let read = |ty: &syn::Type| {
            let read = read_type(ty, &types)?;
            small_enough(&read, Tokens::of(ty)).map(|()| read)
        };
        let params = sig.inputs.iter().map(|input| match input {
            syn::FnArg::Typed(typed) => Ok((&*typed.pat, read(&typed.ty)?)),
            receiver => Err(refuse(receiver, "a helper cannot take `self`", "name the parameter")),
        });
        let params = params.collect::<syn::Result<_>>()?;
        let result = match &sig.output {
            syn::ReturnType::Default => Ty::UNIT,
            syn::ReturnType::Type(_, ty) => read(ty)?,
        };
        let body = Body::Block(&function.block);
        Ok(Self { ident: &sig.ident, generics: types.generics, params, result, body })
    }

    fn of_const(constant: &'a syn::ItemConst) -> syn::Result<Self> {
        let result = read_type(&constant.ty, &Inference::default())?;
        small_enough(&result, Tokens::of(&constant.ty))?;
        let body = Body::Value(&constant.expr);
        Ok(Self { ident: &constant.ident, generics: Vec::new(), params: Vec::new(), result, body })
    }
}

/// Tuples of tuples could otherwise double in size with each line.
pub(super) fn small_enough(ty: &Ty, at: Tokens) -> syn::Result<()> {
    if ty.size() <= MAX_TUPLE_SIZE + 1 {
        return Ok(());
    }
    let message = format!("this tuple has more than {MAX_TUPLE_SIZE} parts in all");
    Err(at.refuse(message, "use several variables, or a tile"))
}
