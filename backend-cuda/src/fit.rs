//! Launches that the fast path would take, were their tensors better aligned. Odd sizes are common,
//! so each such kind of launch gets that path written again, with what it can use.

use tilewright_ir::{Launch, ParamId};

use crate::analysis::Alignment;
use crate::launch::is_aligned;
use crate::{CudaKernel, Path};

/// What a kind of launch allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fit {
    /// For each access that the fast path widens, its tensor and the elements that can move at once.
    widths: Vec<(ParamId, u32)>,
    pub(crate) suits_copy_engine: bool,
}

impl Fit {
    /// What every such launch allows: one element at a time, and no copy engine.
    pub const NARROWEST: Self = Self { widths: Vec::new(), suits_copy_engine: false };

    /// The most elements of `tensor` that one thread may move at once.
    pub(crate) fn width(&self, tensor: ParamId) -> u32 {
        let widths = self.widths.iter().filter(|(of, _)| *of == tensor);
        widths.map(|&(_, width)| width).min().unwrap_or(1)
    }
}

impl CudaKernel {
    /// What `launch` allows, if alignment or the copy engine alone sends it to the general path.
    /// [`lower_fitted`](crate::lower_fitted) then gives a faster entry point.
    pub fn fit(&self, launch: &Launch<'_>) -> Option<Fit> {
        let is_needed = self.entry_for(launch).path() == Path::General;
        (is_needed && self.is_compact(launch)).then(|| self.allowed(launch))
    }

    /// What `launch` allows within a graph, which has no tensor maps. `None` if it needs the general
    /// path.
    #[cfg(feature = "device")]
    pub(crate) fn fit_for_graph(&self, launch: &Launch<'_>) -> Option<Fit> {
        self.is_compact(launch).then(|| Fit { suits_copy_engine: false, ..self.allowed(launch) })
    }

    fn allowed(&self, launch: &Launch<'_>) -> Fit {
        let widest = |wanted: &Alignment| {
            let mut divisors = (0..wanted.width.ilog2()).map(|halvings| 1 << halvings);
            let divisor = divisors.find(|&by| is_aligned(&wanted.narrowed(by), launch));
            (wanted.tensor, divisor.map_or(1, |by| wanted.width / by))
        };
        let suits_copy_engine = self.fast.tensor_maps.iter().all(|shape| {
            let mut its = self.fast.alignments.iter().filter(|it| it.tensor == shape.tensor);
            shape.describe(launch).is_some() && its.all(|it| is_aligned(it, launch))
        });
        Fit { widths: self.fast.alignments.iter().map(widest).collect(), suits_copy_engine }
    }
}

impl Alignment {
    /// What runs need that are `by` times shorter.
    fn narrowed(&self, by: u32) -> Self {
        let multiples = self.multiples.iter().map(|(term, of)| (term.clone(), of.div_ceil(by)));
        Self { tensor: self.tensor, width: self.width / by, multiples: multiples.collect() }
    }
}
