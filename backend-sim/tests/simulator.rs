//! The simulator catches a wrong program. No kernel that compiles is one, so these edit the IR.

use tilewright_ir::{Arg, DType, Id, Kernel, Literal, NodeId, Op, Target, TensorDesc, verify};
use tilewright_schedule::{Scheduled, apply};
use tilewright_syntax::SourceFile;

const SHIFT: &str = "fn shift(x: &Tensor<f32, M, { N + 1 }>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let tile = x.load((m, n + 1));
        y.store((m, n), tile);
    }
}";

const SUM: &str = "fn sum(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, 1>) {
    for m in blocks(tiles(M)) {
        let mut sum = y.load((m, 0));
        for n in tiles(N) {
            let tile = x.load((m, n));
            sum += tile.sum_over(n);
        }
        y.store((m, 0), sum);
    }
}";

const STAGED: &str = "tile(m = 4, n = 4), stage(x)";
const PIPELINED: &str = "tile(m = 4, n = 1), stage(x), pipeline(n, stages = 3)";
const SPLIT: &str = "tile(m = 4, n = 2), split_reduction(n = 3)";

/// Runs `kernel` on an `x` of 6 by 6, first as it is scheduled and then after `edit`. Gives the
/// fault as `line: message`, with the other line of a race after it.
fn fault_after(kernel: &str, steps: &str, target: Target, edit: impl Fn(&mut Kernel)) -> String {
    let source = SourceFile::read(&format!("#[kernel] #[schedule({steps})] {kernel}")).unwrap();
    let definition = source.parse(0).unwrap().definition;
    let (written, schedule) = (&definition.variants[0].kernel, &definition.schedules[0]);
    let mut scheduled = apply(written, schedule, target, &|_| Ok(vec![]), &mut |_| ()).unwrap();

    let run = |scheduled: &Scheduled| {
        let (mut x, mut y) = ([1.0f32; 36], [0.0f32; 30]);
        let columns = if kernel == SUM { 1 } else { 5 };
        let args = [(&mut x[..], 6), (&mut y[..], columns)].map(|(elements, columns)| {
            let address = elements.as_mut_ptr().expose_provenance() as u64;
            let (shape, strides) = ([6, columns, 0, 0, 0, 0], [columns, 1, 0, 0, 0, 0]);
            Arg::Tensor(TensorDesc { address, dtype: DType::F32, rank: 2, shape, strides })
        });
        let (_, launch) = definition.check_launch(&[], &args).unwrap();
        // SAFETY: the launch is checked, and `x` and `y` are not otherwise used meanwhile.
        unsafe { tilewright_sim::run(scheduled, &launch) }
    };
    assert_eq!(run(&scheduled), Ok(()));
    edit(&mut scheduled.kernel);
    verify(&scheduled.kernel).unwrap();
    let fault = run(&scheduled).expect_err("the edit goes unnoticed");
    let line = |pos: tilewright_ir::Pos| definition.locations[pos.0 as usize].line;
    let other = fault.other.map(|other| format!(" ({})", line(other))).unwrap_or_default();
    format!("{}: {}{other}", line(fault.pos), fault.message)
}

#[track_caller]
fn assert_starts(fault: &str, start: &str) {
    assert!(fault.starts_with(start), "{fault}");
}

/// Every operation that `is_wanted`, in program order.
fn all(kernel: &Kernel, is_wanted: fn(&Op) -> bool) -> Vec<NodeId> {
    let mut nodes = kernel.walk(&kernel.body);
    nodes.retain(|&node| is_wanted(&kernel.nodes[node].op));
    nodes
}

fn first(kernel: &mut Kernel, is_wanted: fn(&Op) -> bool) -> &mut Op {
    let node = all(kernel, is_wanted)[0];
    &mut kernel.nodes[node].op
}

fn remove(kernel: &mut Kernel, removed: NodeId) {
    kernel.rewrite_regions(&mut |_, region| region.nodes.retain(|&node| node != removed));
}

fn is_stage(op: &Op) -> bool {
    matches!(op, Op::Stage { .. })
}

fn is_write(op: &Op) -> bool {
    matches!(op, Op::Write { .. })
}

fn is_arrival(op: &Op) -> bool {
    matches!(op, Op::Arrive { .. })
}

/// Changes how far the pipeline runs ahead, and what its wait leaves in flight.
fn set_pipeline(kernel: &mut Kernel, new: [u32; 2]) {
    let pipeline = first(kernel, |op| matches!(op, Op::Pipelined { .. }));
    let Op::Pipelined { ahead, in_flight, .. } = pipeline else { unreachable!() };
    [*ahead, *in_flight] = new;
}

fn set_slots(kernel: &mut Kernel, slots: u32) {
    kernel.buffers.ids().for_each(|buffer| kernel.buffers[buffer].slots = slots);
}

#[test]
fn a_load_out_of_bounds_is_caught() {
    let fault = fault_after(SHIFT, STAGED, Target::TRAINIUM, |kernel| {
        *first(kernel, |op| *op == Op::Const(Literal::Int(1))) = Op::Const(Literal::Int(2));
    });
    assert_eq!(
        fault,
        "3: a load of `x` at [0, 6] is outside its shape [6, 6], in the block with `m` = 0..4 and \
         `n` = 4..5"
    );
}

