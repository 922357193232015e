//! Splits a loop that has passed the checks. It adds a variable to `blocks`, narrows the loop to one part,
//! stores the partial sums in the workspace, and puts the rest of the kernel under an `if` that only the
//! last block to arrive enters.

use tilewright_ir::{
    Access, AxisBound, DType, Expr, GridRange, Kernel, Literal, Loop, LoopVar, MapOp, NodeId, Op,
    Param, ParamId, ParamKind, Pos, Region, Split, Type, Unroll, ValueId, WriteMode,
};

use crate::steps::builder::Builder;

/// Shares the iterations of the loop at `split` among `parts` blocks. The sums are complete at the
/// end of the loop at `outermost`, which may be the same one.
pub(super) fn split(kernel: &mut Kernel, outermost: NodeId, split: NodeId, parts: u32) {
    let stem = kernel.loop_name(kernel.loop_at(split).var).to_owned();
    let part = add_variable(kernel, format!("{stem}_part"));
    take_share(kernel, split, part, parts);

    let place = kernel.body.nodes.iter().position(|&node| node == outermost);
    let epilogue = kernel.body.nodes.split_off(place.expect("the loop is outermost") + 1);
    let inits = start_from_zero(kernel, outermost);
    let sums = kernel.nodes[outermost].results.clone();
    let counters = add_tensor(kernel, format!("{stem}_arrivals"), DType::U32, 1);
    let partials: Vec<(ParamId, Type)> = sums.iter().map(|&it| add_partial(kernel, it)).collect();

    let pos = kernel.nodes[split].pos;
    let mut code = Builder::new(kernel, pos);
    let (team, count) = (team(&mut code), code.constant(parts.into()));
    let first = code.map(MapOp::Mul, team, count);
    let own = code.map(MapOp::Add, first, part);
    for (&value, partial) in sums.iter().zip(&partials) {
        let access = tile_at(&mut code, partial, own);
        code.node(Op::Write { access, value, mode: WriteMode::Store }, []);
    }
    let counter = Access { tensor: counters, index: vec![team] };
    let condition = code.scalar(Op::Arrive { counter, blocks: parts }, DType::Bool);

    let mut last = Builder::new(code.kernel, pos);
    let totals = add_parts(&mut last, &stem, [first, count], &partials, inits);
    let mut then = Region { nodes: epilogue, ..Region::default() };
    for (&sum, &total) in sums.iter().zip(&totals) {
        last.kernel.values[total].name = last.kernel.values[sum].name.clone();
        last.kernel.replace_uses(&then, sum, total);
    }
    then.nodes.splice(..0, last.nodes);
    code.node(Op::If { condition, then, otherwise: Region::default() }, []);

    let added = code.nodes;
    kernel.body.nodes.extend(added);
    kernel.grid.push(LoopVar::Range(part));
    kernel.signature.grid.push(GridRange { lo: Expr::Const(0), hi: Expr::Const(parts.into()) });
    kernel.split = Some(Split { part, parts, counters, partials });
    kernel.shape_workspace();
}

/// `name`, lengthened until no loop or parameter has it.
fn unused(kernel: &Kernel, mut name: String) -> String {
    let loops = kernel.loop_vars().into_iter().map(|var| kernel.loop_name(var));
    let params = kernel.signature.params.iter().map(|(_, param)| param.name.as_str());
    let taken: Vec<&str> = loops.chain(params).map(|it| it.trim_start_matches("r#")).collect();
    name = name.trim_start_matches("r#").to_owned();
    while taken.contains(&name.as_str()) {
        name.push('_');
    }
    name
}

fn add_variable(kernel: &mut Kernel, name: String) -> ValueId {
    kernel.add_param(Type::scalar(DType::I64), Some(unused(kernel, name)))
}

fn add_tensor(kernel: &mut Kernel, name: String, dtype: DType, rank: usize) -> ParamId {
    let kind = ParamKind::Tensor { shape: vec![Expr::Const(0); rank], mutable: true };
    let param = Param { name: unused(kernel, name), dtype, kind, pos: Pos::default() };
    kernel.signature.params.push(param)
}

fn add_partial(kernel: &mut Kernel, sum: ValueId) -> (ParamId, Type) {
    let (ty, name) = (kernel.ty(sum).clone(), kernel.values[sum].name.as_deref().unwrap_or("sum"));
    (add_tensor(kernel, format!("{name}_parts"), ty.dtype, 1 + ty.axes.len()), ty)
}

