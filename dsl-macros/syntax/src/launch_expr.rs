//! Expressions that a launch evaluates: extents, `requires` and `when`.
//!
//! Their arithmetic is exact. Where Rust would give something else without a panic, as a cast of a
//! negative number to `usize` does, the condition is given Rust's answer or else fails.

use std::collections::HashMap;

use syn::{BinOp, Lit, UnOp};
use tilewright_ir::limits::MAX_OPERATORS;
use tilewright_ir::{DType, Expr, ExprOp, Signature};

use crate::spans::{Tokens, name_of, quoted_list, refuse};

/// Each `const` of a module, as written.
pub(crate) type Consts<'a> = HashMap<String, &'a syn::ItemConst>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Number,
    Truth,
}

/// A part of an expression.
struct Part {
    expr: Expr,
    /// None for a literal with no suffix.
    dtype: Option<DType>,
    /// Whether it is a signed number cast to `usize`, which is huge if `expr` is negative.
    may_be_huge: bool,
}

impl Part {
    fn new(expr: Expr, dtype: Option<DType>) -> Self {
        Self { expr, dtype, may_be_huge: false }
    }

    fn truth(expr: Expr) -> Self {
        Self::new(expr, Some(DType::Bool))
    }

    fn sort(&self) -> Sort {
        if self.dtype == Some(DType::Bool) { Sort::Truth } else { Sort::Number }
    }
}

/// Reads one expression.
pub(crate) struct LaunchExpr<'a> {
    signature: &'a Signature,
    consts: &'a Consts<'a>,
    /// What `/` means, outside a `const`.
    division: ExprOp,
    /// Counts the parts of each `const` as often as it is used, which also ends a cycle.
    parts: usize,
    /// What must hold for the parts that are read so far to have their values in Rust.
    guards: Vec<Expr>,
    /// In a `const`, the type that Rust gives a literal that is shifted.
    inferred: Option<DType>,
}

impl<'a> LaunchExpr<'a> {
    /// A reader that knows the extents and scalars of `signature`.
    pub fn new(signature: &'a Signature, consts: &'a Consts<'a>) -> Self {
        Self {
            signature,
            consts,
            division: ExprOp::Div,
            parts: 0,
            guards: Vec::new(),
            inferred: None,
        }
    }

    /// The length of a tensor's axis.
    pub fn extent(mut self, expr: &syn::Expr) -> syn::Result<Expr> {
        self.division = ExprOp::ExactDiv;
        // No axis has a huge length, nor a negative one.
        let length = self.read(expr)?;
        expect(&length, Sort::Number, expr)?;
        if !self.guards.is_empty() {
            let help = "keep to `usize`, with `saturating_sub` for a difference";
            return Err(refuse(expr, "a signed number in this length may wrap", help));
        }
        Ok(length.expr)
    }

    /// A condition.
    pub fn fact(mut self, expr: &syn::Expr) -> syn::Result<Expr> {
        let holds = self.read_as(expr, Sort::Truth)?.expr;
        Ok(self.guards.into_iter().rfold(holds, |rest, guard| and(guard, rest)))
    }

    /// A number from 0 that is known while compiling.
    pub fn count(mut self, expr: &syn::Expr) -> syn::Result<i64> {
        match self.read_as(expr, Sort::Number)?.expr {
            Expr::Const(value) if value >= 0 => Ok(value),
            Expr::Const(value) => {
                Err(refuse(expr, format!("{value} is negative"), "write a number from 0"))
            }
            _ => Err(refuse(expr, "this must be a constant", "write a number, such as `64`")),
        }
    }

    /// A part that is not huge, by a guard if need be.
    fn read_as(&mut self, expr: &syn::Expr, expected: Sort) -> syn::Result<Part> {
        let part = self.read(expr)?;
        expect(&part, expected, expr)?;
        self.settle(part, expr)
    }

    fn settle(&mut self, part: Part, at: &syn::Expr) -> syn::Result<Part> {
        if part.may_be_huge {
            self.guard(&part.expr, ExprOp::Ge, 0, at)?;
        }
        Ok(Part::new(part.expr, part.dtype))
    }

    /// Requires `expr op limit`.
    fn guard(&mut self, expr: &Expr, op: ExprOp, limit: i64, at: &syn::Expr) -> syn::Result<()> {
        match combine(op, self.copy(expr, at)?, Expr::Const(limit), at)? {
            Expr::Const(0) => {
                let message = "a launch computes exactly, and this is out of range for its type";
                return Err(refuse(at, message, "write the number that you mean"));
            }
            Expr::Const(_) => {}
            guard => self.guards.push(guard),
        }
        Ok(())
    }

