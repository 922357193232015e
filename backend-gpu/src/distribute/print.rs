//! `println!`, as a record in the log that [`PrintFormats`](crate::PrintFormats) reads.

use tilewright_ir::{DType, MapOp, PrintPiece, ValueId};

use super::builder::Builder;
use crate::ir::{AtomicOp, Expr, Instruction, Parameter};
use crate::print_log::{HEADER_WORDS, Piece};

fn word(value: u64) -> Expr {
    Expr::int(value as i64, DType::U64)
}

impl Builder<'_> {
    pub fn print(&mut self, pieces: &[PrintPiece]) {
        let kernel = self.cx.kernel;
        let value_of = |piece: &PrintPiece| {
            if let PrintPiece::Value { value, .. } = piece { Some(*value) } else { None }
        };
        let describe = |piece: &PrintPiece| {
            let types = value_of(piece).map(|value| kernel.ty(value));
            let tile = types.map(|ty| {
                (ty.dtype, ty.axes.iter().map(|&axis| kernel.size(axis) as usize).collect())
            });
            Piece { piece: piece.clone(), tile }
        };
        self.function.prints.lines.push(pieces.iter().map(describe).collect());
        let (line, values) = (
            self.function.prints.lines.len() as u64,
            Vec::from_iter(pieces.iter().filter_map(value_of)),
        );
        values.iter().for_each(|&value| self.prepare(value, &self.layouts.of(value)));
        let words_of = |&value: &ValueId| {
            kernel.ty(value).axes.len() as u64 + kernel.elements(&kernel.ty(value).axes)
        };
        let (log, words) = (
            self.parameter(Parameter::PrintLog),
            word(1 + values.iter().map(words_of).sum::<u64>()),
        );

        // One thread reserves the record, and tells the others where its values go: 0 if the log is full.
        let found =
            self.begin_exchange(vec![("record_at".to_owned(), DType::U64, 1)], true).remove(0);
        self.when([self.is_first_thread()], |this| {
            let at = Expr::from(&this.declare("reserved", DType::U64, &[], false));
            this.run_into(
                vec![at.clone()],
                Instruction::Atomic(AtomicOp::Add),
                [log.clone(), words.clone()],
            );
            let fits = this.constant("fits", (&at + words).with(MapOp::Le, log.offset(1).load(1)));
            let start = at + HEADER_WORDS as u32;
            this.when([fits.clone()], |this| this.store(log.offset(&start), word(line)));
            this.store(found.clone(), fits.select(&(start + 1), &word(0)));
        });
        self.barrier();
        let mut at = self.constant("record", found.load(1));
        self.when([at.with(MapOp::Ne, 0)], |this| {
            for value in values {
                this.record(value, &log.offset(&at));
                at = &at + word(words_of(&value));
            }
        });
    }

    /// Writes the lengths and the elements of `value` from the address `start` on.
    fn record(&mut self, value: ValueId, start: &Expr) {
        let (ty, layout) = (self.cx.kernel.ty(value), self.layouts.of(value));
        for (&axis, place) in ty.axes.iter().zip(0..) {
            let len = self.covered(axis).len.cast(DType::U64);
            self.when([self.is_first_thread()], |this| this.store(start.offset(place), len));
        }
        self.each_element(&layout, |this, point| {
            let mine = [this.is_first_copy(layout.threads()), this.is_within_edges(point)].concat();
            let index = ty
                .axes
                .iter()
                .fold(Expr::from(0), |sum, &axis| sum * this.cx.size(axis) + point.offset(axis));
            let bits = this.element(value, point).cast(ty.dtype).bitcast(DType::U64);
            this.when(mine, |this| this.store(start.offset(index + ty.axes.len() as u32), bits));
        });
    }
}
