//! Lowers the methods of integers that count or move bits.

use tilewright_ir::MapOp::{self, Add, And, Max, Mul, Neg, Not, Or, Shl, Shr, Sub};
use tilewright_ir::{DType, Literal, ValueId};

use super::builder::Builder;
use crate::tree::Bits;

impl Builder {
    /// A method of `operands[0]` that gives a `result`.
    pub fn bits(&mut self, method: Bits, operands: &[ValueId], result: DType) -> ValueId {
        let width = self.dtype(operands[0]).bytes() as i64 * 8;
        // All the work is done on the operand's own bits, extended with zeros.
        let extended = self.cast(operands[0], DType::U64);
        let x = self.with_bits(And, extended, (u64::MAX >> (64 - width)) as i64);
        let wide = match method {
            Bits::CountOnes => self.count_ones(x),
            Bits::Ilog2 => {
                let length = self.bit_length(x);
                self.with_bits(Sub, length, 1)
            }
            Bits::LeadingZeros => {
                let operands = [self.constant(Literal::Int(width), DType::U64), self.bit_length(x)];
                self.map(Sub, &operands)
            }
            Bits::NextPowerOfTwo => {
                let positive = self.with_bits(Max, x, 1);
                let below = self.with_bits(Sub, positive, 1);
                let filled = self.fill_downwards(below);
                self.with_bits(Add, filled, 1)
            }
            Bits::RotateLeft => self.rotate(x, operands[1], [Shl, Shr], width),
            Bits::RotateRight => self.rotate(x, operands[1], [Shr, Shl], width),
            Bits::TrailingZeros => {
                let operands = [self.map(Not, &[x]), self.with_bits(Sub, x, 1)];
                let trailing = self.map(And, &operands);
                let count = self.count_ones(trailing);
                self.with_bits(MapOp::Min, count, width)
            }
        };
        self.cast(wide, result)
    }

    fn with_bits(&mut self, op: MapOp, x: ValueId, bits: i64) -> ValueId {
        let bits = self.constant(Literal::Int(bits), DType::U64);
        self.map(op, &[x, bits])
    }

    /// Sums neighbouring fields of 1, 2 and 4 bits, and then the bytes.
    fn count_ones(&mut self, mut x: ValueId) -> ValueId {
        for (field, mask) in [(1, 0x55), (2, 0x33), (4, 0x0f)] {
            let (mask, upper) = (i64::from_ne_bytes([mask; 8]), self.with_bits(Shr, x, field));
            let halves = [self.with_bits(And, x, mask), self.with_bits(And, upper, mask)];
            x = self.map(Add, &halves);
        }
        let sums = self.with_bits(Mul, x, i64::from_ne_bytes([1; 8]));
        self.with_bits(Shr, sums, 56)
    }

    /// Sets every bit below the highest that is set.
    fn fill_downwards(&mut self, x: ValueId) -> ValueId {
        [1, 2, 4, 8, 16, 32].into_iter().fold(x, |x, distance| {
            let lower = self.with_bits(Shr, x, distance);
            self.map(Or, &[x, lower])
        })
    }

    fn bit_length(&mut self, x: ValueId) -> ValueId {
        let filled = self.fill_downwards(x);
        self.count_ones(filled)
    }

    /// Shifts one way by `count`, and the other way by the rest of `width`.
    fn rotate(&mut self, x: ValueId, count: ValueId, shifts: [MapOp; 2], width: i64) -> ValueId {
        let count = self.cast(count, DType::U64);
        let counts = [count, self.map(Neg, &[count])].map(|it| self.with_bits(And, it, width - 1));
        let parts = [0, 1].map(|side| self.map(shifts[side], &[x, counts[side]]));
        self.map(Or, &parts)
    }
}
