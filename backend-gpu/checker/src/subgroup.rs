//! The state of the threads that run together.

use tilewright_gpu::ir::{Counter, Expr, Function, Op, Var};
use tilewright_ir::{Launch, Pos};

use crate::clock::{Access, Agent, Clock};
use crate::hazard::Checked;
use crate::value::{Mask, Value};

/// Which block of which launch is running.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub function: &'a Function,
    pub launch: &'a Launch<'a>,
    pub number: u64,
    /// How many the launch has.
    pub blocks: u64,
}

pub struct Subgroup<'a> {
    pub place: Place<'a>,
    /// The number of its first thread.
    pub first: u32,
    pub lanes: usize,
    pub clock: Clock,
    /// Of the statement that is running.
    pub pos: Option<Pos>,
    /// The unrolled loops that are running, each with its value.
    pub counters: Vec<(&'a Counter, u32)>,
    /// The variables that an asynchronous product sets, each with the latest such product.
    pub in_flight: Vec<(usize, Access)>,
    /// The elements of each variable.
    vars: Vec<Vec<Value>>,
}

impl<'a> Subgroup<'a> {
    /// Code for a range of sizes runs at the largest, which is the one that it was not made for.
    pub fn all(place: Place<'a>) -> impl Iterator<Item = Self> {
        let Function { gpu, threads, variables, .. } = *place.function;
        (0..threads).step_by(gpu.largest_subgroup as usize).enumerate().map(
            move |(number, first)| Self {
                place,
                first,
                lanes: gpu.largest_subgroup.min(threads - first) as usize,
                clock: Clock::new(number),
                pos: None,
                counters: Vec::new(),
                in_flight: Vec::new(),
                vars: vec![Vec::new(); variables],
            },
        )
    }

    pub fn all_lanes(&self) -> Mask {
        Mask::MAX >> (Mask::BITS as usize - self.lanes)
    }

    /// Refuses `what` unless the whole subgroup reaches it.
    pub fn require_all(&self, mask: Mask, what: &dyn std::fmt::Display) -> Checked {
        if mask == self.all_lanes() {
            Ok(())
        } else {
            Err(format!("only part of a subgroup reaches {what}").into())
        }
    }

    /// An access that `lane` makes or starts now, with what it knows.
    pub fn by(&self, agent: Agent, lane: usize) -> (Access, &Clock) {
        (self.clock.access(agent, self.first + lane as u32, self.pos), &self.clock)
    }

    pub fn counter(&self, counter: &Counter) -> u32 {
        let found = self.counters.iter().rev().find(|(running, _)| running.name == counter.name);
        found.expect("a verified function counts in scope").1
    }

    /// The value of a static integer, which must lie below `len`.
    pub fn subscript(&self, subscript: &Expr, len: u32) -> Checked<usize> {
        let leaf = |leaf: &Expr| {
            if let Op::Counter(counter) = leaf.op() {
                Some(self.counter(counter).into())
            } else {
                None
            }
        };
        let value = subscript.evaluate(&leaf).filter(|value| (0..len.into()).contains(value));
        Ok(value
            .ok_or_else(|| format!("a subscript lies outside the {len} registers of its array"))?
            as usize)
    }

    pub fn declare(&mut self, var: &Var, value: Value) {
        let elements = &mut self.vars[var.id];
        elements.clear();
        elements.resize(var.dimensions.iter().product::<u32>() as usize, value);
    }

    /// The register that `place` names, whether a product is setting it or not.
    pub fn register(&mut self, place: &Expr) -> Checked<&mut Value> {
        let Op::Var(var) = place.op() else {
            unreachable!("a verified function sets only variables")
        };
        let mut index = 0;
        for (subscript, &len) in place.operands().iter().zip(&*var.dimensions) {
            index = index * len as usize + self.subscript(subscript, len)?;
        }
        Ok(&mut self.vars[var.id][index])
    }

    /// The same for a thread's own use.
    pub fn own_register(&mut self, place: &Expr) -> Checked<&mut Value> {
        if let Op::Var(var) = place.op()
            && self
                .in_flight
                .iter()
                .any(|(id, product)| *id == var.id && !self.clock.knowledge.has_finished(product))
        {
            return Err(
                format!("`{}` is used while a product is still adding to it", var.name).into()
            );
        }
        self.register(place)
    }

    /// Sets `place` in the lanes of `mask`.
    pub fn assign(&mut self, place: &Expr, value: Value, mask: Mask) -> Checked {
        let (lanes, is_whole) = (self.lanes, mask == self.all_lanes());
        let register = self.own_register(place)?;
        *register = if is_whole {
            value
        } else {
            value.merge(register, mask, lanes, place.ty().width() as usize)
        };
        Ok(())
    }
}
