//! The value of an expression in some lanes of a subgroup.

use tilewright_cpu::scalar::raw;
use tilewright_gpu::ir::{Builtin, Expr, Op, Type};
use tilewright_ir::{DType, MapOp};

use crate::clock::Agent;
use crate::hazard::Checked;
use crate::memory::{Memory, Space};
use crate::subgroup::Subgroup;
use crate::value::{Mask, Value, lanes_of, signed};

impl<'a> Subgroup<'a> {
    /// In the lanes outside `mask` it is anything, and reads no memory.
    pub fn evaluate(
        &mut self,
        expr: &'a Expr,
        mask: Mask,
        memory: &mut Memory<'_>,
    ) -> Checked<Value> {
        let (lanes, ty, operands) = (self.lanes, expr.ty(), expr.operands());
        let width = ty.width() as usize;
        let mut operand =
            |this: &mut Self, place: usize, mask| this.evaluate(&operands[place], mask, memory);
        Ok(match expr.op() {
            _ if mask == 0 => Value::Uniform(0),
            Op::Const(literal) => Value::Uniform(raw::literal(*literal, ty.dtype)),
            &Op::Parameter(parameter) => {
                let bits = self
                    .place
                    .function
                    .argument(parameter, self.place.launch)
                    .unwrap_or(memory.tensors.log());
                Value::Uniform(if ty.is_pointer() {
                    bits
                } else {
                    bits & u64::MAX >> (64 - 8 * ty.bytes())
                })
            }
            Op::Builtin(builtin) => self.builtin(*builtin, mask),
            Op::Counter(counter) => Value::Uniform(self.counter(counter).into()),
            Op::Var(_) => self.own_register(expr)?.clone(),
            &Op::Map(op @ (MapOp::Select | MapOp::And | MapOp::Or), _)
                if operands[0].dtype() == DType::Bool =>
            {
                let holds = operand(self, 0, mask)?.holds_in(mask);
                let (then, otherwise) = match op {
                    MapOp::Select => (operand(self, 1, holds)?, operand(self, 2, mask & !holds)?),
                    MapOp::And => (operand(self, 1, holds)?, Value::Uniform(0)),
                    _ => (Value::Uniform(1), operand(self, 1, mask & !holds)?),
                };
                match holds {
                    0 => otherwise,
                    _ if holds == mask => then,
                    _ => then.merge(&otherwise, holds, lanes, width),
                }
            }
            &Op::Map(op, _) => {
                let from = operands[0].dtype();
                let function = if op == MapOp::Cast {
                    raw::cast(from, ty.dtype)
                } else {
                    raw::function(op, from)
                };
                let mut x = [const { Value::Uniform(0) }; 3];
                (0..operands.len())
                    .try_for_each(|place| operand(self, place, mask).map(|it| x[place] = it))?;
                self.lanewise(&x, function)
            }
            Op::Bitcast => bitcast(&operand(self, 0, mask)?, operands[0].ty(), ty, lanes),
            // Ties go away from zero. NaN must not carry into the sign.
            Op::RoundToTf32 => {
                let x = operand(self, 0, mask)?;
                let round = |bits: u64| {
                    if f32::from_bits(bits as u32).is_nan() {
                        0x7fff_e000
                    } else {
                        (bits + 0x1000) & !0x1fff
                    }
                };
                Value::from_fn(lanes, |lane| round(x.at(lane)))
            }
            Op::Vector(counter) => {
                let mut all = Vec::with_capacity(width * lanes);
                for value in counter.values() {
                    self.counters.push((counter, value));
                    let element = operand(self, 0, mask)?;
                    self.counters.pop();
                    all.extend((0..lanes).map(|lane| element.at(lane)));
                }
                Value::Lanes(all.into())
            }
            Op::Extract => {
                let (vector, place) = (
                    operand(self, 0, mask)?,
                    self.subscript(&operands[1], operands[0].ty().width())?,
                );
                Value::from_fn(lanes, |lane| vector.at(place * lanes + lane))
            }
            Op::Shuffle => {
                self.require_all(mask, &"a shuffle")?;
                let (x, flipped) = (
                    operand(self, 0, mask)?,
                    self.subscript(&operands[1], self.place.function.gpu.subgroup)?,
                );
                Value::from_fn(lanes, |lane| x.at(lane ^ flipped))
            }
            Op::Shared(_) => Value::Uniform(0),
            op @ (Op::Offset | Op::OffsetBytes | Op::OffsetRows) => {
                let (unit, last) = (
                    if *op == Op::OffsetBytes { 1 } else { ty.dtype.bytes() as i64 },
                    &operands[operands.len() - 1],
                );
                let times =
                    if *op == Op::OffsetRows { operand(self, 2, mask)? } else { Value::Uniform(1) };
                let x = [operand(self, 0, mask)?, operand(self, 1, mask)?, times];
                self.lanewise(&x, |start, count, times| {
                    let elements = signed(count, operands[1].dtype())
                        .wrapping_mul(signed(times, last.dtype()));
                    start.wrapping_add_signed(elements.wrapping_mul(unit))
                })
            }
            Op::Load => {
                let (space, addresses) = (Space::of(&operands[0]), operand(self, 0, mask)?);
                let mut all = vec![0; width * lanes];
                for lane in lanes_of(mask) {
                    memory.check_alignment(space, addresses.at(lane), ty.bytes().into())?;
                    for place in 0..width {
                        let address =
                            addresses.at(lane).wrapping_add(place as u64 * ty.dtype.bytes());
                        all[place * lanes + lane] =
                            memory.touch(space, address, None, self.by(Agent::Threads, lane))?;
                    }
                }
                Value::Lanes(all.into())
            }
            Op::Keep | Op::Named(_) | Op::Site(_) => operand(self, 0, mask)?,
        })
    }

