//! The thread IR as text, for `explain` and for messages. Nothing reads it back.

use std::collections::HashMap;
use std::fmt::{self, Write};

use tilewright_ir::{MapOp, Unroll};

use super::expr::{Expr, Mode, Op};
use super::function::Function;
use super::instruction::Instruction;
use super::stmt::{Kind, Stmt};
use super::types::{Form, Type, Var};

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = self.dtype;
        match self.form {
            Form::Scalar => write!(f, "{dtype}"),
            Form::Vector(width) => write!(f, "{dtype}x{width}"),
            Form::Global => write!(f, "*global {dtype}"),
            Form::Shared => write!(f, "*shared {dtype}"),
            Form::Fragment(rows, columns) => write!(f, "fragment<{dtype}, {rows}, {columns}>"),
            Form::TensorMap => write!(f, "tensor_map<{dtype}>"),
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Barrier { threads, before_writing } if before_writing.is_empty() => {
                write!(f, "Barrier({threads})")
            }
            Self::Multiply(it) => write!(f, "Multiply({}x{}x{})", it.rows, it.columns, it.depth),
            Self::MultiplyAsync { columns, left, right, .. } => {
                write!(f, "MultiplyAsync({columns}, {left:?}, {right:?})")
            }
            other => write!(f, "{other:?}"),
        }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "function {} for {} threads", self.name, self.threads)?;
        for declared in self.parameters.values() {
            writeln!(f, "  parameter {}: {}", declared.name, declared.ty)?;
        }
        for (place, buffer) in self.shared.iter().enumerate() {
            let at = buffer.offset.map(|offset| format!(" at byte {offset}")).unwrap_or_default();
            writeln!(
                f,
                "  shared {}#{place}: [{}; {}]{at}",
                buffer.name, buffer.dtype, buffer.elements
            )?;
        }
        Printer { function: self, names: HashMap::new(), counts: HashMap::new() }
            .body(f, &self.body, 1)
    }
}

struct Printer<'a> {
    function: &'a Function,
    names: HashMap<usize, String>,
    /// How many variables so far have each name.
    counts: HashMap<&'a str, u32>,
}

impl<'a> Printer<'a> {
    fn declare(&mut self, var: &'a Var) -> String {
        let count = self.counts.entry(&var.name).and_modify(|count| *count += 1).or_insert(1);
        let name =
            if *count == 1 { format!("%{}", var.name) } else { format!("%{}.{count}", var.name) };
        let dimensions = String::from_iter(var.dimensions.iter().map(|len| format!("[{len}]")));
        let declared = format!("{name}: {}{dimensions}", var.ty);
        self.names.insert(var.id, name);
        declared
    }

    fn body(&mut self, f: &mut dyn Write, body: &'a [Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for stmt in body {
            writeln!(f, "{indent}{}", self.line(&stmt.kind))?;
            for (place, inner) in stmt.parts().1.into_iter().enumerate() {
                if place > 0 && !inner.is_empty() {
                    writeln!(f, "{indent}else:")?;
                }
                self.body(f, inner, depth + 1)?;
            }
        }
        Ok(())
    }

    fn line(&mut self, kind: &'a Kind) -> String {
        match kind {
            Kind::Let(var, value) => format!("let {} = {}", self.declare(var), self.expr(value)),
            Kind::Declare(var, None) => format!("var {}", self.declare(var)),
            Kind::Declare(var, Some(it)) => {
                format!("var {} = {}", self.declare(var), self.expr(it))
            }
            Kind::Assign(place, value) => format!("{} = {}", self.expr(place), self.expr(value)),
            Kind::Do { instruction, results, operands } => {
                let equals = if results.is_empty() { "" } else { " = " };
                let line =
                    format!("{}{equals}{instruction} {}", self.list(results), self.list(operands));
                line.trim_end().to_owned()
            }
            Kind::Each(it, _) if it.step == 1 => format!("each {} < {}:", it.name, it.end),
            Kind::Each(it, _) => format!("each {} < {} by {}:", it.name, it.end, it.step),
            Kind::For(looped) => {
                let var = self.declare(&looped.var);
                let [start, end, next] =
                    [&looped.start, &looped.end, &looped.next].map(|it| self.expr(it));
                let unroll = match looped.unroll {
                    Unroll::No => String::new(),
                    Unroll::By(count) | Unroll::Fully(count) => format!(", unrolled by {count}"),
                };
                format!("for {var} from {start} below {end}, then {next}{unroll}:")
            }
            Kind::While(condition, _) => format!("while {}:", self.expr(condition)),
            Kind::If { condition, is_rare, .. } => {
                format!("if {}{}:", if *is_rare { "rarely " } else { "" }, self.expr(condition))
            }
        }
    }

    fn list(&self, exprs: &[Expr]) -> String {
        Vec::from_iter(exprs.iter().map(|expr| self.expr(expr))).join(", ")
    }

    fn expr(&self, expr: &Expr) -> String {
        let operands = expr.operands();
        let operand = |place: usize| self.expr(&operands[place]);
        let call = |name: &dyn fmt::Display| format!("{name}({})", self.list(operands));
        let infix = |symbol: &str| format!("({} {symbol} {})", operand(0), operand(1));
        match expr.op() {
            Op::Const(literal) => literal.to_string(),
            Op::Parameter(parameter) => match self.function.parameters.get(parameter) {
                Some(declared) => declared.name.clone(),
                None => format!("{parameter:?}"),
            },
            Op::Builtin(builtin) => format!("{builtin:?}"),
            Op::Counter(counter) => counter.name.to_string(),
            Op::Var(var) => {
                let name = self.names.get(&var.id).map_or(&*var.name, String::as_str);
                (0..operands.len())
                    .fold(name.to_owned(), |text, place| format!("{text}[{}]", operand(place)))
            }
            Op::Map(MapOp::Cast, _) => call(&expr.ty()),
            Op::Map(MapOp::Add, Mode::Exact) | Op::Offset => infix("+"),
            Op::Map(MapOp::Sub, Mode::Exact) => infix("-"),
            Op::Map(MapOp::Mul, Mode::Exact) => infix("*"),
            Op::Map(MapOp::Div, Mode::Exact) => infix("/"),
            Op::Map(MapOp::Rem, Mode::Exact) => infix("%"),
            Op::Map(op, Mode::Approximate) => call(&format_args!("approximate_{}", op.name())),
            Op::Map(op, _) => call(&op.name()),
            Op::Vector(counter) => {
                format!("[{} for {} < {}]", operand(0), counter.name, counter.end)
            }
            Op::Extract => format!("{}.{}", operand(0), operand(1)),
            Op::Shared(place) => {
                format!("{}#{place}", self.function.shared.get(*place).map_or("", |it| &it.name))
            }
            Op::Named(name) => format!("{name}={}", operand(0)),
            Op::Site(_) => operand(0),
            op @ (Op::Load | Op::Bitcast) => call(&format_args!("{op:?}<{}>", expr.ty())),
            op => call(&format_args!("{op:?}")),
        }
    }
}
