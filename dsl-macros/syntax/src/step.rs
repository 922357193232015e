//! Reads one step, such as `pipeline(k, stages = 3)`.

use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Expr, Ident, Token};
use tilewright_ir::{Signature, StepArg, StepCall};

use crate::launch_expr::{Consts, LaunchExpr};
use crate::options::parenthesized_list;
use crate::spans::{Spans, Tokens, name_of, refuse};

/// Reads a list such as `tile(m = 64), tensor_cores`. Its positions lead nowhere.
pub fn parse_steps(text: &str) -> syn::Result<Vec<StepCall>> {
    fn one(input: ParseStream) -> syn::Result<StepCall> {
        let mut reader = StepReader { consts: &Consts::new(), spans: &mut Spans::default() };
        reader.step(&Ident::parse_any(input)?, input)
    }
    let tokens = text.parse()?;
    crate::check_nesting(&tokens)?;
    (|input: ParseStream| input.parse_terminated(one, Token![,])).parse2(tokens).map(Vec::from_iter)
}

pub(crate) struct StepReader<'a> {
    pub consts: &'a Consts<'a>,
    pub spans: &'a mut Spans,
}

impl StepReader<'_> {
    pub fn step(&mut self, name: &Ident, input: ParseStream) -> syn::Result<StepCall> {
        let mut tokens = Tokens::from(name.span());
        let mut args = Vec::new();
        if input.peek(syn::token::Paren) {
            tokens.last = input.span();
            for arg in parenthesized_list(input)? {
                args.push(self.argument(&arg)?);
            }
        } else if input.peek(Token![=]) {
            if let Some(hint) = crate::hints::setting(&name_of(name)) {
                return Err(tokens.refuse(format!("`{name}` is not a step on the menu"), hint));
            }
            let help = "write them as in `tile(m = 64)`; `cargo tilewright menu` lists the steps";
            return Err(tokens.refuse("a step takes its arguments in parentheses", help));
        }
        Ok(StepCall { name: name_of(name), args, pos: self.spans.add(tokens) })
    }

    fn argument(&mut self, arg: &Expr) -> syn::Result<StepArg> {
        let (name, value) = match arg {
            Expr::Assign(assign) => (&*assign.left, Some(&*assign.right)),
            name => (name, None),
        };
        let name = crate::signature::bare_name(name).map(name_of).ok_or_else(|| {
            let help = "name a loop or a tensor, as in `tile(m = 64)` or `stage(a)`";
            refuse(arg, "a step's argument is `name` or `name = number`", help)
        })?;
        let nothing = Signature::default();
        let value = value.map(|value| LaunchExpr::new(&nothing, self.consts).count(value));
        let value = value.transpose()?.map(i64::unsigned_abs);
        Ok(StepArg { name, value, pos: self.spans.add(Tokens::of_expr(arg)) })
    }
}
