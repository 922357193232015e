//! The device memory that a kernel prints into.

use std::sync::Arc;

use tilewright_gpu::PrintFormats;

use super::{Buffer, Result, Stream};
use crate::entry::Entry;

/// Is given the log of a kernel that prints.
pub type Printer<'a> = &'a dyn Fn(&PrintFormats, &[u64]);

pub(super) struct PrintLog {
    formats: PrintFormats,
    buffer: Buffer,
}

fn empty(formats: &PrintFormats) -> Vec<u8> {
    formats.empty_log().into_iter().flat_map(u64::to_le_bytes).collect()
}

impl PrintLog {
    /// A log for `entry`, if it prints.
    pub fn for_entry(stream: &Arc<Stream>, entry: &Entry) -> Result<Option<Self>> {
        let formats = Some(&entry.function.prints).filter(|formats| !formats.is_empty());
        formats
            .map(|it| {
                Ok(Self { formats: it.clone(), buffer: Buffer::copy_of(stream, &empty(it))? })
            })
            .transpose()
    }

    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    /// Waits for the kernel, and prints its lines.
    pub fn print(&self, printer: Printer<'_>) -> Result {
        let mut log = empty(&self.formats);
        self.buffer.read(&mut log)?;
        let words = log.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        printer(&self.formats, &words.collect::<Vec<_>>());
        Ok(())
    }

    pub fn clear(&mut self) -> Result {
        self.buffer.write(&empty(&self.formats))
    }
}
