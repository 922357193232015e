//! Turns a checked tree into the IR of one variant. Helpers are inlined, and axes are checked.

mod bits;
mod builder;
mod control;
mod grid;
mod math;
mod ranges;
mod tile;
mod value;

use tilewright_ir::limits::{MAX_INLINED_EXPRESSIONS, MAX_NESTING, MAX_OPERATORS};
use tilewright_ir::prove::Claims;
use tilewright_ir::{DType, Diagnostic, Kernel, MapOp, Op, Pos, Signature, Type, ValueId};

use self::builder::Builder;
pub(crate) use self::builder::Counted;
use self::value::{Lowered, Val};
use crate::constants::Constant;
use crate::spans::Spans;
use crate::tree::{Expr, ExprKind, Function, Operation, Pattern, Place};
use crate::types::{Elem, Ty, concrete};

/// How deep expressions may lie within one another once helpers are inlined.
const MAX_DEPTH: usize = MAX_OPERATORS + 2 * MAX_NESTING;

/// One call of a function.
struct Frame<'a> {
    function: &'a Function,
    generics: Vec<DType>,
    locals: Vec<Val>,
}

struct Lowerer<'a> {
    helpers: &'a [Function],
    spans: &'a mut Spans,
    frame: Frame<'a>,
    builder: Builder,
    /// Counts the expressions and nodes under one `#[kernel]`, over all its variants.
    expressions: &'a mut usize,
    depth: usize,
}

/// Lowers the variant of `function` that has these `generics` and this `signature`.
pub(crate) fn variant(
    function: &Function,
    helpers: &[Function],
    generics: Vec<DType>,
    signature: Signature,
    counted: Counted,
    spans: &mut Spans,
    expressions: &mut usize,
) -> Lowered<(Kernel, Claims, Counted)> {
    let kernel = Kernel { name: function.name.clone(), signature, ..Kernel::default() };
    let mut builder = Builder::new(kernel, counted);
    let mut frame = Frame { function, generics, locals: vec![Val::UNIT; function.locals.len()] };
    for (local, id) in builder.kernel.signature.params.ids().enumerate() {
        let param = builder.kernel.signature.params[id].clone();
        if !param.is_tensor() {
            builder.pos = param.pos;
            let value = builder.emit(Op::Scalar(id), Type::scalar(param.dtype));
            builder.name(value, &param.name);
            frame.locals[local] = Val::Data(value);
        }
    }
    let mut lowerer = Lowerer { helpers, spans, frame, builder, expressions, depth: 0 };
    lowerer.expr(&function.body)?;
    // One method may take dozens of nodes.
    lowerer.charge(lowerer.builder.kernel.nodes.len())?;
    Ok(lowerer.builder.finish())
}

