//! Reads and writes the tuner's files. Each is a list of JSON records with a format version, and is
//! replaced whole.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::replace::replace;

const FORMAT: u32 = 1;

/// Where the tuner keeps what it can make again; `None` if the user has turned that off.
pub fn cache_folder() -> Option<PathBuf> {
    std::path::absolute(tilewright_cuda::nvrtc::cache_folder()?.join("tuning")).ok()
}

/// The records in a file; none if there is no file.
pub fn read(path: &Path) -> Result<Vec<Value>, String> {
    let refuse = |reason: String| format!("cannot read {}: {reason}", path.display());
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        read => read.map_err(|error| refuse(error.to_string()))?,
    };
    let file: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| refuse(format!("it is not JSON: {error}")))?;
    match file["records"].as_array() {
        Some(records) if file["format"] == FORMAT => Ok(records.clone()),
        _ => Err(refuse(format!("it is not a list of records in format {FORMAT}"))),
    }
}

/// Writes one record to a line, so that a change is a small diff.
pub fn write(path: &Path, records: &[Value]) -> Result<(), String> {
    let lines = Vec::from_iter(records.iter().map(|record| format!("  {record}"))).join(",\n");
    let text = format!("{{\"format\": {FORMAT}, \"records\": [\n{lines}\n]}}\n");
    let is_new = fs::symlink_metadata(path).is_err();
    replace(path, text.as_bytes(), &|| Ok(()))?;
    if is_new {
        give_to_the_folders_owner(path);
    }
    Ok(())
}

/// So that a user can still record after root has tuned in their folder. Only root may do this.
fn give_to_the_folders_owner(path: &Path) {
    #[cfg(unix)]
    if let [Ok(file), Ok(folder)] = [path, &path.with_file_name(".")].map(fs::metadata) {
        use std::os::unix::fs::{MetadataExt, lchown};
        if file.uid() != folder.uid() {
            _ = lchown(path, Some(folder.uid()), Some(folder.gid()));
        }
    }
}

/// Keeps other tuners from changing the file until the result is dropped, where folders have locks.
pub fn lock(path: &Path) -> Option<fs::File> {
    // The file itself is replaced, and its lock would go with it.
    fs::File::open(path.with_file_name(".")).ok().filter(|folder| folder.lock().is_ok())
}
