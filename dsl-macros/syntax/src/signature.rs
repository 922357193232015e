//! Reads a kernel's `fn` line: its parameters, and the extents that they name.

use quote::ToTokens;
use syn::{GenericArgument, Ident, PathSegment};
use tilewright_ir::limits::{MAX_EXTENTS, MAX_PARAMS, MAX_RANK};
use tilewright_ir::{DType, Expr, Extent, Param, ParamKind, Signature};

use crate::launch_expr::{Consts, LaunchExpr};
use crate::spans::{Spans, name_of, refuse};
use crate::types::{Elem, Generic, Inference, concrete};
use crate::written_types::{
    generic_arguments, last_segment, plain, read_elem, read_element, read_generics,
};

/// What a kernel's `fn` line says.
pub(crate) struct Header {
    pub generics: Vec<Generic>,
    /// The name and element type of each parameter.
    pub params: Vec<(Ident, Elem)>,
    /// Where each named extent first appears bare.
    pub extents: Vec<Ident>,
    /// What all variants share. A generic element stands here as `f32`.
    pub signature: Signature,
}

/// A parameter whose extents are not yet read.
struct Declared {
    ident: Ident,
    elem: Elem,
    /// The extents of a tensor, and whether it is `&mut`.
    tensor: Option<(Vec<syn::Expr>, bool)>,
}

impl Header {
    pub fn read(sig: &syn::Signature, consts: &Consts, spans: &mut Spans) -> syn::Result<Self> {
        refuse_qualifiers(sig)?;
        if let syn::ReturnType::Type(..) = &sig.output {
            let help = "store the result in a `&mut Tensor` parameter";
            return Err(refuse(&sig.output, "a kernel returns nothing", help));
        }
        if let Some(extra) = sig.inputs.iter().nth(MAX_PARAMS) {
            let message = format!("a kernel has at most {MAX_PARAMS} parameters");
            return Err(refuse(extra, message, "stack tensors of one shape along a new axis"));
        }
        let types = Inference::new(read_generics(&sig.generics)?);
        let declared: Vec<Declared> =
            sig.inputs.iter().map(|input| declare(input, &types)).collect::<syn::Result<_>>()?;
        let extents = bare_extents(&declared, consts)?;
        refuse_clashes(&types.generics, &declared, &extents, consts)?;

        let named = extents.iter().map(|ident| Extent { name: name_of(ident), fixed: None });
        let only_extents = Signature { extents: named.collect(), ..Signature::default() };
        let mut signature = only_extents.clone();
        let stand_ins = vec![DType::F32; types.generics.len()];
        for Declared { ident, elem, tensor } in &declared {
            let kind = match tensor {
                None => ParamKind::Scalar,
                Some((shape, mutable)) => {
                    let shape = shape.iter().map(|expr| read_extent(expr, &only_extents, consts));
                    ParamKind::Tensor { shape: shape.collect::<Result<_, _>>()?, mutable: *mutable }
                }
            };
            let (dtype, pos) = (concrete(*elem, &stand_ins), spans.add(ident.span().into()));
            signature.params.push(Param { name: name_of(ident), dtype, kind, pos });
        }
        let params = declared.into_iter().map(|param| (param.ident, param.elem)).collect();
        Ok(Self { generics: types.generics, params, extents, signature })
    }
}

/// Refuses `unsafe`, `async`, `extern` and `...`.
pub(crate) fn refuse_qualifiers(sig: &syn::Signature) -> syn::Result<()> {
    let written = [
        sig.asyncness.to_token_stream(),
        sig.unsafety.to_token_stream(),
        sig.abi.to_token_stream(),
        sig.variadic.to_token_stream(),
    ];
    match written.iter().find(|tokens| !tokens.is_empty()) {
        Some(tokens) => {
            Err(refuse(tokens, format!("a kernel or helper cannot be `{tokens}`"), "remove it"))
        }
        None => Ok(()),
    }
}

fn read_extent(expr: &syn::Expr, signature: &Signature, consts: &Consts) -> syn::Result<Expr> {
    match LaunchExpr::new(signature, consts).extent(expr)? {
        Expr::Const(length) if length < 0 => {
            Err(refuse(expr, format!("an extent cannot be {length}"), "write a length from 0"))
        }
        extent => Ok(extent),
    }
}

