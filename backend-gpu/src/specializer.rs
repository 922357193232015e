//! Finds the facts of each launch, and keeps the function that was made for each set of them.

use std::sync::{Arc, Mutex, PoisonError};

use tilewright_ir::{Access, Arena, Diagnostic, Launch, Op, ParamId, TensorDesc};
use tilewright_schedule::Scheduled;

use crate::analysis::Context;
use crate::assumptions::{Alignment, Grid, Multiples, are_multiples, tma_stride};
use crate::facts::{Facts, TensorFacts, has_short_offsets, tensor};
use crate::ir::Function;
use crate::lowering::{Role, lower};

/// For each width of vector, from the widest, what the accesses of one tensor would need for it.
type Widths = Vec<(u32, Vec<Alignment>)>;

/// A set of facts may be one that the schedule does not fit.
type Lowered = Result<Arc<Function>, Diagnostic>;

/// Gives each launch of one schedule the best code that can run it.
pub struct Specializer {
    row_major: Facts,
    grid: Grid,
    whole_tiles: Multiples,
    /// For each tensor, and each of its axes that might be the unit one.
    widths: Arena<ParamId, Vec<Widths>>,
    made: Mutex<Vec<(Facts, Role, Lowered)>>,
}

impl Specializer {
    /// For `scheduled`, whose target is a GPU. Every other method must be given the same schedule.
    pub fn new(scheduled: &Scheduled) -> Self {
        let (kernel, row_major) =
            (&scheduled.kernel, Facts::row_major(&scheduled.kernel.signature));
        let cx = Context::new(scheduled, &row_major);
        let halvings =
            |widest: u32| (1..=widest.ilog2()).rev().map(|power| (1 << power, Vec::new()));
        let mut widths: Arena<ParamId, Vec<Widths>> = (kernel.signature.params.iter())
            .map(|(id, param)| {
                vec![halvings(row_major.of(id).width).collect(); param.shape().len()]
            })
            .collect();
        for (op, access) in kernel.ops().filter_map(|op| Some((op, op.access()?))) {
            let shape = kernel.signature.params[access.tensor].shape();
            let pinned = cx.pinned_width(access.tensor);
            for (axis, widths) in widths[access.tensor].iter_mut().enumerate() {
                let facts = TensorFacts { unit_axis: Some(axis), ..row_major.of(access.tensor) };
                let reordered = Access { index: facts.reordered(&access.index), ..*access };
                for (width, needs) in widths {
                    let most =
                        pinned.filter(|_| axis + 1 == shape.len()).unwrap_or(*width).min(*width);
                    let found = cx.widest_runs(op, &reordered, &shape[axis], most).map(|it| it.1);
                    needs.extend(found.filter(|alignment| !needs.contains(alignment)));
                }
            }
        }
        let whole_tiles = cx.whole_tiles_needs().1;
        Self { grid: Grid::of(kernel), whole_tiles, widths, made: Mutex::default(), row_major }
    }

    /// The facts of row-major launches, fastest first.
    pub fn row_major_facts(&self) -> Vec<Facts> {
        let whole = Facts { has_whole_tiles: true, ..self.row_major.clone() };
        (!self.whole_tiles.is_empty())
            .then_some(whole)
            .into_iter()
            .chain([self.row_major.clone()])
            .collect()
    }

    /// The functions that suit most launches, fastest first, and last the one that suits all. Code
    /// that is compiled ahead of any launch holds these.
    pub fn common_functions(&self, scheduled: &Scheduled) -> Vec<Arc<Function>> {
        // Few launches take the form for long sums, so it does not double a build.
        let mut all = if scheduled.is_long_form {
            vec![self.row_major.clone()]
        } else {
            self.common_facts(scheduled)
        };
        all.push(Facts::general(&scheduled.kernel.signature));
        all.iter().filter_map(|facts| self.function(scheduled, facts, Role::Kernel).ok()).collect()
    }

    /// Row-major tensors; each operand of a product transposed; and row-major but unaligned.
    fn common_facts(&self, scheduled: &Scheduled) -> Vec<Facts> {
        let (kernel, usual, mut all) = (&scheduled.kernel, &self.row_major, self.row_major_facts());
        let cx = Context::new(scheduled, usual);
        let products =
            cx.dots.iter().map(|&dot| cx.op(dot)).filter(|dot| kernel.multiplies_matrices(dot));
        let operands = products.flat_map(|dot| dot.operands().into_iter().take(2));
        for access in operands.filter_map(|operand| cx.source_of(operand).and_then(Op::access)) {
            let mut facts = usual.clone();
            facts.of_mut(access.tensor).unit_axis = access.index.len().checked_sub(2);
            all.extend((access.index.len() > 1 && !all.contains(&facts)).then_some(facts));
        }
        let mut last_axes = self.widths.iter().filter_map(|(_, axes)| axes.last()?.first());
        all.extend(
            last_axes.any(|(_, needs)| !needs.is_empty()).then(|| usual.clone().unaligned()),
        );
        all
    }

