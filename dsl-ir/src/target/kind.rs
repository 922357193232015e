//! The kinds of machine. Each has its own defaults, steps and keys in a target file.

/// A [`Machine`](super::Machine) without its figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum MachineKind {
    Cpu,
    Gpu,
    Trainium,
}

impl MachineKind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Cpu, Self::Gpu, Self::Trainium];

    /// Its name in the menu.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
            Self::Trainium => "trainium",
        }
    }
}
