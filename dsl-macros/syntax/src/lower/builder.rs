//! Appends nodes to the kernel that is being lowered, and keeps what the proofs will later need of
//! them.

use std::collections::{HashMap, HashSet};

use tilewright_ir::limits::MAX_NODES;
use tilewright_ir::prove::Claims;
use tilewright_ir::{
    Axis, AxisBound, AxisId, AxisKind, DType, Diagnostic, ExtentId, Kernel, Literal, MapOp, NodeId,
    Op, Operands, Pos, Type, ValueId,
};

use super::{Lowered, Val};
use crate::constants::integer;

/// The name of an axis that no variable holds.
const UNNAMED: &str = "_";

/// Which loops of a variant count from 0, as `ranges` explains. Each has a number, in the order of
/// lowering.
#[derive(Default)]
pub(crate) struct Counted {
    pub(super) chosen: HashSet<usize>,
    /// The loops lowered so far.
    pub(super) met: usize,
    /// The number of each loop that could count, and does not.
    pub(super) candidates: HashMap<NodeId, usize>,
}

impl Counted {
    /// The choice for another lowering, if any of the loops `beyond` is to change.
    pub fn with(mut self, beyond: &[NodeId]) -> Option<Self> {
        let before = self.chosen.len();
        self.chosen.extend(beyond.iter().filter_map(|node| self.candidates.get(node)));
        (self.chosen.len() > before).then(|| Self { chosen: self.chosen, ..Self::default() })
    }
}

pub(super) struct Builder {
    pub kernel: Kernel,
    pub claims: Claims,
    pub counted: Counted,
    /// The source of the nodes that come next.
    pub pos: Pos,
    /// The nodes of the region being built.
    pub nodes: Vec<NodeId>,
    /// The number of regions around it.
    pub nesting: usize,
    pub in_blocks: bool,
    /// The `i64` that each loop variable and axis bound is a copy of.
    originals: HashMap<ValueId, ValueId>,
}

impl Builder {
    pub fn new(kernel: Kernel, counted: Counted) -> Self {
        Self {
            kernel,
            claims: Claims::default(),
            counted,
            pos: Pos::default(),
            nodes: Vec::new(),
            nesting: 0,
            in_blocks: false,
            originals: HashMap::new(),
        }
    }

    pub fn finish(mut self) -> (Kernel, Claims, Counted) {
        self.kernel.body.nodes = self.nodes;
        (self.kernel, self.claims, self.counted)
    }

    pub fn within_node_limit(&self) -> Lowered<()> {
        if self.kernel.nodes.len().max(self.kernel.values.len() / 2) <= MAX_NODES {
            return Ok(());
        }
        let message =
            format!("with helpers inlined, this kernel has more than {MAX_NODES} operations");
        Err(Diagnostic::new(Pos::default(), message).help("use loops, or split it into several"))
    }

    pub fn add(&mut self, op: Op, results: impl IntoIterator<Item = Type>) -> NodeId {
        let node = self.kernel.add_node(op, results, self.pos);
        self.nodes.push(node);
        node
    }

    pub fn emit(&mut self, op: Op, ty: Type) -> ValueId {
        let node = self.add(op, [ty]);
        self.kernel.nodes[node].results[0]
    }

    pub fn dtype(&self, value: ValueId) -> DType {
        self.kernel.ty(value).dtype
    }

    /// Gives `value` the name of the first variable that holds it.
    pub fn name(&mut self, value: ValueId, name: &str) {
        if !name.is_empty() {
            self.kernel.values[value].name.get_or_insert_with(|| name.to_owned());
        }
    }

    pub fn name_all(&mut self, value: &Val, name: &str) {
        match value {
            Val::Data(value) => {
                self.name(*value, name);
                if let Some(&original) = self.originals.get(value) {
                    self.name(original, name);
                }
            }
            Val::Axis(axis) if self.kernel.axes[*axis].name == UNNAMED && !name.is_empty() => {
                self.kernel.axes[*axis].name = name.to_owned();
            }
            Val::Axis(_) => {}
            Val::Tuple(parts) => {
                for (index, part) in parts.iter().enumerate() {
                    self.name_all(part, &format!("{name}_{index}"));
                }
            }
        }
    }

    /// A constant. For a half, `literal` is an `f32` that may need rounding.
    pub fn constant(&mut self, literal: Literal, dtype: DType) -> ValueId {
        if let (Literal::Float(bits), DType::F16 | DType::BF16) = (literal, dtype) {
            let spare_bits = if dtype == DType::F16 { 42 } else { 45 };
            if bits.trailing_zeros() < spare_bits {
                let wide = self.constant(literal, DType::F32);
                return self.cast(wide, dtype);
            }
        }
        self.emit(Op::Const(literal), Type::scalar(dtype))
    }

    /// A small whole number in any number type.
    pub fn number(&mut self, value: i8, dtype: DType) -> ValueId {
        match dtype.is_float() {
            true => self.float(value.into(), dtype),
            false => self.constant(Literal::Int(value.into()), dtype),
        }
    }

    /// The nearest float to `value`.
    pub fn float(&mut self, value: f64, dtype: DType) -> ValueId {
        let value = if dtype == DType::F64 { value } else { f64::from(value as f32) };
        self.constant(Literal::float(value), dtype)
    }

