//! From arguments to events.

use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use tower_webhook_inbox::Operator;
use tower_webhook_inbox::operator::{Cursor, Entry, Filter};

use crate::output::{note, plain};
use crate::time;

#[derive(Args, Default, PartialEq)]
#[group(id = "filters")]
pub(super) struct Filters {
    /// Only this endpoint's events
    #[arg(long)]
    pub(super) name: Option<String>,
    /// Only events with this status. Retrying ones are pending after a failure; failing is those and the failed
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Filter::STATUS_NAMES))]
    status: Option<String>,
    /// Only events of this type
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Only events with this id
    #[arg(long)]
    pub(super) id: Option<String>,
    /// Only events whose body, query or headers hold this text, such as a customer's id
    #[arg(long, value_name = "TEXT", value_parser = text)]
    pub(super) contains: Option<String>,
    /// Only events whose last error holds this text
    #[arg(long, value_name = "TEXT", value_parser = text)]
    error: Option<String>,
    /// Only failing events with this cause, as `inbox causes` prints it, or with the cause of this error
    #[arg(long, value_name = "TEXT", value_parser = text)]
    cause: Option<String>,
    /// Only this tenant's events
    #[arg(long, value_name = "NAME", value_parser = text)]
    tenant: Option<String>,
    /// Only this group's events
    #[arg(long, value_name = "NAME", value_parser = text)]
    group: Option<String>,
    /// Only events with this ordering key
    #[arg(long, value_name = "KEY", value_parser = text)]
    ordering_key: Option<String>,
    /// Only events received since then: 2h, 7d, yesterday, a date (UTC), or an RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = time::since)]
    since: Option<SystemTime>,
    /// Only events received until then. A date includes the whole of that day
    #[arg(long, value_name = "TIME", value_parser = time::until)]
    until: Option<SystemTime>,
    /// Only the newest N [default: 50 for `list`, otherwise all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(super) limit: Option<u64>,
}

/// A pasted text often brings a space along, and an unset variable leaves it empty.
fn text(typed: &str) -> Result<String> {
    ensure!(!typed.trim().is_empty(), "it is empty");
    Ok(typed.trim().into())
}

impl Filters {
    /// All of them but the limit.
    pub(super) async fn filter(&self, inbox: &Operator) -> Result<Filter> {
        time::check_range(self.since, self.until)?;
        if let Some(name) = &self.name {
            warn_if_unknown(inbox, name).await?;
        }
        let mut filter = Filter::new();
        for (value, narrow) in [
            (self.name.as_deref(), Filter::name as fn(Filter, &str) -> Filter),
            (self.event_type.as_deref().map(str::trim), Filter::event_type),
            (self.id.as_deref().map(str::trim), Filter::id),
            (self.contains.as_deref(), Filter::contains),
            (self.error.as_deref(), Filter::error),
            (self.cause.as_deref(), Filter::cause),
            (self.tenant.as_deref(), Filter::tenant),
            (self.group.as_deref(), Filter::group),
            (self.ordering_key.as_deref(), Filter::ordering_key),
        ] {
            filter = value.into_iter().fold(filter, narrow);
        }
        filter = self.status.as_deref().into_iter().try_fold(filter, Filter::status_named)?;
        filter = self.since.into_iter().fold(filter, Filter::since);
        Ok(self.until.into_iter().fold(filter, Filter::until))
    }
}

/// The newest selected events, a page at a time.
pub(super) struct Pages<'a> {
    inbox: &'a Operator,
    filter: &'a Filter,
    left: u64,
    /// Where the next page starts. At the end, it says that the limit left events out.
    pub(super) after: Option<Cursor>,
}

impl<'a> Pages<'a> {
    pub(super) fn new(inbox: &'a Operator, filter: &'a Filter, limit: u64) -> Self {
        Self { inbox, filter, left: limit, after: None }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        // A search can go a long way without finding anything.
        while self.left > 0 {
            let limit = self.left.try_into().unwrap_or(usize::MAX);
            let page = self.inbox.list(self.filter, self.after, limit).await?;
            self.left = page.next.map_or(0, |_| self.left - page.entries.len() as u64);
            self.after = page.next;
            if !page.entries.is_empty() {
                return Ok(Some(page.entries));
            }
        }
        Ok(None)
    }
}

/// The one event that `NAME ID` stands for.
pub(super) async fn one(
    inbox: &Operator,
    name: &str,
    id: &str,
    number: Option<i64>,
) -> Result<Entry> {
    let filter = number.into_iter().fold(Filter::new().name(name).id(id.trim()), Filter::number);
    let entries = match <[Entry; 1]>::try_from(inbox.list(&filter, None, 20).await?.entries) {
        Ok([entry]) => return Ok(entry),
        Err(entries) => entries,
    };
    if entries.is_empty() {
        warn_if_unknown(inbox, name).await?;
        bail!("{name} has no such event: {}", whereabouts(inbox, id).await?);
    }
    let choice = |entry: &Entry| {
        format!("--number {} ({})", entry.number, entry.tenant.as_ref().unwrap_or(&entry.provider))
    };
    let choices: Vec<_> = entries.iter().map(choice).collect();
    bail!("{name} has several events {id}; pass {}", choices.join(" or "))
}

/// What there is to say about an id that was not found where it was looked for.
pub(super) async fn whereabouts(inbox: &Operator, id: &str) -> Result<String> {
    Ok(match inbox.list(&Filter::new().id(id.trim()), None, 1).await?.entries.pop() {
        Some(Entry { name, number, status, .. }) => {
            format!("{id} exists at {name}, with the number {number}, and is {status}")
        }
        None => format!(
            "no event has the id {id}. If it is a customer's, an invoice's or that of one event in a batch, try \
             `inbox list --contains`. Otherwise it was not sent, was refused (see `inbox refusals`), or was erased or pruned"
        ),
    })
}

/// A mistyped name would otherwise look like an endpoint with nothing wrong.
pub(super) async fn warn_if_unknown(inbox: &Operator, name: &str) -> Result<()> {
    let names = inbox.names().await?;
    if !names.iter().any(|known| known == name) {
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        note(plain(&format!("warning: {name} has no events; the known endpoints are: {known}")));
    }
    Ok(())
}