    /// Copies count against the limit, or else nested ones would grow without end.
    fn copy(&mut self, expr: &Expr, at: &syn::Expr) -> syn::Result<Expr> {
        self.count_part(at)?;
        Ok(match expr {
            Expr::Binary(op, left, right) => {
                Expr::binary(*op, self.copy(left, at)?, self.copy(right, at)?)
            }
            leaf => leaf.clone(),
        })
    }

    fn count_part(&mut self, at: &syn::Expr) -> syn::Result<()> {
        self.parts += 1;
        if self.parts > MAX_OPERATORS {
            let message = format!("this expression has more than {MAX_OPERATORS} parts");
            return Err(refuse(at, message, "simplify it, and let no `const` use itself"));
        }
        Ok(())
    }

    fn read(&mut self, expr: &syn::Expr) -> syn::Result<Part> {
        self.count_part(expr)?;
        match expr {
            syn::Expr::Group(syn::ExprGroup { expr, .. })
            | syn::Expr::Paren(syn::ExprParen { expr, .. }) => self.read(expr),
            syn::Expr::Block(block) => match &block.block.stmts[..] {
                [syn::Stmt::Expr(inner, None)] => self.read(inner),
                _ => Err(unsupported(expr)),
            },
            syn::Expr::Lit(literal) => read_literal(&literal.lit),
            syn::Expr::Path(path) => self.path(&path.path, expr),
            syn::Expr::Cast(cast) => self.cast(cast, expr),
            syn::Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr: inner, .. }) => {
                let inner = self.read_as(inner, Sort::Number)?;
                Ok(Part::new(combine(ExprOp::Sub, Expr::Const(0), inner.expr, expr)?, inner.dtype))
            }
            syn::Expr::Unary(syn::ExprUnary { op: UnOp::Not(_), expr: inner, .. }) => {
                let inner = self.read_as(inner, Sort::Truth)?.expr;
                Ok(Part::truth(combine(ExprOp::Eq, inner, Expr::Const(0), expr)?))
            }
            syn::Expr::Binary(binary) => self.binary(binary, expr),
            syn::Expr::MethodCall(call) if call.args.len() == 1 => self.method(call, expr),
            _ => Err(unsupported(expr)),
        }
    }

    fn cast(&mut self, cast: &syn::ExprCast, at: &syn::Expr) -> syn::Result<Part> {
        let Some(to @ (DType::U64 | DType::I64)) = dtype_of(&cast.ty) else {
            let message = "this is evaluated at launch in exact arithmetic, which cannot narrow";
            return Err(refuse(cast, message, "leave the cast out, or cast to `i64`"));
        };
        let outer = self.inferred;
        self.inferred = outer.and(Some(DType::I32));
        let from = self.read(&cast.expr)?;
        self.inferred = outer;
        let is_signed = from.may_be_huge || from.dtype.is_none_or(DType::is_signed);
        let is_clamped = matches!(&from.expr, Expr::Binary(ExprOp::Max, a, b)
            if matches!((&**a, &**b), (Expr::Const(0..), _) | (_, Expr::Const(0..))));
        let may_be_huge = to == DType::U64 && is_signed && !is_clamped;
        let part = Part { expr: from.expr, dtype: Some(to), may_be_huge };
        if let Expr::Const(_) = part.expr { self.settle(part, at) } else { Ok(part) }
    }

    fn path(&mut self, path: &syn::Path, at: &syn::Expr) -> syn::Result<Part> {
        let Some(name) = path.get_ident().map(name_of) else {
            return integer_limit(path).ok_or_else(|| unsupported(path));
        };
        let signature = self.signature;
        if let Some((id, _)) = signature.extents.iter().find(|(_, extent)| extent.name == name) {
            return Ok(Part::new(Expr::Extent(id), Some(DType::U64)));
        }
        if let Some((id, param)) = signature.params.iter().find(|(_, param)| param.name == name) {
            if param.is_tensor() || param.dtype.is_float() {
                let what = if param.is_tensor() { "a tensor" } else { "not an integer" };
                let help = "a launch checks only extents, and integer and `bool` arguments";
                return Err(refuse(path, format!("`{name}` is {what}"), help));
            }
            return Ok(Part::new(Expr::Scalar(id), Some(param.dtype)));
        }
        let Some(&item) = self.consts.get(&name) else { return Err(self.unknown(&name, path)) };
        let nothing = Signature::default();
        let mut reader = LaunchExpr::new(&nothing, self.consts);
        (reader.parts, reader.inferred) = (self.parts, dtype_of(&item.ty));
        let value = reader.read(&item.expr)?;
        self.parts = reader.parts;
        let value = Part::new(value.expr, dtype_of(&item.ty).or(value.dtype));
        self.guard_range(&value, at).map(|()| value)
    }

    /// Requires that `part` fits its type. A launch fails anyway on what does not fit `i64`.
    fn guard_range(&mut self, part: &Part, at: &syn::Expr) -> syn::Result<()> {
        let Some((least, most)) = narrow_range(part.dtype) else { return Ok(()) };
        if least < 0 {
            self.guard(&part.expr, ExprOp::Ge, least, at)?;
        }
        self.guard(&part.expr, ExprOp::Le, most, at)
    }

    fn unknown(&self, name: &str, path: &syn::Path) -> syn::Error {
        if self.division == ExprOp::ExactDiv {
            return refuse(
                path,
                format!(
                    "the extent `{name}` appears bare in no argument, so no launch can bind it"
                ),
                format!("give some tensor an axis of length `{name}`, with no arithmetic on it"),
            );
        }
        let extents = quoted_list(self.signature.extents.iter().map(|(_, extent)| &extent.name));
        let help = if extents.is_empty() {
            "write a number, or a `const` of this `#[kernel] mod`".to_owned()
        } else {
            format!("name a scalar argument, a `const` of the module or an extent: {extents}")
        };
        refuse(path, format!("cannot find `{name}`"), help)
    }

    fn binary(&mut self, binary: &syn::ExprBinary, at: &syn::Expr) -> syn::Result<Part> {
        let op = match binary.op {
            BinOp::Add(_) => ExprOp::Add,
            BinOp::Sub(_) => ExprOp::Sub,
            BinOp::Mul(_) => ExprOp::Mul,
            BinOp::Div(_) => self.division,
            BinOp::Rem(_) => ExprOp::Rem,
            BinOp::Shl(_) | BinOp::Shr(_) => return self.shift(binary, at),
            BinOp::Lt(_) => return self.comparison(ExprOp::Lt, binary, at),
            BinOp::Le(_) => return self.comparison(ExprOp::Le, binary, at),
            BinOp::Gt(_) => return self.comparison(ExprOp::Gt, binary, at),
            BinOp::Ge(_) => return self.comparison(ExprOp::Ge, binary, at),
            BinOp::Eq(_) => return self.comparison(ExprOp::Eq, binary, at),
            BinOp::Ne(_) => return self.comparison(ExprOp::Ne, binary, at),
            BinOp::And(_) => return self.logic(ExprOp::And, binary, at),
            BinOp::Or(_) => return self.logic(ExprOp::Or, binary, at),
            _ => return Err(unsupported(&binary.op)),
        };
        let left = self.read_as(&binary.left, Sort::Number)?;
        let right = self.read_as(&binary.right, Sort::Number)?;
        let dtype = common(left.dtype, right.dtype);
        Ok(Part::new(combine(op, left.expr, right.expr, at)?, dtype))
    }

    fn shift(&mut self, binary: &syn::ExprBinary, at: &syn::Expr) -> syn::Result<Part> {
        let left = self.read_as(&binary.left, Sort::Number)?;
        let op = match (binary.op, &left.expr) {
            (BinOp::Shl(_), _) => ExprOp::Mul,
            (_, Expr::Const(0..)) => ExprOp::Div,
            _ => return Err(unsupported(&binary.op)),
        };
        let Expr::Const(count @ 0..63) = self.read_as(&binary.right, Sort::Number)?.expr else {
            let help = "shift by a constant from 0 to 62";
            return Err(refuse(&binary.right, "a launch cannot shift by this", help));
        };
        // Rust drops the bits that leave the type, with no panic.
        let shifted = Part::new(
            combine(op, left.expr, Expr::Const(1 << count), at)?,
            left.dtype.or(self.inferred),
        );
        self.guard_range(&shifted, at).map(|()| shifted)
    }

    fn comparison(
        &mut self,
        op: ExprOp,
        binary: &syn::ExprBinary,
        at: &syn::Expr,
    ) -> syn::Result<Part> {
        let left = self.read(&binary.left)?;
        let sort = if matches!(op, ExprOp::Eq | ExprOp::Ne) { left.sort() } else { Sort::Number };
        expect(&left, sort, &binary.left)?;
        let mut right = self.read(&binary.right)?;
        expect(&right, sort, &binary.right)?;
        if left.may_be_huge {
            right = self.settle(right, at)?;
        }
        let (huge, if_huge) = match (left.may_be_huge, right.may_be_huge) {
            (true, _) => (&left, op.apply(1, 0)),
            (_, true) => (&right, op.apply(0, 1)),
            _ => return Ok(Part::truth(combine(op, left.expr, right.expr, at)?)),
        };
        let (sign, join) =
            if if_huge == Some(1) { (ExprOp::Lt, ExprOp::Or) } else { (ExprOp::Ge, ExprOp::And) };
        let sign = Expr::binary(sign, self.copy(&huge.expr, at)?, Expr::Const(0));
        Ok(Part::truth(Expr::binary(join, sign, Expr::binary(op, left.expr, right.expr))))
    }

    /// The guards of the right side matter only where Rust evaluates it.
    fn logic(&mut self, op: ExprOp, binary: &syn::ExprBinary, at: &syn::Expr) -> syn::Result<Part> {
        let left = self.read_as(&binary.left, Sort::Truth)?.expr;
        let outer = std::mem::take(&mut self.guards);
        let right = self.read_as(&binary.right, Sort::Truth)?.expr;
        if let Some(inner) = std::mem::replace(&mut self.guards, outer).into_iter().reduce(and) {
            let left = self.copy(&left, at)?;
            let is_decided = if op == ExprOp::Or { left } else { !left };
            self.guards.push(Expr::binary(ExprOp::Or, is_decided, inner));
        }
        Ok(Part::truth(combine(op, left, right, at)?))
    }

    fn method(&mut self, call: &syn::ExprMethodCall, at: &syn::Expr) -> syn::Result<Part> {
        let receiver = self.read_as(&call.receiver, Sort::Number)?;
        let argument = self.read_as(&call.args[0], Sort::Number)?;
        let dtype = common(receiver.dtype, argument.dtype);
        let (left, right) = (receiver.expr, argument.expr);
        let number = match (call.method.to_string().as_str(), &left, &right) {
            ("min", ..) => combine(ExprOp::Min, left, right, at)?,
            ("max", ..) => combine(ExprOp::Max, left, right, at)?,
            ("saturating_sub", ..) => {
                let difference = combine(ExprOp::Sub, left, right, at)?;
                let own = receiver.dtype.or(dtype);
                match (own.is_some_and(DType::is_signed), narrow_range(own)) {
                    (false, _) => combine(ExprOp::Max, difference, Expr::Const(0), at)?,
                    (true, None) => difference,
                    (true, Some((least, most))) => {
                        let raised = combine(ExprOp::Max, difference, Expr::Const(least), at)?;
                        combine(ExprOp::Min, raised, Expr::Const(most), at)?
                    }
                }
            }
            ("is_multiple_of", ..) => return self.is_multiple(left, right, at).map(Part::truth),
            ("div_ceil", ..) => {
                // Rust has it only for unsigned numbers, and this formula suits only those.
                if dtype.is_none_or(DType::is_signed) {
                    self.guard(&left, ExprOp::Ge, 0, at)?;
                    self.guard(&right, ExprOp::Ge, 0, at)?;
                }
                let almost = combine(ExprOp::Sub, self.copy(&right, at)?, Expr::Const(1), at)?;
                combine(ExprOp::Div, combine(ExprOp::Add, left, almost, at)?, right, at)?
            }
            ("pow", Expr::Const(base), Expr::Const(exponent)) => {
                let power = u32::try_from(*exponent).ok().and_then(|n| base.checked_pow(n));
                let power = Expr::Const(power.ok_or_else(|| overflow(at))?);
                return Ok(Part::new(power, receiver.dtype));
            }
            _ => return Err(unsupported(&call.method)),
        };
        Ok(Part::new(number, dtype))
    }

    /// Only 0 is a multiple of 0.
    fn is_multiple(&mut self, left: Expr, right: Expr, at: &syn::Expr) -> syn::Result<Expr> {
        let zero = || Expr::Const(0);
        if let Expr::Const(_) = right {
            return combine(ExprOp::Eq, combine(ExprOp::Rem, left, right, at)?, zero(), at);
        }
        let is_zero = combine(ExprOp::Eq, self.copy(&left, at)?, zero(), at)?;
        let can_divide = Expr::binary(ExprOp::Ne, self.copy(&right, at)?, zero());
        let divides = Expr::binary(ExprOp::Eq, Expr::binary(ExprOp::Rem, left, right), zero());
        Ok(Expr::binary(ExprOp::Or, is_zero, and(can_divide, divides)))
    }
}

