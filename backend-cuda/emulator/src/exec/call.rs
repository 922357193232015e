//! Runs calls of device functions, and of the two functions that the driver supplies.

use super::access::Span;
use super::warp::{Frame, State};
use super::{Flow, Machine, Run, printf};
use crate::hazard::HazardKind;
use crate::memory::{CODE_WINDOW, MAX_LOCAL_BYTES};
use crate::number::from_bytes;
use crate::program::{Call, Callee, Op, Place};
use crate::types::lanes;

const MAX_CALL_DEPTH: usize = 1024;
const FRAME_ALIGN: usize = 256;
const MAX_STRING_BYTES: usize = 1 << 16;
/// Printing stops here, as it does when the driver's buffer is full.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

impl Machine<'_, '_> {
    fn fetch(&self, places: &[Place], lane: usize) -> Vec<Vec<u8>> {
        let registers = &self.warp.registers;
        let fetch = |place: &Place| match *place {
            Place::Register(slot) => registers[slot][lane].to_le_bytes().to_vec(),
            Place::Frame { frame, offset, bytes } => {
                let start = (registers[frame][lane] + offset) as usize;
                self.warp.stacks[lane].memory.bytes[start..][..bytes as usize].to_vec()
            }
        };
        places.iter().map(fetch).collect()
    }

    fn deliver(&mut self, places: &[Place], values: &[Vec<u8>], lane: usize) {
        for (place, value) in places.iter().zip(values) {
            match *place {
                Place::Register(slot) => self.warp.registers[slot][lane] = scalar(value),
                Place::Frame { frame, offset, bytes } => {
                    let start = (self.warp.registers[frame][lane] + offset) as usize;
                    let length = value.len().min(bytes as usize);
                    let memory = &mut self.warp.stacks[lane].memory;
                    memory.bytes[start..][..length].copy_from_slice(&value[..length]);
                    memory.mark_written(start..start + length);
                }
            }
        }
    }

    pub fn call(&mut self, call: &Call) -> Run<Flow> {
        for lane in lanes(self.active) {
            let args = self.fetch(&call.args, lane);
            let next = match call.callee {
                Callee::Function(pointer) => {
                    self.enter(call, self.warp.registers[pointer][lane], &args, lane)?
                }
                Callee::Printf => self.print(call, &args, lane).map(|()| self.pc + 1)?,
                Callee::AssertFail => {
                    let text = self.string(scalar(&args[0]), lane)?;
                    let (file, line) =
                        (self.string(scalar(&args[1]), lane)?, scalar(&args[2]) as u32);
                    let message = format!("{file}:{line}: the assertion `{text}` failed");
                    return Err(self.fault_of(1 << lane, HazardKind::Trap, message).into());
                }
            };
            self.warp.place(next, 1 << lane, State::Ready);
        }
        Ok(Flow::Placed)
    }

    /// Returns the function's first instruction.
    fn enter(&mut self, call: &Call, pointer: u64, args: &[Vec<u8>], lane: usize) -> Run<usize> {
        let mut functions = self.grid.program.functions.iter().enumerate().skip(1);
        let found = functions.find(|(_, function)| CODE_WINDOW + function.id as u64 == pointer);
        let arity = (args.len(), call.results.len());
        let Some((index, function)) =
            found.filter(|(_, f)| (f.params.len(), f.results.len()) == arity)
        else {
            let message = format!("{pointer:#x} is not a function that takes these arguments");
            return Err(self.fault_of(1 << lane, HazardKind::InvalidOperand, message).into());
        };
        let (stack, registers) = (&mut self.warp.stacks[lane], &mut self.warp.registers);
        let caller_bytes = stack.memory.bytes.len();
        let base = caller_bytes.next_multiple_of(FRAME_ALIGN) as u64;
        if base + function.frame_bytes > MAX_LOCAL_BYTES || stack.frames.len() >= MAX_CALL_DEPTH {
            return Err(self
                .fault_of(1 << lane, HazardKind::OutOfBounds, "the call stack overflows")
                .into());
        }
        let mut saved = Vec::new();
        if stack.frames.iter().any(|frame| frame.function == index) {
            saved.extend(function.registers.iter().map(|&slot| registers[slot][lane]));
        }
        stack.frames.push(Frame { call_pc: self.pc, function: index, caller_bytes, saved });
        stack.memory.resize((base + function.frame_bytes) as usize);
        registers[function.frame][lane] = base;
        self.deliver(&function.params, args, lane);
        Ok(function.start)
    }

    pub fn return_from_call(&mut self) -> Flow {
        let program = self.grid.program;
        for lane in lanes(self.active) {
            let frame =
                self.warp.stacks[lane].frames.pop().expect("only a call reaches a function");
            let function = &program.functions[frame.function];
            let results = self.fetch(&function.results, lane);
            for (&slot, value) in function.registers.iter().zip(frame.saved) {
                self.warp.registers[slot][lane] = value;
            }
            self.warp.stacks[lane].memory.resize(frame.caller_bytes);
            if let Op::Call(call) = &program.code[frame.call_pc].op {
                self.deliver(&call.results, &results, lane);
            }
            self.warp.place(frame.call_pc + 1, 1 << lane, State::Ready);
        }
        Flow::Placed
    }

    fn read_scalar(&mut self, address: u64, size: u64, lane: usize) -> Run<u64> {
        let mut bytes = [0; 8];
        self.peek(Span { address, size, lane }, size, &mut bytes[..size as usize])?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn string(&mut self, address: u64, lane: usize) -> Run<String> {
        let mut bytes = Vec::new();
        while bytes.len() < MAX_STRING_BYTES {
            match self.read_scalar(address.wrapping_add(bytes.len() as u64), 1, lane)? {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn print(&mut self, call: &Call, args: &[Vec<u8>], lane: usize) -> Run<()> {
        let format = self.string(scalar(&args[0]), lane)?;
        let mut arguments = Arguments { machine: self, next: scalar(&args[1]), lane, count: 0 };
        let (text, count) = (printf::format(&format, &mut arguments)?, arguments.count);
        if self.grid.output.len() < MAX_OUTPUT_BYTES {
            self.grid.output.push_str(&text);
        }
        self.deliver(&call.results, &[count.to_le_bytes().to_vec()], lane);
        Ok(())
    }
}

fn scalar(bytes: &[u8]) -> u64 {
    from_bytes(&bytes[..bytes.len().min(8)])
}

/// The argument buffer of `vprintf`, in which each value is aligned to its size.
struct Arguments<'r, 'm, 'a> {
    machine: &'r mut Machine<'m, 'a>,
    next: u64,
    lane: usize,
    count: u32,
}

impl printf::Arguments for Arguments<'_, '_, '_> {
    fn next(&mut self, size: u64) -> Run<u64> {
        let address = self.next.wrapping_add(size - 1) & !(size - 1);
        (self.next, self.count) = (address.wrapping_add(size), self.count + 1);
        self.machine.read_scalar(address, size, self.lane)
    }

    fn string(&mut self, address: u64) -> Run<String> {
        self.machine.string(address, self.lane)
    }
}
