//! The spelling of a function: how it opens, its statements, and the lines of Rust that they come from.

use std::fmt::Write;

use tilewright_gpu::ir::{Expr, Form, Function, Instruction, Kind, Stmt, walk};
use tilewright_ir::{Location, Pos, Unroll};

use super::prelude::Helpers;
use super::printer::Printer;

/// Statements from one line of Rust share a line while it is no longer than this.
const LONGEST_LINE: usize = 140;

/// Where a kernel's Rust lies.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Lines {
    pub file: String,
    /// By each [`Pos`]. With none, the text has no `#line` directives.
    pub locations: Vec<Location>,
}

/// A line of C++, before it is indented.
struct Line {
    depth: usize,
    text: String,
    pos: Option<Pos>,
}

/// The definition of `function`, under `name`.
pub(crate) fn print(
    function: &Function,
    name: &str,
    lines: &Lines,
    helpers: &mut Helpers,
) -> String {
    let mut printer = Printer::new(function, helpers);
    let mut text = if function.is_member {
        printer.member_opening(name)
    } else {
        printer.kernel_opening(name)
    };
    for (buffer, name) in function.shared.iter().zip(printer.shared.clone()) {
        let ty = printer.ty(buffer.dtype.into());
        _ = writeln!(text, "    {ty}* const {name} = ({ty}*)(shared + {});", buffer.span().start);
    }
    let printable = lines.file.chars().map(|c| match c {
        '\\' => '/',
        c if c.is_control() || c == '"' => '?',
        c => c,
    });
    let (mut file, mut presumed) = (Some(String::from_iter(printable)), None);
    for line in printer.body(&function.body, 1) {
        let location = line.pos.and_then(|pos| lines.locations.get(pos.0 as usize));
        if let Some(wanted) =
            location.map(|it| it.line).filter(|&it| it > 0 && Some(it) != presumed)
        {
            _ = writeln!(
                text,
                "#line {wanted}{}",
                file.take().map(|file| format!(" \"{file}\"")).unwrap_or_default()
            );
            presumed = Some(wanted);
        }
        _ = writeln!(text, "{}{}", "    ".repeat(line.depth), line.text);
        presumed = presumed.map(|number: u32| number + 1);
    }
    text + "}\n"
}