fn expect(part: &Part, expected: Sort, written: &syn::Expr) -> syn::Result<()> {
    match part.sort() {
        sort if sort == expected => Ok(()),
        Sort::Number => Err(refuse(
            written,
            "expected a condition, found a number",
            "compare it with something, as in `N <= 4096`",
        )),
        Sort::Truth => {
            Err(refuse(written, "expected a number, found a condition", "write a number"))
        }
    }
}

fn and(left: Expr, right: Expr) -> Expr {
    Expr::binary(ExprOp::And, left, right)
}

fn dtype_of(ty: &syn::Type) -> Option<DType> {
    let syn::Type::Path(path) = ty else { return None };
    DType::from_name(&name_of(path.path.get_ident()?))
}

/// The range of an integer type of fewer than 64 bits.
fn narrow_range(dtype: Option<DType>) -> Option<(i64, i64)> {
    let (least, most) = dtype.filter(|dtype| dtype.bytes() < 8)?.int_range()?;
    Some((least as i64, most as i64))
}

/// The type of an operation on two numbers. Unlike Rust, a launch may mix them.
fn common(left: Option<DType>, right: Option<DType>) -> Option<DType> {
    match (left, right) {
        (Some(left), Some(right)) if left != right => {
            Some(if left.is_signed() || right.is_signed() { DType::I64 } else { DType::U64 })
        }
        _ => left.or(right),
    }
}

