//! Dots on the tensor cores.
//!
//! An operand of `mma.sync` is a grid of 8x8 matrices of 16-bit elements, or their like in other
//! types: eight positions of the operand's own axis by 16 bytes of the contracted one. Each lane
//! holds one word of each. A fragment here is `words[group of eight][16 bytes of the depth]`.

use tilewright_ir::{AxisId, DType, ValueId};
use tilewright_schedule::MatrixDot;

use super::dot::Dot;
use super::expr::C;
use super::function::Emitter;
use super::registers::{Offset, Point};
use super::shared::SharedTile;
use super::tally::Note;
use crate::layout::{Layout, Threads, power_of_two_in};

/// The fragment of one operand for one step along the contracted axis.
pub struct Fragment<'a> {
    pub name: String,
    /// The operand's own axis.
    pub own: AxisId,
    /// The groups of eight positions of it that a warp has.
    pub groups: u32,
    /// The words in each group.
    pub halves: u32,
    /// The elements in each word.
    pub per_word: u32,
    /// The variable that counts the steps.
    pub step: &'a C,
    /// The position along each axis that the instruction does not cover.
    pub batch: &'a Point,
}

impl Fragment<'_> {
    /// The first position of the contracted axis in `half` of this step.
    fn inner_start(&self, half: C) -> C {
        (self.step.clone() * self.halves + half) * (4 * self.per_word)
    }
}

