//! The memory that one layer's bodies may hold.
//!
//! An upload that waits for its next frame is parked here. When room runs out, the largest parked
//! upload is dropped in favour of a smaller one, so stalled uploads cannot lock out genuine events.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;

use crate::admit::buffer::Buffer;
use crate::support::lock;

/// Bodies in handlers cannot be dropped, so large ones leave an eighth of the budget to those below
/// this size.
const SMALL: usize = 256 * 1024;
/// While other bodies hold more than this, a buffer of at least `SMALLEST_MAP` is mapped.
const CROWDED: usize = 8 * 1024 * 1024;
const SMALLEST_MAP: usize = 64 * 1024;

#[derive(Default)]
pub(crate) struct Budget {
    used: AtomicUsize,
    tickets: AtomicU64,
    parked: Mutex<BTreeMap<Place, Upload>>,
}

/// Size, then a ticket.
type Place = (usize, u64);

impl Budget {
    fn parked(&self) -> MutexGuard<'_, BTreeMap<Place, Upload>> {
        lock(&self.parked)
    }

    fn drop_one_larger_than(&self, size: usize) -> bool {
        let mut parked = self.parked();
        let largest = parked.last_entry().filter(|largest| largest.key().0 > size);
        largest.map(|largest| largest.remove()).is_some()
    }
}

/// Bytes counted against the budget until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Charge {
    fn grow_to(&mut self, bytes: usize, limit: usize) -> bool {
        let limit = if bytes > SMALL { limit - limit / 8 } else { limit };
        let (own, more) = (self.bytes, bytes - self.bytes);
        // A body that is alone always fits, so that no accepted size is refused for ever.
        let grow = |used: usize| (used + more <= limit || used == own).then_some(used + more);
        while self.budget.used.try_update(Relaxed, Relaxed, grow).is_err() {
            if !self.budget.drop_one_larger_than(bytes) {
                return false;
            }
        }
        self.bytes = bytes;
        true
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// A body that is being read.
pub(crate) struct Upload {
    /// The only frame so far, which is not copied.
    first: Bytes,
    joined: Buffer,
    charge: Charge,
    limit: usize,
}

impl Upload {
    pub(crate) fn new(budget: &Arc<Budget>, limit: usize) -> Self {
        let charge = Charge { budget: budget.clone(), bytes: 0 };
        Self { first: Bytes::new(), joined: Buffer::Heap(Vec::new()), charge, limit }
    }

    pub(crate) fn len(&self) -> usize {
        self.first.len() + self.joined.filled().len()
    }

    /// Appends a frame, unless there is no room for it.
    pub(crate) fn push(&mut self, frame: Bytes, claimed: usize) -> bool {
        let len = self.len() + frame.len();
        if frame.is_empty() {
            return true;
        }
        if len == frame.len() {
            self.first = frame;
            return self.charge.grow_to(len, self.limit);
        }
        if len > self.joined.capacity() {
            let doubled = 2 * self.len();
            let capacity = len.max(if len <= claimed { doubled.min(claimed) } else { doubled });
            let is_crowded = self.charge.budget.used.load(Relaxed) > CROWDED + self.charge.bytes;
            let should_map = is_crowded && capacity >= SMALLEST_MAP;
            if !self.charge.grow_to(capacity, self.limit)
                || !self.joined.grow_to(capacity, should_map)
            {
                return false;
            }
        }
        self.joined.append(&std::mem::take(&mut self.first));
        self.joined.append(&frame);
        true
    }

    pub(crate) fn park(self) -> Parked {
        let budget = self.charge.budget.clone();
        let place = (self.charge.bytes, budget.tickets.fetch_add(1, Relaxed));
        budget.parked().insert(place, self);
        Parked { budget, place: Some(place) }
    }

    pub(crate) fn finish(self) -> (Bytes, Charge) {
        (
            if self.joined.filled().is_empty() { self.first } else { self.joined.freeze() },
            self.charge,
        )
    }
}

pub(crate) struct Parked {
    budget: Arc<Budget>,
    place: Option<Place>,
}

impl Parked {
    /// The upload, unless it was dropped to make room.
    pub(crate) fn resume(mut self) -> Option<Upload> {
        self.take()
    }

    fn take(&mut self) -> Option<Upload> {
        let place = self.place.take()?;
        self.budget.parked().remove(&place)
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        self.take();
    }
}