    #[inline]
    fn lanewise(&self, x: &[Value; 3], function: impl Fn(u64, u64, u64) -> u64) -> Value {
        match x {
            [Value::Uniform(a), Value::Uniform(b), Value::Uniform(c)] => {
                Value::Uniform(function(*a, *b, *c))
            }
            [Value::Lanes(a), Value::Uniform(b), Value::Uniform(c)] => {
                Value::Lanes(a.iter().map(|&a| function(a, *b, *c)).collect())
            }
            [a, b, c] => {
                Value::from_fn(self.lanes, |lane| function(a.at(lane), b.at(lane), c.at(lane)))
            }
        }
    }

    fn builtin(&self, builtin: Builtin, mask: Mask) -> Value {
        let thread = |lane: usize| u64::from(self.first) + lane as u64;
        match builtin {
            Builtin::Thread => Value::from_fn(self.lanes, thread),
            Builtin::Subgroup => Value::from_fn(self.lanes, |lane| {
                thread(lane) / u64::from(self.place.function.gpu.subgroup)
            }),
            Builtin::Elected => {
                Value::from_fn(self.lanes, |lane| (lanes_of(mask).last() == Some(lane)).into())
            }
            Builtin::Block => Value::Uniform(self.place.number),
            Builtin::ResidentBlocks => Value::Uniform(self.place.blocks),
            Builtin::GraphIndex(_) => unreachable!("the checker runs kernels, and no members"),
        }
    }
}

fn bitcast(value: &Value, from: Type, to: Type, lanes: usize) -> Value {
    let [from_bits, to_bits] = [from, to].map(|ty| 8 * ty.dtype.bytes() as usize);
    Value::from_fn(lanes * to.width() as usize, |place| {
        let elements = (0..from.width() as usize)
            .rev()
            .map(|element| value.at(element * lanes + place % lanes));
        let all = elements.fold(0u128, |high, low| high << from_bits | u128::from(low));
        (all >> (place / lanes * to_bits)) as u64 & u64::MAX >> (64 - to_bits)
    })
}
