//! Checks Rust's operators and `as`, and infers the types of their results.

use syn::{BinOp, UnOp};
use tilewright_ir::{DType, MapOp, Operands};

use super::{Checker, unbracketed};
use crate::annotate::Annotations;
use crate::spans::{Tokens, refuse};
use crate::tree::{Expr, Operation};
use crate::types::{BOOL, Class, Elem, Ty, USIZE};
use crate::written_types::read_elem;

/// The element types that `op` takes.
pub(super) fn class_of(op: MapOp) -> Class {
    match op.operands() {
        Operands::Floats => Class::Float,
        Operands::Numbers => Class::Number,
        Operands::Integers => Class::Integer,
        Operands::Bits => Class::Bits,
        Operands::Compared | Operands::Choice | Operands::Converted => Class::Any,
    }
}

/// The operation behind an operator, and whether the operator assigns.
fn operation(op: BinOp) -> Option<(MapOp, bool)> {
    Some(match op {
        BinOp::Add(_) => (MapOp::Add, false),
        BinOp::Sub(_) => (MapOp::Sub, false),
        BinOp::Mul(_) => (MapOp::Mul, false),
        BinOp::Div(_) => (MapOp::Div, false),
        BinOp::Rem(_) => (MapOp::Rem, false),
        BinOp::BitAnd(_) => (MapOp::And, false),
        BinOp::BitOr(_) => (MapOp::Or, false),
        BinOp::BitXor(_) => (MapOp::Xor, false),
        BinOp::Shl(_) => (MapOp::Shl, false),
        BinOp::Shr(_) => (MapOp::Shr, false),
        BinOp::Lt(_) => (MapOp::Lt, false),
        BinOp::Le(_) => (MapOp::Le, false),
        BinOp::Gt(_) => (MapOp::Gt, false),
        BinOp::Ge(_) => (MapOp::Ge, false),
        BinOp::Eq(_) => (MapOp::Eq, false),
        BinOp::Ne(_) => (MapOp::Ne, false),
        BinOp::AddAssign(_) => (MapOp::Add, true),
        BinOp::SubAssign(_) => (MapOp::Sub, true),
        BinOp::MulAssign(_) => (MapOp::Mul, true),
        BinOp::DivAssign(_) => (MapOp::Div, true),
        BinOp::RemAssign(_) => (MapOp::Rem, true),
        BinOp::BitAndAssign(_) => (MapOp::And, true),
        BinOp::BitOrAssign(_) => (MapOp::Or, true),
        BinOp::BitXorAssign(_) => (MapOp::Xor, true),
        BinOp::ShlAssign(_) => (MapOp::Shl, true),
        BinOp::ShrAssign(_) => (MapOp::Shr, true),
        _ => return None,
    })
}

/// The operator that stands for `op`, in backquotes.
fn symbol(op: MapOp) -> &'static str {
    match op {
        MapOp::Add => "`+`",
        MapOp::Sub | MapOp::Neg => "`-`",
        MapOp::Mul => "`*`",
        MapOp::Div => "`/`",
        MapOp::Rem => "`%`",
        MapOp::And => "`&`",
        MapOp::Or => "`|`",
        MapOp::Xor => "`^`",
        MapOp::Not => "`!`",
        MapOp::Shl => "`<<`",
        MapOp::Shr => "`>>`",
        _ => "a comparison",
    }
}

