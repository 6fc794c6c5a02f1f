//! What is known about one key. The store and the inbox share these records.
//!
//! JetStream may deliver a job twice, or early. So a delivery only makes a worker look at the
//! record, and the record decides whether the job runs.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tower_webhook::internal::bounded;
use tower_webhook_inbox::backend::{CRASH_ERROR, Lease};

pub(crate) const MISSING_PART: &str = "a part of the event's body is missing from its stream";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    /// A store's claim holds it until `time`.
    Claimed,
    /// Its job is due from `time`.
    #[default]
    Queued,
    /// Its job is leased until `time`.
    Running,
    /// Its job failed for good at `time`.
    Failed,
    /// It is done or discarded, and is remembered until `time`.
    Done,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub(crate) state: State,
    /// In microseconds since 1970.
    pub(crate) time: u64,
    /// Of the last claim or lease.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) token: Option<String>,
    /// Where its job is sent.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) partition: u64,
    /// Of its job, once a worker has seen that. Until then the job may never have been stored.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) number: Option<i64>,
    /// The event's further consumers, each of which has a key of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) also: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) failures: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) crashes: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_started: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_snoozed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) error: Option<String>,
}

impl Record {
    /// The same record in another state.
    pub(crate) fn at(&self, state: State, time: SystemTime) -> Self {
        let time = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        Self { state, time, ..self.clone() }
    }

    /// All that a finished key needs.
    pub(crate) fn done(&self, now: SystemTime, retention: Duration) -> Self {
        let kept = Self { token: self.token.clone(), also: self.also.clone(), ..Self::default() };
        kept.at(State::Done, now + bounded(retention))
    }

    /// A failed job, with a new allowance of attempts.
    pub(crate) fn queued_anew(&self, now: SystemTime) -> Self {
        Self { failures: 0, crashes: 0, token: None, ..self.at(State::Queued, now) }
    }

    /// A job whose lease has run out. It keeps its token, so that a late success still counts.
    pub(crate) fn taken_back(&self, now: SystemTime, most_crashes: u32) -> Self {
        let crashes = self.crashes + u32::from(self.is_started || self.crashes == 0);
        let error = if self.is_started { Some(CRASH_ERROR.into()) } else { self.error.clone() };
        let state = if crashes >= most_crashes { State::Failed } else { State::Queued };
        Self { crashes, error, is_started: false, ..self.at(state, now) }
    }

    pub(crate) fn time(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(self.time)
    }

    /// Whether it is as good as no record.
    pub(crate) fn has_expired(&self, now: SystemTime) -> bool {
        matches!(self.state, State::Claimed | State::Done) && self.time() <= now
    }

    /// Whether its job's message was found incomplete, and no worker has seen a newer one.
    pub(crate) fn lacks_a_part(&self) -> bool {
        matches!(self.state, State::Failed | State::Queued)
            && self.error.as_deref() == Some(MISSING_PART)
    }

    pub(crate) fn was_last_leased_as(&self, lease: Lease) -> bool {
        self.token == Some(lease.token.to_string())
    }

    pub(crate) fn is_held_by(&self, lease: Lease) -> bool {
        self.state == State::Running && self.was_last_leased_as(lease)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
