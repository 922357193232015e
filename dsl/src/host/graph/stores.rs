//! Works out which memory a launch is sure to store to, whatever the data and the scalars are.

use std::collections::BTreeMap;

use tilewright_ir::{
    Access, Arena, AxisId, Id, Kernel, Launch, Literal, LoopVar, MapOp, NodeId, Op, ParamId,
    Region, ValueId, WriteMode,
};

use super::spans::Lattice;

/// An integer that is linear in the variables of loops, each of which takes all of its values.
#[derive(Clone, PartialEq)]
struct Linear {
    /// When each variable has its first value.
    first: i128,
    /// By variable: what each of its steps adds, and how many values it has.
    steps: BTreeMap<usize, (i128, u64)>,
}

impl Linear {
    fn constant(first: i128) -> Self {
        Self { first, steps: BTreeMap::new() }
    }

    fn as_constant(&self) -> Option<i128> {
        self.steps.is_empty().then_some(self.first)
    }

    /// `self + factor * other`.
    fn plus(mut self, factor: i128, other: &Self) -> Option<Self> {
        self.first = self.first.checked_add(factor.checked_mul(other.first)?)?;
        for (&var, &(step, count)) in &other.steps {
            let (own, _) = self.steps.entry(var).or_insert((0, count));
            *own = own.checked_add(factor.checked_mul(step)?)?;
        }
        Some(self)
    }

    /// The least and the greatest value.
    fn bounds(&self) -> Option<(i128, i128)> {
        self.steps.values().try_fold((self.first, self.first), |(lo, hi), &(step, count)| {
            let reach = step.checked_mul((count - 1).into())?;
            Some((lo.checked_add(reach.min(0))?, hi.checked_add(reach.max(0))?))
        })
    }
}

/// Goes through a kernel's body in order, for a launch that has blocks.
pub(super) struct SureStores<'a> {
    kernel: &'a Kernel,
    launch: Launch<'a>,
    /// `None` where a value is not linear, or might wrap.
    values: Arena<ValueId, Option<Linear>>,
    axes: Arena<AxisId, Option<Linear>>,
    variables: usize,
}

impl<'a> SureStores<'a> {
    pub fn new(kernel: &'a Kernel, launch: Launch<'a>) -> Self {
        let (values, axes) = (kernel.values.map(|_| None), kernel.axes.map(|_| None));
        let mut stores = Self { kernel, launch, values, axes, variables: 0 };
        for (&var, (lo, hi)) in kernel.grid.iter().zip(launch.grid) {
            stores.bind(var, lo.into(), hi.into());
        }
        stores
    }

    /// What `node`, which is the next of the body's own, stores to over all blocks.
    pub fn of(&mut self, node: NodeId) -> Vec<(ParamId, Lattice)> {
        let (nodes, kernel) = (Region { nodes: vec![node], ..Region::default() }, self.kernel);
        let lattice = |(tensor, address): (ParamId, Linear)| {
            let bytes = kernel.signature.params[tensor].dtype.bytes();
            (tensor, Lattice::new(address.first as u64, bytes, address.steps.into_values()))
        };
        self.region(&nodes).into_iter().map(lattice).collect()
    }

    /// Lets `var` cover `lo..hi`. False if that is empty.
    fn bind(&mut self, var: LoopVar, lo: i128, hi: i128) -> bool {
        self.variables += 1;
        let steps = (hi - lo > 1).then_some((self.variables, (1, (hi - lo) as u64)));
        let positions = (lo < hi).then(|| Linear { first: lo, steps: steps.into_iter().collect() });
        match var {
            LoopVar::Range(index) => self.values[index] = positions,
            LoopVar::Tiles(axis) => self.axes[axis] = positions,
        }
        lo < hi
    }

    fn constant(&self, value: ValueId) -> Option<i128> {
        self.values[value].as_ref()?.as_constant()
    }

    /// The address of each store that is sure to run whenever `region` does.
    fn region(&mut self, region: &Region) -> Vec<(ParamId, Linear)> {
        let (kernel, mut stores) = (self.kernel, Vec::new());
        for node in region.nodes.iter().map(|&node| &kernel.nodes[node]) {
            match &node.op {
                Op::Write { access, mode: WriteMode::Store, .. } => {
                    stores.extend(self.address(access).map(|address| (access.tensor, address)));
                }
                Op::For(looped) => {
                    let range = self.constant(looped.lo).zip(self.constant(looped.hi));
                    if range.is_some_and(|(lo, hi)| self.bind(looped.var, lo, hi)) {
                        stores.extend(self.region(&looped.body));
                    }
                }
                Op::If { then, otherwise, .. } => {
                    let (then, otherwise) = (self.region(then), self.region(otherwise));
                    stores.extend(then.into_iter().filter(|store| otherwise.contains(store)));
                }
                Op::Whole { axis, len } => {
                    self.bind(LoopVar::Tiles(*axis), 0, self.constant(*len).unwrap_or(0));
                }
                op => {
                    let [result] = node.results[..] else { continue };
                    let fits = |found: &Linear| {
                        let ranges = kernel.ty(result).dtype.int_range().zip(found.bounds());
                        ranges.is_some_and(|(all, own)| all.0 <= own.0 && own.1 <= all.1)
                    };
                    self.values[result] = self.linear(op).filter(fits);
                }
            }
        }
        stores
    }

    /// The result of `op`, were it not to wrap.
    fn linear(&self, op: &Op) -> Option<Linear> {
        let value = |value: &ValueId| self.values[*value].clone();
        let zero = Linear::constant(0);
        match op {
            Op::Const(Literal::Int(constant)) => Some(Linear::constant((*constant).into())),
            Op::Extent(id) => Some(Linear::constant(self.launch.extents[id.index()].into())),
            Op::Index(axis) => self.axes[*axis].clone(),
            Op::Broadcast(inner) => value(inner),
            Op::Map(op, operands) => match (op, &operands[..]) {
                (MapOp::Cast, [a]) => value(a),
                (MapOp::Neg, [a]) => zero.plus(-1, &value(a)?),
                (MapOp::Add, [a, b]) => value(a)?.plus(1, &value(b)?),
                (MapOp::Sub, [a, b]) => value(a)?.plus(-1, &value(b)?),
                (MapOp::Mul, [a, b]) => match self.constant(*a) {
                    Some(factor) => zero.plus(factor, &value(b)?),
                    None => zero.plus(self.constant(*b)?, &value(a)?),
                },
                (_, [a, b]) => {
                    let (a, b) = (self.constant(*a)?, self.constant(*b)?);
                    let (lo, hi) = op.integer_bounds((a, a), (b, b))?;
                    (lo == hi).then(|| Linear::constant(lo))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn address(&self, access: &Access) -> Option<Linear> {
        // An axis of unknown length may be empty.
        if self.kernel.axes_of(&access.index).iter().any(|&axis| self.axes[axis].is_none()) {
            return None;
        }
        let tensor = self.launch.args[access.tensor.index()].tensor()?;
        let (start, size) = (Linear::constant(tensor.address.into()), tensor.dtype.bytes());
        access.index.iter().zip(tensor.strides).try_fold(start, |address, (&index, stride)| {
            address.plus(i128::from(stride) * i128::from(size), self.values[index].as_ref()?)
        })
    }
}
