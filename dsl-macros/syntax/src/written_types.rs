//! Reads types and generic parameters as the source writes them.

use quote::ToTokens;
use syn::{GenericArgument, PathArguments, PathSegment, TypeParamBound};
use tilewright_ir::DType;
use tilewright_ir::limits::MAX_PARAMS;

use crate::spans::{Tokens, name_of, quoted_list, refuse};
use crate::types::{Class, Elem, Generic, Inference, Ty, USIZE};

/// The generic parameters of a kernel or helper, with their bounds from both places.
pub(crate) fn read_generics(generics: &syn::Generics) -> syn::Result<Vec<Generic>> {
    let mut types = Inference::default();
    let mut bounds: Vec<Vec<&TypeParamBound>> = Vec::new();
    for param in &generics.params {
        let syn::GenericParam::Type(param) = param else {
            let help = "extents need no declaration; to fix one while compiling, write \
                        `#[kernel(specialize(D = [64, 128]))]`";
            return Err(refuse(param, "only element types can be generic", help));
        };
        if types.generics.len() == MAX_PARAMS {
            let message = format!("a function has at most {MAX_PARAMS} generic parameters");
            return Err(refuse(param, message, "give equal types one name"));
        }
        types.generics.push(Generic { ident: param.ident.clone(), class: Class::Any, acc: None });
        bounds.push(param.bounds.iter().collect());
    }
    for predicate in generics.where_clause.iter().flat_map(|clause| &clause.predicates) {
        let refusal = || refuse(predicate, "a kernel cannot use this bound", "write `T: Float`");
        let syn::WherePredicate::Type(bounded) = predicate else { return Err(refusal()) };
        let Ok(Elem::Generic(index)) = read_elem(&bounded.bounded_ty, &types) else {
            return Err(refusal());
        };
        bounds[index].extend(&bounded.bounds);
    }
    for (index, bounds) in bounds.iter().enumerate() {
        apply_bounds(&mut types, index, bounds)?;
    }
    Ok(types.generics)
}

fn apply_bounds(
    types: &mut Inference,
    index: usize,
    bounds: &[&TypeParamBound],
) -> syn::Result<()> {
    let ident = types.generics[index].ident.clone();
    let help = format!("write `{ident}: Float`, `Integer`, `Number` or `Element`");
    if bounds.is_empty() {
        let help = format!("{help}; an extent needs no declaration");
        return Err(refuse(&ident, format!("`{ident}` needs a bound"), help));
    }
    for bound in bounds {
        let refusal = || refuse(bound, "a kernel cannot use this bound", help.clone());
        let TypeParamBound::Trait(syn::TraitBound { path, .. }) = bound else {
            return Err(refusal());
        };
        let segment = path.segments.last().ok_or_else(refusal)?;
        let class = match segment.ident.to_string().as_str() {
            "Clone" | "Copy" | "Debug" | "Display" | "Send" | "Sync" => Class::Any,
            name => Class::of_trait(name).ok_or_else(refusal)?,
        };
        if types.generics[index].class.includes(class) {
            types.generics[index].class = class;
        }
        for argument in generic_arguments(segment) {
            match argument {
                GenericArgument::AssocType(acc) if acc.ident == "Acc" && class == Class::Float => {
                    types.generics[index].acc = Some(read_elem(&acc.ty, types)?);
                }
                _ => return Err(refusal()),
            }
        }
    }
    Ok(())
}