fn declare(input: &syn::FnArg, types: &Inference) -> syn::Result<Declared> {
    let syn::FnArg::Typed(typed) = input else {
        return Err(refuse(input, "a kernel cannot take `self`", "make it a free function"));
    };
    let syn::Pat::Ident(syn::PatIdent {
        ident, by_ref: None, mutability: None, subpat: None, ..
    }) = &*typed.pat
    else {
        let help = "write `name: Type`; to change a scalar, copy it with `let mut` in the loop";
        return Err(refuse(&typed.pat, "a kernel's parameter is a plain name", help));
    };
    let ident = ident.clone();
    let (ty, reference) = match plain(&typed.ty) {
        syn::Type::Reference(reference) => (plain(&reference.elem), Some(reference)),
        ty => (ty, None),
    };
    let tensor = last_segment(ty).filter(|segment| segment.ident == "Tensor");
    let help = "write `&Tensor<f32, M, N>`, `&mut Tensor<f32, M, N>` or a scalar such as `f32`";
    match (tensor, reference) {
        (Some(tensor), Some(reference)) => {
            let (elem, shape) = read_tensor(tensor, types)?;
            Ok(Declared { ident, elem, tensor: Some((shape, reference.mutability.is_some())) })
        }
        (Some(_), None) => Err(refuse(ty, "a kernel takes a tensor by reference", help)),
        (None, None) if last_segment(ty).is_some_and(|last| last.arguments.is_none()) => {
            Ok(Declared { ident, elem: read_elem(ty, types)?, tensor: None })
        }
        (None, _) => Err(refuse(&typed.ty, "a kernel's parameter is a tensor or a scalar", help)),
    }
}

fn read_tensor(tensor: &PathSegment, types: &Inference) -> syn::Result<(Elem, Vec<syn::Expr>)> {
    let arguments = generic_arguments(tensor);
    let Some((GenericArgument::Type(elem), extents)) = arguments.split_first() else {
        let help = "write the element type and then the extents: `Tensor<f32, M, N>`";
        return Err(refuse(tensor, "this tensor has no element type", help));
    };
    if let Some(extra) = extents.get(MAX_RANK) {
        let message = format!("a tensor has at most {MAX_RANK} axes, not {}", extents.len());
        return Err(refuse(extra, message, "merge neighbouring axes before the launch"));
    }
    let shape = extents.iter().map(|extent| {
        syn::parse2(extent.to_token_stream()).map_err(|_| {
            refuse(extent, "expected an extent", "write a name, a number or `{ L + 3 }`")
        })
    });
    Ok((read_element(elem, types)?, shape.collect::<syn::Result<_>>()?))
}

/// The names that stand alone as some tensor's extent, in order.
fn bare_extents(declared: &[Declared], consts: &Consts) -> syn::Result<Vec<Ident>> {
    let mut names: Vec<Ident> = Vec::new();
    let tensors = declared.iter().filter_map(|param| param.tensor.as_ref());
    for ident in tensors.flat_map(|(shape, _)| shape).filter_map(bare_name) {
        if names.contains(ident) || consts.contains_key(&name_of(ident)) {
            continue;
        }
        if names.len() == MAX_EXTENTS {
            let message = format!("a kernel has at most {MAX_EXTENTS} named extents");
            return Err(refuse(ident, message, "give equal extents one name"));
        }
        names.push(ident.clone());
    }
    Ok(names)
}

/// The name that `expr` is, apart from brackets.
pub(crate) fn bare_name(expr: &syn::Expr) -> Option<&Ident> {
    match expr {
        syn::Expr::Path(path) => path.path.get_ident(),
        syn::Expr::Group(group) => bare_name(&group.expr),
        syn::Expr::Block(block) => match &block.block.stmts[..] {
            [syn::Stmt::Expr(inner, None)] => bare_name(inner),
            _ => None,
        },
        _ => None,
    }
}

fn refuse_clashes(
    generics: &[Generic],
    declared: &[Declared],
    extents: &[Ident],
    consts: &Consts,
) -> syn::Result<()> {
    for extent in extents {
        let is_generic = generics.iter().any(|generic| generic.ident == *extent);
        if is_generic || DType::from_name(&name_of(extent)).is_some() {
            let help = "a tensor has one element type, and then extents: `Tensor<f32, M, N>`";
            return Err(refuse(extent, format!("`{extent}` is a type, not an extent"), help));
        }
    }
    for (index, Declared { ident, .. }) in declared.iter().enumerate() {
        let other = if extents.contains(ident) {
            "an extent"
        } else if consts.contains_key(&name_of(ident)) {
            "a `const`"
        } else if declared[..index].iter().any(|earlier| earlier.ident == *ident) {
            "a parameter"
        } else {
            continue;
        };
        return Err(refuse(
            ident,
            format!("`{ident}` already names {other}"),
            "rename one of them",
        ));
    }
    Ok(())
}
