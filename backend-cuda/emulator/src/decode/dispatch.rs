//! Goes through a kernel's statements, and hands each to the decoder of its family.

use super::operands::Decoder;
use super::symbols::Linker;
use super::{
    Data, Decoded, asynchronous, control, convert, float, flow, integer, matrix, memory, movement,
    target,
};
use crate::counters::InstructionKind;
use crate::error::ParseError;
use crate::hazard::{Location, SourceLine};
use crate::kernel::Kernel;
use crate::program::{Instruction, Op};
use crate::ptx::ast::{Position, Source, Statement};

/// Decodes the entry that is function number `id` of the module.
pub(crate) fn kernel(source: &Source, data: &Data, id: usize) -> Result<Kernel, ParseError> {
    let mut linker = Linker::new(source, data, id)?;
    while let Some(function) = linker.next_function()? {
        for statement in &function.body {
            let (instruction, kind) = instruction(&mut linker, statement).map_err(|fault| {
                ParseError::new(statement.line, format!("`{}`: {fault}", statement.opcode))
            })?;
            linker.program.code.push(instruction);
            linker.program.origins.push((location(source, statement), kind));
        }
        // Control may run off the end of a body.
        let op = if function.is_entry { Op::Exit } else { Op::Return };
        let (reads, writes) = Default::default();
        linker.program.code.push(Instruction { op, guard: None, reads, writes });
        let ptx_line = function.body.last().map_or(function.line, |last| last.line);
        let end = Location { ptx_line, opcode: "ret".into(), source: None, inlined_at: None };
        linker.program.origins.push((end, InstructionKind::Control));
    }
    let (mut program, params) = linker.finish();
    program.ranks = flow::ranks(&program);
    let entry = &source.functions[id];
    let (required_block, max_threads) = (entry.required_block, entry.max_threads);
    Ok(Kernel { name: entry.name.into(), params, required_block, max_threads, program })
}

fn location(source: &Source, statement: &Statement) -> Location {
    let line = |[file, line, _]: Position| {
        Some(SourceLine { file: source.files.get(&file)?.to_string(), line: line as u32 })
    };
    Location {
        ptx_line: statement.line,
        opcode: statement.opcode.into(),
        source: statement.origin.and_then(|origin| line(origin.position)),
        inlined_at: statement.origin.and_then(|origin| line(origin.inlined_at?)),
    }
}

fn instruction<'a>(
    linker: &mut Linker<'a>,
    statement: &'a Statement<'a>,
) -> Decoded<(Instruction, InstructionKind)> {
    target::check(statement.opcode, linker.source.target)?;
    let mut decoder = Decoder::new(linker, statement);
    let (op, kind) = operation(&mut decoder)?;
    Ok((decoder.finish(op)?, kind))
}

fn operation(d: &mut Decoder) -> Decoded<(Op, InstructionKind)> {
    use InstructionKind::*;
    let is_float = d.mentions_float();
    Ok(match d.name {
        "mov" => (movement::mov(d)?, Move),
        "cvta" => (movement::cvta(d)?, Move),
        "isspacep" => (movement::isspacep(d)?, Integer),
        "selp" | "slct" => (movement::select(d)?, Integer),
        "setp" | "set" => (movement::compare(d)?, if is_float { Float } else { Integer }),
        "cvt" => (convert::cvt(d)?, Convert),
        "add" | "sub" | "mul" | "mad" | "fma" if is_float => (float::arithmetic(d)?, Float),
        "abs" | "neg" | "copysign" | "testp" if is_float => (float::sign_and_class(d)?, Float),
        "min" | "max" if is_float => (float::min_max(d)?, Float),
        "div" | "rcp" | "sqrt" if is_float => (float::divide_or_root(d)?, Special),
        "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => (float::approximate(d)?, Special),
        "add" | "sub" | "addc" | "subc" => (integer::add(d)?, Integer),
        "mul" | "mad" | "madc" | "mul24" | "mad24" => (integer::multiply(d)?, Integer),
        "div" | "rem" | "abs" | "neg" | "min" | "max" | "sad" => (integer::other(d)?, Integer),
        "dp4a" | "dp2a" => (integer::dot_product(d)?, Integer),
        "and" | "or" | "xor" | "not" | "cnot" | "lop3" => (integer::logic(d)?, Integer),
        "shl" | "shr" | "shf" => (integer::shift(d)?, Integer),
        "popc" | "clz" | "brev" | "bfind" | "fns" => (integer::scan_bits(d)?, Integer),
        "bfe" | "bfi" | "bmsk" | "szext" => (integer::bit_field(d)?, Integer),
        "prmt" => (integer::permute(d)?, Integer),
        "ld" | "ldu" | "st" => memory::load_or_store(d)?,
        "atom" | "red" => (memory::atomic(d)?, Atomic),
        "fence" | "membar" => (memory::fence(d)?, Sync),
        "prefetch" | "prefetchu" | "createpolicy" | "applypriority" | "setmaxnreg" | "pmevent"
        | "griddepcontrol" => (control::hint(d)?, Control),
        "bra" | "brx" | "ret" | "exit" | "trap" | "brkpt" | "nanosleep" => {
            (control::jump(d)?, Control)
        }
        "call" => (control::call(d)?, Control),
        "bar" | "barrier" => control::barrier(d)?,
        "shfl" | "vote" | "match" | "redux" | "elect" => (control::collective(d)?, Shuffle),
        "activemask" => (control::active_mask(d)?, Shuffle),
        "mbarrier" => (asynchronous::mbarrier(d)?, Sync),
        "cp" => asynchronous::copy(d)?,
        "tensormap" => (asynchronous::tensor_map(d)?, Sync),
        "ldmatrix" => (matrix::transfer(d)?, SharedLoad),
        "stmatrix" => (matrix::transfer(d)?, SharedStore),
        "movmatrix" => (matrix::transpose(d)?, Shuffle),
        "mma" => (matrix::mma(d)?, Matrix),
        "wgmma" => matrix::wgmma(d)?,
        _ => return Err("unknown instruction".into()),
    })
}