    /// The facts that may hold of `launch`, from the most hopeful to none. The first that the schedule
    /// fits, and whose function's assumptions hold, is the one to use. The addresses must be the device's.
    pub fn candidates(
        &self,
        scheduled: &Scheduled,
        launch: &Launch<'_>,
    ) -> impl Iterator<Item = Facts> {
        let signature = &scheduled.kernel.signature;
        let tensors =
            || signature.params.iter().filter(|(_, param)| param.is_tensor()).map(|(id, _)| id);
        let mut hoped = self.row_major.clone();
        hoped.has_small_extents = self.grid.is_small(launch);
        hoped.has_whole_tiles =
            !self.whole_tiles.is_empty() && are_multiples(&self.whole_tiles, launch);
        for id in tensors() {
            let (tensor, facts) = (tensor(launch, id), hoped.of_mut(id));
            let (axis, is_reversed) = unit_axis(tensor).unzip();
            (facts.unit_axis, facts.is_reversed) = (axis, is_reversed.unwrap_or(false));
            facts.has_short_offsets = has_short_offsets(tensor);
            facts.width = if axis.is_none() && tensor.rank > 0 { 1 } else { facts.width };
            let has_strides =
                axis.is_some() && (0..tensor.rank).all(|axis| tma_stride(tensor, axis).is_some());
            facts.suits_tma = has_strides || !scheduled.gpu.tma.contains(&id);
        }
        // A layout may use narrower vectors than an access allows. So full widths are tried first,
        // which lets most launches share one function.
        let narrowed = move |mut facts: Facts| {
            for id in tensors() {
                let (own, fetched) = (facts.of_mut(id), scheduled.gpu.tma.contains(&id));
                let Some(axis) = own.unit_axis else { continue };
                let holds = |(_, needs): &&(u32, Vec<Alignment>)| {
                    needs.iter().all(|it| it.holds_for(launch, *own))
                };
                let width = self.widths[id][axis].iter().find(holds).map_or(1, |(width, _)| *width);
                (own.suits_tma, own.width) =
                    (own.suits_tma && (width == own.width || !fetched), width);
            }
            facts
        };
        (0..4).scan(hoped, move |facts, attempt| {
            match attempt {
                0 => {}
                1 => *facts = narrowed(facts.clone()),
                2 => *facts = facts.clone().without_tma(),
                _ => *facts = Facts::general(signature),
            }
            Some(facts.clone())
        })
    }

    /// The function for `facts`, which is lowered when it is first asked for.
    pub fn function(&self, scheduled: &Scheduled, facts: &Facts, role: Role) -> Lowered {
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        let known = made.iter().position(|known| (&known.0, known.1) == (facts, role));
        let place = known.unwrap_or_else(|| {
            made.push((
                facts.clone(),
                role,
                lower(scheduled, facts, role, &mut |_, _| ()).map(Arc::new),
            ));
            made.len() - 1
        });
        made[place].2.clone()
    }

    /// The fastest function that can run `launch`. It fails only where [`check`](crate::check) does.
    pub fn function_for(&self, scheduled: &Scheduled, launch: &Launch<'_>, role: Role) -> Lowered {
        // A graph's kernel has no tensor maps.
        let candidates = self.candidates(scheduled, launch);
        let candidates =
            candidates.map(|facts| if role == Role::Member { facts.without_tma() } else { facts });
        first_that_holds(candidates.map(|facts| self.function(scheduled, &facts, role)), launch)
    }
}

/// The first of `functions` that can run `launch`, or else what became of the last.
pub(crate) fn first_that_holds<F: std::borrow::Borrow<Function>>(
    functions: impl Iterator<Item = Result<F, Diagnostic>>,
    launch: &Launch<'_>,
) -> Result<F, Diagnostic> {
    let mut last = None;
    for made in functions {
        if made.as_ref().is_ok_and(|function| function.borrow().assumptions.hold_for(launch)) {
            return made;
        }
        last = Some(made);
    }
    last.expect("there are always the general facts")
}

/// The axis of `tensor` whose stride is 1 or -1, and whether it is the latter. Later axes come first,
/// and the last one also if it is too short to have a stride.
fn unit_axis(tensor: &TensorDesc) -> Option<(usize, bool)> {
    let last = tensor.rank.checked_sub(1)?;
    if tensor.is_empty() || tensor.shape[last] == 1 {
        return Some((last, false));
    }
    let is_unit =
        |&axis: &usize| tensor.shape[axis] > 1 && tensor.strides[axis].unsigned_abs() == 1;
    (0..=last).rev().find(is_unit).map(|axis| (axis, tensor.strides[axis] < 0))
}
