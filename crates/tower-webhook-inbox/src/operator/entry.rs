use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Error;

/// Where an event stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It waits for a worker, for its next attempt, or for its turn.
    Pending,
    /// A worker holds it.
    Running,
    /// Its handler succeeded.
    Done,
    /// Its attempts are used up. It stays until it is retried, resent or discarded.
    Failed,
    /// An operator gave up on it. A resend is a duplicate.
    Discarded,
}

impl Status {
    /// Every status.
    pub const ALL: &[Self] =
        &[Self::Pending, Self::Running, Self::Done, Self::Failed, Self::Discarded];

    /// Its name, in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Discarded => "discarded",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Status {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known =
            Self::ALL.iter().find(|status| name.trim().eq_ignore_ascii_case(status.as_str()));
        known.copied().ok_or_else(|| {
            Error::permanent("a status is pending, running, done, failed or discarded")
        })
    }
}

/// An event in the inbox and what became of it, without its body.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Unique in the inbox, which a name with an id is not when there are tenants.
    pub number: i64,
    /// The endpoint's name.
    pub name: String,
    /// The sender's name.
    pub provider: String,
    /// The sender's id for the event.
    pub id: String,
    /// The event's type.
    pub event_type: Option<String>,
    /// Whose secret matched.
    pub tenant: Option<String>,
    /// The group that it takes turns in.
    pub group: Option<String>,
    /// What it is ordered by.
    pub ordering_key: Option<String>,
    /// The size of the body.
    pub bytes: u32,
    /// Where it stands.
    pub status: Status,
    /// It has failed, or it is pending and an attempt has failed since it was last queued.
    pub is_failing: bool,
    /// How often a worker took it.
    pub attempts: u32,
    /// Why the last failed attempt failed. It may quote the payload, and is not escaped.
    pub last_error: Option<String>,
    /// When it was committed to the inbox.
    pub received_at: SystemTime,
    /// When a pending event is due.
    pub due_at: Option<SystemTime>,
    /// When it became done, failed or discarded.
    pub processed_at: Option<SystemTime>,
}

impl Entry {
    /// The name of its status, or `retrying` if it is pending and [failing](Self::is_failing).
    #[doc(hidden)]
    pub fn status_name(&self) -> &'static str {
        let is_retrying = self.status == Status::Pending && self.is_failing;
        if is_retrying { "retrying" } else { self.status.as_str() }
    }

    /// Its place in a list.
    pub fn cursor(&self) -> Cursor {
        Cursor { received_at: self.received_at, number: self.number }
    }
}

/// A blank for a back end to fill in.
impl Default for Entry {
    fn default() -> Self {
        Self {
            number: 0,
            name: String::new(),
            provider: String::new(),
            id: String::new(),
            event_type: None,
            tenant: None,
            group: None,
            ordering_key: None,
            bytes: 0,
            status: Status::Pending,
            is_failing: false,
            attempts: 0,
            last_error: None,
            received_at: UNIX_EPOCH,
            due_at: None,
            processed_at: None,
        }
    }
}

// The last error is left out, since it may quote the payload.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("name", &self.name)
            .field("id", &self.id)
            .field("status", &self.status)
            .field("attempts", &self.attempts)
            .finish_non_exhaustive()
    }
}

/// Some entries of a list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The entries.
    pub entries: Vec<Entry>,
    /// Where the next page starts, if there may be one. A search that takes long stops early, so a
    /// short or empty page can have a next.
    pub next: Option<Cursor>,
}

/// A place in a list that stays right while events arrive. It displays as text that parses again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    /// When the event there was received.
    pub received_at: SystemTime,
    /// Its number.
    pub number: i64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = self.received_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        write!(f, "{micros}-{}", self.number)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = |(micros, number): (&str, &str)| {
            // Up to the year 4253, which Postgres takes.
            let micros = micros.parse().ok().filter(|micros| *micros < 1 << 56)?;
            let received_at = UNIX_EPOCH.checked_add(Duration::from_micros(micros))?;
            Some(Self { received_at, number: number.parse().ok()? })
        };
        text.split_once('-')
            .and_then(parse)
            .ok_or_else(|| Error::permanent("this is not a page's cursor"))
    }
}
