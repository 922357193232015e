//! Resolves names and infers types as rustc would, once for all variants.
//!
//! The macro runs before rustc knows any type, so it must infer them itself. A `Checker` walks one
//! function's syntax, and gives a typed `tree`. Each of the other files teaches it one kind of
//! expression.

mod call;
mod control;
mod format;
mod helpers;
mod imports;
mod items;
mod method;
mod operator;
mod path;
mod pattern;
mod scalar_method;
mod tensor;
mod unsupported;

use std::collections::HashMap;

use syn::Ident;
use tilewright_ir::{DType, Id, ParamId};

use self::imports::Imports;
pub(crate) use self::items::Module;
use self::items::small_enough;
use crate::annotate::Annotations;
use crate::constants::Constant;
use crate::signature::Header;
use crate::spans::{Site, Tokens, name_of};
use crate::tree::{Expr, ExprKind, Function, Local, Operation, Pattern};
use crate::types::{BOOL, Class, Elem, Generic, I64, Inference, Ty, USIZE};

/// What the functions under one `#[kernel]` add to together.
#[derive(Default)]
pub(crate) struct Shared {
    pub annotations: Annotations,
    sites: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Fixed,
    Mutable,
    LoopVariable,
}

struct Variable {
    name: String,
    ty: Ty,
    role: Role,
}

/// Checks one function.
struct Checker<'a> {
    module: &'a Module<'a>,
    /// `None` in a helper.
    header: Option<&'a Header>,
    shared: &'a mut Shared,
    types: Inference,
    imports: Imports,
    variables: Vec<Variable>,
    /// For each name, the variables in scope that have it, innermost last.
    visible: HashMap<String, Vec<Local>>,
    /// The variables in scope, in order.
    live: Vec<Local>,
    /// The target of every assignment so far.
    assignments: Vec<Local>,
    /// Every helper or `const` used so far.
    calls: Vec<(usize, Tokens)>,
    /// Types to spell out once inference is done, by the address of their syntax.
    inferred: Vec<(usize, Ty)>,
    /// The types of counts, which are `usize` if no use decides.
    counts: Vec<Elem>,
    /// The types of indices and bounds, which are otherwise `i64`, as in the IR.
    indices: Vec<Elem>,
}

/// Checks a kernel. Its parameters become its first variables.
pub(crate) fn kernel(
    function: &syn::ItemFn,
    header: &Header,
    module: &Module,
    shared: &mut Shared,
) -> syn::Result<Function> {
    let mut checker = Checker::new(module, Some(header), header.generics.clone(), shared);
    let mut params = Vec::new();
    for (index, (ident, elem)) in header.params.iter().enumerate() {
        let id = ParamId::new(index);
        let is_tensor = header.signature.params[id].is_tensor();
        let ty = if is_tensor { Ty::Tensor(id) } else { Ty::Scalar(*elem) };
        params.push(Pattern::Bind(checker.declare(ident, ty, Role::Fixed)?));
    }
    let body = checker.kernel_body(function)?;
    Ok(checker.finish(name_of(&function.sig.ident), params, body))
}

impl<'a> Checker<'a> {
    fn new(
        module: &'a Module<'a>,
        header: Option<&'a Header>,
        generics: Vec<Generic>,
        shared: &'a mut Shared,
    ) -> Self {
        Self {
            module,
            header,
            shared,
            types: Inference::new(generics),
            imports: Imports::default(),
            variables: Vec::new(),
            visible: HashMap::new(),
            live: Vec::new(),
            assignments: Vec::new(),
            calls: Vec::new(),
            inferred: Vec::new(),
            counts: Vec::new(),
            indices: Vec::new(),
        }
    }

