//! Runs a kernel's body as the plain Rust that it is written in. Every backend is tested against
//! the results.

use tilewright_ir::limits::MAX_EXTENTS;
use tilewright_ir::{AxisKind, words};

use super::program::Call;
use crate::Error;
use crate::language::heap::Mark;
use crate::language::set_tile_sizes;

/// While it lives, this thread's loops have the run's tile sizes. Dropping it frees the run's tiles.
pub struct ReferenceRun {
    extents: [i64; MAX_EXTENTS],
    start: Mark,
}

impl ReferenceRun {
    pub(super) fn start(call: &Call<'_>, tile_sizes: &[(&str, usize)]) -> Result<Self, Error> {
        let tiled = call.kernel().axes.iter().filter(|(_, axis)| axis.kind != AxisKind::Whole);
        let loops: Vec<&str> = tiled.map(|(_, axis)| axis.name.as_str()).collect();
        for (place, &(name, size)) in tile_sizes.iter().enumerate() {
            let problem = if loops.is_empty() {
                "the kernel has no loop over `tiles`".to_owned()
            } else if !loops.contains(&name) {
                format!("the loops over `tiles` are {}", words::names(&loops))
            } else if size == 0 {
                "a tile has at least one position".to_owned()
            } else if let Some((_, other)) = tile_sizes[..place].iter().find(|(n, _)| *n == name) {
                format!("it is also given the size {other}")
            } else {
                continue;
            };
            let message = format!("`{name}` is given the tile size {size}, but {problem}");
            return Err(call.program.refuse(message));
        }
        set_tile_sizes(tile_sizes);
        Ok(Self { extents: call.launch.extents, start: Mark::now() })
    }

    /// The value of the signature's extent at `place`.
    pub fn extent(&self, place: usize) -> usize {
        self.extents[place] as usize
    }
}

impl Drop for ReferenceRun {
    fn drop(&mut self) {
        set_tile_sizes(&[]);
        self.start.keep_only(&[]);
    }
}
