//! A compiled module as bytes, under a key that says what it was compiled from.
//!
//! A record holds [`FORMAT`], a checksum of the rest, and then the key, the PTX, the cubin and the
//! log, each after its length.

use twox_hash::XxHash3_128;

use super::Compiled;

const FORMAT: &[u8] = b"tilewright module 1\n";

/// Appends `field` after its length.
pub(crate) fn push_field(bytes: &mut Vec<u8>, field: &[u8]) {
    bytes.extend((field.len() as u64).to_le_bytes());
    bytes.extend(field);
}

/// The whole fields that `bytes` starts with.
pub(crate) fn fields(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = bytes.split_first_chunk()?;
        bytes = rest;
        bytes.split_off(..usize::try_from(u64::from_le_bytes(*len)).ok()?)
    })
}

impl Compiled {
    pub(crate) fn to_record(&self, key: &str) -> Vec<u8> {
        let mut all = Vec::new();
        for field in [key.as_bytes(), self.ptx.as_bytes(), &self.cubin, self.log.as_bytes()] {
            push_field(&mut all, field);
        }
        [FORMAT, &XxHash3_128::oneshot(&all).to_le_bytes(), &all].concat()
    }

    /// `None` unless the record is whole, and has this key.
    pub(crate) fn from_record(key: &str, record: &[u8]) -> Option<Self> {
        let (checksum, all) = record.strip_prefix(FORMAT)?.split_first_chunk()?;
        let [found, ptx, cubin, log] = Vec::from_iter(fields(all))[..] else { return None };
        if found != key.as_bytes() || u128::from_le_bytes(*checksum) != XxHash3_128::oneshot(all) {
            return None;
        }
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).ok();
        Some(Self { ptx: text(ptx)?, cubin: cubin.to_vec(), log: text(log)? })
    }
}