impl Checker<'_> {
    pub(super) fn binary(&mut self, binary: &syn::ExprBinary, at: Tokens) -> syn::Result<Expr> {
        match operation(binary.op) {
            None => self.short_circuit(binary, at),
            Some((op, true)) => self.compound_assign(op, binary, at),
            Some((op, false)) => {
                let (left, right) = (self.expr(&binary.left)?, self.expr(&binary.right)?);
                match op.operands() {
                    Operands::Compared => self.comparison(op, left, right, at),
                    _ => self.arithmetic(op, left, right, at),
                }
            }
        }
    }

    fn comparison(&mut self, op: MapOp, left: Expr, right: Expr, at: Tokens) -> syn::Result<Expr> {
        for side in [&left, &right] {
            let help = match side.ty {
                Ty::Scalar(_) => continue,
                Ty::Axis | Ty::Position => format!("write `m.index().{}(..)`", op.name()),
                _ => format!("`a.{}(b)` compares by element, and gives a mask", op.name()),
            };
            let shown = self.types.show(&side.ty);
            return Err(at.refuse(format!("this operator compares scalars, not `{shown}`"), help));
        }
        self.expect(&right, &left.ty, "the right side of this comparison, like the left,")?;
        Ok(self.apply(Operation::Map(op), vec![left, right], Ty::Scalar(BOOL), at))
    }

    pub(super) fn arithmetic(
        &mut self,
        op: MapOp,
        left: Expr,
        right: Expr,
        at: Tokens,
    ) -> syn::Result<Expr> {
        let operands = vec![left, right];
        if operands.iter().any(|operand| operand.ty.is_positional()) {
            return self.position(op, symbol(op), operands, at);
        }
        let are_scalars = operands.iter().all(|operand| matches!(operand.ty, Ty::Scalar(_)));
        let ty = if are_scalars && op.operands() == Operands::Integers {
            // The count of a scalar shift has any integer type.
            self.require(&operands[1], Class::Integer, symbol(op), at)?;
            Ty::Scalar(self.require(&operands[0], Class::Integer, symbol(op), at)?)
        } else {
            let elem = self.common_elem(&operands, class_of(op), symbol(op), at)?;
            if are_scalars { Ty::Scalar(elem) } else { Ty::Tile(elem) }
        };
        Ok(self.apply(Operation::Map(op), operands, ty, at))
    }

    /// The one element type of `operands`, which are scalars and tiles, and at least one.
    pub(super) fn common_elem(
        &mut self,
        operands: &[Expr],
        class: Class,
        what: &str,
        at: Tokens,
    ) -> syn::Result<Elem> {
        let first = &operands[0];
        let elem = self.require(first, Class::Any, what, first.site.whole)?;
        for other in &operands[1..] {
            let other_elem = self.require(other, Class::Any, what, other.site.whole)?;
            if !self.types.unify(elem, other_elem) {
                return Err(self.mixed_types(first, other, what, at));
            }
        }
        self.require(first, class, what, at)
    }

    fn mixed_types(&self, first: &Expr, second: &Expr, what: &str, at: Tokens) -> syn::Error {
        let (left, right) = (self.types.show(&first.ty), self.types.show(&second.ty));
        let is_literal = |ty: &Ty| matches!(ty, Ty::Scalar(elem) if matches!(self.types.resolve(*elem), Elem::Var(_)));
        let change_first = is_literal(&first.ty)
            || matches!((&first.ty, &second.ty), (Ty::Scalar(_), Ty::Tile(_)));
        let (changed, kept) = if change_first { (first, second) } else { (second, first) };
        let wanted = changed.ty.map(&mut |elem| kept.ty.elem().unwrap_or(elem));
        at.refuse(
            format!("{what} needs one element type, but here it has `{left}` and `{right}`"),
            self.conversion(&changed.ty, &wanted),
        )
    }

    /// Arithmetic in which some operand is an axis or a position.
    pub(super) fn position(
        &mut self,
        op: MapOp,
        what: &str,
        operands: Vec<Expr>,
        at: Tokens,
    ) -> syn::Result<Expr> {
        use MapOp::{Add, Div, Max, Min, Mul, Neg, Rem, Sub};
        let as_tile = "`m.index()` gives an axis's positions as an `i64` tile";
        if !matches!(op, Add | Sub | Mul | Div | Rem | Neg | Min | Max) {
            return Err(at.refuse(format!("{what} does not work on an axis or position"), as_tile));
        }
        for operand in operands.iter().filter(|operand| !operand.ty.is_positional()) {
            match operand.ty {
                Ty::Scalar(elem) if self.types.is(elem, Class::Integer) => {
                    self.indices.push(elem);
                }
                _ => {
                    let shown = self.types.show(&operand.ty);
                    let message =
                        format!("{what} cannot combine an axis or position with `{shown}`");
                    return Err(at.refuse(message, as_tile));
                }
            }
        }
        Ok(self.apply(Operation::Map(op), operands, Ty::Position, at))
    }

    pub(super) fn unary(&mut self, unary: &syn::ExprUnary, at: Tokens) -> syn::Result<Expr> {
        let op = match (unary.op, unbracketed(&unary.expr)) {
            // One constant, so that `-128i8` is in range.
            (UnOp::Neg(_), syn::Expr::Lit(literal))
                if matches!(literal.lit, syn::Lit::Int(_) | syn::Lit::Float(_)) =>
            {
                return self.literal(&literal.lit, true, at);
            }
            (UnOp::Neg(_), _) => MapOp::Neg,
            (UnOp::Not(_), _) => MapOp::Not,
            _ => {
                let help = "tiles and scalars are `Copy`; remove the `*`";
                return Err(at.refuse("a kernel has no references", help));
            }
        };
        let operand = self.expr(&unary.expr)?;
        if operand.ty.is_positional() {
            return self.position(op, symbol(op), vec![operand], at);
        }
        self.require(&operand, class_of(op), symbol(op), at)?;
        let ty = operand.ty.clone();
        Ok(self.apply(Operation::Map(op), vec![operand], ty, at))
    }

    pub(super) fn cast(&mut self, cast: &syn::ExprCast, at: Tokens) -> syn::Result<Expr> {
        let value = self.expr(&cast.expr)?;
        let to = read_elem(&cast.ty, &self.types)?;
        let (shown, target) = (self.types.show(&value.ty), self.types.show_elem(to));
        let message = format!("`as` cannot convert `{shown}` to `{target}`");
        let from = match value.ty {
            Ty::Scalar(from) => from,
            Ty::Tile(_) if to == USIZE => {
                let help = "write `.scalar() as usize` for a tile with no axes; an integer tile \
                            can index `load_or` as it is";
                return Err(at.refuse(message, help));
            }
            Ty::Tile(_) => return Err(at.refuse(message, format!("write `.cast::<{target}>()`"))),
            _ => return Err(at.refuse(message, self.conversion(&value.ty, &Ty::Scalar(to)))),
        };
        let converts = match (self.types.settled(from), to) {
            (from, to) if from == to => true,
            (BOOL, Elem::Known(to)) => to.is_int(),
            (Elem::Known(from), Elem::Known(to)) => {
                !from.is_half() && !to.is_half() && to != DType::Bool
            }
            _ => false,
        };
        if !converts && self.types.resolve(from) == BOOL {
            return Err(refuse(cast, message, "go through an integer, as in `x as i32 as f32`"));
        }
        if !converts {
            return Err(at.refuse(message, self.scalar_conversion(from, to)));
        }
        if let Some(literal) = signed_literal(&cast.expr) {
            // As in rustc, the literal takes the target's type if it can. A suffix would only
            // make the cast look needless.
            self.types.prefer(from, to);
            self.inferred.pop_if(|(address, _)| *address == Annotations::address(literal));
        }
        Ok(self.apply(Operation::Map(MapOp::Cast), vec![value], Ty::Scalar(to), at))
    }
}

/// The literal that `expr` is, apart from brackets and unary operators.
fn signed_literal(expr: &syn::Expr) -> Option<&syn::Lit> {
    match unbracketed(expr) {
        syn::Expr::Lit(literal) => Some(&literal.lit),
        syn::Expr::Unary(unary) => signed_literal(&unary.expr),
        _ => None,
    }
}
