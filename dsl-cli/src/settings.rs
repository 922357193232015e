//! Reads `--set`, which gives values to some of a kernel's generic types, extents and scalars.

use std::collections::HashMap;

use tilewright_ir::{Binding, DType, Definition, Expr, ExprOp, Param, Signature, Variant, words};
use tilewright_model::Problem;

/// A `bool` stands as 0 or 1. A float is checked and then dropped, since nothing depends on it.
pub struct Settings(HashMap<String, Binding>);

impl Settings {
    /// Reads pairs such as `T=f16` and `M=4096`.
    pub fn read(pairs: &[String], definition: &Definition) -> Result<Self, String> {
        let variant = &definition.variants[0];
        let (mut values, mut seen) = (HashMap::new(), Vec::new());
        for pair in pairs {
            let (name, text) = pair.split_once('=').ok_or_else(|| {
                format!("`--set` takes pairs such as `T=f16,M=4096`, not `{pair}`")
            })?;
            let (name, text) = (name.trim(), text.trim());
            if seen.contains(&name) {
                return Err(format!("`--set` gives `{name}` twice"));
            }
            seen.push(name);
            values.extend(read_value(variant, name, text)?.map(|value| (name.to_owned(), value)));
        }
        Ok(Self(values))
    }

    /// The variants that these settings leave, which are at least one.
    pub fn variants(&self, definition: &Definition) -> Result<Vec<Variant>, String> {
        let agrees = |variant: &&Variant| {
            let mut bindings = variant.bindings.iter();
            bindings.all(|(name, value)| self.0.get(name).is_none_or(|set| set == value))
        };
        let (mut left, mut refusal) = (Vec::new(), None);
        for variant in definition.variants.iter().filter(agrees) {
            match self.check(&variant.kernel.signature) {
                Ok(()) => left.push(variant.clone()),
                Err(reason) => refusal = Some(reason),
            }
        }
        if !left.is_empty() {
            return Ok(left);
        }
        Err(refusal.unwrap_or_else(|| {
            let labels = words::names(definition.variants.iter().map(Variant::label));
            format!("`--set` matches no variant of `{}`; it has {labels}", definition.name)
        }))
    }

    /// Whether these settings leave open what `pair` sets, or set it alike.
    pub fn allows(&self, pair: &str, definition: &Definition) -> bool {
        let other = Self::read(&[pair.to_owned()], definition).map(|it| it.0).unwrap_or_default();
        other.iter().all(|(name, value)| self.0.get(name).is_none_or(|own| own == value))
    }

    /// The launch that these values describe. The error names those that are missing.
    pub fn problem(&self, signature: &Signature) -> Result<Problem, String> {
        let value = |name: &str| match self.0.get(name) {
            Some(&Binding::Extent(value)) => Some(value),
            _ => None,
        };
        Problem::new(signature, value).map_err(|reason| format!("{reason}; see `--set`"))
    }

    /// Makes those checks of a launch that the values given so far decide.
    fn check(&self, signature: &Signature) -> Result<(), String> {
        for (_, param) in signature.params.iter() {
            for extent in param.shape() {
                if matches!(self.evaluate(signature, extent), Known::Undefined | Known::Is(..0)) {
                    let (shown, name) = (signature.show(extent), &param.name);
                    return Err(format!(
                        "with the values in `--set`, the extent `{shown}` of `{name}` is not a \
                         whole number from 0 that fits `i64`\n\
                         help: in an extent `/` must leave no remainder; `div_ceil` rounds up"
                    ));
                }
            }
        }
        let mut facts = signature.requires.iter().map(|fact| &fact.holds);
        match facts.find(|fact| self.holds(signature, fact) == Some(false)) {
            Some(fact) => {
                Err(format!("the values in `--set` break `requires({})`", signature.show(fact)))
            }
            None => Ok(()),
        }
    }

