//! What the emitted code does at each node, for the cost model. The emitter notes each access as it
//! writes it, so the counts are those of the real code.

use tilewright_ir::{Arena, AxisId, Diagnostic, Launch, NodeId, Op, ValueId, WARP};
use tilewright_schedule::Scheduled;

use super::Origin;
use super::function::Emitter;
use crate::analysis::{DotMethod, Facts, Placement};
use crate::layout::{Digit, Digits, Layout, SharedLayout, Threads, bank_passes, unused_threads};
use crate::{CudaKernel, Entry, Path};

/// A scheduled kernel, counted for one run of each node by one block.
#[derive(Clone, Debug)]
pub struct Tally {
    /// Those of a block that compute.
    pub threads: u32,
    /// With those that only start copies.
    pub all_threads: u32,
    /// Of a block.
    pub shared_bytes: u32,
    /// The elements of each value that a thread holds; `None` if it is computed where it is used.
    pub elements: Arena<ValueId, Option<u64>>,
    /// What each node does beside arithmetic, in order.
    pub actions: Arena<NodeId, Vec<Action>>,
}

/// Something that all of a block's warps do, other than arithmetic.
#[derive(Clone, Debug)]
pub enum Action {
    /// Reads or writes a tensor.
    Tensor(TensorRequests),
    /// Has the copy engine fill a staging buffer.
    Bulk,
    /// Reads or writes shared memory.
    Shared(SharedRequests),
    /// This many exchanges between the lanes of a warp.
    Shuffles(u64),
    /// Waits for each other.
    Barrier,
}

/// One access to a tensor, as the requests of warps.
#[derive(Clone, Debug)]
pub struct TensorRequests {
    /// The `Load`, `Stage` or `Write`.
    pub op: Op,
    /// How many there are.
    pub requests: u64,
    /// The neighbouring elements that each lane moves in one.
    pub width: u32,
    /// The position within the tile of each lane that takes part in the first, copies apart.
    pub lanes: Vec<Vec<(AxisId, u32)>>,
    /// The same for each request of the first lane.
    pub runs: Vec<Vec<(AxisId, u32)>>,
    /// How many warps move each element.
    pub copies: u64,
    /// Whether it goes to shared memory without passing through registers.
    pub is_async: bool,
}

/// One access to a tile in shared memory, as the requests of warps.
#[derive(Clone, Copy, Debug, Default)]
pub struct SharedRequests {
    /// How many there are.
    pub requests: u64,
    /// What each lane moves in one.
    pub lane_bytes: u32,
    /// The passes through the banks that they take in all.
    pub wavefronts: u64,
    /// Those passes that are needed only because different words share a bank.
    pub conflicts: u64,
    /// Whether lanes ask for the same words in pairs, which the hardware serves together.
    pub is_paired: bool,
    /// Whether they write.
    pub writes: bool,
}

/// What the emitter has written.
pub enum Note {
    /// An access in runs of some width, and whether it is asynchronous.
    Tensor(Op, Layout, u32, bool),
    /// An access in runs of some width, and whether it writes.
    Shared(SharedLayout, Layout, u32, bool),
    /// An operand of `mma.sync`, with the layout of the result, its own axis and the contracted one.
    Fragments(SharedLayout, Layout, AxisId, AxisId),
    Barrier,
}

#[derive(Default)]
pub struct Notes {
    node: Option<NodeId>,
    notes: Vec<(NodeId, Note)>,
}

impl Notes {
    /// What follows belongs to `node`. A pipeline writes its copies twice, and the second counts.
    pub fn enter(&mut self, node: NodeId) {
        self.node = Some(node);
        self.notes.retain(|(of, _)| *of != node);
    }

    pub fn add(&mut self, note: Note) {
        self.notes.extend(self.node.map(|node| (node, note)));
    }

    /// The `Stage` at `node`.
    pub fn copy(
        &mut self,
        node: NodeId,
        op: &Op,
        tile: &SharedLayout,
        layout: &Layout,
        width: u32,
        is_async: bool,
    ) {
        self.enter(node);
        self.add(Note::Tensor(op.clone(), layout.clone(), width, is_async));
        self.add(Note::Shared(tile.clone(), layout.clone(), width, true));
    }
}

