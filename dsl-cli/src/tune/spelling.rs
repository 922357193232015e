//! Steps to and from the text of an attribute, and times as people read them.

use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Ident, LitInt, Token};
use tilewright_ir::{Pos, StepArg, StepCall};

/// Reads a list such as `tile(m = 64), tensor_cores`.
pub fn read_steps(text: &str) -> Result<Vec<StepCall>, String> {
    fn argument(input: ParseStream<'_>) -> syn::Result<StepArg> {
        let name = Ident::parse_any(input)?.unraw().to_string();
        let value = input.parse::<Option<Token![=]>>()?;
        let value = value.map(|_| input.parse::<LitInt>()?.base10_parse()).transpose()?;
        Ok(StepArg { name, value, pos: Pos::default() })
    }
    fn step(input: ParseStream<'_>) -> syn::Result<StepCall> {
        let (name, mut args) = (Ident::parse_any(input)?.to_string(), Vec::new());
        if input.peek(syn::token::Paren) {
            let inside;
            syn::parenthesized!(inside in input);
            args.extend(inside.parse_terminated(argument, Token![,])?);
        }
        Ok(StepCall { name, args, pos: Pos::default() })
    }
    let read = || {
        let tokens = text.parse()?;
        tilewright_syntax::check_nesting(&tokens)?;
        (|input: ParseStream<'_>| input.parse_terminated(step, Token![,])).parse2(tokens)
    };
    read().map(Vec::from_iter).map_err(|error| {
        format!("`{text}` is not a list of steps such as `tile(m = 64), stage(a)`: {error}")
    })
}

/// `step` as Rust must have it, where a name is a keyword.
pub fn spell(step: &StepCall) -> String {
    let mut step = step.clone();
    for arg in step.args.iter_mut().filter(|arg| syn::parse_str::<Ident>(&arg.name).is_err()) {
        arg.name.insert_str(0, "r#");
    }
    step.to_string()
}

pub fn spell_all(steps: &[StepCall]) -> String {
    Vec::from_iter(steps.iter().map(spell)).join(", ")
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.2} µs", seconds * 1e6),
        ..1.0 => format!("{:.3} ms", seconds * 1e3),
        _ => format!("{seconds:.3} s"),
    }
}
