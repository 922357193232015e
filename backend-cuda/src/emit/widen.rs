//! Wide stores of a tile that a matrix instruction left in short runs. Neighbouring lanes trade
//! runs by shuffles, which needs neither shared memory nor a barrier.

use tilewright_ir::{Op, WriteMode};

use super::expr::C;
use super::function::Emitter;
use crate::layout::{Digit, Layout, SECTOR, Threads, power_of_two_in};

/// A trade that lengthens each thread's runs.
pub struct Trade {
    /// Of the tile afterwards. A longer run has the registers that its parts had before.
    pub layout: Layout,
    pub lanes: Threads,
}

impl Trade {
    /// A statement that makes the trade in `run`. Every lane must run it.
    pub fn statement(&self, run: &C) -> String {
        format!("tw::trade<{}, {}>({run});", self.lanes.stride, self.lanes.count)
    }
}

impl Emitter<'_> {
    /// The trade after which the store `op` of a tile in `kept` is as wide as it can be, if any helps.
    pub(super) fn trade_for(&self, op: &Op, kept: &Layout) -> Option<Trade> {
        let (facts, Op::Write { access, mode: WriteMode::Store, .. }) = (self.facts, op) else {
            return None;
        };
        let (axis, widest) = facts.vector(op, u32::MAX)?;
        let mut digits = kept.of(axis).to_vec();
        let [Digit::Registers(run), Digit::Threads(lanes), Digit::Registers(above), ..] =
            digits[..]
        else {
            return None;
        };
        let run_bytes = run * facts.kernel.signature.params[access.tensor].dtype.bytes() as u32;
        let count = (widest.width / run).min(lanes.count).min(power_of_two_in(above));
        // Lanes that cover more than a sector in a row gain nothing by trading.
        let helps = lanes.is_lanes()
            && count > 1
            && run.is_power_of_two()
            && run_bytes >= 4
            && run_bytes * lanes.count <= SECTOR
            && access.index.iter().all(|&index| facts.inlining.is_positional(index));
        let trading = Threads { count, ..lanes };
        let others = Threads { stride: lanes.stride * count, count: lanes.count / count.max(1) };
        let traded = [
            Digit::Registers(run * count),
            Digit::Threads(others),
            Digit::Threads(trading),
            Digit::Registers(above / count.max(1)),
        ];
        let layout = helps.then(|| kept.with(axis, traded.into_iter().chain(digits.drain(3..))))?;
        (facts.access_layout(op, layout.clone()) == layout)
            .then_some(Trade { layout, lanes: trading })
    }
}
