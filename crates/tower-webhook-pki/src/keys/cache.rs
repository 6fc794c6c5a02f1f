//! Keeps fetched keys. Strangers choose which ones are asked for, so everything here is bounded.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::Instant;
use tower_webhook::BoxError;
use tower_webhook::auth::AuthError;
use tower_webhook::internal::{Causes, lock};

use super::documents::Withdrawn;
use super::{Fetcher, PublicKey, get};

const REFRESH_AFTER: Duration = Duration::from_hours(1);
/// How long keys serve while every refresh fails.
const USABLE_FOR: Duration = Duration::from_hours(7 * 24);
/// Between two fetches from one address. It is the layer's `Retry-After`.
const PAUSE: Duration = Duration::from_secs(5);
const MOST_ADDRESSES: usize = 256;
/// Addresses without known keys get this many fetches at once, and then one each interval.
const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(1);

type Keys = Arc<[Arc<PublicKey>]>;
type Read = fn(&Response<Bytes>) -> Result<Vec<PublicKey>, BoxError>;

/// Where some keys are published.
pub(crate) struct Source<'a> {
    /// What they are kept under. It is their URL, unless there is a `request`.
    pub(crate) address: &'a str,
    pub(crate) request: Option<&'a (dyn Fn() -> Result<Request<Bytes>, http::Error> + Sync)>,
    /// No keys means that the sender says it has none there.
    pub(crate) read: Read,
}

impl<'a> Source<'a> {
    pub(crate) fn at(url: &'a str, read: Read) -> Self {
        Self { address: url, request: None, read }
    }
}

#[derive(Clone, Default)]
pub(crate) struct KeyCache {
    fetcher: Fetcher,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    entries: HashMap<String, Entry>,
    unknown_addresses: Allowance,
    calls: Allowance,
}

struct Entry {
    /// With the time when they were fetched.
    keys: Option<(Keys, Instant)>,
    /// Why the last fetch failed, if it did.
    failure: Option<String>,
    /// Closes when the last fetch ends, however it ends.
    fetch: watch::Receiver<()>,
    attempted: Instant,
    used: Instant,
}

impl KeyCache {
    pub(crate) fn new(fetcher: Fetcher) -> Self {
        Self { fetcher, state: Arc::default() }
    }

    /// The first key at `source` that `fits`. They are fetched again if they are old or none fits.
    pub(crate) async fn find(
        &self,
        source: Source<'_>,
        fits: impl Fn(&PublicKey) -> bool,
    ) -> Result<Option<Arc<PublicKey>>, AuthError> {
        let search = |keys: &Keys| keys.iter().find(|key| fits(key)).cloned();
        let (known, failure) = self.look_up(source.address);
        let found = known.as_ref().and_then(|(keys, _)| search(keys));
        if found.is_some() && known.as_ref().is_some_and(|(_, at)| at.elapsed() < REFRESH_AFTER) {
            return Ok(found);
        }
        let fetch = self.start_fetch(&source);
        // In an outage, only the requests that discover it wait.
        if found.is_some() && (failure.is_some() || fetch.is_err()) {
            return Ok(found);
        }
        let _closed = fetch?.changed().await;

        let (latest, failure) = self.look_up(source.address);
        let found = match (&known, &latest) {
            (Some((before, _)), Some((after, _))) if Arc::ptr_eq(before, after) => found,
            _ => latest.as_ref().and_then(|(keys, _)| search(keys)),
        };
        match (found, failure) {
            (None, Some(failure)) => Err(AuthError::unavailable(failure)),
            (None, None) if latest.is_none() => {
                Err(AuthError::unavailable("the fetch was cut off"))
            }
            (found, _) => Ok(found),
        }
    }

    /// A request that is not for a key, and that a replay can cause again.
    pub(crate) async fn call(&self, url: &str) -> Result<Response<Bytes>, BoxError> {
        if !lock(&self.state).calls.take() {
            return Err("too many calls to the sender".into());
        }
        self.fetcher.fetch(get(url)?).await
    }

