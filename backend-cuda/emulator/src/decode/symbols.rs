//! Gives names their slots and addresses, and finds the functions that a kernel needs.

use std::collections::HashMap;

use super::{Data, Decoded};
use crate::error::ParseError;
use crate::kernel::Parameter;
use crate::memory::{CODE_WINDOW, SHARED_START};
use crate::program::{self, Place, Preset, Program, SINK, Slot};
use crate::ptx::ast::{Function, Operand, Scope, Source, Variable};
use crate::types::{Space, Type};

/// One of each bank, so that the next variable starts in the bank that it would on a GPU.
const SHARED_GUARD_BYTES: u64 = 128;

const MAX_PARAM_BYTES: u64 = 32764;

#[derive(Clone, Copy)]
pub(super) enum Symbol {
    Register(Slot),
    /// A special register, or the address of a function.
    Fixed(Slot),
    Variable {
        space: Space,
        base: Slot,
        offset: u64,
        bytes: u64,
    },
}

pub(super) struct Linker<'a> {
    pub source: &'a Source<'a>,
    data: &'a Data,
    pub program: Program,
    params: Vec<Parameter>,
    presets: HashMap<Preset, Slot>,
    module_symbols: HashMap<&'a str, Symbol>,
    dynamic_shared_align: u64,
    /// The function being decoded, and how many have been started.
    pub function: &'a Function<'a>,
    started: usize,
    /// That function's names, by the scope that declares them.
    symbols: HashMap<(usize, &'a str), Symbol>,
}

impl<'a> Linker<'a> {
    pub fn new(source: &'a Source<'a>, data: &'a Data, id: usize) -> Result<Self, ParseError> {
        let mut linker = Linker {
            source,
            data,
            program: Program { slots: SINK + 1, ..Program::default() },
            params: Vec::new(),
            presets: HashMap::new(),
            module_symbols: HashMap::new(),
            dynamic_shared_align: 16,
            function: &source.functions[id],
            started: 0,
            symbols: HashMap::new(),
        };
        linker.require_function(id);
        linker.lay_out_params()?;
        // A table of function pointers can lead to any function that it names.
        for item in source.variables.iter().flat_map(|variable| &variable.initializer) {
            if let Operand::Name(name, _) = item {
                linker.function_symbol(name);
            }
        }
        Ok(linker)
    }

    fn lay_out_params(&mut self) -> Result<(), ParseError> {
        let (entry, mut end) = (self.function, 0u64);
        for name in &entry.params {
            let Variable { align, bytes, line, .. } = entry.scopes[0].variables[name];
            let offset = end.next_multiple_of(align);
            end = offset + bytes;
            if end > MAX_PARAM_BYTES {
                let message = format!("the parameters take more than {MAX_PARAM_BYTES} bytes");
                return Err(ParseError::new(line, message));
            }
            self.params.push(Parameter { offset: offset as usize, size: bytes as usize });
            let base = self.constant(0);
            let symbol = Symbol::Variable { space: Space::Param, base, offset, bytes };
            self.symbols.insert((0, name), symbol);
        }
        Ok(())
    }

    /// Starts the next function that is needed and not yet decoded.
    pub fn next_function(&mut self) -> Result<Option<&'a Function<'a>>, ParseError> {
        let Some(next) = self.program.functions.get_mut(self.started) else {
            return Ok(None);
        };
        next.start = self.program.code.len();
        let function = &self.source.functions[next.id];
        self.function = function;
        self.started += 1;
        if !function.is_entry {
            self.symbols.clear();
            let mut places = |names: &[&'a str]| {
                let places: Decoded<_> = names.iter().map(|name| self.place(0, name)).collect();
                places.map_err(|fault| ParseError::new(function.line, fault))
            };
            let (params, results) = (places(&function.params)?, places(&function.results)?);
            (self.current().params, self.current().results) = (params, results);
        }
        Ok(Some(function))
    }

    pub fn finish(mut self) -> (Program, Vec<Parameter>) {
        let end = SHARED_START + self.program.static_shared_end();
        let start = end.next_multiple_of(self.dynamic_shared_align);
        self.program.dynamic_shared_offset = start - SHARED_START;
        (self.program, self.params)
    }

