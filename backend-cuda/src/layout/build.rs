//! The layouts that anchor a kernel: one for memory accesses, and one for each kind of dot.

use std::cmp::Reverse;

use tilewright_ir::{AxisId, WARP};
use tilewright_schedule::{MatrixDot, WarpgroupDot};

use super::{Digit, Digits, Layout, Threads, power_of_two_in};

/// A warp's accesses are served 8 lanes at a time when each lane moves 16 bytes.
const QUARTER_WARP: u32 = 8;

/// Shares a block's threads among the axes of one tile.
pub struct Builder {
    shares: Vec<Share>,
    threads: u32,
    /// The lanes that the first axis gets at most, if the others can take the rest.
    row_lanes: u32,
}

/// What one axis has been given.
struct Share {
    axis: AxisId,
    size: u32,
    run: u32,
    lanes: u32,
    warps: u32,
}

impl Share {
    /// The runs that each thread holds, so far.
    fn left(&self) -> u32 {
        self.size.div_ceil(self.run * self.lanes * self.warps)
    }
}

/// Hands out the parts of a thread's number, from the least significant.
struct Strides {
    lane: u32,
    warp: u32,
}

impl Strides {
    const FIRST: Self = Self { lane: 1, warp: WARP };

    fn take(stride: &mut u32, count: u32) -> Digit {
        let threads = Threads { stride: *stride, count };
        *stride *= count;
        Digit::Threads(threads)
    }
}

impl Builder {
    /// For a block of `threads`, and `axes` with their sizes and any warps that a step gave them.
    /// Neighbouring lanes go along the first axis.
    pub fn new(threads: u32, axes: impl IntoIterator<Item = (AxisId, u32, u32)>) -> Self {
        let share = |(axis, size, warps)| Share { axis, size, run: 1, lanes: 1, warps };
        Self { shares: axes.into_iter().map(share).collect(), threads, row_lanes: WARP }
    }

    /// Lanes that move 16 bytes each share only a cache line of a row. A thread then has fewer
    /// rows, and each row costs an address.
    pub fn by_lines(self) -> Self {
        Self { row_lanes: QUARTER_WARP, ..self }
    }

    fn free_lanes(&self) -> u32 {
        WARP / self.shares.iter().map(|share| share.lanes).product::<u32>()
    }

    fn free_warps(&self) -> u32 {
        self.threads / WARP / self.shares.iter().map(|share| share.warps).product::<u32>()
    }

    fn finish(self) -> Layout {
        let mut strides = Strides::FIRST;
        let digits = |share: &Share| {
            let digits = [
                Digit::Registers(share.run),
                Strides::take(&mut strides.lane, share.lanes),
                Strides::take(&mut strides.warp, share.warps),
                Digit::Registers(share.left()),
            ];
            (share.axis, Digits::from_iter(digits))
        };
        self.shares.iter().map(digits).collect()
    }

    /// For reading or writing memory: each thread holds runs of `run` along the first axis, and
    /// neighbouring lanes hold neighbouring runs. Warps avoid the axes that are `folded`, because
    /// combining across warps takes shared memory and a barrier.
    pub fn coalesced(mut self, run: u32, folded: impl Fn(AxisId) -> bool) -> Layout {
        self.shares.iter_mut().take(1).for_each(|first| first.run = run);
        for place in 0..self.shares.len() {
            let (free, left) = (self.free_lanes(), self.shares[place].left());
            let later = self.shares[place + 1..].iter().map(Share::left);
            let later = later.fold(1, u32::saturating_mul);
            let is_capped = place == 0 && later.saturating_mul(self.row_lanes) >= self.threads;
            let exact = power_of_two_in(left).min(if is_capped { self.row_lanes } else { free });
            let wastes_nothing =
                (exact >= QUARTER_WARP || place > 0) && later.saturating_mul(exact) >= free;
            self.shares[place].lanes =
                if wastes_nothing { exact } else { left.next_power_of_two().min(free) };
        }
        let mut places: Vec<usize> = (0..self.shares.len()).rev().collect();
        places.sort_by_key(|&place| {
            let share = &self.shares[place];
            folded(share.axis).then_some(Reverse(share.size))
        });
        // First the warps that divide an axis, then those that leave some of them idle.
        for must_divide in [true, false] {
            for factor in prime_factors(self.free_warps()) {
                let suits = |&&place: &&usize| {
                    let left = self.shares[place].left();
                    if must_divide { left.is_multiple_of(factor) } else { left > 1 }
                };
                if let Some(&place) = places.iter().find(suits) {
                    self.shares[place].warps *= factor;
                }
            }
        }
        self.finish()
    }

