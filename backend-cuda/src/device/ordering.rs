//! Orders the uses of one buffer on several streams as the host made them.

use std::collections::BTreeMap;
use std::slice;
use std::sync::{Arc, Mutex};

use super::{Result, Stream, lock};

/// The streams that may still be using each buffer, by its first address.
#[derive(Default)]
pub(super) struct Ordering(Mutex<BTreeMap<u64, Users>>);

struct Users {
    bytes: u64,
    writer: Arc<Stream>,
    /// The other streams that have read it since. Each has waited for the writer.
    readers: Vec<Arc<Stream>>,
}

fn around(buffers: &mut BTreeMap<u64, Users>, address: u64) -> Option<&mut Users> {
    let (start, users) = buffers.range_mut(..=address).next_back()?;
    (address - start < users.bytes).then_some(users)
}

impl Ordering {
    pub fn add(&self, address: u64, bytes: u64, stream: &Arc<Stream>) {
        let users = Users { bytes, writer: Arc::clone(stream), readers: Vec::new() };
        lock(&self.0).insert(address, users);
    }

    /// Forgets a buffer, and gives the streams that may still be using it.
    pub fn remove(&self, address: u64) -> impl Iterator<Item = Arc<Stream>> {
        let users = lock(&self.0).remove(&address);
        users.into_iter().flat_map(|users| users.readers.into_iter().chain([users.writer]))
    }

    /// Whether `address` lies in one of its buffers.
    pub fn knows(&self, address: u64) -> bool {
        around(&mut lock(&self.0), address).is_some()
    }

    /// Makes `stream` wait for what conflicts with its next use of the buffer around `address`.
    /// That use must be queued before the borrow of the buffer ends.
    pub fn acquire(&self, stream: &Arc<Stream>, address: u64, writes: bool) -> Result {
        let mut buffers = lock(&self.0);
        let Some(users) = around(&mut buffers, address) else { return Ok(()) };
        let is_other = |user: &&Arc<Stream>| user.id != stream.id;
        let mut earlier = users.readers.iter().chain(slice::from_ref(&users.writer));
        if writes {
            earlier.filter(is_other).try_for_each(|other| stream.wait_for(other))?;
            users.writer = Arc::clone(stream);
            users.readers.clear();
        } else if earlier.all(|user| is_other(&user)) {
            stream.wait_for(&users.writer)?;
            users.readers.push(Arc::clone(stream));
        }
        Ok(())
    }
}