    fn finish(mut self, name: String, params: Vec<Pattern>, body: Expr) -> Function {
        self.counts.iter().for_each(|&elem| self.types.prefer(elem, USIZE));
        self.indices.iter().for_each(|&elem| self.types.prefer(elem, I64));
        for (address, ty) in self.inferred {
            self.shared.annotations.insert(address, &ty, &self.types);
        }
        let locals = self.variables.into_iter().map(|variable| variable.name).collect();
        Function { name, params, locals, body, types: self.types }
    }

    fn site(&mut self, tokens: Tokens) -> Site {
        self.shared.sites += 1;
        Site { id: self.shared.sites, tokens, whole: tokens }
    }

    fn node(&mut self, kind: ExprKind, ty: Ty, at: Tokens) -> Expr {
        Expr { kind, ty, site: self.site(at) }
    }

    fn apply(&mut self, operation: Operation, args: Vec<Expr>, ty: Ty, at: Tokens) -> Expr {
        self.node(ExprKind::Apply(operation, args), ty, at)
    }

    fn constant(&mut self, constant: Constant, elem: Elem, at: Tokens) -> Expr {
        self.node(ExprKind::Constant(constant), Ty::Scalar(elem), at)
    }

    fn unit(&mut self, at: Tokens) -> Expr {
        self.apply(Operation::Tuple, Vec::new(), Ty::UNIT, at)
    }

    fn expr(&mut self, expr: &syn::Expr) -> syn::Result<Expr> {
        let at = Tokens::of_expr(expr);
        match expr {
            syn::Expr::Assign(assign) => self.assign(assign, at),
            syn::Expr::Binary(binary) => self.binary(binary, at),
            syn::Expr::Block(block) if block.label.is_none() => self.block(&block.block),
            syn::Expr::Call(call) => self.call(call, at),
            syn::Expr::Cast(cast) => self.cast(cast, at),
            syn::Expr::Field(field) => self.field(field, at),
            syn::Expr::ForLoop(looped) => self.for_loop(looped),
            syn::Expr::Group(syn::ExprGroup { expr, .. })
            | syn::Expr::Paren(syn::ExprParen { expr, .. }) => self.expr(expr),
            syn::Expr::If(branch) => self.branch(branch),
            syn::Expr::Lit(literal) => self.literal(&literal.lit, false, at),
            syn::Expr::Macro(call) => self.macro_call(&call.mac),
            syn::Expr::MethodCall(call) => self.method_call(call).map(|mut checked| {
                checked.site.whole = at;
                checked
            }),
            syn::Expr::Path(path) => self.path(path, at),
            syn::Expr::Tuple(tuple) => self.exprs(&tuple.elems).and_then(|all| self.tuple(all, at)),
            syn::Expr::Unary(unary) => self.unary(unary, at),
            other => Err(unsupported::expr(other)),
        }
    }

    fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e syn::Expr>,
    ) -> syn::Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn tuple(&mut self, parts: Vec<Expr>, at: Tokens) -> syn::Result<Expr> {
        let ty = Ty::Tuple(parts.iter().map(|part| part.ty.clone()).collect());
        small_enough(&ty, at)?;
        Ok(self.apply(Operation::Tuple, parts, ty, at))
    }

    fn field(&mut self, field: &syn::ExprField, at: Tokens) -> syn::Result<Expr> {
        let base = self.expr(&field.base)?;
        let (index, ty) = self.member(&base.ty, &field.member)?;
        Ok(self.apply(Operation::Field(index), vec![base], ty, at))
    }

    fn member(&self, ty: &Ty, member: &syn::Member) -> syn::Result<(usize, Ty)> {
        if let (Ty::Tuple(parts), syn::Member::Unnamed(field)) = (ty, member)
            && let Some(part) = parts.get(field.index as usize)
        {
            return Ok((field.index as usize, part.clone()));
        }
        Err(Tokens::of(member).refuse(
            format!("`{}` has no such field", self.types.show(ty)),
            "only a tuple has fields, from `.0`; a method needs parentheses, as in `m.start()`",
        ))
    }

    fn literal(&mut self, literal: &syn::Lit, negated: bool, at: Tokens) -> syn::Result<Expr> {
        let (digits, suffix, fallback) = match literal {
            syn::Lit::Bool(truth) => {
                return Ok(self.constant(Constant::Bool(truth.value), BOOL, at));
            }
            syn::Lit::Byte(byte) if !negated => {
                let value = Constant::Int(byte.value().into());
                return Ok(self.constant(value, Elem::Known(DType::U8), at));
            }
            syn::Lit::Int(int) => (int.base10_digits(), int.suffix(), DType::I32),
            syn::Lit::Float(float) => (float.base10_digits(), float.suffix(), DType::F64),
            _ => {
                let help = "use numbers and `bool`s; text belongs in `println!`";
                return Err(at.refuse("a kernel has no strings or characters", help));
            }
        };
        let elem = if suffix.is_empty() {
            let elem = self.types.literal(fallback);
            self.spell_out(literal, Ty::Scalar(elem));
            elem
        } else {
            Elem::Known(suffix_type(suffix, fallback, at)?)
        };
        let digits = match (negated, digits.strip_prefix('-')) {
            (true, Some(positive)) => positive.to_owned(),
            (true, None) => format!("-{digits}"),
            (false, _) => digits.to_owned(),
        };
        let constant = if self.types.is(elem, Class::Float) {
            Constant::Decimal(digits)
        } else {
            let too_large =
                |_| at.refuse("this number fits no integer type", "write a smaller one");
            Constant::Int(digits.parse().map_err(too_large)?)
        };
        Ok(self.constant(constant, elem, at))
    }

    /// Has `annotate` write `ty` on `syntax`.
    fn spell_out<T>(&mut self, syntax: &T, ty: Ty) {
        self.inferred.push((Annotations::address(syntax), ty));
    }

    /// Requires `found` to have the type `expected`. `what` names it, as in "this argument".
    fn expect(&mut self, found: &Expr, expected: &Ty, what: &str) -> syn::Result<()> {
        if self.types.unify_types(&found.ty, expected) {
            return Ok(());
        }
        let (shown, wanted) = (self.types.show(&found.ty), self.types.show(expected));
        let message = format!("{what} must be `{wanted}`, but it is `{shown}`");
        Err(found.site.whole.refuse(message, self.conversion(&found.ty, expected)))
    }

    /// How to turn a `found` into an `expected`.
    fn conversion(&self, found: &Ty, expected: &Ty) -> String {
        match (found, expected) {
            (Ty::Scalar(from), Ty::Scalar(to)) => self.scalar_conversion(*from, *to),
            (Ty::Tile(_), Ty::Tile(to)) => {
                let to = self.types.show_elem(self.types.settled(*to));
                format!("nothing converts implicitly; write `.cast::<{to}>()`")
            }
            (Ty::Scalar(_), Ty::Tile(_)) => "make a tile with `full(axes, value)`".to_owned(),
            (Ty::Tile(_), Ty::Scalar(_)) => {
                "`.scalar()` gives the value of a tile with no axes; a variable that is to hold a \
                 tile starts as `full(axes, value)`"
                    .to_owned()
            }
            (Ty::Axis | Ty::Position, Ty::Tile(_) | Ty::Scalar(_)) => {
                "`m.index()` gives an axis's positions as an `i64` tile; `m.start()`, `m.end()` \
                 and `m.len()` give scalars"
                    .to_owned()
            }
            (_, Ty::Axis) => "an axis comes from `for k in tiles(K)` or `whole(K)`".to_owned(),
            (Ty::Tensor(_), _) => "read from a tensor with `.load(index)`".to_owned(),
            (_, unit) if *unit == Ty::UNIT => "bind it with `let`, or end it with `;`".to_owned(),
            (unit, _) if *unit == Ty::UNIT => {
                "end the block with a value and no `;`, and give an `if` its `else`".to_owned()
            }
            _ => "make the two types the same".to_owned(),
        }
    }

    fn scalar_conversion(&self, from: Elem, to: Elem) -> String {
        let is_literal = matches!(self.types.resolve(from), Elem::Var(_));
        let shown = self.types.show_elem(self.types.settled(to));
        let is_primitive = |elem| match self.types.settled(elem) {
            Elem::Known(dtype) => !dtype.is_half(),
            _ => false,
        };
        if self.types.resolve(to) == BOOL {
            "compare it with something, as in `x != 0`".to_owned()
        } else if !is_primitive(to) {
            format!("nothing converts implicitly; write `{shown}::from_f32(..)` or `{shown}::ZERO`")
        } else if !is_primitive(from) {
            "nothing converts implicitly; write `.to_f32()`".to_owned()
        } else if is_literal && self.types.is(to, Class::Float) {
            format!("write a float with a point, as in `2.0`, or convert with `as {shown}`")
        } else {
            format!("nothing converts implicitly; write `as {shown}`")
        }
    }

    /// Requires the elements of `value` to be in `class`. `what` names the operation.
    fn require(&self, value: &Expr, class: Class, what: &str, at: Tokens) -> syn::Result<Elem> {
        let shown = self.types.show(&value.ty);
        let message = format!("{what} needs {}, but this is `{shown}`", class.plural());
        let example = if class.contains(DType::F32) { "f32" } else { "i32" };
        let help = match &value.ty {
            Ty::Scalar(elem) | Ty::Tile(elem) if self.types.is(*elem, class) => return Ok(*elem),
            Ty::Scalar(_) => format!("convert it first, as with `as {example}`"),
            Ty::Tile(_) => format!("convert it first, as with `.cast::<{example}>()`"),
            other => self.conversion(other, &Ty::Tile(BOOL)),
        };
        Err(at.refuse(message, help))
    }

    /// Requires an integer scalar that serves as a bound or a length. `what` names its user.
    fn length(&mut self, value: &Expr, what: &str) -> syn::Result<Elem> {
        if !matches!(value.ty, Ty::Scalar(_)) {
            self.expect(value, &Ty::Scalar(USIZE), &format!("a bound of {what}"))?;
        }
        self.require(value, Class::Integer, what, value.site.whole)
    }

    /// Requires `count` arguments. `usage` shows a right call.
    fn arity<T>(args: &[T], count: usize, name: &Ident, usage: &str) -> syn::Result<()> {
        if args.len() == count {
            return Ok(());
        }
        let plural = if count == 1 { "" } else { "s" };
        let message = format!("`{name}` takes {count} argument{plural}, not {}", args.len());
        Err(Tokens::from(name.span()).refuse(message, format!("write `{usage}`")))
    }
}

/// `expr` without the brackets around it, visible or from a `macro_rules!`.
fn unbracketed(mut expr: &syn::Expr) -> &syn::Expr {
    while let syn::Expr::Group(syn::ExprGroup { expr: inner, .. })
    | syn::Expr::Paren(syn::ExprParen { expr: inner, .. }) = expr
    {
        expr = inner;
    }
    expr
}

fn suffix_type(suffix: &str, fallback: DType, at: Tokens) -> syn::Result<DType> {
    match DType::from_name(suffix) {
        Some(dtype) if dtype.is_half() => Err(at.refuse(
            format!("Rust has no `{dtype}` literals"),
            format!("write `{dtype}::from_f32(..)` or `{dtype}::ZERO`"),
        )),
        Some(dtype) if dtype.is_float() || (dtype.is_int() && fallback.is_int()) => Ok(dtype),
        _ => Err(at.refuse(
            format!("a kernel has no such number of type `{suffix}`"),
            "the suffixes are `f32`, `f64`, `i8`, `u8`, `i32`, `u32`, `i64` and `usize`",
        )),
    }
}
