//! What stops the checker.

use tilewright_ir::Pos;

/// Something that a GPU might run differently, or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// The source of the statement at fault, if it has one.
    pub pos: Option<Pos>,
    /// What went wrong, and in which thread and block.
    pub message: String,
    /// In a race, the source of the earlier access.
    pub other: Option<Pos>,
}

pub type Checked<T = ()> = Result<T, Hazard>;

/// A hazard whose place is not yet known.
impl From<String> for Hazard {
    fn from(message: String) -> Self {
        Self { pos: None, message, other: None }
    }
}
