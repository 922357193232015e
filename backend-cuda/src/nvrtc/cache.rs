//! Keeps compiled modules on disk, so that NVRTC compiles a source once and not in every process.
//!
//! A file is one record. It is written under another name and then renamed, so processes need no
//! lock. A file that is torn, corrupt or of another version or key is a miss, and so is any failure
//! of the disk: the cache only ever saves time.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, process};

use twox_hash::XxHash3_128;

use super::{Compiled, Nvrtc, NvrtcError, cache_folder};

/// Of every file that the cache writes. It removes no other.
const EXTENSION: &str = "twmodule";
const MOST_BYTES: u64 = 1 << 30;

/// A folder of compiled modules.
pub struct DiskCache {
    folder: Option<PathBuf>,
    most_bytes: u64,
}

impl DiskCache {
    /// The user's own.
    pub fn from_environment() -> Self {
        Self::at(cache_folder().map(|folder| folder.join("cuda")))
    }

    /// The one in `folder`, or one that keeps nothing.
    pub fn at(folder: Option<PathBuf>) -> Self {
        Self { folder, most_bytes: MOST_BYTES }
    }

    /// What `compiler` makes of `source`, from the disk if it is there.
    pub fn compile(
        &self,
        compiler: &Nvrtc,
        source: &str,
        options: &[String],
    ) -> Result<Compiled, NvrtcError> {
        // NVRTC does not tell its patch releases apart, but their sizes do.
        let build = fs::metadata(compiler.path()).map_or(0, |file| file.len());
        let key = format!("{compiler}, {build}\n{options:?}\n{source}");
        if let Some(compiled) = self.load(&key) {
            return Ok(compiled);
        }
        let compiled = compiler.compile_with("kernel.cu", source, options)?;
        self.store(&key, &compiled);
        Ok(compiled)
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        let name = format!("{:032x}.{EXTENSION}", XxHash3_128::oneshot(key.as_bytes()));
        Some(self.folder.as_ref()?.join(name))
    }

    fn load(&self, key: &str) -> Option<Compiled> {
        Compiled::from_record(key, &fs::read(self.path(key)?).ok()?)
    }

    fn store(&self, key: &str, compiled: &Compiled) {
        // `tempfile` would name the draft, but it and its dependencies would be in every user's build.
        static NEXT_DRAFT: AtomicU64 = AtomicU64::new(0);
        let (Some(folder), Some(path)) = (&self.folder, self.path(key)) else { return };
        let number = NEXT_DRAFT.fetch_add(1, Ordering::Relaxed);
        let draft = path.with_extension(format!("{}-{number}.{EXTENSION}", process::id()));
        let record = compiled.to_record(key);
        let written = fs::create_dir_all(folder)
            .and_then(|()| fs::write(&draft, &record))
            .and_then(|()| fs::rename(&draft, path));
        if written.is_err() {
            fs::remove_file(draft).ok();
        }
        // Listing the folder after every store would take quadratic time.
        static STORED: AtomicU64 = AtomicU64::new(0);
        let (bytes, stride) = (record.len() as u64, (self.most_bytes / 64).max(1));
        let before = STORED.fetch_add(bytes, Ordering::Relaxed);
        if before == 0 || before / stride < (before + bytes) / stride {
            self.remove_oldest(folder);
        }
    }

    fn remove_oldest(&self, folder: &Path) {
        let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let describe = |path: PathBuf| {
            let file = path.metadata().ok()?;
            (path.extension()? == EXTENSION).then_some((file.modified().ok()?, file.len(), path))
        };
        let mut files: Vec<_> = paths.filter_map(describe).collect();
        files.sort_unstable();
        let mut kept = 0;
        for (_, bytes, path) in files.into_iter().rev() {
            kept += bytes;
            if kept > self.most_bytes {
                fs::remove_file(path).ok();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    fn module(ptx: &str) -> Compiled {
        Compiled { ptx: ptx.to_owned(), cubin: vec![0, 255, 7], log: "a log".to_owned() }
    }

    fn cache_in(folder: &Path) -> DiskCache {
        DiskCache::at(Some(folder.to_owned()))
    }

    #[test]
    fn a_file_that_is_cut_changed_or_of_another_key_is_a_miss() {
        let file = module("ptx").to_record("key");
        assert_eq!(Compiled::from_record("key", &file), Some(module("ptx")));
        assert_eq!(Compiled::from_record("another key", &file), None);
        for at in 0..file.len() {
            let mut changed = file.clone();
            changed[at] ^= 1;
            assert_eq!(
                (Compiled::from_record("key", &file[..at]), Compiled::from_record("key", &changed)),
                (None, None)
            );
        }
    }

    #[test]
    fn the_source_the_options_and_the_compiler_are_all_in_the_key() {
        let folder = tempfile::tempdir().unwrap();
        let compiler = |architecture| {
            Nvrtc::for_architecture(architecture).unwrap_or_else(|error| panic!("{error}"))
        };
        let (old, new) = (compiler(61), compiler(120));
        let files_after = |compiler: &Nvrtc, source, architecture| {
            cache_in(folder.path())
                .compile(compiler, source, &compiler.options(architecture))
                .unwrap();
            folder.path().read_dir().unwrap().count()
        };
        assert_eq!(files_after(new, "__global__ void f() {}", 80), 1);
        assert_eq!(files_after(new, "__global__ void f() {}", 80), 1);
        assert_eq!(files_after(new, "__global__ void g() {}", 80), 2);
        assert_eq!(files_after(new, "__global__ void f() {}", 86), 3);
        let other_version = usize::from(old.version() != new.version());
        assert_eq!(files_after(old, "__global__ void f() {}", 80), 3 + other_version);
    }

    #[test]
    fn a_reader_sees_whole_files_while_others_write() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, large) = (cache_in(folder.path()), module(&"ptx".repeat(100_000)));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..20 {
                        cache.store("key", &large);
                        assert!(cache.load("key").is_some_and(|found| found == large));
                    }
                });
            }
        });
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_full_cache_loses_its_oldest_modules_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let most_bytes = 2 * module("").to_record("a").len() as u64;
        let cache = DiskCache { most_bytes, ..cache_in(folder.path()) };
        fs::write(folder.path().join("notes.txt"), [0; 999]).unwrap();
        for (key, second) in ["a", "b", "c"].into_iter().zip(1..) {
            cache.store(key, &module(""));
            let file = fs::File::options().write(true).open(cache.path(key).unwrap()).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        assert_eq!(["a", "b", "c"].map(|key| cache.load(key).is_some()), [false, true, true]);
        assert!(folder.path().join("notes.txt").exists());
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_a_miss() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = cache_in(&file.path().join("below"));
        cache.store("key", &module(""));
        assert_eq!(cache.load("key"), None);
    }
}