/// Narrows the loop to one part. Parts are whole tiles, so each tile is as it was; the last parts
/// may be short or empty.
fn take_share(kernel: &mut Kernel, node: NodeId, part: ValueId, parts: u32) {
    let (mut looped, pos) = (kernel.loop_at(node).clone(), kernel.nodes[node].pos);
    let mut code = Builder::new(kernel, pos);
    let (one, parts) = (code.constant(1), code.constant(parts.into()));
    let step = step(&mut code, looped.var);
    let end = code.map(MapOp::Max, looped.hi, looped.lo);
    let span = code.map(MapOp::Sub, end, looped.lo);
    let round = code.map(MapOp::Mul, step, parts);
    let spare = code.map(MapOp::Sub, round, one);
    let padded = code.map(MapOp::Add, span, spare);
    let steps = code.map(MapOp::Div, padded, round);
    let share = code.map(MapOp::Mul, steps, step);
    let next = code.map(MapOp::Add, part, one);
    [looped.lo, looped.hi] = [part, next].map(|count| {
        let before = code.map(MapOp::Mul, share, count);
        let before = code.map(MapOp::Min, before, span);
        code.map(MapOp::Add, looped.lo, before)
    });
    // Only the original bounds told how many iterations a full unroll has.
    if let Unroll::Fully(count) = looped.unroll {
        looped.unroll = Unroll::By(count.max(1));
    }
    code.kernel.nodes[node].op = Op::For(looped);
    let parent = code.kernel.nesting().parent(node);
    code.insert_before(parent, node);
}

/// The positions that `var` moves by.
fn step(code: &mut Builder<'_>, var: LoopVar) -> ValueId {
    match var {
        LoopVar::Range(_) => code.constant(1),
        LoopVar::Tiles(axis) => code.scalar(Op::Size(axis), DType::I64),
    }
}

/// Makes each part start from zero, and gives the values that the sums started from.
fn start_from_zero(kernel: &mut Kernel, node: NodeId) -> Vec<ValueId> {
    let (mut looped, pos) = (kernel.loop_at(node).clone(), kernel.nodes[node].pos);
    let (inits, mut code) = (looped.inits.clone(), Builder::new(kernel, pos));
    for init in &mut looped.inits {
        let ty = code.kernel.ty(*init).clone();
        if code.kernel.literal(*init) == Some(Literal::zero(ty.dtype)) {
            continue;
        }
        *init = code.empty_sum(ty);
    }
    code.kernel.nodes[node].op = Op::For(looped);
    code.insert_before(None, node);
    inits
}

/// The number of the block that this one is a part of, in row-major order.
fn team(code: &mut Builder<'_>) -> ValueId {
    let (mut team, one) = (code.constant(0), code.constant(1));
    for (var, range) in code.kernel.grid.clone().into_iter().zip(code.kernel.signature.grid.clone())
    {
        let start = code.start(var);
        let (lo, hi, step) = (code.expr(&range.lo), code.expr(&range.hi), step(code, var));
        let end = code.map(MapOp::Sub, hi, one);
        let [own, last] = [start, end].map(|position| {
            let offset = code.map(MapOp::Sub, position, lo);
            code.map(MapOp::Div, offset, step)
        });
        let count = code.map(MapOp::Add, last, one);
        let before = code.map(MapOp::Mul, team, count);
        team = code.map(MapOp::Add, before, own);
    }
    team
}

/// The tile of one sum that block number `block` has in the workspace.
fn tile_at(code: &mut Builder<'_>, (tensor, ty): &(ParamId, Type), block: ValueId) -> Access {
    let mut index = vec![block];
    for &axis in &ty.axes {
        let positions = code.tile(Op::Index(axis), Type::new(DType::I64, [axis]));
        let start = code.scalar(Op::Bound(axis, AxisBound::Start), DType::I64);
        index.push(code.map(MapOp::Sub, positions, start));
    }
    Access { tensor: *tensor, index }
}

/// Adds to `inits` the tiles of `count` blocks from `first` on.
fn add_parts(
    code: &mut Builder<'_>,
    stem: &str,
    [first, count]: [ValueId; 2],
    partials: &[(ParamId, Type)],
    inits: Vec<ValueId>,
) -> Vec<ValueId> {
    let (lo, index) = (code.constant(0), add_variable(code.kernel, format!("{stem}_added")));
    let (mut inner, mut body) = (Builder::new(code.kernel, code.pos), Region::default());
    let block = inner.map(MapOp::Add, first, index);
    for partial @ (_, ty) in partials {
        let total = inner.kernel.add_param(ty.clone(), Some("total".to_owned()));
        let access = tile_at(&mut inner, partial, block);
        let term = inner.tile(Op::Load { access, fill: None }, ty.clone());
        body.params.push(total);
        body.yields.push(inner.map(MapOp::Add, total, term));
    }
    body.nodes = inner.nodes;
    let types = partials.iter().map(|(_, ty)| ty.clone());
    code.node(Op::For(Loop::new(LoopVar::Range(index), lo, count, inits, body)), types)
}
