//! Lays out a module's `.global` and `.const` variables, and works out their initial bytes.

use crate::error::ParseError;
use crate::memory::CODE_WINDOW;
use crate::number::Format;
use crate::ptx::ast::{Operand, Source, Variable};
use crate::types::{Space, Type};

const CONST_BANK_BYTES: u64 = 64 * 1024;

#[derive(Default)]
pub(crate) struct Data {
    pub variables: Vec<Datum>,
    pub const_bytes: u64,
}

pub(crate) struct Datum {
    pub name: String,
    pub bytes: u64,
    /// Where a constant is in the bank. A global has an allocation of its own.
    pub const_offset: Option<u64>,
    /// The first bytes. The rest are zero.
    pub initial: Vec<u8>,
    /// Offsets of 64-bit values, and the variable whose generic address is added to each.
    pub relocations: Vec<(usize, usize)>,
}

impl Data {
    pub fn lay_out(source: &Source) -> Result<Data, ParseError> {
        let stored = |variable: &&Variable| variable.space != Some(Space::Shared);
        let variables = source.variables.iter().filter(stored).filter(|v| !v.is_extern);
        let mut data = Data::default();
        for variable in variables.clone() {
            let mut const_offset = None;
            if variable.space == Some(Space::Const) {
                let offset = data.const_bytes.next_multiple_of(variable.align);
                (const_offset, data.const_bytes) = (Some(offset), offset + variable.bytes);
            }
            if data.const_bytes > CONST_BANK_BYTES {
                return Err(ParseError::new(variable.line, "constants take more than 64 KiB"));
            }
            let (name, bytes) = (variable.name.into(), variable.bytes);
            let (initial, relocations) = Default::default();
            data.variables.push(Datum { name, bytes, const_offset, initial, relocations });
        }
        for (index, variable) in variables.enumerate() {
            for item in &variable.initializer {
                let (value, target) =
                    data.initial_value(source, variable, item).ok_or_else(|| {
                        let message = format!("`{}` has an invalid initial value", variable.name);
                        ParseError::new(variable.line, message)
                    })?;
                let datum = &mut data.variables[index];
                datum.relocations.extend(target.map(|target| (datum.initial.len(), target)));
                datum.initial.extend(&value.to_le_bytes()[..variable.ty.bytes()]);
            }
        }
        Ok(data)
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|datum| datum.name == name)
    }

    fn initial_value(
        &self,
        source: &Source,
        variable: &Variable,
        item: &Operand,
    ) -> Option<(u64, Option<usize>)> {
        let (Operand::Name(name, offset) | Operand::Generic(name, offset)) = *item else {
            return Some((literal_bits(item, variable.ty)?, None));
        };
        if variable.ty.bytes() != 8 {
            return None;
        }
        if let Some(id) = source.functions.iter().position(|function| function.name == name) {
            return Some((CODE_WINDOW + id as u64, None));
        }
        let target = self.find(name)?;
        Some(match (self.variables[target].const_offset, item) {
            (Some(start), Operand::Name(..)) => (start.wrapping_add_signed(offset), None),
            _ => (offset as u64, Some(target)),
        })
    }
}

/// The bits of a literal that is used as a value of type `ty`.
pub(super) fn literal_bits(operand: &Operand, ty: Type) -> Option<u64> {
    Some(match (operand, ty) {
        (Operand::F32(value), Type::F64) => f64::from(*value).to_bits(),
        (Operand::F32(value), _) => value.to_bits().into(),
        (Operand::F64(value), Type::Float(format)) if format != Format::F64 => {
            format.nearest(*value)
        }
        (Operand::F64(value), _) => value.to_bits(),
        (_, Type::Pred) => (operand.integer()? != 0).into(),
        (_, Type::Float(format @ (Format::F32 | Format::F64))) => {
            format.nearest(operand.integer()? as f64)
        }
        _ => operand.integer()? as u64,
    })
}