    /// Whether `fact` holds, if these values decide that.
    pub fn holds(&self, signature: &Signature, fact: &Expr) -> Option<bool> {
        match self.evaluate(signature, fact) {
            Known::Is(value) => Some(value != 0),
            Known::Undefined => Some(false),
            Known::Open => None,
        }
    }

    fn evaluate(&self, signature: &Signature, expr: &Expr) -> Known {
        let given = |name: &str| match self.0.get(name) {
            Some(&Binding::Extent(value)) => Known::Is(value),
            _ => Known::Open,
        };
        match expr {
            Expr::Const(value) => Known::Is(*value),
            Expr::Extent(extent) => {
                let extent = &signature.extents[*extent];
                extent.fixed.map_or_else(|| given(&extent.name), Known::Is)
            }
            Expr::Scalar(param) => given(&signature.params[*param].name),
            Expr::Binary(op, left, right) => {
                match (op, self.evaluate(signature, left), self.evaluate(signature, right)) {
                    (_, Known::Undefined, _) => Known::Undefined,
                    (ExprOp::And, Known::Is(0), _) | (ExprOp::And, _, Known::Is(0)) => Known::Is(0),
                    (ExprOp::Or, Known::Is(1), _) | (ExprOp::Or, _, Known::Is(1)) => Known::Is(1),
                    (_, Known::Is(a), Known::Is(b)) => {
                        op.apply(a, b).map_or(Known::Undefined, Known::Is)
                    }
                    (_, Known::Open, _) => Known::Open,
                    (_, _, right) => right,
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Known {
    Is(i64),
    /// It depends on a value that was not given.
    Open,
    /// It overflows, divides by zero or leaves a remainder.
    Undefined,
}

fn read_value(variant: &Variant, name: &str, text: &str) -> Result<Option<Binding>, String> {
    let signature = &variant.kernel.signature;
    let types = variant.bindings.iter().filter(|(_, value)| matches!(value, Binding::Type(_)));
    let types: Vec<&str> = types.map(|(name, _)| name.as_str()).collect();
    let extents: Vec<&str> = signature.extents.iter().map(|(_, it)| it.name.as_str()).collect();
    let params = signature.params.iter().map(|(_, param)| param);
    let scalars: Vec<&Param> = params.filter(|param| !param.is_tensor()).collect();
    let wrong = |expected: &str| format!("`--set` needs {expected} for `{name}`, not `{text}`");
    let integer = |(least, most): (i128, i128)| {
        let most = most.min(i64::MAX.into());
        let value = text.replace('_', "").parse::<i64>().ok();
        let value = value.filter(|&value| (least..=most).contains(&value.into()));
        value
            .map(Binding::Extent)
            .ok_or_else(|| wrong(&format!("a whole number from {least} to {most}")))
    };
    if types.contains(&name) {
        let dtype = DType::from_name(text).ok_or_else(|| wrong("a type such as `f16`"))?;
        return Ok(Some(Binding::Type(dtype)));
    } else if extents.contains(&name) {
        return integer((0, i128::MAX)).map(Some);
    }
    let Some(scalar) = scalars.iter().find(|scalar| scalar.name == name) else {
        let known =
            types.into_iter().chain(extents).chain(scalars.iter().map(|it| it.name.as_str()));
        let known = Some(words::names(known)).filter(|known| !known.is_empty());
        let known = known.unwrap_or_else(|| "nothing".to_owned());
        return Err(format!("the kernel has no `{name}` to set; it has {known}"));
    };
    match (scalar.dtype, scalar.dtype.int_range()) {
        (_, Some(range)) => integer(range).map(Some),
        (DType::Bool, _) => {
            let truth = text.parse::<bool>().map_err(|_| wrong("`true` or `false`"))?;
            Ok(Some(Binding::Extent(truth.into())))
        }
        _ => text.parse::<f64>().map(|_| None).map_err(|_| wrong("a number")),
    }
}
