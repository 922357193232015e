//! Running sums, one digit of the axis at a time.
//!
//! The digits below the current one make groups, whose elements already hold their sums within the
//! group. Each digit adds to an element the totals of the groups before its own, and merges the
//! groups. Padding comes after every element, so it reaches none.

use tilewright_ir::{AxisId, MapOp, ValueId};

use super::arithmetic::{add, nothing};
use super::builder::Builder;
use super::point::{Array, Point};
use super::reduce::{Slots, butterfly};
use crate::ir::{Counter, Expr};
use crate::layout::{Digit, Threads};

impl Builder<'_> {
    pub fn scan(&mut self, axis: AxisId, value: ValueId, result: ValueId) {
        let (dtype, layout, label) =
            (self.cx.type_of(result), self.layouts.of(result), self.cx.label(result));
        self.prepare(value, &layout);
        let element = |this: &Self, point: &Point| this.element(value, point).cast(dtype);
        let sums = self.define(&label, &layout, element);
        // A group's total lies in its first register.
        let totals = self.define(&format!("{label}_totals"), &layout, element);
        let (digits, mut members) = (layout.of(axis).to_vec(), 1);
        for (place, &digit) in digits.iter().enumerate() {
            let merged = layout.with(axis, digits[place + 1..].iter().copied());
            let group =
                Counter::new("group", if let Digit::Registers(count) = digit { count } else { 1 });
            let member = Counter::new("i", members);
            let at = |array: &Array, outer: &Point, group_place: Expr, member: Expr| {
                let register = (outer.register(axis) * group.end + group_place) * members + member;
                array.in_registers(
                    |of| if of == axis { register.clone() } else { outer.register(of) },
                )
            };
            let total = |outer: &Point| at(&totals, outer, (&group).into(), 0.into());
            let slots = match digit {
                Digit::Threads(part) if !part.is_lanes(self.cx.gpu.subgroup) => {
                    Some(self.share(&label, &merged, axis, part, |outer| vec![total(outer)]))
                }
                _ => None,
            };
            self.each_element(&merged, |this, outer| {
                let (before, sum) = (
                    this.variable("before", nothing(dtype)),
                    at(&sums, outer, (&group).into(), (&member).into()),
                );
                let add_before = |this: &mut Self| {
                    this.each(std::slice::from_ref(&member), |this| {
                        this.assign(&sum, add(&before, &sum))
                    })
                };
                match (digit, &slots) {
                    (Digit::Registers(_), _) => {
                        this.each(std::slice::from_ref(&group), |this| {
                            add_before(this);
                            this.assign(&before, add(&before, &total(outer)));
                        });
                        return this
                            .assign(&at(&totals, outer, 0.into(), 0.into()), before.clone());
                    }
                    (Digit::Threads(lanes), None) => this.scan_lanes(lanes, &total(outer), &before),
                    (Digit::Threads(part), Some(slots)) => {
                        this.scan_subgroups(part, (slots, outer), &total(outer), &before)
                    }
                }
                add_before(this);
            });
            members *= group.end;
        }
        self.hold(result, sums);
    }

    /// Adds to `before` the `total`s of the earlier of `lanes`, and leaves their whole sum in `total`.
    fn scan_lanes(&mut self, lanes: Threads, total: &Expr, before: &Expr) {
        let (round, flipped) = butterfly(lanes);
        self.each(&[round], |this| {
            let other = this.constant("other", total.shuffle(&flipped));
            this.assign(total, add(total, &other));
            let is_later = Expr::thread().with(MapOp::And, flipped).with(MapOp::Ne, 0);
            this.assign(before, is_later.select(&add(before, &other), before));
        });
    }

    /// The same across `subgroups`, from what they left in shared memory for one element.
    fn scan_subgroups(
        &mut self,
        subgroups: Threads,
        (slots, point): (&Slots, &Point),
        total: &Expr,
        before: &Expr,
    ) {
        let other = Counter::new("subgroup", subgroups.count);
        self.assign(total, before.clone());
        self.each(std::slice::from_ref(&other), |this| {
            this.assign(before, this.thread_part(subgroups).equals(&other).select(total, before));
            slots
                .of((&other).into(), point)
                .for_each(|address| this.assign(total, add(total, &address.load(1))));
        });
    }
}