/// `left op right`, folded if both are constants.
fn combine(op: ExprOp, left: Expr, right: Expr, at: &syn::Expr) -> syn::Result<Expr> {
    if matches!(op, ExprOp::Div | ExprOp::ExactDiv | ExprOp::Rem) && right == Expr::Const(0) {
        return Err(refuse(at, "this divides by zero", "divide by a number from 1"));
    }
    let (Expr::Const(a), Expr::Const(b)) = (&left, &right) else {
        return Ok(Expr::binary(op, left, right));
    };
    op.apply(*a, *b).map(Expr::Const).ok_or_else(|| match op {
        ExprOp::ExactDiv => {
            refuse(at, format!("{b} does not divide {a}"), "write the length as one number")
        }
        _ => overflow(at),
    })
}

fn read_literal(literal: &Lit) -> syn::Result<Part> {
    match literal {
        Lit::Int(int) if !int.suffix().starts_with('f') => {
            let value = int.base10_parse().map_err(|_| overflow(literal))?;
            Ok(Part::new(Expr::Const(value), DType::from_name(int.suffix())))
        }
        Lit::Bool(truth) => Ok(Part::truth(Expr::Const(i64::from(truth.value)))),
        _ => Err(refuse(literal, "expected an integer", "write a whole number, such as `64`")),
    }
}

/// A path such as `u32::MAX`.
fn integer_limit(path: &syn::Path) -> Option<Part> {
    let mut names = path.segments.iter().rev().map(|segment| name_of(&segment.ident));
    let (limit, dtype) = (names.next()?, DType::from_name(&names.next()?)?);
    let value = match limit.as_str() {
        "MIN" => dtype.int_range()?.0,
        "MAX" => dtype.int_range()?.1,
        _ => return None,
    };
    Some(Part::new(Expr::Const(value.try_into().ok()?), Some(dtype)))
}

fn overflow(syntax: &impl quote::ToTokens) -> syn::Error {
    refuse(syntax, "this number does not fit `i64`", "write a smaller one")
}

fn unsupported(syntax: &impl quote::ToTokens) -> syn::Error {
    Tokens::of(syntax).refuse(
        "a launch cannot evaluate this",
        "use integers, extents and scalar arguments with `+ - * / %`, comparisons, `&& || !`, \
         `min`, `max`, `div_ceil`, `saturating_sub` and `is_multiple_of`",
    )
}