/// The type of a helper's parameter or result, of a `const` or of a `let`.
pub(crate) fn read_type(ty: &syn::Type, types: &Inference) -> syn::Result<Ty> {
    if let syn::Type::Tuple(tuple) = plain(ty) {
        let parts = tuple.elems.iter().map(|part| read_type(part, types));
        return parts.collect::<syn::Result<_>>().map(Ty::Tuple);
    }
    let Some(segment) = last_segment(ty).filter(|segment| segment.ident != "Tensor") else {
        return Err(refuse(
            ty,
            "a helper or variable cannot have this type",
            "use `Tile<T>`, `TileAxis`, scalars and tuples of them, by value; only a kernel loads \
             and stores tensors",
        ));
    };
    match (segment.ident.to_string().as_str(), &generic_arguments(segment)[..]) {
        ("TileAxis", []) => Ok(Ty::Axis),
        ("Position", []) => Ok(Ty::Position),
        ("Tile", [GenericArgument::Type(elem)]) => read_element(elem, types).map(Ty::Tile),
        ("Tile", _) => {
            let help = "write `Tile<f32>`; the axes come from the value";
            Err(refuse(ty, "`Tile` takes one element type", help))
        }
        _ => read_elem(ty, types).map(Ty::Scalar),
    }
}

/// The type of a tile's or tensor's elements.
pub(crate) fn read_element(ty: &syn::Type, types: &Inference) -> syn::Result<Elem> {
    match read_elem(ty, types)? {
        USIZE => Err(refuse(ty, "only a scalar can be a `usize`", "use `i64` or `u32`")),
        elem => Ok(elem),
    }
}

/// A scalar's type.
pub(crate) fn read_elem(ty: &syn::Type, types: &Inference) -> syn::Result<Elem> {
    let elem = match plain(ty) {
        syn::Type::Path(path) => elem_named(&path_names(path.qself.as_ref(), &path.path), types),
        _ => None,
    };
    elem.ok_or_else(|| {
        Tokens::of(ty).refuse(
            format!("a kernel has no type `{}`", ty.to_token_stream().to_string().replace(' ', "")),
            format!("the elements are {}; a scalar may be a `usize`", quoted_list(DType::ELEMENTS)),
        )
    })
}

/// The scalar type that a path with these names stands for.
pub(crate) fn elem_named(names: &[String], types: &Inference) -> Option<Elem> {
    match names {
        [name] => match types.generics.iter().position(|generic| generic.ident == name) {
            Some(index) => Some(Elem::Generic(index)),
            None => DType::from_name(name).map(Elem::Known),
        },
        [base @ .., last] if last == "Acc" => {
            let base = elem_named(base, types)?;
            types.is(base, Class::Float).then(|| types.accumulator(base))
        }
        [first, .., last] if ["core", "half", "std", "tilewright"].contains(&first.as_str()) => {
            DType::from_name(last).map(Elem::Known)
        }
        _ => None,
    }
}

/// The names along a path, with `<T as Float>::Acc` read as `T::Acc`.
pub(crate) fn path_names(qself: Option<&syn::QSelf>, path: &syn::Path) -> Vec<String> {
    let (mut names, skipped) = match qself.map(|qself| (plain(&qself.ty), qself.position)) {
        Some((syn::Type::Path(base), skipped)) => {
            (path_names(base.qself.as_ref(), &base.path), skipped)
        }
        Some((_, skipped)) => (vec!["_".to_owned()], skipped),
        None => (Vec::new(), 0),
    };
    names.extend(path.segments.iter().skip(skipped).map(|segment| name_of(&segment.ident)));
    names
}

/// `ty` without the brackets around it, visible or from a `macro_rules!`.
pub(crate) fn plain(ty: &syn::Type) -> &syn::Type {
    match ty {
        syn::Type::Group(syn::TypeGroup { elem, .. })
        | syn::Type::Paren(syn::TypeParen { elem, .. }) => plain(elem),
        other => other,
    }
}

pub(crate) fn last_segment(ty: &syn::Type) -> Option<&PathSegment> {
    match plain(ty) {
        syn::Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

pub(crate) fn generic_arguments(segment: &PathSegment) -> Vec<&GenericArgument> {
    match &segment.arguments {
        PathArguments::AngleBracketed(arguments) => arguments.args.iter().collect(),
        _ => Vec::new(),
    }
}
