//! Reads `#[kernel(specialize(..), requires(..), module = ..)]`, and lists the variants.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Expr, Ident, Token};
use tilewright_ir::limits::MAX_VARIANTS;
use tilewright_ir::{Binding, DType, Signature};

use crate::launch_expr::{Consts, LaunchExpr};
use crate::signature::{Header, bare_name};
use crate::spans::{Tokens, name_of, quoted_list, refuse};
use crate::types::{Elem, Generic, Inference, accumulator, concrete};
use crate::written_types::{elem_named, path_names};

/// The arguments of one `#[kernel(..)]`.
#[derive(Default)]
pub(crate) struct Options {
    /// Each is `NAME = [..]`.
    pub specialize: Vec<Expr>,
    pub requires: Vec<Expr>,
    pub module: Option<Ident>,
}

/// What each specialised name stands for in one variant: the generic types in order, then extents.
pub(crate) type Bindings = Vec<(String, Binding)>;

/// A name with the values that it may stand for.
pub(crate) type Choice = (String, Vec<Binding>);

const OPTIONS: &str = "the options are `specialize(T = [f32, f16])`, `requires(N <= 4096)` and \
                       `module = name`; steps go in `#[schedule(..)]`";

impl Options {
    pub fn read(tokens: TokenStream) -> syn::Result<Self> {
        let mut options = Self::default();
        let read = |input: ParseStream| {
            while !input.is_empty() {
                options.read_one(input)?;
                if !input.is_empty() {
                    input.parse::<Token![,]>()?;
                }
            }
            Ok(())
        };
        read.parse2(tokens)?;
        Ok(options)
    }

    fn read_one(&mut self, input: ParseStream) -> syn::Result<()> {
        let at = Tokens::from(input.span());
        let name: Ident = input.parse().map_err(|_| at.refuse("expected an option", OPTIONS))?;
        let has_list = input.peek(syn::token::Paren);
        match name.to_string().as_str() {
            "specialize" if has_list => self.specialize.extend(parenthesized_list(input)?),
            "requires" if has_list => self.requires.extend(parenthesized_list(input)?),
            "module" if self.module.is_some() => {
                return Err(at.refuse("`module` is given twice", "remove one"));
            }
            "module" if input.parse::<Token![=]>().is_ok() && input.peek(Ident) => {
                self.module = Some(input.parse()?);
            }
            "specialize" | "requires" | "module" => {
                return Err(at.refuse(format!("`{name}` is not written like this"), OPTIONS));
            }
            _ => return Err(at.refuse(format!("`#[kernel]` has no option `{name}`"), OPTIONS)),
        }
        Ok(())
    }

    /// Every combination of the specialised values. A generic type that `specialize` leaves out
    /// takes every type that its bound allows.
    pub fn variants(
        &self,
        name: &Ident,
        header: &Header,
        consts: &Consts,
    ) -> syn::Result<Vec<Bindings>> {
        let choices = self.choices(header, consts)?;
        let count = choices.iter().map(|(_, values)| values.len()).fold(1, usize::saturating_mul);
        if count > MAX_VARIANTS {
            let factors =
                choices.iter().map(|(name, values)| format!("{} of {name}", values.len()));
            let factors = factors.collect::<Vec<_>>().join(" x ");
            let at = match (self.specialize.first(), self.specialize.last()) {
                (Some(first), Some(last)) => {
                    Tokens { first: Tokens::of_expr(first).first, ..Tokens::of_expr(last) }
                }
                _ => name.span().into(),
            };
            return Err(at.refuse(
                format!("this makes {count} variants ({factors}), but the limit is {MAX_VARIANTS}"),
                "list fewer values in `specialize`; an extent left out is bound at launch",
            ));
        }
        let mut variants = vec![Bindings::new()];
        for (name, values) in &choices {
            let extend =
                |earlier: &Bindings, value| [earlier, &[(name.clone(), value)][..]].concat();
            variants = variants
                .iter()
                .flat_map(|earlier| values.iter().map(|&value| extend(earlier, value)))
                .collect();
        }
        variants.retain(|bindings| accumulators_agree(&header.generics, &bound_types(bindings)));
        if variants.is_empty() {
            let help = "the `Acc` of `f64` is `f64`, and that of the other floats is `f32`";
            return Err(refuse(name, "no choice of types meets this kernel's bounds", help));
        }
        Ok(variants)
    }