    fn current(&mut self) -> &mut program::Function {
        &mut self.program.functions[self.started - 1]
    }

    fn new_slot(&mut self) -> Slot {
        self.program.slots += 1;
        self.program.slots - 1
    }

    fn new_register(&mut self) -> Slot {
        let slot = self.new_slot();
        self.current().registers.push(slot);
        slot
    }

    pub fn preset(&mut self, preset: Preset) -> Slot {
        if let Some(&slot) = self.presets.get(&preset) {
            return slot;
        }
        let slot = self.new_slot();
        self.presets.insert(preset, slot);
        self.program.presets.push((slot, preset));
        slot
    }

    pub fn constant(&mut self, value: u64) -> Slot {
        self.preset(Preset::Value(value))
    }

    /// The hidden register of `add.cc` and `addc`.
    pub fn carry(&mut self) -> Slot {
        const KEY: (usize, &str) = (0, "carry flag");
        if let Some(&Symbol::Register(slot)) = self.symbols.get(&KEY) {
            return slot;
        }
        let slot = self.new_register();
        self.symbols.insert(KEY, Symbol::Register(slot));
        slot
    }

    fn require_function(&mut self, id: usize) {
        if self.program.functions.iter().all(|function| function.id != id) {
            let frame = self.new_slot();
            let function =
                program::Function { id, frame, registers: vec![frame], ..Default::default() };
            self.program.functions.push(function);
        }
    }

    fn function_symbol(&mut self, name: &str) -> Option<Symbol> {
        let id = self.source.functions.iter().position(|f| f.name == name && !f.is_entry)?;
        self.require_function(id);
        Some(Symbol::Fixed(self.constant(CODE_WINDOW + id as u64)))
    }

    /// A scope and those around it, innermost first.
    fn scopes(&self, scope: usize) -> impl Iterator<Item = (usize, &'a Scope<'a>)> + use<'a> {
        let scopes = &self.function.scopes;
        std::iter::successors(Some(scope), |&i| scopes[i].parent).map(|i| (i, &scopes[i]))
    }

    pub fn label(&mut self, scope: usize, name: &str) -> Decoded<usize> {
        let index = self.scopes(scope).find_map(|(_, scope)| scope.labels.get(name));
        Ok(self.current().start + index.ok_or_else(|| format!("there is no label `{name}`"))?)
    }

    pub fn branch_table(&mut self, scope: usize, name: &str) -> Decoded<Vec<usize>> {
        let table = self.scopes(scope).find_map(|(_, scope)| scope.branch_tables.get(name));
        let labels = table.ok_or_else(|| format!("`{name}` is not a `.branchtargets` list"))?;
        labels.iter().map(|label| self.label(scope, label)).collect()
    }

    pub fn is_predicate(&self, scope: usize, name: &str) -> bool {
        let variable = self.scopes(scope).find_map(|(_, scope)| declared(scope, name));
        variable.is_some_and(|variable| variable.ty == Type::Pred)
    }

    pub fn place(&mut self, scope: usize, name: &'a str) -> Decoded<Place> {
        match self.resolve(scope, name)? {
            Symbol::Register(slot) => Ok(Place::Register(slot)),
            Symbol::Variable { space: Space::Local, base, offset, bytes } => {
                Ok(Place::Frame { frame: base, offset, bytes })
            }
            _ => Err(format!("`{name}` cannot be an argument or a result")),
        }
    }

    pub fn resolve(&mut self, scope: usize, name: &'a str) -> Decoded<Symbol> {
        for (index, scope) in self.scopes(scope) {
            if let Some(&symbol) = self.symbols.get(&(index, name)) {
                return Ok(symbol);
            }
            if let Some(variable) = declared(scope, name) {
                let symbol = self.allocate(variable)?;
                self.symbols.insert((index, name), symbol);
                return Ok(symbol);
            }
        }
        if let Some(&symbol) = self.module_symbols.get(name) {
            return Ok(symbol);
        }
        let symbol = match self.source.variables.iter().find(|variable| variable.name == name) {
            Some(variable) => Some(self.allocate(variable)?),
            None => special_register(name).map(|preset| Symbol::Fixed(self.preset(preset))),
        };
        let symbol = symbol.or_else(|| self.function_symbol(name));
        let symbol = symbol.ok_or_else(|| format!("`{name}` is not defined"))?;
        self.module_symbols.insert(name, symbol);
        Ok(symbol)
    }

    fn allocate(&mut self, variable: &Variable) -> Decoded<Symbol> {
        let Variable { name, align, bytes, .. } = *variable;
        let (space, base, offset) = match variable.space {
            None => return Ok(Symbol::Register(self.new_register())),
            // The parameters of calls live in the caller's and the callee's frames.
            Some(Space::Local | Space::Param) => {
                let function = self.current();
                let offset = function.frame_bytes.next_multiple_of(align);
                // A frame with any variable in it is never empty.
                function.frame_bytes = offset + bytes.max(1);
                (Space::Local, function.frame, offset)
            }
            Some(Space::Shared) if variable.is_extern => {
                self.dynamic_shared_align = self.dynamic_shared_align.max(align);
                (Space::Shared, self.preset(Preset::DynamicShared), 0)
            }
            Some(Space::Shared) => {
                let program = &mut self.program;
                let address = (SHARED_START + program.static_shared_end()).next_multiple_of(align);
                let end = address + bytes - SHARED_START;
                program.shared_guards.push(end..end + SHARED_GUARD_BYTES);
                program.static_shared_bytes =
                    program.static_shared_bytes.next_multiple_of(align) + bytes;
                (Space::Shared, self.constant(address), 0)
            }
            Some(space) => {
                let index = self.data.find(name);
                let index =
                    index.ok_or_else(|| format!("`{name}` is not defined at module scope"))?;
                match self.data.variables[index].const_offset {
                    Some(offset) => (space, self.constant(offset), 0),
                    None => (space, self.preset(Preset::Global(index)), 0),
                }
            }
        };
        Ok(Symbol::Variable { space, base, offset, bytes })
    }
}