    /// For the result of a dot that threads compute alone: each gets a piece that is as square as
    /// can be, or as `piece` says, in runs of up to `run` positions.
    pub fn register_tiled(
        mut self,
        piece: impl Fn(AxisId) -> Option<u32>,
        run: impl Fn(AxisId) -> u32,
    ) -> Layout {
        let fixed = |share: &Share| piece(share.axis).map(|count| share.size / count);
        let mut counts: Vec<u32> =
            self.shares.iter().map(|share| fixed(share).unwrap_or(share.warps)).collect();
        for factor in prime_factors(self.threads / counts.iter().product::<u32>()) {
            let open = (0..counts.len()).filter(|&place| fixed(&self.shares[place]).is_none());
            let left = |place: usize| self.shares[place].size.div_ceil(counts[place]);
            let best = open.max_by_key(|&place| (left(place).is_multiple_of(factor), left(place)));
            if let Some(place) = best.filter(|&place| left(place) > 1) {
                counts[place] *= factor;
            }
        }
        for most in [QUARTER_WARP, WARP] {
            for (place, count) in counts.iter().enumerate() {
                let (free, share) = (self.free_lanes(), &mut self.shares[place]);
                let wanted = power_of_two_in(count / share.warps);
                share.lanes = wanted.min(most).min(share.lanes * free);
            }
        }
        for (share, count) in self.shares.iter_mut().zip(counts) {
            share.warps = count / share.lanes;
            share.run = power_of_two_in(share.left()).min(run(share.axis));
        }
        self.finish()
    }

    /// For the result of `mma.sync`, where a lane holds two neighbouring columns of every eighth
    /// row. With `whole_rows`, warps split the rows if they can: a row is then reduced with two
    /// shuffles, and becomes the left operand of another dot where it lies.
    pub fn matrix(mut self, dot: &MatrixDot, whole_rows: bool) -> Layout {
        let piece = |axis| dot.pieces().iter().find(|(of, _)| *of == axis).map_or(1, |it| it.1);
        for factor in prime_factors(self.free_warps()) {
            let divides =
                |it: &&mut Share| it.size.is_multiple_of(piece(it.axis) * it.warps * factor);
            let best = self.shares.iter_mut().filter(divides).max_by_key(|share| {
                let is_rows = share.axis == dot.rows;
                (piece(share.axis) == 1, whole_rows && is_rows, share.size / share.warps, is_rows)
            });
            best.into_iter().for_each(|share| share.warps *= factor);
        }
        self.shares.sort_by_key(|share| share.axis == dot.columns);
        let mut strides = Strides::FIRST;
        let digits = |share: &Share| {
            let (within, covered) = match share.axis {
                axis if axis == dot.rows => (vec![Digit::Threads(Layout::MATRIX_ROWS)], 8),
                axis if axis == dot.columns => (Layout::matrix_words(2).to_vec(), 8),
                _ => (Vec::new(), 1),
            };
            let registers = Digit::Registers(share.size / share.warps / covered);
            let above = [registers, Strides::take(&mut strides.warp, share.warps)];
            (share.axis, within.into_iter().chain(above).collect())
        };
        self.shares.iter().map(digits).collect()
    }
}

impl Layout {
    /// For the result of `wgmma`. It is that of `mma.sync`, but warps take turns at 16 rows.
    pub fn of_warpgroups(
        dot: &WarpgroupDot,
        sizes: impl IntoIterator<Item = (AxisId, u32)>,
    ) -> Self {
        let mut warp = WARP;
        let along_rows = Strides::take(&mut warp, dot.row_warps);
        let along_columns = Strides::take(&mut warp, dot.column_groups);
        let digits = |(axis, size): (AxisId, u32)| {
            let digits = if axis == dot.matrix.rows {
                let turns = Digit::Registers(size / (16 * dot.row_warps));
                vec![Digit::Threads(Self::MATRIX_ROWS), Digit::Registers(2), along_rows, turns]
            } else if axis == dot.matrix.columns {
                let eights = Digit::Registers(dot.columns / 8);
                [Self::matrix_words(2), [eights, along_columns]].concat()
            } else {
                vec![Digit::Registers(size)]
            };
            (axis, digits.into_iter().collect())
        };
        sizes.into_iter().map(digits).collect()
    }

    /// The lanes that hold the eight rows of a piece of a matrix instruction's operand or result.
    pub const MATRIX_ROWS: Threads = Threads { stride: 4, count: 8 };
    /// The lanes that share each such row.
    pub const MATRIX_COLUMNS: Threads = Threads { stride: 1, count: 4 };

    /// The digits along such a row, where each lane holds `per_lane` neighbours.
    pub fn matrix_words(per_lane: u32) -> [Digit; 2] {
        [Digit::Registers(per_lane), Digit::Threads(Self::MATRIX_COLUMNS)]
    }
}

/// Largest first, since those are the hardest to place.
fn prime_factors(mut count: u32) -> Vec<u32> {
    let mut factors = Vec::new();
    while let Some(factor) = (2..=count).find(|&factor| count.is_multiple_of(factor)) {
        factors.insert(0, factor);
        count /= factor;
    }
    factors
}
