use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use hashbrown::HashMap;

use super::finished::{Finished, Millis};
use super::{Claim, DedupeStore, Key, StoreError, Token};
use crate::support::telemetry::{Throttle, warn_throttled};
use crate::support::{Clock, lock};

/// A [`DedupeStore`] in this process's memory. **It forgets on restart**, and replicas do not share it.
///
/// It grows as needed, by at most 64 bytes a key. When it is full it drops the oldest finished key,
/// with a warning, and never a live claim. Clones share their keys.
#[derive(Clone)]
pub struct MemoryStore {
    keys: Arc<Mutex<Keys>>,
    capacity: usize,
    clock: Arc<dyn Clock>,
}

#[derive(Default)]
struct Keys {
    claims: HashMap<Key, (Token, Millis)>,
    finished: Finished,
    warning: Throttle,
}

impl MemoryStore {
    /// A store for up to a million keys.
    pub fn new() -> Self {
        Self::with_max_keys(1_000_000)
    }

    /// A store for up to this many keys.
    ///
    /// # Panics
    ///
    /// Unless it is from 1 to 2³¹.
    #[track_caller]
    pub fn with_max_keys(capacity: usize) -> Self {
        assert!((1..=1 << 31).contains(&capacity), "a MemoryStore holds from 1 to 2^31 keys");
        Self { keys: Arc::default(), capacity, clock: Arc::new(crate::support::clock::monotonic()) }
    }

    /// The clock that leases and keys expire by.
    #[must_use]
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    fn now(&self) -> Millis {
        after(0, self.clock.now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl Keys {
    /// Makes room for one more key. Only live claims can prevent that.
    fn make_room(&mut self, capacity: usize, now: Millis) -> bool {
        // Each new key pays for a few expired ones, so no call pauses for long.
        for _ in 0..8 {
            if self.finished.oldest_expiry().is_none_or(|expiry| expiry > now) {
                break;
            }
            self.finished.drop_oldest();
        }
        let is_full = |keys: &Self| keys.claims.len() + keys.finished.len() >= capacity;
        if self.claims.len() == self.claims.capacity() || self.claims.len() >= capacity {
            self.claims.retain(|_, (_, expiry)| *expiry > now);
            self.claims.reserve(self.claims.len());
        }
        while is_full(self) && self.finished.len() > 0 {
            self.finished.drop_oldest();
            warn_throttled!(
                self.warning,
                capacity,
                "the memory store is full and forgot its oldest event, which could now run again"
            );
        }
        !is_full(self)
    }
}

#[async_trait]
impl DedupeStore for MemoryStore {
    async fn claim(
        &self,
        key: &Key,
        token: Token,
        lease: Duration,
        _: Duration,
    ) -> Result<Claim, StoreError> {
        let now = self.now();
        let mut keys = lock(&self.keys);
        if keys.finished.expiry(key).is_some_and(|expiry| expiry > now) {
            return Ok(Claim::Done);
        }
        match keys.claims.get(key).copied() {
            Some((_, expiry)) if expiry > now => return Ok(Claim::InFlight),
            None if !keys.make_room(self.capacity, now) => {
                return Err(StoreError::new("the memory store is full of live claims"));
            }
            _ => {}
        }
        keys.claims.insert(*key, (token, after(now, lease)));
        Ok(Claim::Acquired { receipt: None })
    }

    async fn complete(&self, key: &Key, retention: Duration) -> Result<(), StoreError> {
        let now = self.now();
        let expiry = after(now, retention);
        let mut keys = lock(&self.keys);
        if keys.claims.remove(key).is_none() {
            if keys.finished.extend(key, now, expiry) {
                return Ok(());
            }
            // Forgetting a finished event is worse than one key too many.
            keys.make_room(self.capacity, now);
        }
        keys.finished.insert(*key, expiry);
        Ok(())
    }

    async fn release(&self, key: &Key, token: Token) -> Result<(), StoreError> {
        let mut keys = lock(&self.keys);
        if keys.claims.get(key).is_some_and(|(holder, _)| *holder == token) {
            keys.claims.remove(key);
        }
        Ok(())
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("max_keys", &self.capacity).finish_non_exhaustive()
    }
}

fn after(time: Millis, duration: Duration) -> Millis {
    time.saturating_add(duration.as_millis().try_into().unwrap_or(Millis::MAX))
}