/// Counts what `scheduled` does in `launch`. It fails only where [`check`](super::check) does.
pub fn tally(scheduled: &Scheduled, launch: &Launch<'_>) -> Result<Tally, Diagnostic> {
    let kernel = &scheduled.kernel;
    let write = |path| -> Result<_, Diagnostic> {
        let facts = Facts::new(scheduled, path);
        let placement = Placement::new(&facts);
        let written = Emitter::new(&facts, &placement, Origin::default()).write(&kernel.name)?;
        Ok((facts, placement, written))
    };
    let fast = write(Path::Fast)?;
    let (facts, placement, written) =
        if suits(&fast.2.entry, launch) { fast } else { write(Path::General)? };
    let mut actions = kernel.nodes.map(|_| Vec::new());
    for (node, note) in written.tally.notes {
        actions[node].push(match note {
            Note::Tensor(op, layout, width, is_async) => {
                Action::Tensor(facts.tensor_requests(op, &layout, width, is_async))
            }
            Note::Shared(tile, layout, width, writes) => {
                Action::Shared(facts.shared_requests(&tile, &layout, width, writes))
            }
            Note::Fragments(tile, layout, own, inner) => {
                Action::Shared(facts.fragment_requests(&tile, &layout, own, inner))
            }
            Note::Barrier => Action::Barrier,
        });
    }
    for node in kernel.walk(&kernel.body) {
        let (layout, axis) = match kernel.nodes[node].op {
            Op::Reduce { axis, value, .. } => (placement.of(value), axis),
            Op::Stage { .. } if facts.is_bulk(node) => {
                actions[node] = vec![Action::Bulk];
                continue;
            }
            Op::Scan { axis, .. } => (placement.of(kernel.nodes[node].results[0]), axis),
            Op::Dot { axis, .. } => match &placement.dot(node).method {
                DotMethod::Fold(frame) => (frame.clone(), axis),
                _ => continue,
            },
            _ => continue,
        };
        let is_scan = matches!(kernel.nodes[node].op, Op::Scan { .. });
        actions[node].extend(facts.combinations(&layout, axis, is_scan));
    }
    let held = |it| (!facts.inlining.is_positional(it)).then(|| placement.of(it).registers());
    let elements = kernel.values.ids().map(held).collect();
    Ok(Tally {
        threads: facts.threads,
        all_threads: written.entry.threads,
        shared_bytes: written.entry.shared_bytes,
        elements,
        actions,
    })
}

/// Whether `launch` takes the fast path, without the cost of writing the other.
fn suits(fast: &Entry, launch: &Launch<'_>) -> bool {
    let kernel = CudaKernel {
        heading: String::new(),
        whole_tiles: None,
        fast: fast.clone(),
        general: Entry { path: Path::General, ..fast.clone() },
        prints: Default::default(),
        notes: Vec::new(),
    };
    kernel.entry_for(launch).path == Path::Fast
}

