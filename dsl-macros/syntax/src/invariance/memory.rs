//! The tensors of one run. An element that has not been written is worked out from its place, so a
//! tensor of a large fixed shape costs only what is touched.

use tilewright_ir::{DType, Id, MapOp, NodeId, ParamId, WriteMode};

use super::arithmetic::{Arithmetic, Word};
use super::contents::Contents;
use super::seeds::scramble;

/// The elements in one page of an output, and the most elements of one.
const PAGE: usize = 256;
const MOST_ELEMENTS: i64 = 1 << 32;

/// An element that a run has written.
#[derive(Clone, Copy)]
pub(super) struct Written {
    pub offset: usize,
    pub value: Word,
    /// The last write to it.
    pub node: NodeId,
    mode: WriteMode,
    /// Whether scatters collided there, so that its value is unspecified.
    pub is_contested: bool,
}

#[derive(Clone)]
pub(super) struct Tensor {
    pub dtype: DType,
    pub shape: Vec<i64>,
    contents: Contents,
    seed: u64,
    /// For each page of an output, where it starts in `places`. Those not yet written share the first.
    pages: Vec<u32>,
    /// For each element, 0 or 1 more than its place in `written`.
    places: Vec<u32>,
    pub written: Vec<Written>,
}

impl Tensor {
    /// None if it is too large.
    pub fn new(
        param: ParamId,
        dtype: DType,
        shape: &[i64],
        is_output: bool,
        (contents, seed): (Contents, u64),
    ) -> Option<Self> {
        let elements = shape.iter().try_fold(1i64, |count, &len| count.checked_mul(len))?;
        let kept = if is_output { elements } else { 0 };
        let pages = (kept <= MOST_ELEMENTS).then(|| vec![0; (kept as usize).div_ceil(PAGE)])?;
        let (shape, places) = (shape.to_vec(), vec![0; PAGE]);
        let seed = scramble(seed ^ param.index() as u64);
        Some(Self { dtype, shape, contents, seed, pages, places, written: Vec::new() })
    }

    /// What has been written to an element, if anything has.
    pub fn written_at(&self, offset: usize) -> Option<&Written> {
        let place = self.places[self.pages[offset / PAGE] as usize + offset % PAGE];
        self.written.get(place.checked_sub(1)? as usize)
    }

    pub fn read(&self, offset: usize) -> Word {
        if !self.written.is_empty()
            && let Some(written) = self.written_at(offset)
        {
            return written.value;
        }
        self.contents.element(self.dtype, scramble(self.seed ^ offset as u64))
    }

    pub fn write(
        &mut self,
        offset: usize,
        mut value: Word,
        (node, mode): (NodeId, WriteMode),
        arithmetic: &mut Arithmetic,
    ) {
        if matches!(mode, WriteMode::ScatterAdd) {
            let terms = [self.read(offset), value, value];
            value = arithmetic.apply(MapOp::Add, self.dtype, self.dtype, terms);
        }
        let mut new = Written { offset, value, node, mode, is_contested: false };
        let page = &mut self.pages[offset / PAGE];
        if *page == 0 {
            *page = self.places.len() as u32;
            self.places.extend_from_slice(&[0; PAGE]);
        }
        let entry = *page as usize + offset % PAGE;
        let place = self.places[entry] as usize;
        if place == 0 {
            self.written.push(new);
            self.places[entry] = self.written.len() as u32;
            return;
        }
        let old = &mut self.written[place - 1];
        let collides = old.mode != mode || mode == WriteMode::Scatter;
        new.is_contested = old.is_contested || collides;
        *old = new;
    }

    /// The position on each axis of the element at `offset`.
    pub fn index(&self, offset: usize) -> Vec<i64> {
        let (mut index, mut rest) = (self.shape.clone(), offset as i64);
        for position in index.iter_mut().rev() {
            (*position, rest) = (rest % *position, rest / *position);
        }
        index
    }
}
