//! A task is one kernel call that a graph has recorded, with its checked arguments and its
//! schedule.

use std::sync::Arc;

use tilewright_ir::limits::{MAX_EXTENTS, MAX_GRID_RANK};
use tilewright_ir::{Arg, DType, Kernel, Launch};
use tilewright_schedule::Scheduled;

use crate::host::Program;
use crate::host::program::Call;
use crate::{Error, Target};

/// A call that has passed its checks.
#[derive(Clone)]
pub struct Task {
    pub(in crate::host) program: &'static Program,
    pub(in crate::host) variant: usize,
    pub(in crate::host) args: Vec<Arg>,
    extents: [i64; MAX_EXTENTS],
    pub(super) grid: [(i64, i64); MAX_GRID_RANK],
    pub(in crate::host) scheduled: Arc<Scheduled>,
}

impl Task {
    pub(super) fn new(call: &Call<'_>, target: Target) -> Result<Self, Error> {
        let (&Call { program, variant, launch, .. }, scheduled) = (call, call.scheduled(target)?);
        let Launch { args, extents, grid } = launch;
        Ok(Self { program, variant, args: args.to_vec(), extents, grid, scheduled })
    }

    /// A call of `program`, if it passes the checks of a launch.
    pub(super) fn checked(
        program: &'static Program,
        types: &[DType],
        args: &[Arg],
        target: Target,
    ) -> Result<Self, Error> {
        let checked = program.definition().check_launch(types, args);
        let (variant, launch) = checked.map_err(|error| program.refuse(error.to_string()))?;
        Self::new(&Call { program, variant, launch, arguments: &[] }, target)
    }

    /// The same call with another scalar at `place`, if that passes the checks too.
    pub(super) fn with_arg(&self, place: usize, arg: Arg) -> Result<Self, Error> {
        let types = Vec::from_iter(self.program.definition().variants[self.variant].types());
        let mut args = self.args.clone();
        args[place] = arg;
        Self::checked(self.program, &types, &args, self.scheduled.target)
    }

    pub(super) fn has_blocks(&self) -> bool {
        self.grid[..self.kernel().grid.len()].iter().all(|(lo, hi)| lo < hi)
    }

    /// As written.
    pub(super) fn kernel(&self) -> &'static Kernel {
        &self.program.definition().variants[self.variant].kernel
    }

    pub(in crate::host) fn launch(&self) -> Launch<'_> {
        Launch { args: &self.args, extents: self.extents, grid: self.grid }
    }

    /// Without its arguments' borrows, which the graph holds.
    pub(in crate::host) fn call(&self) -> Call<'_> {
        Call { program: self.program, variant: self.variant, launch: self.launch(), arguments: &[] }
    }
}
