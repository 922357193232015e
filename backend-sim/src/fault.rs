//! What stops a simulation: a fault of the kernel, or the host running out of memory.

use tilewright_ir::Pos;

/// What stopped a simulated kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The source of the operation at fault.
    pub pos: Pos,
    /// What went wrong, and in which block.
    pub message: String,
    /// In a race, the source of the other block's access.
    pub other: Option<Pos>,
    /// Whether the host ran out of memory, through no fault of the kernel.
    pub lacks_memory: bool,
}

impl Fault {
    /// It has no message yet, as there may be no room for one until the tiles are freed.
    pub(crate) const NO_ROOM: Self =
        Self { pos: Pos(0), message: String::new(), other: None, lacks_memory: true };

    pub(crate) fn at(self, pos: Pos) -> Self {
        Self { pos, ..self }
    }
}

/// A fault whose place is not yet known.
impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { pos: Pos::default(), message, other: None, lacks_memory: false }
    }
}

pub(crate) type Checked<T = ()> = Result<T, Fault>;

/// An empty vector with room for `len` items. Whatever is as large as a tile starts here.
pub(crate) fn room<T>(len: usize) -> Checked<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_or(Err(Fault::NO_ROOM), |()| Ok(items))
}

/// The first `len` of `items`.
pub(crate) fn collect<T>(len: usize, items: impl IntoIterator<Item = T>) -> Checked<Vec<T>> {
    let mut all = room(len)?;
    all.extend(items.into_iter().take(len));
    Ok(all)
}
