//! The device memory that a kernel prints into.

use std::sync::Arc;

use super::{Buffer, Result, Stream};
use crate::PrintFormats;

/// The room for what one launch prints.
const WORDS: usize = 1 << 19;

/// Is given the log of a kernel that prints.
pub type Printer<'a> = &'a dyn Fn(&PrintFormats, &[u64]);

pub(super) struct PrintLog {
    formats: PrintFormats,
    buffer: Buffer,
}

fn empty() -> Vec<u8> {
    PrintFormats::empty_log(WORDS).into_iter().flat_map(u64::to_le_bytes).collect()
}

impl PrintLog {
    pub fn new(stream: &Arc<Stream>, formats: &PrintFormats) -> Result<Self> {
        Ok(Self { formats: formats.clone(), buffer: Buffer::copy_of(stream, &empty())? })
    }

    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    /// Waits for the kernel, and prints its lines.
    pub fn print(&self, printer: Printer<'_>) -> Result {
        let mut log = empty();
        self.buffer.read(&mut log)?;
        let words = log.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        printer(&self.formats, &words.collect::<Vec<_>>());
        Ok(())
    }

    pub fn clear(&mut self) -> Result {
        self.buffer.write(&empty())
    }
}
