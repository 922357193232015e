//! Bounds on integers. They show which positions fit an `int`, and which arithmetic cannot wrap.

use tilewright_ir::{
    Arena, AxisBound, AxisId, DType, Kernel, Literal, LoopVar, MapOp, Op, ValueId, limits,
};

use crate::Path;
use crate::launch::LONGEST_FAST_EXTENT;

/// The least and the greatest value.
pub type Interval = (i128, i128);

/// How far past its end an axis is counted: by padding, and by a pipeline that runs ahead.
const OVERSHOOT: i128 = 16 * limits::MAX_TILE_SIZE as i128;

pub struct Ranges {
    /// `None` where only the type bounds a value.
    values: Arena<ValueId, Option<Interval>>,
    /// From the least start to the greatest end.
    axes: Arena<AxisId, Interval>,
}

fn fits(inner: Interval, dtype: DType) -> bool {
    dtype.int_range().is_some_and(|outer| outer.0 <= inner.0 && inner.1 <= outer.1)
}

impl Ranges {
    pub fn new(kernel: &Kernel, path: Path) -> Self {
        let mut ranges =
            Self { values: kernel.values.map(|_| None), axes: kernel.axes.map(|_| (0, 0)) };
        let (least, longest): Interval = match path {
            Path::Fast => (0, LONGEST_FAST_EXTENT.into()),
            Path::General => (i64::MIN.into(), i64::MAX.into()),
        };
        for (&var, range) in kernel.grid.iter().zip(&kernel.signature.grid) {
            let lo = kernel.signature.constant(&range.lo).map_or(least, i128::from);
            ranges.bind(var, (lo, longest.max(lo)));
        }
        for node in kernel.walk(&kernel.body).into_iter().map(|node| &kernel.nodes[node]) {
            let of = |value| ranges.of(kernel, value);
            let found = match &node.op {
                Op::For(looped) => {
                    let (lo, hi) = (of(looped.lo), of(looped.hi));
                    ranges.bind(looped.var, (lo.0.min(hi.0), lo.1.max(hi.1)));
                    if let LoopVar::Range(index) = looped.var {
                        ranges.values[index] = Some((lo.0, lo.1.max(hi.1)));
                    }
                    None
                }
                Op::Whole { axis, .. } => {
                    ranges.axes[*axis] = (0, kernel.size(*axis).into());
                    None
                }
                Op::Const(Literal::Int(value)) => Some(((*value).into(), (*value).into())),
                Op::Extent(_) => Some((0, longest)),
                Op::Bound(axis, AxisBound::Len) => Some((0, kernel.size(*axis).into())),
                Op::Bound(axis, _) => Some(ranges.axes[*axis]),
                Op::Index(axis) => {
                    let (lo, hi) = ranges.axes[*axis];
                    Some((lo, (hi + OVERSHOOT).min(i64::MAX.into())))
                }
                Op::Broadcast(inner) if kernel.ty(*inner).dtype.is_int() => Some(of(*inner)),
                Op::Map(op, operands) => ranges.map(kernel, *op, operands),
                _ => None,
            };
            if let Some((found, &result)) = found.zip(node.results.first()) {
                ranges.values[result] = Some(found).filter(|&it| fits(it, kernel.ty(result).dtype));
            }
        }
        ranges
    }

    fn bind(&mut self, var: LoopVar, range: Interval) {
        match var {
            LoopVar::Range(index) => self.values[index] = Some(range),
            LoopVar::Tiles(axis) => self.axes[axis] = range,
        }
    }

    fn map(&self, kernel: &Kernel, op: MapOp, operands: &[ValueId]) -> Option<Interval> {
        let operands = if op == MapOp::Select { &operands[1..] } else { operands };
        kernel.ty(operands[0]).dtype.int_range()?;
        let (a, b) = (self.of(kernel, operands[0]), self.of(kernel, *operands.last()?));
        op.integer_bounds(a, b)
    }

    /// Bounds on the integer `value`.
    pub fn of(&self, kernel: &Kernel, value: ValueId) -> Interval {
        let by_type = || kernel.ty(value).dtype.int_range().expect("the value is an integer");
        self.values[value].unwrap_or_else(by_type)
    }

    /// Whether the operation that defines `value` gives the exact result, without wrapping.
    pub fn is_exact(&self, value: ValueId) -> bool {
        self.values[value].is_some()
    }

    /// Whether `value` has 64 bits in the kernel, but fits an `int`.
    pub fn is_narrow(&self, kernel: &Kernel, value: ValueId) -> bool {
        matches!(kernel.ty(value).dtype, DType::I64 | DType::U64)
            && self.values[value].is_some_and(|range| fits(range, DType::I32))
    }

    /// Whether a loop can count in an `int`, and take any difference of its positions in one.
    pub fn counts_narrow(&self, var: LoopVar) -> bool {
        let (lo, hi) = match var {
            LoopVar::Range(index) => self.values[index].expect("a loop bounds its variable"),
            LoopVar::Tiles(axis) => self.axes[axis],
        };
        fits((lo.min(lo - hi - OVERSHOOT), hi.max(hi - lo) + OVERSHOOT), DType::I32)
    }
}
