//! How a build script tells the macro which kernels it has precompiled.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::Definition;

/// The environment variable in which a build script lists the [`fingerprint`] of each kernel that it
/// has precompiled.
pub const FINGERPRINTS_VARIABLE: &str = "TILEWRIGHT_FINGERPRINTS";

/// Tells a kernel from others, wherever it is written. It holds for one version of Rust.
pub fn fingerprint(definition: &Definition) -> String {
    let (file, locations) = Default::default();
    let bytes = Definition { file, locations, ..definition.clone() }.to_bytes();
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(bytes))
}

/// The environment variable that names the file with a kernel's precompiled code.
pub fn precompiled_variable(kernel: &str) -> String {
    format!("TILEWRIGHT_PRECOMPILED_{kernel}")
}