impl Lowerer<'_> {
    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.builder.pos, message)
    }

    fn pos(&mut self, expr: &Expr) -> Pos {
        self.spans.pos(expr.site)
    }

    fn dtype(&self, elem: Elem) -> DType {
        concrete(self.frame.function.types.settled(elem), &self.frame.generics)
    }

    /// The element type of a scalar, a tile or a position.
    fn dtype_of(&self, ty: &Ty) -> DType {
        ty.elem().map_or(DType::I64, |elem| self.dtype(elem))
    }

    fn expr(&mut self, expr: &Expr) -> Lowered<Val> {
        self.enter(expr)?;
        let lowered = match &expr.kind {
            ExprKind::Constant(constant) => self.constant(constant, expr),
            ExprKind::Local(local) => Ok(self.frame.locals[*local].clone()),
            ExprKind::Extent(extent) => {
                self.builder.pos = self.pos(expr);
                Ok(Val::Data(self.builder.extent(*extent)))
            }
            ExprKind::Apply(operation, args) => self.apply(operation, args, expr),
            ExprKind::Block(parts) => parts.iter().try_fold(Val::UNIT, |_, part| self.expr(part)),
            ExprKind::Let(pattern, value) => {
                self.expr(value).map(|value| self.bind(pattern, value))
            }
            ExprKind::Assign(place, value) => self.assignment(place, value, expr),
            ExprKind::If(branch) => self.branch(branch, expr),
            ExprKind::For(looped) => self.for_loop(looped, expr),
            ExprKind::Blocks(blocks) => self.blocks_loop(blocks),
        };
        self.depth -= 1;
        lowered
    }

    /// Keeps the work and the stack within their limits.
    fn enter(&mut self, expr: &Expr) -> Lowered<()> {
        self.builder.within_node_limit()?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let message =
                format!("with helpers inlined, this lies in {MAX_DEPTH} other expressions");
            return Err(Diagnostic::new(self.pos(expr), message).help("split them with `let`"));
        }
        self.charge(expr.ty.size())
    }

    fn charge(&mut self, count: usize) -> Lowered<()> {
        *self.expressions += count;
        if *self.expressions > MAX_INLINED_EXPRESSIONS {
            let message = format!(
                "with helpers inlined, the variants have more than {MAX_INLINED_EXPRESSIONS} \
                 expressions and operations in all"
            );
            let help = "call helpers from loops and not many times over, or list fewer variants";
            return Err(Diagnostic::new(Pos::default(), message).help(help));
        }
        Ok(())
    }

    fn constant(&mut self, constant: &Constant, expr: &Expr) -> Lowered<Val> {
        self.builder.pos = self.pos(expr);
        let dtype = self.dtype_of(&expr.ty);
        let Some(literal) = constant.value(dtype) else {
            let help = match dtype.int_range() {
                Some((least, most)) => format!("it holds {least} to {most}; use a wider type"),
                None => format!("write `{dtype}::MAX` or `{dtype}::INFINITY`"),
            };
            return Err(self.error(format!("this number does not fit `{dtype}`")).help(help));
        };
        Ok(Val::Data(self.builder.constant(literal, dtype)))
    }

    fn apply(&mut self, operation: &Operation, args: &[Expr], expr: &Expr) -> Lowered<Val> {
        let mut values = Vec::with_capacity(args.len());
        for arg in args {
            values.push(self.expr(arg)?);
        }
        match operation {
            Operation::Tuple => Ok(Val::Tuple(values)),
            Operation::Field(index) => Ok(values[0].parts()[*index].clone()),
            Operation::Call(helper, generics) => self.call(*helper, generics, values, expr),
            _ => {
                self.builder.pos = self.pos(expr);
                let result = self.operation(operation, args, &values, &expr.ty)?;
                self.valid_tile(&result).map(|()| result)
            }
        }
    }

    fn operation(
        &mut self,
        operation: &Operation,
        args: &[Expr],
        values: &[Val],
        ty: &Ty,
    ) -> Lowered<Val> {
        Ok(Val::Data(match operation {
            Operation::Map(op) => self.map(*op, values, ty)?,
            Operation::Math(math) => {
                let operands: Vec<ValueId> = values.iter().map(Val::data).collect();
                let result = self.dtype_of(ty);
                return self.builder.math(*math, &operands, result);
            }
            Operation::Whole => return Ok(Val::Axis(self.builder.whole(values[0].data()))),
            Operation::Full => self.full(values)?,
            Operation::Positions => self.builder.position(&values[0]),
            Operation::Bound(bound) => self.builder.bound(values[0].axis(), *bound),
            Operation::OnlyElement => self.only_element(values[0].data())?,
            Operation::Fold(fold) => self.fold(*fold, values[0].data(), values[1].axis())?,
            Operation::Dot => self.dot(values[0].data(), values[1].data(), values[2].axis())?,
            Operation::Load(tensor) => self.load(*tensor, args, values),
            Operation::Write(tensor, mode) => {
                return self.write(*tensor, *mode, args, values).map(|()| Val::UNIT);
            }
            Operation::Print(pieces) => return self.print(pieces, values).map(|()| Val::UNIT),
            Operation::Tuple | Operation::Field(_) | Operation::Call(..) => {
                unreachable!("`apply` lowers what adds no node of its own")
            }
        }))
    }

    fn map(&mut self, op: MapOp, values: &[Val], ty: &Ty) -> Lowered<ValueId> {
        if *ty == Ty::Position {
            let operands: Vec<_> =
                values.iter().map(|value| self.builder.position(value)).collect();
            return Ok(self.builder.map(op, &operands));
        }
        let operands: Vec<ValueId> = values.iter().map(Val::data).collect();
        match ty {
            _ if op == MapOp::Cast => Ok(self.builder.cast(operands[0], self.dtype_of(ty))),
            Ty::Scalar(_) => self.builder.scalar_map(op, &operands),
            _ => Ok(self.builder.map(op, &operands)),
        }
    }

    fn call(&mut self, helper: usize, types: &[Elem], args: Vec<Val>, at: &Expr) -> Lowered<Val> {
        let function = &self.helpers[helper];
        let generics = types.iter().map(|&elem| self.dtype(elem)).collect();
        let locals = vec![Val::UNIT; function.locals.len()];
        let caller = std::mem::replace(&mut self.frame, Frame { function, generics, locals });
        for (pattern, arg) in function.params.iter().zip(args) {
            self.bind(pattern, arg);
        }
        let result = self.expr(&function.body);
        self.frame = caller;
        result.map_err(|error| match error.notes.is_empty() && error.pos != Pos::default() {
            true => {
                let line = at.site.tokens.first.start().line;
                error.note(format!("in `{}`, as used on line {line}", function.name))
            }
            false => error,
        })
    }

    fn bind(&mut self, pattern: &Pattern, value: Val) -> Val {
        match pattern {
            Pattern::Ignore => {}
            Pattern::Bind(local) => {
                self.builder.name_all(&value, &self.frame.function.locals[*local]);
                self.frame.locals[*local] = value;
            }
            Pattern::Tuple(patterns) => {
                for (pattern, part) in patterns.iter().zip(value.parts()) {
                    self.bind(pattern, part.clone());
                }
            }
        }
        Val::UNIT
    }

    fn assignment(&mut self, place: &Place, value: &Expr, at: &Expr) -> Lowered<Val> {
        let value = self.expr(value)?;
        self.builder.pos = self.pos(at);
        self.assign(place, value).map(|()| Val::UNIT)
    }

    fn assign(&mut self, place: &Place, value: Val) -> Lowered<()> {
        let (local, fields) = match place {
            Place::Ignore => return Ok(()),
            Place::Part(local, fields) => (*local, fields),
            Place::Tuple(places) => {
                let mut parts = places.iter().zip(value.parts());
                return parts.try_for_each(|(place, part)| self.assign(place, part.clone()));
            }
        };
        let name = &self.frame.function.locals[local];
        let mut slot = &mut self.frame.locals[local];
        for &field in fields {
            let Val::Tuple(parts) = slot else { unreachable!("the checker found a tuple") };
            slot = &mut parts[field];
        }
        if let Some((old, new)) = self.builder.different_axes(slot, &value) {
            let message = format!("`{name}` has {old}, but the value assigned to it has {new}");
            return Err(self.error(message).help(
                "an assignment keeps the axes: reduce an extra one, as with `sum_over`, or start \
                 the variable with all of them, as `full((m, n), 0.0f32)`",
            ));
        }
        self.builder.name_all(&value, name);
        *slot = value;
        Ok(())
    }
}