    fn look_up(&self, address: &str) -> (Option<(Keys, Instant)>, Option<String>) {
        let mut state = lock(&self.state);
        let Some(entry) = state.entries.get_mut(address) else { return (None, None) };
        entry.used = Instant::now();
        entry.keys.take_if(|(_, fetched)| entry.used - *fetched > USABLE_FOR);
        (entry.keys.clone(), entry.failure.clone())
    }

    /// Starts a fetch, unless one is under way or has just ended, and gives that one's end.
    fn start_fetch(&self, source: &Source<'_>) -> Result<watch::Receiver<()>, AuthError> {
        let runtime = Handle::try_current().map_err(AuthError::unavailable)?;
        let (mut state, now) = (lock(&self.state), Instant::now());
        let last = state.entries.get(source.address);
        if let Some(last) = last.filter(|last| last.is_fetching() || now - last.attempted < PAUSE) {
            return Ok(last.fetch.clone());
        }
        if !last.is_some_and(Entry::has_keys) && !state.unknown_addresses.take() {
            return Err(AuthError::unavailable("requests name too many unknown keys"));
        }
        let request = source.request.map_or_else(|| get(source.address), |make| make());
        let request = request.map_err(AuthError::unavailable)?;
        let (running, fetch) = watch::channel(());
        let (keys, failure) = match state.entries.remove(source.address) {
            Some(last) => (last.keys, last.failure),
            None => (None, None),
        };
        state.make_room();
        let entry = Entry { keys, failure, fetch: fetch.clone(), attempted: now, used: now };
        state.entries.insert(source.address.into(), entry);
        drop(state);

        // A task of its own, so that a client that hangs up does not cancel it for the others.
        let (cache, address, read) = (self.clone(), source.address.to_owned(), source.read);
        runtime.spawn(async move {
            cache.fetch(&address, request, read).await;
            drop(running);
        });
        Ok(fetch)
    }

    async fn fetch(&self, address: &str, request: Request<Bytes>, read: Read) {
        let host = request.uri().host().unwrap_or_default().to_owned();
        let fetched = self.fetcher.fetch(request).await.and_then(|reply| read(&reply));
        let mut state = lock(&self.state);
        let Some(entry) = state.entries.get_mut(address) else { return };
        match fetched {
            Ok(keys) => {
                entry.keys = Some((keys.into_iter().map(Arc::new).collect(), Instant::now()));
                entry.failure = None;
            }
            Err(error) => {
                // It still counts as a failure: the host may be wrong, and a 503 is retried.
                if error.is::<Withdrawn>() {
                    entry.keys = None;
                }
                let failure = format!("cannot get a key from {host}: {}", Causes(&*error));
                // Otherwise a request is refused, and the layer logs why.
                if entry.has_keys() && entry.failure.is_none() {
                    tracing::warn!("{failure}; the known keys stay in use");
                }
                entry.failure = Some(failure);
            }
        }
    }
}

impl State {
    /// Misses go first, so that junk does not displace a key.
    fn make_room(&mut self) {
        if self.entries.len() >= MOST_ADDRESSES {
            let entries = self.entries.iter();
            let least = entries.min_by_key(|(_, entry)| (entry.has_keys(), entry.used));
            if let Some(address) = least.map(|(address, _)| address.clone()) {
                self.entries.remove(&address);
            }
        }
    }
}

impl Entry {
    fn has_keys(&self) -> bool {
        self.keys.as_ref().is_some_and(|(keys, _)| !keys.is_empty())
    }

    fn is_fetching(&self) -> bool {
        self.fetch.has_changed().is_ok()
    }
}

/// A limit on a rate, kept as the time when all that was taken will have been earned.
#[derive(Default)]
struct Allowance(Option<Instant>);

impl Allowance {
    fn take(&mut self) -> bool {
        let now = Instant::now();
        let earned_at = self.0.map_or(now, |time| time.max(now)) + INTERVAL;
        let is_allowed = earned_at - now <= BURST * INTERVAL;
        if is_allowed {
            self.0 = Some(earned_at);
        }
        is_allowed
    }
}