    fn choices(&self, header: &Header, consts: &Consts) -> syn::Result<Vec<Choice>> {
        let mut written: Vec<Choice> = Vec::new();
        for entry in &self.specialize {
            let choice = read_choice(entry, header, consts)?;
            if written.iter().any(|(name, _)| *name == choice.0) {
                let message = format!("`{}` is specialised twice", choice.0);
                return Err(refuse(entry, message, "put all its values in one list"));
            }
            written.push(choice);
        }
        let mut choices: Vec<Choice> = Vec::new();
        for generic in &header.generics {
            let name = name_of(&generic.ident);
            choices.push(match written.iter().position(|(listed, _)| *listed == name) {
                Some(index) => written.remove(index),
                None => (name, allowed(generic).into_iter().map(Binding::Type).collect()),
            });
        }
        choices.extend(written);
        Ok(choices)
    }
}

/// The expressions in the parentheses that come next.
pub(crate) fn parenthesized_list(input: ParseStream) -> syn::Result<Vec<Expr>> {
    let content;
    syn::parenthesized!(content in input);
    Ok(Punctuated::<Expr, Token![,]>::parse_terminated(&content)?.into_iter().collect())
}

/// The type of each generic parameter in a variant.
pub(crate) fn bound_types(bindings: &Bindings) -> Vec<DType> {
    bindings.iter().filter_map(|(_, binding)| binding.dtype()).collect()
}

fn accumulators_agree(generics: &[Generic], bound: &[DType]) -> bool {
    generics.iter().zip(bound).all(|(generic, &dtype)| {
        generic.acc.is_none_or(|acc| concrete(acc, bound) == accumulator(dtype))
    })
}

/// The types that a bound allows, as far as that does not depend on another parameter.
fn allowed(generic: &Generic) -> Vec<DType> {
    let fits = |&dtype: &DType| match generic.acc {
        Some(Elem::Known(acc)) => generic.class.contains(dtype) && accumulator(dtype) == acc,
        _ => generic.class.contains(dtype),
    };
    DType::ELEMENTS.into_iter().filter(fits).collect()
}

/// Reads `T = [f32, f16]`, `D = [64, 128]` or `D = 64`.
pub(crate) fn read_choice(entry: &Expr, header: &Header, consts: &Consts) -> syn::Result<Choice> {
    let malformed = || refuse(entry, "expected a name and its values", "write `T = [f32, f16]`");
    let Expr::Assign(assign) = entry else { return Err(malformed()) };
    let ident = bare_name(&assign.left).ok_or_else(malformed)?;
    let generic = header.generics.iter().find(|generic| generic.ident == *ident);
    if generic.is_none() && !header.extents.contains(ident) {
        let names = header.generics.iter().map(|generic| &generic.ident).chain(&header.extents);
        let message = format!("`{ident}` is neither a generic type nor an extent of this kernel");
        let help = match quoted_list(names) {
            names if names.is_empty() => "remove it".to_owned(),
            names => format!("it has {names}"),
        };
        return Err(refuse(ident, message, help));
    }
    let listed: Vec<&Expr> = match &*assign.right {
        Expr::Array(array) => array.elems.iter().collect(),
        single => vec![single],
    };
    if listed.is_empty() || listed.len() > MAX_VARIANTS {
        let message = format!("`{ident}` has {} values", listed.len());
        let help = format!("list from 1 to {MAX_VARIANTS}, which is the limit on variants");
        return Err(refuse(ident, message, help));
    }
    let mut values = Vec::new();
    for expr in listed {
        let value = match generic {
            Some(generic) => Binding::Type(read_bound_type(expr, generic)?),
            None => Binding::Extent(LaunchExpr::new(&Signature::default(), consts).count(expr)?),
        };
        if values.contains(&value) {
            return Err(refuse(expr, format!("`{value}` is listed twice"), "remove one"));
        }
        values.push(value);
    }
    Ok((name_of(ident), values))
}

fn read_bound_type(expr: &Expr, generic: &Generic) -> syn::Result<DType> {
    let elem = match expr {
        Expr::Group(group) => return read_bound_type(&group.expr, generic),
        Expr::Path(path) => elem_named(&path_names(None, &path.path), &Inference::default()),
        _ => None,
    };
    let allowed = allowed(generic);
    match elem {
        Some(Elem::Known(dtype)) if allowed.contains(&dtype) => Ok(dtype),
        _ => Err(refuse(
            expr,
            format!("`{}` cannot be `{}`", generic.ident, expr.to_token_stream()),
            format!("its bound allows {}", quoted_list(allowed)),
        )),
    }
}