fn declared<'a>(scope: &'a Scope<'a>, name: &str) -> Option<&'a Variable<'a>> {
    scope.variables.get(name).or_else(|| {
        let first_digit = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        (first_digit..name.len()).find_map(|split| {
            let variable = scope.numbered.get(&name[..split])?;
            (name[split..].parse::<u64>().ok()? < variable.numbered?).then_some(variable)
        })
    })
}

/// The emulated chip has one multiprocessor, and each block is a cluster of its own.
fn special_register(name: &str) -> Option<Preset> {
    if let Some((vector, axis)) = name.split_once('.') {
        let axis = ["x", "y", "z"].iter().position(|&known| known == axis)?;
        return Some(match vector {
            "%tid" => Preset::ThreadIndex(axis),
            "%ntid" => Preset::BlockSize(axis),
            "%ctaid" | "%clusterid" => Preset::BlockIndex(axis),
            "%nctaid" | "%nclusterid" => Preset::GridSize(axis),
            "%cluster_ctaid" => Preset::Value(0),
            "%cluster_nctaid" => Preset::Value(1),
            _ => return None,
        });
    }
    Some(match name {
        "%laneid" => Preset::Lane,
        "%warpid" => Preset::Warp,
        "%nwarpid" => Preset::Value(32),
        "%smid" | "%cluster_ctarank" => Preset::Value(0),
        "%nsmid" | "%cluster_nctarank" => Preset::Value(1),
        "%lanemask_lt" => Preset::LaneMask([true, false, false]),
        "%lanemask_le" => Preset::LaneMask([true, true, false]),
        "%lanemask_eq" => Preset::LaneMask([false, true, false]),
        "%lanemask_ge" => Preset::LaneMask([false, true, true]),
        "%lanemask_gt" => Preset::LaneMask([false, false, true]),
        "%dynamic_smem_size" => Preset::DynamicSharedBytes,
        "%total_smem_size" => Preset::TotalSharedBytes,
        _ => return None,
    })
}
