//! The `i64` bounds of a sequential loop, whose written range may lie beyond `i64`.
//!
//! A loop is first lowered over its own positions, which suits the analyses best. If the proofs
//! cannot show that those fit, the variant is lowered again, and that loop counts from 0.

use tilewright_ir::limits::MAX_NESTING;
use tilewright_ir::prove::WrittenRange;
use tilewright_ir::{DType, Diagnostic, Literal, MapOp, NodeId, Op, ValueId};

use super::Lowered;
use super::builder::Builder;

/// What a loop of the IR covers.
pub(super) struct Bounds {
    pub lo: ValueId,
    pub hi: ValueId,
    pub is_counted: bool,
    /// What they must equal, unless it counts.
    written: WrittenRange,
    /// A loop over tiles has none: the positions of an axis are `i64`.
    number: Option<usize>,
}

impl Builder {
    pub fn loop_bounds(&mut self, mut written: WrittenRange, is_tiled: bool) -> Lowered<Bounds> {
        let number = (!is_tiled).then_some(self.counted.met);
        self.counted.met += 1;
        if number.is_some_and(|number| self.counted.chosen.contains(&number)) {
            let (lo, hi) = (self.number(0, DType::I64), self.count(written));
            return Ok(Bounds { lo, hi, is_counted: true, written, number });
        }
        if is_tiled && self.integer(written.hi).is_some_and(|end| end > i64::MAX.into()) {
            let message = "these tiles end past `i64::MAX`, and the positions of an axis are `i64`";
            return Err(Diagnostic::new(self.pos, message).help("cover `0..hi - lo`"));
        }
        // A `usize` past `i64::MAX` would turn negative, and start a loop that Rust skips.
        let mut steps = MAX_NESTING;
        if self.dtype(written.lo) == DType::U64 && self.may_be_huge(written.lo, &mut steps) {
            let most = self.constant(Literal::Int(i64::MAX), DType::U64);
            written.lo = self.map(MapOp::Min, &[written.lo, most]);
        }
        let (lo, mut hi) = (self.cast(written.lo, DType::I64), self.cast(written.hi, DType::I64));
        if written.is_inclusive {
            let one = self.number(1, DType::I64);
            hi = self.map(MapOp::Add, &[hi, one]);
        }
        Ok(Bounds { lo, hi, is_counted: false, written, number })
    }

    /// Has the proofs compare the bounds of the loop `node` with its written range.
    pub fn claim_range(&mut self, node: NodeId, bounds: &Bounds) {
        if !bounds.is_counted {
            self.claims.ranges.insert(node, bounds.written);
            self.counted.candidates.extend(bounds.number.map(|number| (node, number)));
        }
    }

    /// The length of `range`. One that no launch could finish turns negative.
    fn count(&mut self, range: WrittenRange) -> ValueId {
        let order = if range.is_inclusive { MapOp::Le } else { MapOp::Lt };
        let runs = self.map(order, &[range.lo, range.hi]);
        let (lo, hi) = (self.cast(range.lo, DType::I64), self.cast(range.hi, DType::I64));
        let difference = self.map(MapOp::Sub, &[hi, lo]);
        let extra = self.number(range.is_inclusive.into(), DType::I64);
        let (count, zero) =
            (self.map(MapOp::Add, &[difference, extra]), self.number(0, DType::I64));
        self.map(MapOp::Select, &[runs, count, zero])
    }

    /// The value that `range` gives after `count` others. The clamp changes nothing, but tells the
    /// proofs where it lies.
    pub fn nth(&mut self, range: WrittenRange, count: ValueId) -> ValueId {
        let dtype = self.dtype(range.lo);
        let (count, excess) =
            (self.cast(count, dtype), self.number((!range.is_inclusive).into(), dtype));
        let (value, last) =
            (self.map(MapOp::Add, &[range.lo, count]), self.map(MapOp::Sub, &[range.hi, excess]));
        let raised = self.map(MapOp::Max, &[value, range.lo]);
        self.map(MapOp::Min, &[raised, last])
    }

    /// Whether the `usize` `value` has more in it than lengths and positions, as far as a search
    /// of `steps` values can tell.
    fn may_be_huge(&self, value: ValueId, steps: &mut usize) -> bool {
        use MapOp::{Add, Cast, Div, Max, Min, Mul, Rem, Sub};
        if *steps == 0 {
            return true;
        }
        *steps -= 1;
        let node = self.kernel.values[value].node;
        match self.kernel.op_of(value) {
            Some(Op::Const(Literal::Int(bits))) => *bits < 0,
            Some(Op::Extent(_)) => false,
            Some(Op::Map(Cast, from)) => {
                let is_small = matches!(self.dtype(from[0]), DType::U8 | DType::U32 | DType::Bool);
                !is_small && !self.is_copy(value)
            }
            Some(Op::Map(Sub, operands))
                if node.is_some_and(|it| self.claims.differences.contains(&it)) =>
            {
                self.may_be_huge(operands[0], steps)
            }
            // The proofs have no bound for a product of two unknowns.
            Some(Op::Map(Mul, factors)) if factors.iter().all(|&it| self.integer(it).is_none()) => {
                true
            }
            Some(Op::Map(Add | Mul, operands))
                if operands.iter().any(|&it| self.integer(it) >= Some(1 << 24)) =>
            {
                true
            }
            Some(Op::Map(Min, operands)) => operands.iter().all(|&it| self.may_be_huge(it, steps)),
            Some(Op::Map(Add | Mul | Div | Rem | Max, operands)) => {
                operands.iter().any(|&it| self.may_be_huge(it, steps))
            }
            _ => true,
        }
    }
}
