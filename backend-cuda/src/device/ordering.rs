//! Orders the uses of one buffer on several streams as the host made them.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::driver::{Driver, StreamId};
use super::{Result, lock};

/// The streams that may still be using each buffer, by its first address.
#[derive(Default)]
pub(super) struct Ordering(Mutex<BTreeMap<u64, Users>>);

/// A stream, which is kept alive for as long as another may have to wait for it.
pub(super) struct User {
    pub id: StreamId,
    pub _stream: Arc<dyn Any + Send + Sync>,
}

struct Users {
    bytes: u64,
    writer: User,
    /// The other streams that have read it since. Each has waited for the writer.
    readers: Vec<User>,
}

fn around(buffers: &mut BTreeMap<u64, Users>, address: u64) -> Option<&mut Users> {
    let (start, users) = buffers.range_mut(..=address).next_back()?;
    (address - start < users.bytes).then_some(users)
}

impl Ordering {
    pub fn add(&self, address: u64, bytes: u64, writer: User) {
        let users = Users { bytes, writer, readers: Vec::new() };
        lock(&self.0).insert(address, users);
    }

    /// Forgets a buffer, and gives the streams that may still be using it.
    pub fn remove(&self, address: u64) -> impl Iterator<Item = User> {
        let users = lock(&self.0).remove(&address);
        users.into_iter().flat_map(|users| users.readers.into_iter().chain([users.writer]))
    }

    /// Whether `address` lies in one of its buffers.
    pub fn knows(&self, address: u64) -> bool {
        around(&mut lock(&self.0), address).is_some()
    }

    /// Makes `stream` wait for what conflicts with its next use of the buffer around `address`.
    /// `driver` is that of the GPU whose buffers these are.
    pub fn acquire(&self, driver: &dyn Driver, stream: User, address: u64, writes: bool) -> Result {
        let mut buffers = lock(&self.0);
        let Some(users) = around(&mut buffers, address) else { return Ok(()) };
        // SAFETY: each `User` keeps its stream live, and they share a buffer, so they share a driver.
        let wait_for = |other: &User| unsafe { driver.wait(stream.id, other.id) };
        let earlier = || users.readers.iter().chain([&users.writer]);
        if writes {
            earlier().filter(|user| user.id != stream.id).try_for_each(wait_for)?;
            users.writer = stream;
            users.readers.clear();
        } else if earlier().all(|user| user.id != stream.id) {
            wait_for(&users.writer)?;
            users.readers.push(stream);
        }
        Ok(())
    }
}
