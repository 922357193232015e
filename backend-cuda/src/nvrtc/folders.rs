//! The folders in which Tilewright keeps a user's files. They follow the XDG conventions on Linux
//! and macOS, and lie in the local application data on Windows.

use std::env;
use std::path::{Path, PathBuf};

use etcetera::{BaseStrategy, choose_base_strategy};

/// The environment variable that names the cache's folder, or is `off`.
const CACHE_VARIABLE: &str = "TILEWRIGHT_CACHE";

/// Where Tilewright keeps what it can make again; `None` if the user has turned that off.
pub fn cache_folder() -> Option<PathBuf> {
    match variable(CACHE_VARIABLE) {
        Some(folder) => Some(folder).filter(|folder| folder != Path::new("off")),
        None => Some(choose_base_strategy().ok()?.cache_dir().join("tilewright")),
    }
}

/// The folder into which `cargo tilewright setup` unpacks NVIDIA's wheels; `None` if the user has no
/// home.
pub fn user_folder() -> Option<PathBuf> {
    let base = choose_base_strategy().ok()?;
    // Windows copies the data folder between a user's machines, which suits no large library.
    let data = if cfg!(windows) { base.cache_dir() } else { base.data_dir() };
    Some(data.join("tilewright").join("nvrtc"))
}

pub(super) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