#[test]
fn a_store_out_of_bounds_is_caught() {
    let fault = fault_after(SHIFT, STAGED, Target::TRAINIUM, |kernel| {
        let shifted = first(kernel, is_stage).access().unwrap().index.clone();
        let Op::Write { access, .. } = first(kernel, is_write) else { unreachable!() };
        access.index = shifted;
    });
    assert_starts(&fault, "4: a store of `y` at [0, 5] is outside its shape [6, 5]");
}

#[test]
fn a_buffer_is_poison_until_it_is_staged() {
    let edit = |kernel: &mut Kernel| remove(kernel, all(kernel, is_stage)[0]);
    let fault = fault_after(SHIFT, STAGED, Target::TRAINIUM, edit);
    assert_starts(&fault, "3: the buffer for `x` is read before anything is staged");
}

#[test]
fn a_buffer_is_not_staged_again_before_its_last_use() {
    let fault = fault_after(SHIFT, STAGED, Target::TRAINIUM, |kernel| {
        let again = kernel.nodes[all(kernel, is_stage)[0]].clone();
        let (again, last) = (kernel.nodes.push(again), kernel.body.nodes.len() - 1);
        kernel.body.nodes.insert(last, again);
    });
    assert_starts(&fault, "4: the buffer for `x` is staged again before its last use");
}

#[test]
fn a_dropped_wait_is_caught() {
    for target in [Target::GTX_1080, Target::H100, Target::TRAINIUM] {
        // One group too many stays in flight, or else all of them do.
        for in_flight in [2, u32::MAX] {
            let fault = fault_after(SUM, PIPELINED, target, |it| set_pipeline(it, [2, in_flight]));
            assert_starts(&fault, "5: the buffer for `x` is used too early: its copy is still in");
        }
    }
}

#[test]
fn a_shrunk_ring_is_caught() {
    for target in [Target::GTX_1080, Target::H100, Target::TRAINIUM] {
        for slots in [1, 2] {
            let fault = fault_after(SUM, PIPELINED, target, |kernel| set_slots(kernel, slots));
            let start = format!(
                "5: the buffer for `x` is reused too soon: a copy starts into slot 0 of {slots}, \
                 which iteration 0 has yet to use"
            );
            assert_starts(&fault, &start);
        }
        let fault = fault_after(SUM, PIPELINED, target, |kernel| set_pipeline(kernel, [3, 2]));
        assert_starts(&fault, "5: the buffer for `x` is reused too soon");
    }
}

#[test]
fn a_dropped_barrier_is_caught() {
    let without = |nth: usize| {
        fault_after(SUM, STAGED, Target::A100, |kernel| {
            let is_in_loop = |&node: &NodeId| kernel.nesting().parent(node).is_some();
            let barriers = all(kernel, |op| *op == Op::Barrier).into_iter().filter(is_in_loop);
            let barrier = Vec::from_iter(barriers)[nth];
            remove(kernel, barrier);
        })
    };
    assert_starts(&without(0), "5: the buffer for `x` is reused too soon: no barrier follows");
    assert_starts(&without(1), "5: the buffer for `x` is used too early: no barrier follows");
}

#[test]
fn an_overflow_of_the_scratchpad_is_caught() {
    let fault = fault_after(SUM, PIPELINED, Target::GTX_1080, |kernel| set_slots(kernel, 4096));
    let start = "5: the buffer for `x` overflows shared memory: it needs 64 KiB, but 48 KiB of 48";
    assert_starts(&fault, start);
}

#[test]
fn two_blocks_that_store_one_element_are_caught() {
    let fault = fault_after(SHIFT, STAGED, Target::CPU, |kernel| {
        let one = kernel.nodes[all(kernel, |op| *op == Op::Const(Literal::Int(1)))[0]].results[0];
        let is_position = |op: &Op| matches!(op, Op::Index(axis) if axis.index() == 1);
        let columns = all(kernel, is_position)[0];
        kernel.body.nodes.retain(|&node| Some(node) != kernel.values[one].node);
        kernel.body.nodes.insert(0, kernel.values[one].node.unwrap());
        kernel.nodes[columns].op = Op::Broadcast(one);
    });
    assert_eq!(
        fault,
        "4: a store of `y` at [0, 1] races with a store by the block with `m` = 0..4 and `n` = 0..4, \
         in the block with `m` = 0..4 and `n` = 4..5 (4)"
    );
}

#[test]
fn only_the_last_arrival_orders_a_team() {
    let counting = |count: u32| {
        fault_after(SUM, SPLIT, Target::A100, |kernel| {
            let Op::Arrive { blocks, .. } = first(kernel, is_arrival) else { unreachable!() };
            *blocks = count;
        })
    };
    assert_starts(&counting(2), "4: a load of `sum_parts` at [2, 0] comes before any block stores");

    // The block that happens to run last goes on, though nothing makes it wait for the others.
    let fault = fault_after(SUM, SPLIT, Target::A100, |kernel| {
        let (part, arrival) = (kernel.split.as_ref().unwrap().part, all(kernel, is_arrival)[0]);
        let two = kernel.nodes[all(kernel, |op| *op == Op::Const(Literal::Int(2)))[0]].results[0];
        kernel.nodes[arrival].op = Op::Map(tilewright_ir::MapOp::Eq, vec![part, two]);
    });
    assert_starts(
        &fault,
        "4: a load of `sum_parts` at [0, 0] races with a store by the block with",
    );
}
