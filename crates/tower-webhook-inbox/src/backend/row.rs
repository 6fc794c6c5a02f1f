//! From an event to what a database stores, and back.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use tower_webhook::Event;
use tower_webhook::internal::{bounded, endpoint_name};
use tower_webhook::store::Key;

use crate::Error;

/// For names that are shown and searched. Keys and lanes are digests of the whole text.
pub(crate) const LONGEST_NAME: usize = 512;
/// In the year 9999, which every database takes.
const LATEST_TIME: Duration = Duration::from_secs(253_400_000_000);

/// An event that is to be stored.
#[derive(Clone, Debug)]
pub struct NewEvent {
    /// What it is deduplicated by.
    pub key: Key,
    /// One job is made for each. The first is the endpoint that received it.
    pub destinations: Vec<Destination>,
    /// The event.
    pub row: EventRow,
}

/// An endpoint that an event is queued for.
#[derive(Clone, Debug)]
pub struct Destination {
    /// Its name.
    pub endpoint: String,
    /// The job's lane, if the event has an ordering key.
    pub lane: Option<Key>,
}

/// An [`Event`]'s parts, as values that any database takes: no text has a NUL.
#[expect(missing_docs, reason = "each is the event's own")]
#[derive(Clone)]
pub struct EventRow {
    pub provider: String,
    pub id: String,
    pub event_type: Option<String>,
    pub tenant: Option<String>,
    pub group: Option<String>,
    pub ordering_key: Option<String>,
    pub query: Option<String>,
    pub signed_at: Option<SystemTime>,
    pub occurred_at: Option<SystemTime>,
    pub retention: Duration,
    pub is_late: bool,
    /// One line for each, as `name: value`.
    pub headers: Vec<u8>,
    pub body: Bytes,
}

impl NewEvent {
    /// The event at this endpoint, and at its further consumers.
    ///
    /// # Errors
    ///
    /// If no endpoint could have one of the names.
    pub fn new(endpoint: &str, event: &Event) -> Result<Self, Error> {
        let mut destinations = Vec::<Destination>::with_capacity(1);
        for name in [endpoint].into_iter().chain(event.consumers()) {
            endpoint_name(name).map_err(|error| Error::permanent(error.to_string()))?;
            if destinations.iter().all(|known| known.endpoint != name) {
                let lane = |key| Key::new(name, event.provider(), event.tenant(), key);
                let lane = event.ordering_key().map(lane);
                destinations.push(Destination { endpoint: name.into(), lane });
            }
        }
        Ok(Self { key: event.key(endpoint), destinations, row: event.into() })
    }
}

impl From<&Event> for EventRow {
    fn from(event: &Event) -> Self {
        let name = |text: &str| storable(text, LONGEST_NAME);
        let whole = |text: &str| storable(text, usize::MAX);
        let time = |time: SystemTime| time.clamp(UNIX_EPOCH, UNIX_EPOCH + LATEST_TIME);
        Self {
            provider: name(event.provider()),
            id: name(event.id()),
            event_type: event.event_type().map(name),
            tenant: event.tenant().map(whole),
            group: event.group().map(name),
            ordering_key: event.ordering_key().map(name),
            query: event.query().map(whole),
            signed_at: event.signed_at().map(time),
            occurred_at: event.occurred_at().map(time),
            retention: bounded(event.retention()),
            is_late: event.is_late(),
            headers: encode_headers(event),
            body: event.body().clone(),
        }
    }
}

impl From<EventRow> for Event {
    fn from(row: EventRow) -> Self {
        fn set<T>(event: Event, value: Option<T>, with: fn(Event, T) -> Event) -> Event {
            value.into_iter().fold(event, with)
        }
        let mut event = Self::new(row.provider, row.id, row.body);
        event = set(event, row.event_type, Self::with_event_type);
        event = set(event, row.tenant, Self::with_tenant);
        event = set(event, row.group, Self::with_group);
        event = set(event, row.ordering_key, Self::with_ordering_key);
        event = set(event, row.query, Self::with_query);
        event = set(event, row.signed_at, Self::with_signed_at);
        event = set(event, row.occurred_at, Self::with_occurred_at);
        event = event.with_late(row.is_late).with_retention(row.retention);
        let headers = row.headers.split(|byte| *byte == b'\n').filter_map(decode_header);
        headers.fold(event, |event, (name, value)| event.with_header(name, value))
    }
}

// The rest may quote the payload.
impl fmt::Debug for EventRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventRow").field("id", &self.id).finish_non_exhaustive()
    }
}

/// Text that any database will take: no NUL, and at most `most` bytes of it.
pub(crate) fn storable(text: &str, most: usize) -> String {
    text[..text.floor_char_boundary(most)].replace('\0', "\u{fffd}")
}

fn encode_headers(event: &Event) -> Vec<u8> {
    // A verified event has none of these, unless a custom scheme asks to keep them.
    let is_credential = |name: &str| {
        ["authorization", "cookie", "signature", "hmac", "secret"]
            .iter()
            .any(|word| name.contains(word))
    };
    let mut lines = Vec::new();
    for (name, value) in event.headers().filter(|(name, _)| !is_credential(name.as_str())) {
        for piece in [name.as_ref(), &b": "[..], value.as_bytes(), b"\n"] {
            lines.extend_from_slice(piece);
        }
    }
    lines
}

fn decode_header(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
    Some((name.try_into().ok()?, value.get(2..)?.try_into().ok()?))
}
