//! Reads `#[schedule(..)]`. The step table checks what the steps say.

use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Attribute, Expr, Ident, LitStr, Token};
use tilewright_ir::{
    Binding, Expr as LaunchCheck, ExprOp, Schedule, ScheduleTarget, Signature, Target,
};

use crate::launch_expr::{Consts, LaunchExpr};
use crate::options::{Bindings, parenthesized_list, read_choice};
use crate::signature::Header;
use crate::spans::{Spans, Tokens, quoted_list, refuse};
use crate::step::StepReader;

const EXAMPLE: &str = "write `#[schedule(target = cpu, when(M <= 16), tile(m = 64), stage(a))]`";

/// Reads the schedules of one kernel.
pub(crate) struct ScheduleReader<'a> {
    pub header: &'a Header,
    pub variants: &'a [Bindings],
    pub consts: &'a Consts<'a>,
    pub spans: &'a mut Spans,
}

impl ScheduleReader<'_> {
    pub fn read(&mut self, attribute: &Attribute) -> syn::Result<Schedule> {
        if !matches!(attribute.meta, syn::Meta::List(_)) {
            return Err(refuse(attribute, "a schedule lists its steps in parentheses", EXAMPLE));
        }
        let pos = self.spans.add(Tokens::of(&attribute.meta));
        let mut schedule = Schedule { pos, ..Schedule::default() };
        attribute.parse_args_with(|input: ParseStream| {
            while !input.is_empty() {
                self.entry(input, &mut schedule)?;
                if !input.is_empty() && input.parse::<Token![,]>().is_err() {
                    return Err(Tokens::from(input.span()).refuse("expected a comma", EXAMPLE));
                }
            }
            Ok(())
        })?;
        Ok(schedule)
    }

    fn entry(&mut self, input: ParseStream, schedule: &mut Schedule) -> syn::Result<()> {
        let at = Tokens::from(input.span());
        let name = Ident::parse_any(input).map_err(|_| at.refuse("expected a step", EXAMPLE))?;
        if name == "target" {
            if schedule.target.is_some() {
                let help = "write one `#[schedule]` for each target";
                return Err(at.refuse("a schedule has one target", help));
            }
            schedule.target = Some(read_target(input, at)?);
        } else if name == "when" {
            if !input.peek(syn::token::Paren) {
                return Err(at.refuse("`when` lists its conditions in parentheses", EXAMPLE));
            }
            for condition in parenthesized_list(input)? {
                self.condition(&condition, schedule)?;
            }
        } else {
            schedule
                .steps
                .push(StepReader { consts: self.consts, spans: self.spans }.step(&name, input)?);
        }
        Ok(())
    }

    fn condition(&self, condition: &Expr, schedule: &mut Schedule) -> syn::Result<()> {
        let signature = &self.header.signature;
        if !matches!(condition, Expr::Assign(_)) {
            schedule.guards.push(LaunchExpr::new(signature, self.consts).fact(condition)?);
            return Ok(());
        }
        let (name, values) = read_choice(condition, self.header, self.consts)?;
        let mut known: Vec<Binding> = Vec::new();
        for (bound, value) in self.variants.iter().flatten() {
            if *bound == name && !known.contains(value) {
                known.push(*value);
            }
        }
        if known.is_empty() {
            schedule.guards.extend(is_one_of(signature, &name, &values));
        } else if let Some(missing) = values.iter().find(|value| !known.contains(value)) {
            let message = format!("no variant has `{name} = {missing}`");
            let help = format!("`{name}` takes {}; `specialize` lists them", quoted_list(known));
            return Err(refuse(condition, message, help));
        } else {
            schedule.variants.push((name, values));
        }
        Ok(())
    }
}

/// The launch check that the extent `name` has one of `values`.
fn is_one_of(signature: &Signature, name: &str, values: &[Binding]) -> Option<LaunchCheck> {
    let (extent, _) = signature.extents.iter().find(|(_, extent)| extent.name == name)?;
    let tests = values.iter().filter_map(|value| match *value {
        Binding::Extent(length) => Some(LaunchCheck::binary(
            ExprOp::Eq,
            LaunchCheck::Extent(extent),
            LaunchCheck::Const(length),
        )),
        Binding::Type(_) => None,
    });
    tests.reduce(|either, or| LaunchCheck::binary(ExprOp::Or, either, or))
}

fn read_target(input: ParseStream, keyword: Tokens) -> syn::Result<ScheduleTarget> {
    let help = "write `target = cpu`, `trainium`, an architecture such as `sm_80`, or the name of \
                your own target in quotes";
    if input.parse::<Token![=]>().is_err() || input.is_empty() {
        return Err(keyword.refuse("expected `=` and a target", help));
    }
    let at = Tokens::from(input.span());
    if let Ok(name) = input.parse::<LitStr>() {
        return Ok(ScheduleTarget::Named(name.value()));
    }
    let name = input.parse::<Ident>().map_err(|_| at.refuse("expected a target", help))?;
    let name = name.to_string();
    match (name.as_str(), name.strip_prefix("sm_").and_then(|digits| digits.parse().ok())) {
        ("cpu", _) => Ok(ScheduleTarget::Cpu),
        ("trainium", _) => Ok(ScheduleTarget::Trainium),
        (_, Some(architecture)) => Ok(ScheduleTarget::Sm(architecture)),
        _ => Err(match Target::from_name(&name) {
            Some(card) => at.refuse(
                format!("`{name}` is the name of one chip, which needs quotes"),
                format!("write `\"{}\"`, or `{}` for all of its kind", card.name(), card.family()),
            ),
            None => at.refuse(format!("there is no target `{name}`"), help),
        }),
    }
}
