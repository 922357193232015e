//! Measures tokens before syn sees them, because syn recurses without a limit.

use proc_macro2::{Delimiter, Punct, Spacing, Span, TokenStream, TokenTree};
use tilewright_ir::limits::{MAX_NESTING, MAX_OPERATORS, MAX_TOKENS};

use crate::spans::Tokens;

/// A thread that parses needs this much stack, as rustc's has. A main thread may have less.
pub const STACK_BYTES: usize = 16 << 20;

/// Keywords after which a parser recurses without opening a bracket.
const NESTING_KEYWORDS: [&str; 13] = [
    "as", "become", "box", "break", "dyn", "for", "if", "impl", "let", "match", "return", "while",
    "yield",
];

/// Refuses tokens that are too many or too deeply nested to be parsed quickly and safely.
///
/// [`parse`](crate::parse) does this itself. Call it before giving the same tokens to syn.
pub fn check_nesting(tokens: &TokenStream) -> syn::Result<()> {
    Meter { tokens: 0 }.height(tokens.clone(), 0).map(drop)
}

struct Meter {
    tokens: usize,
}

/// The tokens since the last separator. Their syntax tree is no higher than the number of their
/// operators plus the height of the highest group among them.
#[derive(Default)]
struct Run {
    operators: usize,
    highest_group: usize,
    open_angles: usize,
    /// Whether a comma may lie between a closure's parameters.
    has_bar: bool,
}

impl Run {
    /// Counts `punct`, which follows `joined` with no space between.
    fn punct(&mut self, punct: &Punct, joined: Option<char>) {
        match (joined, punct.as_char()) {
            (_, ';') => *self = Self::default(),
            (_, ',') if self.open_angles == 0 && !self.has_bar => *self = Self::default(),
            (Some(':'), ':') => self.operators += 1,
            (_, ',' | ':' | '#') | (Some('-' | '='), '>') => {}
            (_, '>') if self.open_angles > 0 => self.open_angles -= 1,
            (Some('<'), '=') => self.open_angles = self.open_angles.saturating_sub(1),
            (_, other) => {
                self.operators += 1;
                self.open_angles += usize::from(other == '<');
                self.has_bar |= other == '|';
            }
        }
    }
}

impl Meter {
    /// An upper bound on the height of the syntax tree of `tokens`, which lie in `depth` brackets.
    fn height(&mut self, tokens: TokenStream, depth: usize) -> syn::Result<usize> {
        let (mut run, mut height) = (Run::default(), 0);
        let (mut joined, mut after_block) = (None, false);
        for token in tokens {
            self.count(token.span())?;
            match &token {
                TokenTree::Group(group) => {
                    let depth = within_limit(depth + run.open_angles + 1, group.span_open())?;
                    run.highest_group = run.highest_group.max(self.height(group.stream(), depth)?);
                    // Calls and indexing chain with no operator between them.
                    run.operators += usize::from(joined == Some(')'));
                }
                TokenTree::Punct(punct) => {
                    if after_block && punct.as_char() == '#' {
                        run = Run::default();
                    }
                    run.punct(punct, joined);
                    within_limit(depth + run.open_angles, punct.span())?;
                }
                TokenTree::Ident(ident) => {
                    let word = ident.to_string();
                    if after_block && !["as", "else", "in"].contains(&word.as_str()) {
                        run = Run::default();
                    }
                    run.operators += usize::from(NESTING_KEYWORDS.contains(&word.as_str()));
                }
                TokenTree::Literal(_) => {}
            }
            height = height.max(run.operators + run.highest_group);
            if height > MAX_OPERATORS {
                return Err(Tokens::from(token.span()).refuse(
                    format!("this expression chains more than {MAX_OPERATORS} operators and calls"),
                    "split it with `let`, or use a loop",
                ));
            }
            after_block =
                matches!(&token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
            joined = match &token {
                TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint => {
                    Some(punct.as_char())
                }
                TokenTree::Group(group) if group.delimiter() != Delimiter::Bracket => Some(')'),
                TokenTree::Group(_) if joined != Some('#') => Some(')'),
                TokenTree::Punct(punct) if punct.as_char() == '#' => Some('#'),
                _ => None,
            };
        }
        Ok(height + 1)
    }

    fn count(&mut self, span: Span) -> syn::Result<()> {
        self.tokens += 1;
        if self.tokens <= MAX_TOKENS {
            return Ok(());
        }
        Err(Tokens::from(span).refuse(
            format!("this `#[kernel]` has more than {MAX_TOKENS} tokens"),
            "use loops and helpers, or split it into several kernels",
        ))
    }
}

fn within_limit(depth: usize, span: Span) -> syn::Result<usize> {
    if depth <= MAX_NESTING {
        return Ok(depth);
    }
    Err(Tokens::from(span).refuse(
        format!("this is nested more than {MAX_NESTING} deep"),
        "name the inner parts with `let`",
    ))
}
