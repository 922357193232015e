//! Checks `println!` and `dbg!`, and matches a format string with its arguments.

use syn::punctuated::Punctuated;
use syn::{Lit, Token};
use tilewright_ir::limits::MAX_PRINT_WIDTH;

use super::{Checker, unbracketed, unsupported};
use crate::signature::bare_name;
use crate::spans::{Tokens, name_of, refuse};
use crate::tree::{Expr, Format, Operation, Piece};
use crate::types::{BOOL, Ty};

/// Part of a format string.
enum Part {
    Text(String),
    /// `{argument:format}`; `right` is whether it asks for `>`.
    Hole {
        argument: String,
        format: Format,
        right: bool,
    },
}

/// An argument after the format string.
struct Argument {
    name: Option<String>,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Text(String),
    /// The value with this index.
    Value(usize),
}

impl Checker<'_> {
    pub(super) fn macro_call(&mut self, call: &syn::Macro) -> syn::Result<Expr> {
        let at = Tokens::of(call);
        let name = match &self.full_path(None, &call.path)[..] {
            [name] => name.clone(),
            [root, name] if root == "std" => name.clone(),
            _ => String::new(),
        };
        if name != "println" && name != "dbg" {
            return Err(unsupported::macro_call(call, &name));
        }
        let args = call.parse_body_with(Punctuated::<syn::Expr, Token![,]>::parse_terminated)?;
        // These arguments are copies, which `annotate` never visits.
        let spelled = self.inferred.len();
        let checked = if name == "println" {
            self.print(&Vec::from_iter(&args), at)
        } else {
            // Only `reference` prints; on a device `dbg!` just hands its arguments on.
            let mut values = self.exprs(&args)?;
            if values.len() == 1 { Ok(values.remove(0)) } else { self.tuple(values, at) }
        };
        self.inferred.truncate(spelled);
        checked
    }

    fn print(&mut self, written: &[&syn::Expr], at: Tokens) -> syn::Result<Expr> {
        let Some((&template, rest)) = written.split_first() else {
            return Ok(self.apply(Operation::Print(Vec::new()), Vec::new(), Ty::UNIT, at));
        };
        let string = Tokens::of_expr(template);
        let text = string_literal(template).ok_or_else(|| {
            string.refuse("`println!` starts with a string", "write `println!(\"{}\", x)`")
        })?;
        let mut values = Vec::new();
        let arguments = rest.iter().map(|expr| self.argument(expr, &mut values));
        let arguments: Vec<Argument> = arguments.collect::<syn::Result<_>>()?;
        let (mut pieces, mut next) = (Vec::new(), 0);
        let mut unused: Vec<Option<&syn::Expr>> = rest.iter().copied().map(Some).collect();
        for part in split(&text).map_err(|message| bad_format(string, &message))? {
            let (argument, format, right) = match part {
                Part::Text(text) => {
                    pieces.push(Piece::Text(text));
                    continue;
                }
                Part::Hole { argument, format, right } => (argument, format, right),
            };
            next += usize::from(argument.is_empty());
            let named =
                || arguments.iter().position(|given| given.name.as_ref() == Some(&argument));
            let place = if argument.is_empty() { Some(next - 1) } else { argument.parse().ok() };
            let content = match place.or_else(named) {
                Some(place) => {
                    let missing = || bad_format(string, "it has more `{}` than arguments");
                    unused.get_mut(place).ok_or_else(missing)?.take();
                    arguments[place].content.clone()
                }
                None => {
                    values.push(self.captured(&argument, string)?);
                    Content::Value(values.len() - 1)
                }
            };
            pieces.push(match content {
                Content::Text(text) if format == Format::default() => Piece::Text(text),
                Content::Text(_) => {
                    return Err(bad_format(string, "a string takes only a plain `{}`"));
                }
                Content::Value(index) => {
                    self.printable(&values[index], &values[index].ty, format, right)?;
                    Piece::Argument(index, format)
                }
            });
        }
        if let Some(unused) = unused.into_iter().flatten().next() {
            return Err(refuse(unused, "this argument is never printed", "add a `{}` for it"));
        }
        Ok(self.apply(Operation::Print(pieces), values, Ty::UNIT, at))
    }

    fn argument(&mut self, written: &syn::Expr, values: &mut Vec<Expr>) -> syn::Result<Argument> {
        let (name, expr) = match written {
            syn::Expr::Assign(named) => (bare_name(&named.left).map(name_of), &*named.right),
            positional => (None, positional),
        };
        if let Some(text) = string_literal(expr) {
            return Ok(Argument { name, content: Content::Text(text) });
        }
        values.push(self.expr(expr)?);
        Ok(Argument { name, content: Content::Value(values.len() - 1) })
    }

    /// The value that `{name}` prints.
    fn captured(&mut self, name: &str, at: Tokens) -> syn::Result<Expr> {
        self.variable(name, at).map_or_else(|| self.item_value(&[name.to_owned()], at), Ok)
    }

    fn printable(&self, value: &Expr, ty: &Ty, format: Format, right: bool) -> syn::Result<()> {
        let help = match ty {
            Ty::Scalar(elem) | Ty::Tile(elem) if right && self.types.resolve(*elem) == BOOL => {
                "remove the `>`"
            }
            Ty::Scalar(_) | Ty::Tile(_) | Ty::Position => return Ok(()),
            Ty::Tuple(parts) if format.debug => {
                return parts.iter().try_for_each(|ty| self.printable(value, ty, format, right));
            }
            Ty::Tuple(_) => "write `{:?}`",
            Ty::Axis => "print `m.start()`, `m.end()` or `m.index()`",
            Ty::Tensor(_) => "print a tile of it: `x.load(..)`",
        };
        let message = format!("`println!` cannot print `{}` like this", self.types.show(ty));
        Err(value.site.whole.refuse(message, help))
    }
}

