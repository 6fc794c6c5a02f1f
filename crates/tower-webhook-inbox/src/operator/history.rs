//! What has happened to one event, and why it waits.

use std::fmt;
use std::time::{Duration, SystemTime};

use super::{Entry, Filter, Operator, Status};
use crate::Error;

/// All that is known about one event but its content.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Story {
    /// Where it stands.
    pub entry: Entry,
    /// The last thirty things that happened to it, oldest first.
    pub history: Vec<HistoryEntry>,
    /// Why it is not running, if it is pending. Empty if it only waits for its turn.
    pub waits: Vec<Wait>,
    /// The same event at its other consumers.
    pub consumers: Vec<Entry>,
    /// The first hundred of the events that its handler queued.
    pub follow_ups: Vec<Entry>,
    /// The event whose handler queued it.
    pub follows: Option<Entry>,
}

/// One thing that happened to an event.
#[derive(Clone, PartialEq, Eq)]
pub struct HistoryEntry {
    /// When it was recorded. For an attempt, that is its end.
    pub at: SystemTime,
    /// What happened.
    pub what: Happening,
    /// How long the handler ran.
    pub took: Option<Duration>,
    /// An attempt's error, which may quote the payload, or who asked for a change.
    pub text: Option<String>,
}

/// What can happen to an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Happening {
    /// An attempt succeeded.
    Done,
    /// An attempt failed.
    Failed,
    /// Its worker stopped while the handler ran.
    Crashed,
    /// It had failed, and its sender sent it again.
    Resent,
    /// An operator retried it.
    Retried,
    /// An operator replayed it.
    Replayed,
    /// An operator discarded it.
    Discarded,
}

impl Happening {
    const ALL: [Self; 7] = [
        Self::Done,
        Self::Failed,
        Self::Crashed,
        Self::Resent,
        Self::Retried,
        Self::Replayed,
        Self::Discarded,
    ];

    /// Its name, in lower case. Back ends store it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Crashed => "crashed",
            Self::Resent => "resent",
            Self::Retried => "retried",
            Self::Replayed => "replayed",
            Self::Discarded => "discarded",
        }
    }

    /// Whether an operator did it. The entry's text then says who.
    #[doc(hidden)]
    pub fn is_by_operator(self) -> bool {
        matches!(self, Self::Retried | Self::Replayed | Self::Discarded)
    }

    /// The one with this name.
    #[doc(hidden)]
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.as_str() == name)
    }
}

/// A reason why a pending event is not running.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Its endpoint is paused.
    Paused,
    /// No worker has had a handler for its endpoint in the last five minutes.
    NoWorker,
    /// This event has the same ordering key, and goes first.
    Behind(Box<Entry>),
    /// An attempt failed, and the next is due at this time.
    Backoff(SystemTime),
    /// Its handler put it off until this time.
    Snoozed(SystemTime),
    /// It is due, and its worker has a limit on rate or concurrency that it must keep to.
    Limited,
}

impl Wait {
    /// Its name, in lower case.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::NoWorker => "no-worker",
            Self::Behind(_) => "behind",
            Self::Backoff(_) => "backoff",
            Self::Snoozed(_) => "snoozed",
            Self::Limited => "limited",
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Paused => "its endpoint is paused",
            Self::NoWorker => "no worker has served its endpoint in the last five minutes",
            Self::Behind(head) => {
                return write!(f, "it is behind {}, which has the same ordering key", head.id);
            }
            Self::Backoff(_) => "an attempt failed, and the next is not due yet",
            Self::Snoozed(_) => "its handler snoozed it",
            Self::Limited => "its worker keeps to a limit on rate or concurrency",
        })
    }
}

impl Operator {
    /// The story of the event with this [number](Entry::number).
    pub async fn story(&self, number: i64) -> Result<Option<Story>, Error> {
        let Some(entry) = self.entries([number]).await?.pop() else { return Ok(None) };
        let Some(links) = self.records.links(number).await? else { return Ok(None) };
        let mut waits = Vec::new();
        if entry.status == Status::Pending {
            waits.extend(self.paused().await?.contains(&entry.name).then_some(Wait::Paused));
            waits.extend(links.is_limited.is_none().then_some(Wait::NoWorker));
            waits.extend(self.entries(links.behind).await?.pop().map(Box::new).map(Wait::Behind));
            let now = self.now().await?;
            let until = if links.is_snoozed { Wait::Snoozed } else { Wait::Backoff };
            waits.extend(entry.due_at.filter(|due| *due > now).map(until));
            if waits.is_empty() && links.is_limited == Some(true) {
                waits.push(Wait::Limited);
            }
        }
        Ok(Some(Story {
            entry,
            history: links.history,
            waits,
            consumers: self.entries(links.consumers).await?,
            follow_ups: self.entries(links.follow_ups).await?,
            follows: self.entries(links.follows).await?.pop(),
        }))
    }

    /// What an operator last did to the event with this number, if its history still has that.
    #[doc(hidden)]
    pub async fn last_change(&self, number: i64) -> Result<Option<HistoryEntry>, Error> {
        let history = self.records.links(number).await?.unwrap_or_default().history;
        Ok(history.into_iter().rfind(|past| past.what.is_by_operator()))
    }

    async fn entries(&self, numbers: impl IntoIterator<Item = i64>) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        for number in numbers {
            entries.extend(self.newest(&Filter::new().number(number)).await?);
        }
        Ok(entries)
    }
}

// The text is left out, since it may quote the payload.
impl fmt::Debug for HistoryEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HistoryEntry")
            .field("at", &self.at)
            .field("what", &self.what)
            .finish_non_exhaustive()
    }
}
