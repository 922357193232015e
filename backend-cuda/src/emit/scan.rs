//! Running sums, one digit of the axis at a time.
//!
//! The digits below the current one make groups, whose elements already hold their sums within the
//! group. Each digit adds to an element the totals of the groups before its own, and merges the
//! groups. Padding comes after every element, so it reaches none.

use tilewright_ir::{AxisId, ValueId};

use super::expr::C;
use super::function::Emitter;
use super::reduce::{Partials, Slots};
use super::registers::Point;
use super::scalar::{c_type, float, zero};
use crate::layout::{Digit, Threads};

impl Emitter<'_> {
    pub(super) fn scan(&mut self, axis: AxisId, value: ValueId, result: ValueId) {
        let (dtype, layout) = (self.facts.kernel.ty(result).dtype, self.placement.of(result));
        self.prepare(value, &layout);
        let (ty, label) = (c_type(dtype), self.label(result));
        let element = |this: &Self, point: &Point| this.element(value, point);
        let sums = self.define(ty, &label, &layout, element);
        let digits = layout.of(axis).to_vec();
        if digits.is_empty() {
            return self.hold(result, layout, sums);
        }
        // A group's total lies in its first register.
        let totals = self.define(ty, &format!("{label}_totals"), &layout, element);
        // Adding -0.0 changes nothing, so the compiler drops it.
        let nothing = if dtype.is_float() { float(-0.0, dtype) } else { zero(dtype).cast(ty) };
        let (before, member, group) = (self.local("before"), self.local("i"), self.local("j"));
        let mut group_registers = 1;
        for (place, &digit) in digits.iter().enumerate() {
            let merged = layout.with(axis, digits[place + 1..].iter().copied());
            let (header, outer) = self.each(&merged);
            let mut at = |name: &str, register: C| {
                let register = |of| if of == axis { register.clone() } else { outer.register(of) };
                self.point(&layout, register).index(name, &layout)
            };
            let first = match digit {
                Digit::Registers(count) => {
                    (outer.register(axis) * count + &*group) * group_registers
                }
                Digit::Threads(_) => outer.register(axis) * group_registers,
            };
            let (total, sum) = (at(&totals, first.clone()), at(&sums, first + &*member));
            let add =
                format!("each({member}, {group_registers}) {sum} = tw::Sum::of({before}, {sum});");
            let statement = match digit {
                Digit::Registers(count) => {
                    group_registers *= count;
                    let merged_total = at(&totals, outer.register(axis) * group_registers);
                    format!(
                        "{ty} {before} = {nothing}; each({group}, {count}) {{ {add} {before} = \
                         tw::Sum::of({before}, {total}); }} {merged_total} = {before};"
                    )
                }
                Digit::Threads(part @ Threads { stride, count }) if part.is_lanes() => format!(
                    "const {ty} {before} = tw::scan_lanes<{stride}, {count}>({total}, {nothing}); {add}"
                ),
                Digit::Threads(warps) => {
                    let bytes = dtype.bytes() as u32;
                    let partials = Partials { name: &totals, c_type: ty, bytes, layout: &merged };
                    let Slots { first, stride } = self.share(&partials, &total, axis, warps);
                    let (count, mine) = (warps.count, self.thread_part(warps));
                    format!(
                        "const {ty} {before} = tw::scan_warps<{stride}, {count}>({total}, {nothing}, \
                         &{first}, {mine}); {add}"
                    )
                }
            };
            self.code.statement(format!("{header}{{ {statement} }}"));
        }
        self.hold(result, layout, sums);
    }
}