fn bad_format(string: Tokens, reason: &str) -> syn::Error {
    string.refuse(
        format!("a kernel cannot print with this format: {reason}"),
        "use `{}`, `{x}` or `{0}`, with any of a width, a precision and `?`, as in `{x:8.3?}`",
    )
}

fn string_literal(expr: &syn::Expr) -> Option<String> {
    match unbracketed(expr) {
        syn::Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    }
}

/// The parts of a format string, or what is wrong with it.
fn split(mut rest: &str) -> Result<Vec<Part>, String> {
    let (mut parts, mut text) = (Vec::new(), String::new());
    while let Some(brace) = rest.find(['{', '}']) {
        text.push_str(&rest[..brace]);
        rest = &rest[brace..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            text.push_str(&rest[..1]);
            rest = &rest[2..];
            continue;
        }
        let inside = rest.strip_prefix('{').and_then(|open| open.split_once('}'));
        let (inside, after) = inside.ok_or("a brace has no partner")?;
        let hole = read_hole(inside).ok_or_else(|| format!("`{{{inside}}}` is not supported"))?;
        parts.extend([Part::Text(std::mem::take(&mut text)), hole]);
        rest = after;
    }
    parts.push(Part::Text(text + rest));
    parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
    Ok(parts)
}

fn read_hole(inside: &str) -> Option<Part> {
    let (argument, spec) = inside.split_once(':').unwrap_or((inside, ""));
    let (spec, debug) = spec.strip_suffix('?').map_or((spec, false), |spec| (spec, true));
    let (spec, right) = spec.strip_prefix('>').map_or((spec, false), |spec| (spec, true));
    let (width, precision) = spec.split_once('.').unwrap_or((spec, ""));
    let number = |digits: &str| match digits.parse() {
        _ if digits.is_empty() => Some(None),
        Ok(number @ ..=MAX_PRINT_WIDTH) if !digits.starts_with('+') => Some(Some(number)),
        _ => None,
    };
    // A leading zero asks for padding with zeros.
    if width.starts_with('0') {
        return None;
    }
    let format = Format { debug, width: number(width)?, precision: number(precision)? };
    Some(Part::Hole { argument: argument.trim().to_owned(), format, right })
}
