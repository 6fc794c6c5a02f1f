use std::time::{Duration, SystemTime};

use crate::Error;

/// What a [`Backfill`](crate::Backfill) or a [`Redelivery`](crate::Redelivery) is doing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// The start time is earlier than the service remembers. The run goes on with what is left.
    #[non_exhaustive]
    BeyondHistory {
        /// How far back the service lists.
        days: u64,
    },
    /// Another page of the list was read. Nothing is sent until the list ends.
    #[non_exhaustive]
    Listing {
        /// Entries read so far, wanted or not.
        read: u64,
    },
    /// A request failed, and is tried again after a pause.
    #[non_exhaustive]
    Waiting {
        /// How long the pause is.
        delay: Duration,
        /// What went wrong.
        cause: &'a Error,
    },
    /// One event was dealt with.
    #[non_exhaustive]
    Event {
        /// Stripe's event id, or GitHub's delivery GUID.
        id: &'a str,
        /// Such as `invoice.paid` or `push`.
        event_type: &'a str,
        /// Its place in the run, counted from one.
        number: u64,
        /// How many events the run has.
        total: u64,
        /// What became of it.
        fate: Fate<'a>,
    },
}

/// What became of one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate<'a> {
    /// The endpoint handled it, or stored it in its inbox.
    New,
    /// The endpoint had it already.
    Duplicate,
    /// The endpoint does not want it, by its receiver's `only` or `filter`.
    Ignored,
    /// GitHub agreed to send it again.
    Requested,
    /// It would be sent, but this is a dry run.
    Found,
    /// It did not get through.
    Failed(&'a Error),
}

pub(crate) type OnProgress<'a> = &'a mut (dyn FnMut(Progress<'_>) + Send);

/// Refuses a `since` in the future, and says so if it is before the `days` that a service keeps.
pub(crate) fn check_since(
    since: SystemTime,
    days: u64,
    progress: OnProgress<'_>,
) -> Result<(), Error> {
    let age = since.elapsed().map_err(|_| Error::new("`since` is in the future"))?;
    // The minute spares a warning to someone who asks for exactly what is kept.
    if age > Duration::from_hours(24 * days) + Duration::from_mins(1) {
        progress(Progress::BeyondHistory { days });
    }
    Ok(())
}
