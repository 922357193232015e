//! Every decoder reads its instruction's modifiers and operands through the cursor that is defined
//! here.

use super::Decoded;
use super::data::literal_bits;
use super::symbols::{Linker, Symbol};
use crate::number::Rounding;
use crate::program::{Condition, Formula, Instruction, Op, Pointer, Preset, SINK, Slot};
use crate::ptx::ast::{Operand, Statement};
use crate::types::{Space, Type};

pub(super) struct Decoder<'l, 'a> {
    pub linker: &'l mut Linker<'a>,
    statement: &'a Statement<'a>,
    /// The opcode without its modifiers.
    pub name: &'a str,
    /// Those not yet consumed.
    modifiers: Vec<&'a str>,
    operands: &'a [Operand<'a>],
    reads: Vec<Slot>,
    writes: Vec<Slot>,
}

/// Applies a function of `N` registers to every lane.
pub(super) fn formula<const N: usize>(
    slots: [Slot; N],
    f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Formula {
    Box::new(move |registers| {
        let inputs = slots.map(|slot| &registers[slot]);
        let mut result = [0; 32];
        for (lane, value) in result.iter_mut().enumerate() {
            *value = f(std::array::from_fn(|i| inputs[i][lane]));
        }
        result
    })
}

pub(super) fn holds(value: u64, wanted: bool) -> bool {
    (value & 1 != 0) == wanted
}

/// Modifiers.
impl<'l, 'a> Decoder<'l, 'a> {
    pub fn new(linker: &'l mut Linker<'a>, statement: &'a Statement<'a>) -> Self {
        let mut modifiers: Vec<_> = statement.opcode.split('.').collect();
        let (name, operands) = (modifiers.remove(0), &statement.operands[..]);
        Decoder { linker, statement, name, modifiers, operands, reads: vec![], writes: vec![] }
    }

    pub fn finish(mut self, op: Op) -> Decoded<Instruction> {
        if let Some(modifier) = self.modifiers.first() {
            return Err(format!("the modifier `.{modifier}` is unknown or not supported here"));
        }
        if !self.operands.is_empty() {
            return Err("too many operands".into());
        }
        let guard = match self.statement.guard {
            Some((name, wanted)) => Some((self.read_name(name)?, wanted)),
            None => None,
        };
        Ok(Instruction { op, guard, reads: self.reads.into(), writes: self.writes.into() })
    }

    /// The error for a combination of modifiers that the decoder does not know.
    pub fn unsupported<T>(&self) -> Decoded<T> {
        Err("this form of the instruction is unknown or not supported".into())
    }

    /// Consumes the first modifier that `parse` accepts.
    pub fn modifier<T>(&mut self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let mut modifiers = self.modifiers.iter().enumerate();
        let (index, value) = modifiers.find_map(|(i, modifier)| Some((i, parse(modifier)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub fn one_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.modifier(|modifier| names.contains(&modifier).then_some(modifier))
    }

    pub fn has(&self, name: &str) -> bool {
        self.modifiers.contains(&name)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    pub fn require(&mut self, names: &[&str]) -> Decoded<()> {
        match names.iter().find(|name| !self.flag(name)) {
            Some(name) => Err(format!("only the form with `.{name}` is supported")),
            None => Ok(()),
        }
    }

    pub fn choice<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        self.modifier(|modifier| table.iter().find(|row| row.0 == modifier).map(|row| row.1))
    }

    pub fn required_choice<T: Copy>(&mut self, table: &[(&str, T)]) -> Decoded<T> {
        self.choice(table).map_or_else(|| self.unsupported(), Ok)
    }

    pub fn mentions_float(&self) -> bool {
        self.modifiers.iter().any(|name| Type::named(name).and_then(Type::format).is_some())
    }

    pub fn ty(&mut self) -> Decoded<Type> {
        self.modifier(Type::named).ok_or_else(|| "a type is missing or not supported".into())
    }

    pub fn ty_where(&mut self, allowed: impl Fn(Type) -> bool) -> Decoded<Type> {
        let ty = self.ty()?;
        if allowed(ty) { Ok(ty) } else { self.unsupported() }
    }

    pub fn space(&mut self) -> Option<Space> {
        self.modifier(Space::named)
    }

    pub fn rounding(&mut self) -> Option<Rounding> {
        use Rounding::*;
        self.choice(&[("rn", NearestEven), ("rz", Zero), ("rm", Down), ("rp", Up)])
    }

    /// Consumes what only steers the caches. Says whether a cache policy operand follows.
    pub fn cache_hints(&mut self) -> bool {
        let has_policy = self.flag("L2::cache_hint");
        let is_hint = |name: &str| name.starts_with("L1::") || name.starts_with("L2::");
        self.modifiers.retain(|name| !is_hint(name));
        has_policy
    }

    /// Consumes whatever is left, for an instruction that has no effect.
    pub fn ignore_rest(&mut self) {
        self.modifiers.clear();
        self.operands = &[];
    }
}

/// Operands.
impl<'a> Decoder<'_, 'a> {
    pub fn scope(&self) -> usize {
        self.statement.scope
    }

    /// A bit for each byte of a load's data that the program uses.
    pub fn used_bytes(&self) -> u32 {
        self.statement.used_bytes
    }

    pub fn remaining(&self) -> &'a [Operand<'a>] {
        self.operands
    }

    pub fn operand(&mut self) -> Decoded<&'a Operand<'a>> {
        self.operands.split_off_first().ok_or_else(|| "too few operands".into())
    }

    pub fn predicate_is_next(&self) -> bool {
        match self.operands.first() {
            Some(Operand::Name(name, 0)) => self.linker.is_predicate(self.scope(), name),
            operand => matches!(operand, Some(Operand::Not(_))),
        }
    }

    pub fn name_operand(&mut self) -> Decoded<&'a str> {
        match self.operand()? {
            Operand::Name(name, 0) => Ok(name),
            _ => Err("expected a name".into()),
        }
    }

    pub fn immediate(&mut self) -> Decoded<i64> {
        self.operand()?.integer().ok_or_else(|| "expected an integer constant".into())
    }

    pub fn resolve(&mut self, name: &'a str) -> Decoded<Symbol> {
        self.linker.resolve(self.statement.scope, name)
    }

    /// A register's value or a variable's address, as a slot and an offset to add.
    pub fn based(&mut self, name: &'a str, extra: i64) -> Decoded<(Slot, u64, Option<Space>)> {
        Ok(match self.resolve(name)? {
            Symbol::Register(slot) => {
                self.reads.push(slot);
                (slot, extra as u64, None)
            }
            Symbol::Fixed(slot) => (slot, extra as u64, None),
            Symbol::Variable { space, base, offset, .. } => {
                (base, offset.wrapping_add_signed(extra), Some(space))
            }
        })
    }

    fn read_name(&mut self, name: &'a str) -> Decoded<Slot> {
        match self.based(name, 0)? {
            (slot, 0, _) => Ok(slot),
            _ => Err(format!("the address of `{name}` can only be taken with `mov`")),
        }
    }

    fn write_name(&mut self, name: &'a str) -> Decoded<Slot> {
        if name == "_" {
            return Ok(SINK);
        }
        let Symbol::Register(slot) = self.resolve(name)? else {
            return Err(format!("`{name}` is not a register"));
        };
        self.writes.push(slot);
        Ok(slot)
    }

    pub fn read(&mut self, operand: &'a Operand<'a>, ty: Type) -> Decoded<Slot> {
        match operand {
            Operand::Name(name, 0) => self.read_name(name),
            _ => match literal_bits(operand, ty) {
                Some(bits) => Ok(self.linker.constant(bits)),
                None => Err("expected a register or a number".into()),
            },
        }
    }

    pub fn source(&mut self, ty: Type) -> Decoded<Slot> {
        let operand = self.operand()?;
        self.read(operand, ty)
    }

    pub fn optional_source(&mut self, ty: Type) -> Decoded<Option<Slot>> {
        (!self.operands.is_empty()).then(|| self.source(ty)).transpose()
    }

    pub fn sources<const N: usize>(&mut self, types: [Type; N]) -> Decoded<[Slot; N]> {
        let mut slots = [SINK; N];
        for (slot, ty) in slots.iter_mut().zip(types) {
            *slot = self.source(ty)?;
        }
        Ok(slots)
    }

    pub fn condition(&mut self) -> Decoded<Condition> {
        match self.operand()? {
            Operand::Not(name) => Ok((self.read_name(name)?, false)),
            operand => Ok((self.read(operand, Type::Pred)?, true)),
        }
    }

    pub fn target(&mut self) -> Decoded<Slot> {
        Ok(self.target_vector(1)?[0])
    }

    /// `d` or `d|p`.
    pub fn target_pair(&mut self) -> Decoded<[Slot; 2]> {
        let Some(Operand::Pair(first, second)) = self.operands.first() else {
            return Ok([self.target()?, SINK]);
        };
        self.operand()?;
        Ok([self.write_name(first)?, self.write_name(second)?])
    }

    /// The items of `{a, b}`. Braces around a single item are optional.
    fn items(&mut self, count: usize) -> Decoded<&'a [Operand<'a>]> {
        let items = match self.operand()? {
            Operand::Vector(items) => items,
            operand => std::slice::from_ref(operand),
        };
        match items.len() {
            found if found == count => Ok(items),
            found => Err(format!("expected {count} registers, found {found}")),
        }
    }

    pub fn source_vector(&mut self, count: usize, ty: Type) -> Decoded<Vec<Slot>> {
        self.items(count)?.iter().map(|item| self.read(item, ty)).collect()
    }

    pub fn target_vector(&mut self, count: usize) -> Decoded<Vec<Slot>> {
        self.items(count)?.iter().map(|item| self.write(item)).collect()
    }

    pub fn write(&mut self, operand: &'a Operand<'a>) -> Decoded<Slot> {
        match operand {
            Operand::Name(name, 0) => self.write_name(name),
            _ => Err("expected a register to write to".into()),
        }
    }

    /// `[base + offset]` in the space that the instruction names.
    pub fn pointer(&mut self, space: Option<Space>) -> Decoded<Pointer> {
        match self.pointer_with_extras(space)? {
            (pointer, []) => Ok(pointer),
            _ => Err("expected one address in the brackets".into()),
        }
    }

    /// An address, and whatever follows it inside the brackets.
    pub fn pointer_with_extras(
        &mut self,
        named: Option<Space>,
    ) -> Decoded<(Pointer, &'a [Operand<'a>])> {
        let Operand::Address(items) = self.operand()? else {
            return Err("expected an address in brackets".into());
        };
        let (address, extras) = items.split_first().ok_or("the brackets are empty")?;
        let (base, offset, declared) = match address {
            Operand::Name(name, offset) => self.based(name, *offset)?,
            _ => (self.read(address, Type::B64)?, 0, None),
        };
        let space = match (named, declared) {
            (Some(Space::Param), Some(Space::Local)) => declared,
            (Some(Space::Param), None) if !self.linker.function.is_entry => Some(Space::Local),
            (Some(named), Some(declared)) if named != declared => {
                return Err(format!("the variable is in {declared} memory, not {named} memory"));
            }
            _ => named.or(declared),
        };
        Ok((Pointer { space, base, offset }, extras))
    }

    /// An instruction with one result that is a function of its `N` operands.
    pub fn compute<const N: usize>(
        &mut self,
        types: [Type; N],
        f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Decoded<Op> {
        Ok(Op::Compute(self.target()?, formula(self.sources(types)?, f)))
    }

    /// The slot that holds the generic address of a space's address 0.
    pub fn window(&mut self, space: Space) -> Slot {
        use crate::memory::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
        self.linker.preset(match space {
            Space::Global => Preset::Value(0),
            Space::Shared => Preset::Value(SHARED_WINDOW),
            Space::Local => Preset::Value(LOCAL_WINDOW),
            Space::Param => Preset::Value(PARAM_WINDOW),
            Space::Const => Preset::ConstBank,
        })
    }
}
