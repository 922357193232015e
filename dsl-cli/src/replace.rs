//! Replaces a file atomically.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

/// Gives `path` all of `bytes` or none, and keeps its permissions and any link to it. `may_go_on`
/// is asked at the last moment.
pub fn replace(
    path: &Path,
    bytes: &[u8],
    may_go_on: &dyn Fn() -> Result<(), String>,
) -> Result<(), String> {
    let replace = || {
        let real = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let permissions = fs::metadata(&real).ok().map(|file| file.permissions());
        if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
            return Err(io::Error::other("it is read-only"));
        }
        let folder = real.parent().unwrap_or(&real);
        let mut draft =
            tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        permissions.into_iter().try_for_each(|it| draft.as_file().set_permissions(it))?;
        draft.write_all(bytes).and_then(|()| draft.as_file().sync_all())?;
        may_go_on().map_err(io::Error::other)?;
        draft.persist(&real).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// Replaces a file only once all of `code` is written, and never the kernel's own `source`.
pub fn write(path: &Path, code: &[u8], source: &Path) -> Result<(), String> {
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    if fs::canonicalize(source).is_ok_and(|source| source == real) {
        return Err(format!("the output names the source file {}; choose another", path.display()));
    }
    // A device or a pipe can only be written in place.
    if real.exists() && !real.is_file() {
        return fs::write(&real, code)
            .map_err(|error| format!("cannot write {}: {error}", path.display()));
    }
    replace(path, code, &|| Ok(()))
}