    /// The value of an integer constant.
    pub fn integer(&self, value: ValueId) -> Option<i128> {
        match (self.kernel.op_of(value)?, self.dtype(value)) {
            (&Op::Const(Literal::Int(bits)), DType::U64) => Some((bits as u64).into()),
            (&Op::Const(Literal::Int(value)), _) => Some(value.into()),
            _ => None,
        }
    }

    pub fn extent(&mut self, extent: ExtentId) -> ValueId {
        let named = self.kernel.signature.extents[extent].clone();
        let op = named.fixed.map_or(Op::Extent(extent), |fixed| Op::Const(Literal::Int(fixed)));
        let value = self.emit(op, Type::scalar(DType::U64));
        self.name(value, &named.name);
        value
    }

    /// An elementwise operation other than a cast. Sums and products of integer constants fold.
    pub fn map(&mut self, op: MapOp, operands: &[ValueId]) -> ValueId {
        let dtype = self.dtype(operands[operands.len() - 1]);
        if let Some(folded) = self.folded(op, operands).and_then(|value| integer(value, dtype)) {
            return self.constant(folded, dtype);
        }
        let dtype = if op.operands() == Operands::Compared { DType::Bool } else { dtype };
        let ty = Type::new(dtype, self.kernel.axes_of(operands));
        self.emit(Op::Map(op, operands.to_vec()), ty)
    }

    fn folded(&self, op: MapOp, operands: &[ValueId]) -> Option<i128> {
        let [left, right] = *operands else { return None };
        let (left, right) = (self.integer(left)?, self.integer(right)?);
        match op {
            MapOp::Add => left.checked_add(right),
            MapOp::Sub => left.checked_sub(right),
            MapOp::Mul => left.checked_mul(right),
            MapOp::Div => left.checked_div(right),
            _ => None,
        }
    }

    pub fn cast(&mut self, value: ValueId, to: DType) -> ValueId {
        if self.dtype(value) == to {
            return value;
        }
        if let Some(&original) = self.originals.get(&value)
            && to.is_int()
        {
            return self.cast(original, to);
        }
        if let Some(literal) = self.integer(value).and_then(|value| integer(value, to)) {
            let constant = self.constant(literal, to);
            self.kernel.values[constant].name = self.kernel.values[value].name.clone();
            return constant;
        }
        let ty = Type::new(to, self.kernel.ty(value).axes.clone());
        self.emit(Op::Map(MapOp::Cast, vec![value]), ty)
    }

    /// The `i64` scalar `original` as a `dtype`, from which a cast gives `original` back.
    pub fn copy_as(&mut self, original: ValueId, dtype: DType) -> ValueId {
        let copy = self.cast(original, dtype);
        if copy != original {
            self.originals.insert(copy, original);
        }
        copy
    }

    /// Whether `value` came from [`copy_as`](Self::copy_as).
    pub fn is_copy(&self, value: ValueId) -> bool {
        self.originals.contains_key(&value)
    }

    /// An axis, a position or an integer, as `i64`.
    pub fn position(&mut self, value: &Val) -> ValueId {
        match value {
            Val::Axis(axis) => self.emit(Op::Index(*axis), Type::new(DType::I64, [*axis])),
            other => self.cast(other.data(), DType::I64),
        }
    }

    pub fn bound(&mut self, axis: AxisId, bound: AxisBound) -> ValueId {
        let value = self.emit(Op::Bound(axis, bound), Type::scalar(DType::I64));
        self.copy_as(value, DType::U64)
    }

    /// A new axis, which the variable that takes it names.
    pub fn axis(&mut self, kind: AxisKind) -> AxisId {
        // The proofs find the real size of a `whole` axis.
        let size = (kind == AxisKind::Whole).then_some(1);
        self.kernel.axes.push(Axis { name: UNNAMED.to_owned(), kind, size, pos: self.pos })
    }

    pub fn whole(&mut self, len: ValueId) -> AxisId {
        let (axis, len) = (self.axis(AxisKind::Whole), self.cast(len, DType::I64));
        self.add(Op::Whole { axis, len }, []);
        axis
    }

    /// `axes` as an error names them: "axes [m, n]".
    pub fn show_axes(&self, axes: &[AxisId]) -> String {
        let names: Vec<&str> = axes.iter().map(|&axis| &*self.kernel.axes[axis].name).collect();
        match names[..] {
            [] => "no axes".to_owned(),
            [only] => format!("the axis [{only}]"),
            _ => format!("the axes [{}]", names.join(", ")),
        }
    }

    /// The axes of the first parts in which two values of one Rust type differ.
    pub fn different_axes(&self, left: &Val, right: &Val) -> Option<(String, String)> {
        let axes = |value: &Val| match value {
            Val::Axis(axis) => vec![*axis],
            other => self.kernel.ty(other.data()).axes.clone(),
        };
        if let (Val::Tuple(left), Val::Tuple(right)) = (left, right) {
            return left.iter().zip(right).find_map(|(a, b)| self.different_axes(a, b));
        }
        let (left, right) = (axes(left), axes(right));
        let (shown_left, mut shown_right) = (self.show_axes(&left), self.show_axes(&right));
        if shown_left == shown_right {
            shown_right += ", bound elsewhere";
        }
        (left != right).then_some((shown_left, shown_right))
    }
}