impl Emitter<'_> {
    /// `in_registers` is the layout of the left operand, unless that is staged.
    pub(super) fn matrix_dot(
        &mut self,
        dot: &Dot<'_>,
        matrix: &MatrixDot,
        in_registers: Option<&Layout>,
    ) {
        let [left, right] = dot.operands;
        in_registers.iter().for_each(|layout| self.prepare(left, layout));
        let in_shared = &dot.operands[usize::from(in_registers.is_some())..];
        let tiles = self.in_shared_memory(dot, in_shared, None);

        let (header, batch) = self.each(&dot.batch_layout(matrix));
        let step = self.step_variable(dot);
        self.code
            .open(format!("{header}each({step}, {})", self.facts.size(dot.axis) / matrix.depth));
        let per_word = 4 / dot.dtype.bytes() as u32;
        let [rows, columns] = [(left, matrix.rows, 1), (right, matrix.columns, 2)].map(
            |(operand, own, per_group)| {
                let name = self.names.fresh(&format!("{}_words", self.label(operand)));
                let (groups, halves) =
                    (dot.layout.of(own).registers() / per_group, matrix.depth / (4 * per_word));
                self.code.plain(format!("u32 {name}[{groups}][{halves}];"));
                Fragment { name, own, groups, halves, per_word, step: &step, batch: &batch }
            },
        );
        match in_registers {
            Some(layout) => self.pack_registers(dot, &rows, left, layout),
            None => self.read_fragment(dot, &rows, &tiles[0], true),
        }
        self.read_fragment(dot, &columns, &tiles[tiles.len() - 1], false);

        let (i, j) = (self.counter(matrix.rows), self.counter(matrix.columns));
        [&rows, &columns].into_iter().for_each(|fragment| self.round_to_tf32(dot, fragment));
        let sums = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(row, column)| {
            let register = |axis| match axis {
                _ if axis == matrix.rows => C::atom(&i) + row,
                _ if axis == matrix.columns => C::atom(&j) * 2 + column,
                _ => batch.register(axis),
            };
            self.point(dot.layout, register).index(dot.sums, dot.layout)
        });
        let (a, b) = (&rows.name, &columns.name);
        let words =
            [format!("{a}[{i}]"), format!("{a}[{i} + 1]"), format!("{b}[{j}]")].map(C::atom);
        let call = C::call(
            format!("tw::mma_{}_k{}", dot.dtype, matrix.depth),
            sums.into_iter().chain(words),
        );
        self.code.statement(format!(
            "each_by({i}, {}, 2) each({j}, {}) {call};",
            rows.groups, columns.groups
        ));
        self.code.close();
    }

    /// Rounds the words of an `f32` fragment, of which the tensor cores would only drop bits.
    pub(super) fn round_to_tf32(&mut self, dot: &Dot<'_>, fragment: &Fragment<'_>) {
        if dot.dtype == DType::F32 {
            let Fragment { name, groups, halves, .. } = fragment;
            let (i, j) = (self.counter(fragment.own), self.local("half"));
            let word = format!("{name}[{i}][{j}]");
            self.code.statement(format!(
                "each({i}, {groups}) each({j}, {halves}) {word} = tw::round_to_tf32({word});"
            ));
        }
    }

    /// Sets each word of `fragment` from the elements that `element` gives for its group, its half
    /// and their place in the word.
    fn pack_words(&mut self, fragment: &Fragment<'_>, element: impl Fn(&mut Self, C, C, u32) -> C) {
        let Fragment { name, groups, halves, per_word, .. } = fragment;
        let (group, half) = (self.counter(fragment.own), self.local("half"));
        let elements =
            (0..*per_word).map(|place| element(self, C::atom(&group), C::atom(&half), place));
        let word = C::call("tw::word", elements.collect::<Vec<_>>());
        self.code.statement(format!(
            "each({group}, {groups}) each({half}, {halves}) {name}[{group}][{half}] = {word};"
        ));
    }

    pub(super) fn pack_registers(
        &mut self,
        dot: &Dot<'_>,
        fragment: &Fragment<'_>,
        value: ValueId,
        layout: &Layout,
    ) {
        self.pack_words(fragment, |this, group, half, place| {
            let word = fragment.step.clone() * fragment.halves + half;
            let register = |axis| match axis {
                _ if axis == fragment.own => group.clone(),
                _ if axis == dot.axis => word.clone() * fragment.per_word + place,
                _ => fragment.batch.register(axis),
            };
            let point = this.point(layout, register);
            this.masked(dot, value, &point)
        });
    }

    fn read_fragment(
        &mut self,
        dot: &Dot<'_>,
        fragment: &Fragment<'_>,
        tile: &SharedTile,
        is_left: bool,
    ) {
        let (shared, result) = (tile.layout.clone(), dot.layout.clone());
        self.tally.add(Note::Fragments(shared, result, fragment.own, dot.axis));
        let warps = dot.layout.of(fragment.own).warps();
        let own_start =
            warps.fold(C::from(0), |sum, (part, weight)| sum + self.thread_part(part) * weight);
        // Each takes the lane's part of the position, and then the constant one.
        let position = |own: &[C; 2], inner: &[C; 2], axis: AxisId| {
            let offset = |[mine, common]: [C; 2]| Offset { mine, common };
            match axis {
                _ if axis == fragment.own => {
                    offset([own_start.clone() + own[0].clone(), own[1].clone()])
                }
                _ if axis == dot.axis => offset(inner.clone()),
                _ => fragment.batch.parts(axis),
            }
        };
        let row_axis = tile.layout.row_axis();
        let is_transposed = row_axis == fragment.own && dot.dtype.is_half();
        if row_axis != dot.axis && !is_transposed {
            return self.pack_words(fragment, |this, group, half, place| {
                let (row, word) = (
                    this.thread_part(Layout::MATRIX_ROWS),
                    this.thread_part(Layout::MATRIX_COLUMNS),
                );
                let own = [row, group * 8];
                let inner = [word * fragment.per_word, fragment.inner_start(half) + place];
                tile.at(|axis| position(&own, &inner, axis))
            });
        }
        // One instruction reads up to four matrices, in the order in which `mma.sync` takes them.
        let Fragment { name, groups, halves, .. } = fragment;
        let together = power_of_two_in(*groups).min(4 / halves);
        let (group_stride, half_stride) = if is_left { (1, together) } else { (*halves, 1) };
        let first = self.counter(fragment.own);
        let mut lanes = |stride, count| self.thread_part(Threads { stride, count });
        let (row, half) = (lanes(1, 8), lanes(8 * half_stride, *halves));
        let (own, inner) = (lanes(8 * group_stride, together) * 8, half * (4 * fragment.per_word));
        let (own, inner) = if is_transposed { (own, inner + row) } else { (own + row, inner) };
        let (own, inner) = ([own, C::atom(&first) * 8], [inner, fragment.inner_start(0.into())]);
        let across = if is_transposed { dot.axis } else { fragment.own };
        let address = self.matrix_row(tile, across, |axis| position(&own, &inner, axis));
        let words = (0..together * halves).map(|matrix| {
            let group = C::atom(&first) + matrix / group_stride % together;
            C::atom(format!("{name}[{group}][{}]", matrix / half_stride % halves))
        });
        let call = C::call(
            format!("tw::load_matrices<{is_transposed}>"),
            [address.prefix("&")].into_iter().chain(words),
        );
        self.code.statement(format!("each_by({first}, {groups}, {together}) {call};"));
    }
}
