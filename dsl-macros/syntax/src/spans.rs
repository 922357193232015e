//! The tokens behind each position in the IR, and the errors that point at them.

use std::collections::HashMap;
use std::fmt::Display;

use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote};
use syn::Expr;
use syn::ext::IdentExt;
use tilewright_ir::{Diagnostic, Location, Pos, words};

/// A run of tokens. Stable Rust cannot join spans, so both ends are kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tokens {
    pub first: Span,
    pub last: Span,
}

impl Tokens {
    /// The tokens of any piece of syntax, in time proportional to their number.
    pub fn of(syntax: &impl ToTokens) -> Self {
        let mut spans = syntax.to_token_stream().into_iter().map(|token| token.span());
        let first = spans.next().unwrap_or_else(Span::call_site);
        Self { first, last: spans.last().unwrap_or(first) }
    }

    /// The tokens of an expression, without visiting all of them.
    pub fn of_expr(expr: &Expr) -> Self {
        Self { first: first_span(expr), last: last_span(expr) }
    }

    /// An error that underlines the whole run.
    pub fn error(self, message: impl Display) -> syn::Error {
        let (first, last) = (Ident::new("first", self.first), Ident::new("last", self.last));
        syn::Error::new_spanned(quote!(#first #last), message)
    }

    /// An error that says what to write instead.
    pub fn refuse(self, message: impl Into<String>, help: impl Into<String>) -> syn::Error {
        self.error(Diagnostic::new(Pos::default(), message).help(help))
    }
}

impl From<Span> for Tokens {
    fn from(span: Span) -> Self {
        Self { first: span, last: span }
    }
}

/// An error on `syntax` that says what to write instead.
pub(crate) fn refuse(
    syntax: &impl ToTokens,
    message: impl Into<String>,
    help: impl Into<String>,
) -> syn::Error {
    Tokens::of(syntax).refuse(message, help)
}

fn first_span(mut expr: &Expr) -> Span {
    loop {
        expr = match expr {
            Expr::Assign(assign) => &assign.left,
            Expr::Binary(binary) => &binary.left,
            Expr::Call(call) => &call.func,
            Expr::Cast(cast) => &cast.expr,
            Expr::Field(field) => &field.base,
            Expr::MethodCall(call) => &call.receiver,
            Expr::Block(block) => return block.block.brace_token.span.open(),
            Expr::ForLoop(looped) => return looped.for_token.span,
            Expr::If(branch) => return branch.if_token.span,
            Expr::Paren(paren) => return paren.paren_token.span.open(),
            Expr::Tuple(tuple) => return tuple.paren_token.span.open(),
            Expr::Unary(unary) => return Tokens::of(&unary.op).first,
            other => return Tokens::of(other).first,
        };
    }
}

fn last_span(mut expr: &Expr) -> Span {
    loop {
        expr = match expr {
            Expr::Assign(assign) => &assign.right,
            Expr::Binary(binary) => &binary.right,
            Expr::Unary(unary) => &unary.expr,
            Expr::If(syn::ExprIf { else_branch: Some((_, otherwise)), .. }) => otherwise,
            Expr::If(branch) => return branch.then_branch.brace_token.span.close(),
            Expr::Block(block) => return block.block.brace_token.span.close(),
            Expr::Call(call) => return call.paren_token.span.close(),
            Expr::Cast(cast) => return Tokens::of(&cast.ty).last,
            Expr::Field(field) => return Tokens::of(&field.member).last,
            Expr::ForLoop(looped) => return looped.body.brace_token.span.close(),
            Expr::MethodCall(call) => return call.paren_token.span.close(),
            Expr::Paren(paren) => return paren.paren_token.span.close(),
            Expr::Tuple(tuple) => return tuple.paren_token.span.close(),
            other => return Tokens::of(other).last,
        };
    }
}

/// The name that `ident` spells, without any `r#`.
pub(crate) fn name_of(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// Names in backquotes, as in "`a`, `b` and `c`".
pub(crate) fn quoted_list(names: impl IntoIterator<Item = impl Display>) -> String {
    words::list(names.into_iter().map(|name| format!("`{name}`")))
}

/// The tokens of one expression of the checked tree, with a number that no other has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub id: u32,
    /// The operation itself: of a chain of methods, only the last call.
    pub tokens: Tokens,
    /// All that makes its value.
    pub whole: Tokens,
}

impl Site {
    /// The site of the value, as opposed to that of the operation.
    pub fn value(self) -> Self {
        Self { id: !self.id, tokens: self.whole, whole: self.whole }
    }
}

/// The tokens behind each [`Pos`] of one definition.
#[derive(Clone, Debug, Default)]
pub struct Spans {
    runs: Vec<Tokens>,
    sites: HashMap<u32, Pos>,
}

impl Spans {
    /// `diagnostic` as one error on the offending tokens.
    pub fn error(&self, diagnostic: &Diagnostic) -> syn::Error {
        match self.runs.get(diagnostic.pos.0 as usize) {
            Some(tokens) => tokens.error(diagnostic),
            None => syn::Error::new(Span::call_site(), diagnostic),
        }
    }

    /// A new position.
    pub(crate) fn add(&mut self, tokens: Tokens) -> Pos {
        self.runs.push(tokens);
        Pos(self.runs.len() as u32 - 1)
    }

    /// The position of `site`, which every variant and every inlined copy shares.
    pub(crate) fn pos(&mut self, site: Site) -> Pos {
        if let Some(&pos) = self.sites.get(&site.id) {
            return pos;
        }
        let pos = self.add(site.tokens);
        self.sites.insert(site.id, pos);
        pos
    }

    /// Where each position starts.
    pub(crate) fn locations(&self) -> Vec<Location> {
        let starts = self.runs.iter().map(|tokens| tokens.first.start());
        starts.map(|at| Location { line: at.line as u32, column: at.column as u32 + 1 }).collect()
    }
}
