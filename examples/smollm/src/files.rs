//! The model finds a checkpoint's files through the trait `Files`, so that it need not know whether
//! they lie in a folder or are downloaded.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Result;

/// The files of a checkpoint, by the names that transformers gives them. A folder's path is one.
pub trait Files {
    /// Where the file `name` is, or `None` if the checkpoint has none.
    fn find(&self, name: &str) -> Result<Option<PathBuf>>;

    /// What a message calls the file `name`.
    fn describe(&self, name: &str) -> String;

    /// Where the file `name` is.
    fn require(&self, name: &str) -> Result<PathBuf> {
        Ok(self.find(name)?.ok_or_else(|| format!("there is no {}", self.describe(name)))?)
    }
}

impl<P: AsRef<Path>> Files for P {
    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let path = self.as_ref().join(name);
        // A broken link counts, so that reading it fails and its settings are not just lost.
        match path.symlink_metadata() {
            Ok(_) => Ok(Some(path)),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(format!("{}: {error}", path.display()).into()),
        }
    }

    fn describe(&self, name: &str) -> String {
        self.as_ref().join(name).display().to_string()
    }
}

/// What `read` makes of the text of `file`. An error names the file.
pub fn read_text<T>(file: &Path, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    in_file(file, || read(std::fs::read_to_string(file)?.trim_start_matches('\u{feff}')))
}

/// What `read` makes of the JSON object in `file`. An error names the file.
pub fn read_json<T>(file: &Path, read: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
    read_text(file, |text| read(&Value::Object(serde_json::from_str(text)?)))
}

pub(crate) fn in_file<T>(file: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| format!("{}: {error}", file.display()).into())
}
