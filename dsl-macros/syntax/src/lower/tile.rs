//! Lowers the operations whose meaning depends on a tile's axes, and checks that those axes fit.

use tilewright_ir::limits::MAX_TILE_AXES;
use tilewright_ir::{
    Access, AxisBound, AxisId, AxisKind, DType, Diagnostic, MapOp, Op, ParamId, Pos, PrintPiece,
    ReduceOp, Type, ValueId, WriteMode,
};

use super::{Lowered, Lowerer, Val};
use crate::tree::{Expr, Fold, Format, Piece};
use crate::types::accumulator;

impl Lowerer<'_> {
    fn axes(&self, value: ValueId) -> &[AxisId] {
        &self.builder.kernel.ty(value).axes
    }

    fn axis_name(&self, axis: AxisId) -> &str {
        &self.builder.kernel.axes[axis].name
    }

    pub(super) fn valid_tile(&self, value: &Val) -> Lowered<()> {
        let Val::Data(value) = value else { return Ok(()) };
        let ty = self.builder.kernel.ty(*value);
        if ty.dtype == DType::U64 && !ty.is_scalar() {
            let help = "give the literal a suffix such as `i64`, and convert with `as i64`";
            return Err(self.error("this tile's elements are inferred to be `usize`").help(help));
        }
        self.few_enough(&ty.axes)
    }

    fn few_enough(&self, axes: &[AxisId]) -> Lowered<()> {
        if axes.len() <= MAX_TILE_AXES {
            return Ok(());
        }
        let shown = self.builder.show_axes(axes);
        let message = format!("a tile has at most {MAX_TILE_AXES} axes, but this has {shown}");
        Err(self.error(message).help("loop over some of them with a range, as in `0..N`"))
    }

    pub(super) fn full(&mut self, values: &[Val]) -> Lowered<ValueId> {
        let (written, value) = (&values[..values.len() - 1], values[values.len() - 1].data());
        let mut axes: Vec<AxisId> = Vec::new();
        for axis in written.iter().flat_map(Val::parts).map(Val::axis) {
            if axes.contains(&axis) {
                let message = format!("`full` names the axis `{}` twice", self.axis_name(axis));
                let help = "a square tile needs two axes, each from its own `tiles` or `whole`";
                return Err(self.error(message).help(help));
            }
            axes.push(axis);
        }
        let ty = Type::new(self.builder.dtype(value), [&axes, self.axes(value)].concat());
        if ty == *self.builder.kernel.ty(value) {
            return Ok(value);
        }
        Ok(self.builder.emit(Op::Broadcast(value), ty))
    }

    pub(super) fn only_element(&self, tile: ValueId) -> Lowered<ValueId> {
        let Some(&axis) = self.axes(tile).first() else { return Ok(tile) };
        let shown = self.builder.show_axes(self.axes(tile));
        let name = self.axis_name(axis);
        Err(self
            .error(format!("`scalar` needs a tile with no axes, but this has {shown}"))
            .help(format!("reduce it first, as with `sum_over({name})`, or index by scalars")))
    }

    /// Requires `tile`, which `what` names, to have `axis`.
    fn has_axis(&self, tile: ValueId, axis: AxisId, what: &str, method: &str) -> Lowered<()> {
        if self.axes(tile).contains(&axis) {
            return Ok(());
        }
        let (name, shown) = (self.axis_name(axis), self.builder.show_axes(self.axes(tile)));
        Err(self.error(format!("`{method}` needs the axis `{name}`, but {what} has {shown}")).help(
            format!(
                "axes go by name, whatever their size: index the tile by `{name}`, or name one of \
                 its own axes"
            ),
        ))
    }

    pub(super) fn fold(&mut self, fold: Fold, tile: ValueId, axis: AxisId) -> Lowered<ValueId> {
        self.has_axis(tile, axis, "this tile", &format!("{}_over", fold.name()))?;
        let op = match fold {
            Fold::Reduce(op) => op,
            Fold::Mean | Fold::Cumsum => ReduceOp::Sum,
        };
        let own = self.builder.dtype(tile);
        let dtype = if op == ReduceOp::Sum { accumulator(own) } else { own };
        let value = self.builder.cast(tile, dtype);
        let axes = self.axes(value).to_vec();
        if fold == Fold::Cumsum {
            return Ok(self.builder.emit(Op::Scan { axis, value }, Type::new(dtype, axes)));
        }
        let dtype = if op.gives_position() { DType::I64 } else { dtype };
        let ty = Type::new(dtype, axes.into_iter().filter(|&kept| kept != axis));
        let reduced = self.builder.emit(Op::Reduce { op, axis, value }, ty);
        if fold == Fold::Mean { self.mean(reduced, axis) } else { Ok(reduced) }
    }

    fn mean(&mut self, sum: ValueId, axis: AxisId) -> Lowered<ValueId> {
        if self.builder.kernel.axes[axis].kind != AxisKind::Whole {
            let name = self.axis_name(axis);
            return Err(self
                .error(format!("`mean_over` needs a `whole` axis, but `{name}` is only one tile"))
                .help(format!(
                    "add up `sum_over({name})` in a sequential loop and then divide by the \
                     extent, or use `let {name} = whole(..)`"
                )));
        }
        let builder = &mut self.builder;
        let len = builder.emit(Op::Bound(axis, AxisBound::Len), Type::scalar(DType::I64));
        // The mean over an empty axis is 0, like the sum.
        let one = builder.number(1, DType::I64);
        let count = builder.map(MapOp::Max, &[len, one]);
        let count = builder.cast(count, builder.dtype(sum));
        Ok(builder.map(MapOp::Div, &[sum, count]))
    }

    pub(super) fn dot(&mut self, left: ValueId, right: ValueId, axis: AxisId) -> Lowered<ValueId> {
        self.has_axis(left, axis, "the left tile", "dot")?;
        self.has_axis(right, axis, "the right tile", "dot")?;
        let dtype = self.builder.dtype(left).dot_result().unwrap_or(DType::I32);
        let axes = self.builder.kernel.axes_of(&[left, right]);
        let ty = Type::new(dtype, axes.into_iter().filter(|&kept| kept != axis));
        Ok(self.builder.emit(Op::Dot { left, right, axis, acc: None }, ty))
    }

    /// The access, the source of each part of its index, and the argument after the index.
    fn access(
        &mut self,
        tensor: ParamId,
        args: &[Expr],
        values: &[Val],
    ) -> (Access, Vec<Pos>, Option<ValueId>) {
        let rank = self.builder.kernel.signature.params[tensor].shape().len();
        let (mut index, mut places, mut extra) = (Vec::new(), Vec::new(), None);
        for (arg, value) in args.iter().zip(values) {
            for part in value.parts() {
                if index.len() == rank {
                    extra = Some(part.data());
                } else {
                    index.push(self.builder.position(part));
                    places.push(self.spans.pos(arg.site.value()));
                }
            }
        }
        (Access { tensor, index }, places, extra)
    }

    pub(super) fn load(&mut self, tensor: ParamId, args: &[Expr], values: &[Val]) -> ValueId {
        let (access, places, fill) = self.access(tensor, args, values);
        let kernel = &self.builder.kernel;
        let ty = Type::new(kernel.signature.params[tensor].dtype, kernel.axes_of(&access.index));
        let node = self.builder.add(Op::Load { access, fill }, [ty]);
        self.builder.claims.index_sources.insert(node, places);
        self.builder.kernel.nodes[node].results[0]
    }

    pub(super) fn write(
        &mut self,
        tensor: ParamId,
        mode: WriteMode,
        args: &[Expr],
        values: &[Val],
    ) -> Lowered<()> {
        self.inside_blocks(&format!("`{}`", mode.name()))?;
        let (access, places, _) = self.access(tensor, args, values);
        let value = values[values.len() - 1].data();
        let indexed = self.builder.kernel.axes_of(&access.index);
        self.few_enough(&indexed)?;
        if let Some(&extra) = self.axes(value).iter().find(|axis| !indexed.contains(axis)) {
            let pos = self.spans.pos(args[args.len() - 1].site.value());
            let (name, own) = (self.axis_name(extra), self.builder.show_axes(self.axes(value)));
            let indexed = self.builder.show_axes(&indexed);
            let message = format!("this tile has {own}, but the index has {indexed}");
            return Err(Diagnostic::new(pos, message).help(format!(
                "put `{name}` in the index, or reduce it, as with `sum_over({name})`"
            )));
        }
        let node = self.builder.add(Op::Write { access, value, mode }, []);
        self.builder.claims.index_sources.insert(node, places);
        Ok(())
    }

    /// Each block repeats the `let`s before the loop, so they can have no effect.
    fn inside_blocks(&self, what: &str) -> Lowered<()> {
        if self.builder.in_blocks {
            return Ok(());
        }
        Err(self
            .error(format!("{what} cannot come before the `blocks` loop"))
            .help("move it inside"))
    }

    pub(super) fn print(&mut self, pieces: &[Piece], values: &[Val]) -> Lowered<()> {
        self.inside_blocks("`println!`")?;
        let mut printed = Vec::new();
        for piece in pieces {
            match piece {
                Piece::Text(text) => printed.push(PrintPiece::Text(text.clone())),
                Piece::Argument(index, format) => show(&values[*index], *format, &mut printed),
            }
        }
        *self.expressions += printed.len();
        self.builder.add(Op::Print(printed), []);
        Ok(())
    }
}

/// Adds the pieces that print `value`; a tuple prints as `{:?}` has it.
fn show(value: &Val, format: Format, printed: &mut Vec<PrintPiece>) {
    let Val::Tuple(parts) = value else {
        let Format { debug, width, precision } = format;
        return printed.push(PrintPiece::Value { value: value.data(), debug, width, precision });
    };
    printed.push(PrintPiece::Text("(".to_owned()));
    for (index, part) in parts.iter().enumerate() {
        printed.extend((index > 0).then(|| PrintPiece::Text(", ".to_owned())));
        show(part, format, printed);
    }
    printed.push(PrintPiece::Text(if parts.len() == 1 { ",)" } else { ")" }.to_owned()));
}