impl Printer<'_> {
    fn kernel_opening(&mut self, name: &str) -> String {
        let mut declared = Vec::new();
        for (parameter, it) in &self.function.parameters {
            let (ty, name) = (self.ty(it.ty), &self.parameters[parameter]);
            declared.push(match it.ty.form {
                // An output is not `__restrict__`, which would let loads move across barriers.
                Form::Global if !it.is_mutable => format!("const {ty} __restrict__ {name}"),
                Form::TensorMap => format!("const __grid_constant__ {ty} {name}"),
                _ => format!("{ty} {name}"),
            });
        }
        // Registers can change hands only if the block starts with a known number.
        let mut blocks = "";
        walk(&self.function.body, &mut |stmt| {
            if let Some(Instruction::TakeRegisters(_)) = stmt.instruction() {
                blocks = ", 1";
            }
        });
        let (threads, lines) =
            (self.function.threads, Vec::from_iter(declared.chunks(4).map(|line| line.join(", "))));
        format!(
            "extern \"C\" __global__ void __launch_bounds__({threads}{blocks}) {name}(\n    {})\n{{\n",
            lines.join(",\n    ")
        )
    }

    /// In a graph's kernel, the parameters come from a table. None is `__restrict__`, since another
    /// function of the same kernel may have written what it points at.
    fn member_opening(&mut self, name: &str) -> String {
        let [values, indices] = self.tables.clone();
        let mut text = format!(
            "TW_INLINE void {name}(const u64* __restrict__ {values}, const u64* {indices})\n{{\n"
        );
        for (place, (parameter, it)) in self.function.parameters.iter().enumerate() {
            let (ty, name) = (self.ty(it.ty), &self.parameters[parameter]);
            _ = match (it.ty.form, if it.is_mutable { "" } else { "const " }) {
                // NVRTC 12 never finishes if this is said with `__cvta_global_to_generic`.
                (Form::Global, constness) => writeln!(
                    text,
                    "    {constness}{ty} const {name} = ({ty}){values}[{place}]; __builtin_assume(__isGlobal({name}));"
                ),
                _ => writeln!(
                    text,
                    "    const {ty} {name} = {}<{ty}>({values}[{place}]);",
                    self.helpers.name("bits")
                ),
            };
        }
        text
    }

    fn body(&mut self, body: &[Stmt], depth: usize) -> Vec<Line> {
        body.iter().flat_map(|stmt| self.stmt(stmt, depth)).collect()
    }

    fn stmt(&mut self, stmt: &Stmt, depth: usize) -> Vec<Line> {
        let line = |text: String| Line { depth, text, pos: stmt.pos };
        let text = match &stmt.kind {
            Kind::Let(var, value) => {
                format!("const {} {} = {};", self.ty(var.ty), self.var(var), self.expr(value))
            }
            Kind::Declare(var, value) => {
                let dimensions =
                    String::from_iter(var.dimensions.iter().map(|len| format!("[{len}]")));
                let start = match value {
                    Some(value) if dimensions.is_empty() && var.ty == value.ty() => {
                        format!(" = {}", self.expr(value))
                    }
                    Some(_) => "{}".to_owned(),
                    None => String::new(),
                };
                format!("{} {}{dimensions}{start};", self.ty(var.ty), self.var(var))
            }
            Kind::Assign(place, value) => format!("{} = {};", self.expr(place), self.expr(value)),
            Kind::Do { instruction, results, operands } => {
                self.instruction(instruction, results, operands) + ";"
            }
            Kind::Each(it, _) if it.step == 1 => format!("each({}, {})", self.counter(it), it.end),
            Kind::Each(it, _) => format!("each_by({}, {}, {})", self.counter(it), it.end, it.step),
            Kind::For(looped) => {
                let (ty, at) = (self.ty(looped.var.ty), self.var(&looped.var));
                let (start, next) = (self.expr(&looped.start), self.expr(&looped.next));
                let goes_on = self.expr(&Expr::from(&looped.var).below(&looped.end));
                let unroll = match looped.unroll {
                    Unroll::No => " 1".to_owned(),
                    Unroll::By(count) => format!(" {count}"),
                    Unroll::Fully(_) => String::new(),
                };
                format!(
                    "_Pragma(\"unroll{unroll}\") for ({ty} {at} = {start}; {goes_on}; {at} = {next})"
                )
            }
            Kind::While(condition, _) => format!("while ({})", self.expr(condition)),
            Kind::If { condition, is_rare: true, .. } => {
                format!("if (__builtin_expect({}, false))", self.expr(condition))
            }
            Kind::If { condition, .. } => format!("if ({})", self.expr(condition)),
        };
        let arms = stmt.parts().1;
        let Some(first) = arms.first() else { return vec![line(text)] };
        let mut lines = self.body(first, depth + 1);
        let otherwise = arms.get(1).map_or(Vec::new(), |arm| self.body(arm, depth + 1));
        let is_alike = lines.iter().all(|inner| {
            inner.depth == depth + 1 && inner.pos.is_none_or(|pos| Some(pos) == stmt.pos)
        });
        let length = text.len() + lines.iter().map(|inner| inner.text.len()).sum::<usize>();
        if is_alike
            && otherwise.is_empty()
            && (first.len() == 1 && lines.len() == 1 || length <= LONGEST_LINE)
        {
            let inner = Vec::from_iter(lines.into_iter().map(|inner| inner.text)).join(" ");
            return vec![line(if first.len() == 1 {
                format!("{text} {inner}")
            } else {
                format!("{text} {{ {inner} }}")
            })];
        }
        lines.insert(0, line(format!("{text} {{")));
        if !otherwise.is_empty() {
            lines.push(Line { depth, text: "} else {".to_owned(), pos: None });
            lines.extend(otherwise);
        }
        lines.push(Line { depth, text: "}".to_owned(), pos: None });
        lines
    }
}
