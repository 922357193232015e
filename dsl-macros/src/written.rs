//! The body as written, as the function that rustc checks and `reference` runs.
//!
//! Only its loops are touched. Each `tiles` learns its variable's name, for `reference_with`, and
//! each iteration starts by freeing the tiles that no variable holds any more.

use proc_macro2::{Literal, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Expr, ExprForLoop, Ident, Item, ItemFn, Pat, PatIdent, parse_quote};

use crate::interface::{Interface, Param};
use crate::surroundings::tilewright;

/// Clippy's advice cannot be followed in generated code, nor in a body, which has no `try_from`, no
/// iterator and no `impl` to follow it with.
pub(crate) fn allowed_lints() -> TokenStream {
    quote! {
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        #[allow(unstable_name_collisions)]
    }
}

/// Whether `attribute` sets the level of a lint, and so belongs with the body.
pub(crate) fn is_lint_level(attribute: &Attribute) -> bool {
    let levels = ["allow", "expect", "warn", "deny", "forbid"];
    levels.iter().any(|level| attribute.path().is_ident(level))
}

/// The name of the function that holds a kernel's body.
pub(crate) fn name(kernel: &Ident) -> Ident {
    format_ident!("__{}_as_written", kernel, span = Span::call_site())
}

/// The body, as a function of the kernel's parameters and then its extents.
pub(crate) fn kernel(function: &ItemFn, interface: &Interface, extents: &[Ident]) -> TokenStream {
    let (name, generics, allowed) =
        (name(&function.sig.ident), &interface.generics, allowed_lints());
    let levels = function.attrs.iter().filter(|attribute| is_lint_level(attribute));
    let levels = levels.map(|Attribute { meta, .. }| quote!(#[#meta]));
    let params = interface.params.iter().map(param);
    let mut body = function.block.clone();
    Loops::default().visit_block_mut(&mut body);
    // A parameter may serve only `requires`, or only bind an extent.
    quote! {
        #allowed
        #(#levels)*
        fn #name #generics(
            #(#[allow(unused_variables)] #params,)*
            #(#[allow(unused_variables, non_snake_case)] #extents: ::core::primitive::usize,)*
        ) #body
    }
}

fn param(Param { name, element, tensor }: &Param) -> TokenStream {
    let Some(tensor) = tensor else { return quote!(#name: #element) };
    let (tilewright, word) = (tilewright(), crate::interface::generated(&tensor.name));
    let (mutable, rank) = (tensor.mutable.then(|| quote!(mut)), tensor.extents.len());
    let rank = Literal::usize_unsuffixed(rank);
    quote!(#name: &#mutable #tilewright::#word<'_, #element, #rank>)
}

/// A helper, `const` or `use` of a `#[kernel] mod`.
pub(crate) fn item(item: &Item) -> TokenStream {
    let mut item = item.clone();
    Loops::default().visit_item_mut(&mut item);
    let allowed = (!matches!(item, Item::Use(_))).then(allowed_lints);
    quote!(#allowed #item)
}

/// Edits the loops of one function.
#[derive(Default)]
struct Loops {
    /// The `mut` variables in scope: all that an iteration can hand a tile to.
    variables: Vec<Ident>,
}

impl VisitMut for Loops {
    fn visit_pat_ident_mut(&mut self, pattern: &mut PatIdent) {
        if pattern.mutability.is_some() {
            self.variables.push(pattern.ident.clone());
        }
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        // A variable is not in scope in its own initialiser.
        local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
        self.visit_pat_mut(&mut local.pat);
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        visit_mut::visit_item_mut(&mut Self::default(), item);
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let outside = self.variables.len();
        visit_mut::visit_block_mut(self, block);
        self.variables.truncate(outside);
    }

    fn visit_expr_for_loop_mut(&mut self, looped: &mut ExprForLoop) {
        let outside = self.variables.len();
        self.visit_expr_mut(&mut looped.expr);
        self.visit_pat_mut(&mut looped.pat);
        self.visit_block_mut(&mut looped.body);
        self.variables.truncate(outside);

        name_tiles(&looped.pat, &mut looped.expr);
        let (tilewright, mark) = (tilewright(), Ident::new("loop_start", Span::mixed_site()));
        let (pattern, items, variables) = (&looped.pat, &looped.expr, &self.variables);
        *looped.pat = parse_quote!((#mark, #pattern));
        *looped.expr = Expr::Verbatim(quote!(#tilewright::__private::marked(#items)));
        looped.body.stmts.insert(0, parse_quote!(#mark.keep_only(&[#(&#variables),*]);));
    }
}

/// Turns each `tiles(..)` in a loop's header into `tiles(..).named("m")`.
fn name_tiles(pattern: &Pat, items: &mut Expr) {
    let calls = |call: &syn::ExprCall, name| match &*call.func {
        Expr::Path(path) => path.path.segments.last().is_some_and(|last| last.ident == name),
        _ => false,
    };
    match (pattern, &mut *items) {
        (Pat::Paren(inner), _) => name_tiles(&inner.pat, items),
        (
            _,
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }),
        ) => {
            name_tiles(pattern, expr);
        }
        (_, Expr::Call(call)) if calls(call, "blocks") => {
            call.args.iter_mut().for_each(|grid| name_tiles(pattern, grid));
        }
        (Pat::Tuple(names), Expr::Tuple(grid)) => {
            names.elems.iter().zip(&mut grid.elems).for_each(|(name, one)| name_tiles(name, one));
        }
        (Pat::Ident(variable), Expr::Call(call)) if calls(call, "tiles") => {
            let name = variable.ident.unraw().to_string();
            *items = Expr::Verbatim(quote!(#call.named(#name)));
        }
        _ => {}
    }
}