impl Facts<'_> {
    fn warps(&self) -> u64 {
        (self.threads / WARP).into()
    }

    /// The warps that hold each element.
    fn copies(&self, layout: &Layout) -> u64 {
        let used = layout.threads().into_iter().filter(|part| !part.is_lanes());
        self.warps() / used.map(|part| u64::from(part.count)).product::<u64>()
    }

    /// The requests that cover the tile. A dot steps `layout` along its contracted axis.
    fn requests(&self, layout: &Layout, width: u32, copies: u64) -> u64 {
        let along = |(axis, digits): (AxisId, &Digits)| {
            let in_a_warp =
                digits.warps().fold(digits.capacity(), |rest, (part, _)| rest / part.count);
            let lanes = in_a_warp / digits.registers();
            u64::from(self.size(axis).div_ceil(lanes))
        };
        layout.axes().map(along).product::<u64>().div_ceil(width.into()) * copies
    }

    /// The first warp's lanes that lie within the tile, with their first positions.
    fn lanes(&self, layout: &Layout, first_copy_only: bool) -> Vec<(u32, Vec<(AxisId, u32)>)> {
        let unused = unused_threads(layout.threads(), self.threads);
        let lanes = (0..WARP)
            .filter(|&lane| !first_copy_only || unused.iter().all(|part| part.of(lane) == 0));
        let place = |lane| {
            (lane, Vec::from_iter(layout.axes().map(|(axis, it)| (axis, it.position(lane, 0)))))
        };
        let is_inside = |&(axis, position): &(AxisId, u32)| position < self.size(axis);
        lanes.map(place).filter(|(_, place)| place.iter().all(is_inside)).collect()
    }

    fn tensor_requests(
        &self,
        op: Op,
        layout: &Layout,
        width: u32,
        is_async: bool,
    ) -> TensorRequests {
        let is_load = matches!(op, Op::Load { .. });
        let copies = if is_load { self.copies(layout) } else { 1 };
        let lanes = self.lanes(layout, true).into_iter().map(|(_, place)| place).collect();
        let along = op.access().and_then(|access| self.kernel.contiguous_axis(access));
        let mut runs = vec![Vec::new()];
        for (axis, digits) in layout.axes() {
            let step = if Some(axis) == along { width as usize } else { 1 };
            let positions = (0..digits.registers()).step_by(step).map(|it| digits.position(0, it));
            let further = |at| runs.iter().map(move |run| [&run[..], &[(axis, at)]].concat());
            runs = positions.flat_map(further).collect();
        }
        let requests = self.requests(layout, width, copies);
        TensorRequests { op, requests, width, lanes, runs, copies, is_async }
    }

    fn shared_requests(
        &self,
        tile: &SharedLayout,
        layout: &Layout,
        width: u32,
        writes: bool,
    ) -> SharedRequests {
        let requests = self.requests(layout, width, if writes { 1 } else { self.copies(layout) });
        let addresses =
            self.lanes(layout, writes).into_iter().map(|(lane, at)| (lane, tile.address(&at)));
        let first = one_request(&Vec::from_iter(addresses), width * tile.element_bytes);
        SharedRequests { writes, ..first.times(requests) }
    }

    /// `ldmatrix` reads four matrices of eight rows; the other way reads one element to a lane.
    fn fragment_requests(
        &self,
        tile: &SharedLayout,
        result: &Layout,
        own: AxisId,
        inner: AxisId,
    ) -> SharedRequests {
        let share = |(axis, digits): (AxisId, &Digits)| {
            u64::from(digits.warps().fold(self.size(axis), |rest, (part, _)| rest / part.count))
        };
        let is_own_or_batch = |&(axis, digits): &(AxisId, &Digits)| {
            axis == own || digits.threads().all(|(part, _)| !part.is_lanes())
        };
        let in_a_warp: u64 = result.axes().filter(is_own_or_batch).map(share).product();
        let elements = in_a_warp * u64::from(self.size(inner)) * self.warps();
        let (row_axis, bytes) = (tile.row_axis(), tile.element_bytes);
        if row_axis != inner && !(row_axis == own && bytes == 2) {
            let lane =
                |lane| (lane, tile.address(&[(own, lane / 4), (inner, lane % 4 * (4 / bytes))]));
            let first = one_request(&Vec::from_iter((0..WARP).map(lane)), bytes);
            return first.times(elements / u64::from(WARP));
        }
        let across = if row_axis == inner { own } else { inner };
        let rows = (0..8).map(|row| (row, tile.address(&[(across, row), (row_axis, 0)])));
        let matrices = elements * u64::from(bytes) / 128;
        let all = one_request(&Vec::from_iter(rows), 16).times(matrices);
        SharedRequests { requests: matrices.div_ceil(4), is_paired: false, ..all }
    }

    /// How the threads that share `axis` combine their parts of it.
    fn combinations(&self, layout: &Layout, axis: AxisId, is_scan: bool) -> Vec<Action> {
        let digits = layout.of(axis).to_vec();
        let mut actions = Vec::new();
        for (place, digit) in digits.iter().enumerate() {
            let &Digit::Threads(part @ Threads { count, .. }) = digit else { continue };
            let above = digits[place + 1..].iter().copied().filter(|_| is_scan);
            let partials = layout.with(axis, above).registers() * self.warps();
            if part.is_lanes() {
                actions.push(Action::Shuffles(partials * u64::from(count.ilog2())));
                continue;
            }
            let one = one_request(&[(0, 0)], 4);
            actions.push(Action::Shared(SharedRequests { writes: true, ..one.times(partials) }));
            actions.push(Action::Shared(one.times(partials * u64::from(count))));
        }
        actions
    }
}

impl SharedRequests {
    fn times(self, requests: u64) -> Self {
        let (wavefronts, conflicts) = (self.wavefronts * requests, self.conflicts * requests);
        Self { requests, wavefronts, conflicts, ..self }
    }
}

/// Each lane moves `lane_bytes` at its address. The banks serve 128 bytes in a pass, so wide
/// accesses go by half-warps or quarters.
fn one_request(addresses: &[(u32, u32)], lane_bytes: u32) -> SharedRequests {
    let unit = lane_bytes.max(4);
    let together = 128 / unit;
    let mut request = SharedRequests { requests: 1, lane_bytes, ..SharedRequests::default() };
    for phase in addresses.chunk_by(|a, b| a.0 / together == b.0 / together) {
        let passes = bank_passes(phase.iter().map(|(_, address)| address / unit), together);
        request.wavefronts += passes;
        request.conflicts += passes - 1;
    }
    let pairs_with = |mask: u32| {
        let agrees = |&(lane, address): &(u32, u32)| {
            addresses.get((lane ^ mask) as usize).is_some_and(|other| other.1 == address)
        };
        addresses.iter().all(agrees)
    };
    request.is_paired = pairs_with(1) || pairs_with(2);
    request
}
