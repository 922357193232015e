//! A kernel's signature, as each generated function needs it.
//!
//! Types are rebuilt from absolute paths, so they mean the same whatever is in scope.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{
    FnArg, GenericArgument, Ident, Pat, PathArguments, PathSegment, Type, TypeParamBound,
    WherePredicate,
};

use crate::surroundings::tilewright;

/// `name` where the user wrote it, but as the macro's own, so that no lint blames the user twice.
pub(crate) fn generated(name: &Ident) -> Ident {
    let mut name = name.clone();
    name.set_span(name.span().resolved_at(Span::call_site()));
    name
}

pub(crate) struct Interface {
    /// The generic elements, in order.
    pub types: Vec<Ident>,
    /// Their declaration, with bounds and angle brackets.
    pub generics: TokenStream,
    pub params: Vec<Param>,
}

pub(crate) struct Param {
    /// As written.
    pub name: Ident,
    /// The scalar's type, or that of the tensor's elements.
    pub element: TokenStream,
    pub tensor: Option<TensorType>,
}

pub(crate) struct TensorType {
    /// The word `Tensor`, as written.
    pub name: Ident,
    pub extents: Vec<GenericArgument>,
    pub mutable: bool,
}

impl Interface {
    /// Reads a signature. It is `None` only for one that the parser refuses.
    pub fn read(signature: &syn::Signature) -> Option<Self> {
        let generics = &signature.generics;
        let types: Vec<Ident> = generics.type_params().map(|param| param.ident.clone()).collect();
        let declared = generics.type_params().map(|param| {
            let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
            let later = predicates.filter_map(|predicate| match predicate {
                WherePredicate::Type(it) if last(&it.bounded_ty)?.ident == param.ident => {
                    Some(&it.bounds)
                }
                _ => None,
            });
            let bounds = param.bounds.iter().chain(later.flatten());
            let (name, bounds) = (&param.ident, bounds.filter_map(|it| bound(it, &types)));
            let tilewright = tilewright();
            quote!(#name: #(#bounds +)* #tilewright::Element)
        });
        let generics = quote!(<#(#declared),*>);
        let params = signature.inputs.iter().map(|input| Param::read(input, &types));
        Some(Self { params: params.collect::<Option<_>>()?, types, generics })
    }
}

impl Param {
    fn read(input: &FnArg, types: &[Ident]) -> Option<Self> {
        let FnArg::Typed(typed) = input else { return None };
        let Pat::Ident(pattern) = &*typed.pat else { return None };
        let name = pattern.ident.clone();
        let Type::Reference(reference) = plain(&typed.ty) else {
            return Some(Self { name, element: element(&typed.ty, types)?, tensor: None });
        };
        let segment = last(&reference.elem)?;
        let mut arguments = arguments(segment);
        let GenericArgument::Type(first) = arguments.next()? else { return None };
        let tensor = TensorType {
            name: segment.ident.clone(),
            extents: arguments.cloned().collect(),
            mutable: reference.mutability.is_some(),
        };
        Some(Self { name, element: element(first, types)?, tensor: Some(tensor) })
    }
}

/// A bound that says more than `Element` does.
fn bound(bound: &TypeParamBound, types: &[Ident]) -> Option<TokenStream> {
    let TypeParamBound::Trait(bound) = bound else { return None };
    let segment = bound.path.segments.last()?;
    let acc = arguments(segment).find_map(|argument| match argument {
        GenericArgument::AssocType(acc) => element(&acc.ty, types).map(|ty| quote!(<Acc = #ty>)),
        _ => None,
    });
    let (tilewright, name) = (tilewright(), generated(&segment.ident));
    let says_more = ["Float", "Integer", "Number"].iter().any(|known| name == known);
    says_more.then(|| quote!(#tilewright::#name #acc))
}

fn element(ty: &Type, types: &[Ident]) -> Option<TokenStream> {
    let Type::Path(path) = plain(ty) else { return None };
    let mut names = path.path.segments.iter().map(|segment| &segment.ident).rev();
    let name = names.next()?;
    if name != "Acc" || types.contains(name) && path.path.get_ident().is_some() {
        return Some(named_element(name, types));
    }
    let base = match &path.qself {
        Some(qualified) => element(&qualified.ty, types)?,
        None => named_element(names.find(|name| *name != "Acc")?, types),
    };
    let tilewright = tilewright();
    Some(quote!(<#base as #tilewright::Float>::Acc))
}

fn named_element(name: &Ident, types: &[Ident]) -> TokenStream {
    if types.contains(name) {
        return name.to_token_stream();
    }
    let is_half = name == "f16" || name == "bf16";
    let (home, name) =
        (if is_half { tilewright() } else { quote!(::core::primitive) }, generated(name));
    quote!(#home::#name)
}

/// `ty` without the brackets around it, visible or from a `macro_rules!`.
fn plain(ty: &Type) -> &Type {
    match ty {
        Type::Group(syn::TypeGroup { elem, .. }) | Type::Paren(syn::TypeParen { elem, .. }) => {
            plain(elem)
        }
        other => other,
    }
}

fn last(ty: &Type) -> Option<&PathSegment> {
    let Type::Path(path) = plain(ty) else { return None };
    path.path.segments.last()
}

fn arguments(segment: &PathSegment) -> impl Iterator<Item = &GenericArgument> {
    let list = match &segment.arguments {
        PathArguments::AngleBracketed(list) => Some(&list.args),
        _ => None,
    };
    list.into_iter().flatten()
}
