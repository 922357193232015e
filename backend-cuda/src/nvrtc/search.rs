//! Lists the files that may be NVRTC: those that the user names, or else those that `cargo
//! tilewright setup` installed, the system's, and a CUDA toolkit's.

use std::cmp::Reverse;
use std::env;
use std::path::{Path, PathBuf};

use super::folders::{user_folder, variable};

/// The environment variable that lists NVRTC's libraries, or folders above them, as `PATH` does.
/// When it is set, nowhere else is searched.
pub const PATH_VARIABLE: &str = "TILEWRIGHT_NVRTC";

/// The library's file names, newest first, with the major version of each.
const NAMES: [(&str, u32); 4] = [
    ("libnvrtc.so.13", 13),
    ("nvrtc64_130_0.dll", 13),
    ("libnvrtc.so.12", 12),
    ("nvrtc64_120_0.dll", 12),
];

/// Enough for `13/nvidia/cu13/bin/x86_64`, where `setup` puts a wheel's library on Windows.
const FOLDER_DEPTH: u32 = 5;

/// The result of a search.
pub(super) struct Places {
    /// What to try loading, in order.
    pub libraries: Vec<PathBuf>,
    /// A line for each folder that holds no library.
    pub empty: Vec<String>,
}

impl Places {
    /// The libraries that `roots` are or hold.
    pub fn under(roots: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut places = Self { libraries: Vec::new(), empty: Vec::new() };
        for root in roots {
            let mut found =
                if root.is_file() { vec![root.clone()] } else { below(&root, FOLDER_DEPTH) };
            if found.is_empty() {
                places.empty.push(format!("  {}: holds no NVRTC 12 or 13", root.display()));
            }
            found.sort_by_key(|path| (Reverse(major_version(path)), path.clone()));
            places.libraries.extend(found);
        }
        places
    }
}

pub(super) fn places() -> Places {
    if let Some(listed) = variable(PATH_VARIABLE) {
        return Places::under(env::split_paths(&listed));
    }
    let mut places = Places::under(user_folder());
    let native = NAMES.iter().filter(|(name, _)| name.ends_with(".dll") == cfg!(windows));
    places.libraries.extend(native.map(|(name, _)| PathBuf::from(name)));
    let toolkits = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(variable);
    let folders = toolkits.chain([PathBuf::from("/usr/local/cuda")]);
    let folders = folders.map(|root| root.join(if cfg!(windows) { "bin" } else { "lib64" }));
    places.libraries.extend(Places::under(folders).libraries);
    places
}

/// The version that a library's file name promises.
pub(super) fn major_version(path: &Path) -> Option<u32> {
    let file = path.file_name()?;
    NAMES.iter().find(|(name, _)| file == *name).map(|&(_, major)| major)
}

/// The companion library that NVRTC opens by name, if it lies in the same folder.
pub(super) fn builtins_beside(library: &Path) -> Option<PathBuf> {
    let major = major_version(library)?;
    let prefixes = [format!("libnvrtc-builtins.so.{major}."), format!("nvrtc-builtins64_{major}")];
    entries(library.parent()?).find(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        prefixes.iter().any(|prefix| name.starts_with(prefix))
    })
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn below(folder: &Path, depth: u32) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in entries(folder) {
        if major_version(&path).is_some() {
            found.push(path);
        } else if depth > 0 && path.is_dir() {
            found.extend(below(&path, depth - 1));
        }
    }
    found
}
