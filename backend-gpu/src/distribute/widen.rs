//! Wide stores of a tile that a matrix instruction left in short runs. Neighbouring lanes transpose
//! their runs by shuffles, which needs neither shared memory nor a barrier.

use tilewright_ir::{DType, MapOp, Op, WriteMode};

use super::builder::Builder;
use crate::ir::{Counter, Expr, Type};
use crate::layout::{Digit, Layout, SECTOR, Threads, power_of_two_in};

/// A transposition that lengthens each thread's runs.
pub struct Widening {
    /// Of the tile afterwards. A longer run has the registers that its parts had before.
    pub layout: Layout,
    pub lanes: Threads,
}

impl Builder<'_> {
    /// The widening after which the store `op` of a tile in `kept` is as wide as it can be, if any helps.
    pub fn widening_for(&self, op: &Op, kept: &Layout) -> Option<Widening> {
        let (cx, Op::Write { access, mode: WriteMode::Store, .. }) = (self.cx, op) else {
            return None;
        };
        let (axis, widest) = cx.vector(op, u32::MAX)?;
        let mut digits = kept.of(axis).to_vec();
        let [Digit::Registers(run), Digit::Threads(lanes), Digit::Registers(above), ..] =
            digits[..]
        else {
            return None;
        };
        let run_bytes = run * cx.kernel.signature.params[access.tensor].dtype.bytes() as u32;
        let count = (widest.width / run).min(lanes.count).min(power_of_two_in(above));
        // Lanes that cover more than a sector in a row gain nothing.
        let helps = lanes.is_lanes(cx.gpu.subgroup)
            && count > 1
            && run.is_power_of_two()
            && run_bytes >= 4
            && run_bytes * lanes.count <= SECTOR
            && access.index.iter().all(|&index| cx.inlining.is_positional(index));
        let partners = Threads { count, ..lanes };
        let others = Threads { stride: lanes.stride * count, count: lanes.count / count.max(1) };
        let transposed = [
            Digit::Registers(run * count),
            Digit::Threads(others),
            Digit::Threads(partners),
            Digit::Registers(above / count.max(1)),
        ];
        let layout =
            helps.then(|| kept.with(axis, transposed.into_iter().chain(digits.drain(3..))))?;
        (cx.access_layout(op, layout.clone()) == layout)
            .then_some(Widening { layout, lanes: partners })
    }

    /// Each of `lanes` has that many parts in `run`. The n-th of them ends with everyone's n-th part.
    pub fn transpose_among(&mut self, lanes: Threads, run: &Expr) -> Expr {
        let (count, word) = (run.ty().bytes() / 4, Counter::new("word", run.ty().bytes() / 4));
        let packed = self.constant("run", run.bitcast(Type::run(DType::U32, count)));
        let words = self.declare("words", DType::U32, &[count], false);
        let at = |place: Expr| Expr::element(&words, [place]);
        self.each(std::slice::from_ref(&word), |this| {
            this.assign(&at((&word).into()), packed.extract(&word))
        });
        for bit in (0..lanes.count.ilog2()).map(|power| 1 << power) {
            let (apart, flipped) = (count / lanes.count * bit, lanes.stride * bit);
            let is_upper = self
                .constant("is_upper", Expr::thread().with(MapOp::And, flipped).with(MapOp::Ne, 0));
            let pair = Counter::new("pair", count / 2);
            let first = Expr::from(&pair) / apart * (2 * apart) + Expr::from(&pair) % apart;
            let (low, high) = (at(first.clone()), at(first + apart));
            self.each(&[pair], |this| {
                let theirs =
                    this.constant("theirs", is_upper.select(&low, &high).shuffle(&flipped.into()));
                this.assign(&low, is_upper.select(&theirs, &low));
                this.assign(&high, is_upper.select(&high, &theirs));
            });
        }
        at((&word).into()).vector(&word).bitcast(run.ty())
    }
}
