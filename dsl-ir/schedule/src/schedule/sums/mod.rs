//! Keeps long `f32` sums from drifting.
//!
//! Each addition may be off by 2^-24 of the sum so far, and equal terms are all off the same way, so
//! ten million lose a few percent. A long sum is therefore held in two parts. The loop adds to one as
//! it is written, and after each run of additions moves that into a *total*. What the total has no
//! bits for stays behind, and starts the next run.
//!
//! The CPU has one program for all lengths, and touches a total only once a run is full. Elsewhere
//! it would take registers, so long launches get a second form of the program.

mod chain;
mod length;
mod rewrite;
mod scatters;

use tilewright_ir::{DType, Expr, ExprOp, Kernel, Launch, Machine, NodeId, ValueId, words};

pub(crate) use chain::Chain;
use length::Additions;

use super::Scheduled;

/// The additions in a run, which is then within 0.025%.
pub const RUN: u64 = 1 << 12;
/// The most additions for which a launch does without a total. Equal terms stay within 0.075%.
const SHORT: i64 = 1 << 15;

/// An `f32` sum that a loop carries, and that may take more than a run.
#[derive(Clone, Debug)]
pub struct LongSum {
    /// The loop.
    pub node: NodeId,
    /// The sum's place among the values that it carries.
    pub place: usize,
    /// The sum as an iteration finds it.
    pub param: ValueId,
    /// The additions in an iteration, apart from those in inner loops that have long sums too.
    pub additions: u64,
    /// Whether there are such loops.
    is_nest: bool,
    /// The additions in the whole loop, if a launch can tell.
    length: Option<Expr>,
    chain: Chain,
}

impl LongSum {
    /// Whether the loop uses the sum so far, as a running sum does.
    pub fn is_read(&self) -> bool {
        self.chain.is_read
    }

    /// The node at which each iteration first multiplies the sum, if there is one, and the factor.
    /// Where that is not 1, the total has to rejoin the sum beforehand.
    pub fn scaling(&self, kernel: &Kernel) -> Option<(NodeId, ValueId)> {
        let (node, place) = self.chain.scaling?;
        Some((node, kernel.nodes[node].op.operands()[1 - place]))
    }

    fn name<'a>(&self, kernel: &'a Kernel) -> &'a str {
        kernel.values[self.param].name.as_deref().unwrap_or("sum")
    }
}

impl Scheduled {
    /// Those of outer loops come first. A recurrence is none: that is a value which is both scaled
    /// and read, or whose terms depend on it.
    pub fn long_sums(&self) -> Vec<LongSum> {
        let (kernel, uses) = (&self.kernel, self.kernel.use_counts());
        let mut sums = Vec::new();
        for (node, looped) in kernel.loops() {
            for (place, &param) in looped.body.params.iter().enumerate() {
                if kernel.ty(param).dtype != DType::F32 {
                    continue;
                }
                let Some(chain) = Chain::of(kernel, &uses, node, place) else { continue };
                if chain.is_read && (chain.scaling.is_some() || chain.feeds_back(kernel, node)) {
                    continue;
                }
                let each = Additions::of(self, &chain, &looped.body);
                let (length, is_nest) = (each.in_loop(self, looped), !each.far.is_empty());
                let is_short = matches!(length, Some(Expr::Const(count)) if count <= RUN as i64);
                if !is_short && (is_nest || each.near > 0) {
                    let additions = each.near;
                    sums.push(LongSum { node, place, param, additions, is_nest, length, chain });
                }
            }
        }
        sums
    }

    /// Whether `launch` may take this form of the program.
    pub fn suits(&self, launch: &Launch<'_>) -> bool {
        launch.satisfies(&self.guards) && launch.satisfies(&self.short_sums)
    }

    /// This program, and then its long form if it has one. A launch takes the first that
    /// [`suits`](Self::suits) it.
    pub fn forms(self) -> impl Iterator<Item = Self> {
        let long = (!self.short_sums.is_empty()).then(|| {
            let mut long = Self { short_sums: Vec::new(), is_long_form: true, ..self.clone() };
            rewrite::sum_in_runs(&mut long.kernel, &self.long_sums());
            long
        });
        [self].into_iter().chain(long)
    }
}

/// Settles which launches need the long form, and says so in the plan. Where all do, the program
/// becomes that form.
pub(super) fn settle(scheduled: &mut Scheduled) {
    let sums = scheduled.long_sums();
    let guards = sums.iter().filter_map(|sum| match &sum.length {
        Some(Expr::Const(count)) if *count <= SHORT => None,
        Some(Expr::Const(_)) | None => Some(Expr::Const(0)),
        Some(length) => Some(Expr::binary(ExprOp::Le, length.clone(), Expr::Const(SHORT))),
    });
    scheduled.short_sums = words::distinct(guards);
    let names = words::names(sums.iter().map(|sum| sum.name(&scheduled.kernel)));
    let how = format!("each {RUN} additions to {names} move into a total, against drift");
    if scheduled.target.machine() == Machine::Cpu {
        scheduled.notes.extend((!sums.is_empty()).then(|| format!("In a long loop, {how}.")));
    } else if scheduled.short_sums.contains(&Expr::Const(0)) {
        scheduled.short_sums.clear();
        rewrite::sum_in_runs(&mut scheduled.kernel, &sums);
        scheduled.notes.push(format!("In every launch, {how}."));
    } else if !scheduled.short_sums.is_empty() {
        scheduled.notes.push(format!("In a launch with sums of over {SHORT} additions, {how}."));
    }
}
