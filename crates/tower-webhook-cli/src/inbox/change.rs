use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;
use tower_webhook_inbox::Operator;
use tower_webhook_inbox::operator::{Action, Entry, Filter, Status};

use super::read::history_line;
use super::report::{Format, events, json_line};
use super::select::{self, Filters, Pages};
use crate::output::{note, plain, print};
use crate::time::duration;

const MOST_EXAMPLES: usize = 5;

#[derive(Args)]
pub(super) struct Change {
    /// The endpoint's name, for one event. For many, use the filters instead
    #[arg(value_name = "NAME", requires = "event", conflicts_with = "filters")]
    endpoint: Option<String>,
    /// The sender's id for that event
    #[arg(value_name = "ID")]
    event: Option<String>,
    /// Which event is meant, where tenants share an id
    #[arg(long, requires = "event", conflicts_with = "filters")]
    number: Option<i64>,
    #[command(flatten)]
    filters: Filters,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

fn statuses(action: Action) -> String {
    let taken = Status::ALL.iter().filter(|status| action.applies_to(**status));
    Vec::from_iter(taken.map(|status| status.as_str())).join(" or ")
}

/// What must be said before an action that cannot be undone.
fn warning(action: Action) -> Option<&'static str> {
    match action {
        Action::Replay => Some(
            "A replay repeats the handler's writes: what it charges, refunds or sends happens again.",
        ),
        Action::Erase => Some(
            "Erasing cannot be undone. Other consumers' copies go too, even pending or failed ones that are not counted or shown here, and those never run.",
        ),
        _ => None,
    }
}

impl Change {
    pub(super) async fn run(self, action: Action, inbox: &Operator, format: Format) -> Result<()> {
        let changed = match self.endpoint.as_deref().zip(self.event.as_deref()) {
            Some((name, id)) => self.change_one(action, inbox, name, id).await?,
            None => self.change_many(action, inbox).await?,
        };
        finish(action.past_tense(), changed, format)
    }

    async fn change_one(
        &self,
        action: Action,
        inbox: &Operator,
        name: &str,
        id: &str,
    ) -> Result<u64> {
        let (verb, statuses) = (action.as_str(), statuses(action));
        let entry = select::one(inbox, name, id, self.number).await?;
        let status = entry.status;
        ensure!(action.applies_to(status), "{id} is {status}, and {verb} takes {statuses} events");
        let mut filter = Filter::new().number(entry.number);
        if action != Action::Erase {
            filter =
                entry.processed_at.into_iter().fold(filter.status(status), Filter::processed_until);
        }
        note_paused(inbox, action, &filter).await?;
        if let Some(warning) = warning(action) {
            note_last_change(inbox, &entry).await?;
            if action == Action::Erase {
                note_unfinished_copies(inbox, &entry).await?;
            }
            note(warning);
            confirm(self.yes || (action == Action::Replay && !io::stdin().is_terminal()))?;
        }
        let changed = inbox.apply(action, &filter, drop).await?;
        ensure!(
            changed > 0 || (action, status) != (Action::Retry, Status::Pending),
            "{id} is due already; `inbox show` says why it waits"
        );
        ensure!(changed > 0, "the status of {id} changed meanwhile, so nothing was done");
        Ok(changed)
    }

    async fn change_many(&self, action: Action, inbox: &Operator) -> Result<u64> {
        let verb = action.as_str();
        // Empty variables in `replay $NAME $ID --yes` must not repeat every payment.
        ensure!(
            action == Action::Retry || self.filters != Filters::default(),
            "say what to {verb}: NAME ID for one event, or filters such as --name and --contains"
        );
        // What arrives, fails or finishes while the question is open was not counted, and is left alone.
        let (wanted, start) = (self.filters.filter(inbox).await?, inbox.now().await?);
        let Some(mut filter) = action.narrow(&wanted.clone().processed_until(start)) else {
            bail!("{verb} takes {} events, so this --status selects none", statuses(action));
        };
        if let Some(limit) = self.filters.limit {
            let (mut pages, mut last) = (Pages::new(inbox, &filter, limit), None);
            while let Some(mut entries) = pages.next().await? {
                last = entries.pop();
            }
            filter = last.iter().fold(filter, Filter::down_to);
        }
        let (total, examples) = inbox.count_with_newest(&filter, MOST_EXAMPLES).await?;
        if total == 0 {
            return Ok(0);
        }
        let such_as = if total > examples.len() as u64 { ", such as" } else { "" };
        note(format_args!("This will {verb} {}{such_as}:", events(total)));
        for entry in &examples {
            note(plain(&format!("  {} {} ({})", entry.name, entry.id, entry.status_name())));
            if action == Action::Replay {
                note_last_change(inbox, entry).await?;
            } else if action == Action::Erase {
                note_unfinished_copies(inbox, entry).await?;
            }
        }
        note_paused(inbox, action, &filter).await?;
        if let Some(text) = &self.filters.contains
            && action == Action::Erase
            && text.ends_with(char::is_alphanumeric)
        {
            note(plain(&format!("The text also matches inside a longer one, such as {text}0.")));
        }
        warning(action).into_iter().for_each(note);
        confirm(self.yes)?;
        ensure!(
            self.yes || !inbox.has_grown(action, &filter, total).await?,
            "more events fit the filters now than were counted, so nothing was changed"
        );
        let changed = inbox.apply(action, &filter, progress(total)).await?;
        if action == Action::Erase && inbox.count(&wanted.since(start)).await? > 0 {
            note("more events that fit have arrived since the count; run this again to erase them");
        }
        Ok(changed)
    }
}

async fn note_paused(inbox: &Operator, action: Action, filter: &Filter) -> Result<()> {
    for name in inbox.paused_for(action, filter).await? {
        note(plain(&format!("{name} is paused, so its events wait until it is resumed")));
    }
    Ok(())
}

/// An erasure takes them too, whatever the filters say.
async fn note_unfinished_copies(inbox: &Operator, entry: &Entry) -> Result<()> {
    for copy in inbox.story(entry.number).await?.into_iter().flat_map(|story| story.consumers) {
        if !matches!(copy.status, Status::Done | Status::Discarded) {
            let (name, status) = (&copy.name, copy.status_name());
            note(plain(&format!("    its unfinished copy at {name} ({status}) goes too")));
        }
    }
    Ok(())
}

/// A colleague may have got there first.
async fn note_last_change(inbox: &Operator, entry: &Entry) -> Result<()> {
    if let Some(last) = inbox.last_change(entry.number).await? {
        note(plain(&format!("    last change: {}", history_line(&last))));
    }
    Ok(())
}

#[derive(Args)]
pub(super) struct Prune {
    /// Only this endpoint's events
    #[arg(long)]
    name: Option<String>,
    /// How long ago they must have finished
    #[arg(long, value_name = "AGE", default_value = "7d", value_parser = duration)]
    older_than: Duration,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Prune {
    pub(super) async fn run(self, inbox: &Operator, format: Format) -> Result<()> {
        let name = self.name.as_deref();
        if let Some(name) = name {
            select::warn_if_unknown(inbox, name).await?;
        }
        let start = inbox.now().await?;
        let before = start.checked_sub(self.older_than).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH);
        let old = name.into_iter().fold(Filter::new().processed_until(before), Filter::name);
        let total = inbox.count(&old.clone().status(Status::Done)).await?
            + inbox.count(&old.status(Status::Discarded)).await?;
        if total > 0 {
            note(format_args!(
                "This will delete {}, which can then not be replayed.",
                events(total)
            ));
            confirm(self.yes)?;
        }
        let age = inbox.now().await?.duration_since(before).unwrap_or(self.older_than);
        finish("pruned", inbox.prune(name, age, progress(total)).await?, format)
    }
}

#[derive(Args)]
pub(super) struct Endpoint {
    /// The endpoint's name
    #[arg(value_parser = crate::listen::endpoint_name)]
    name: String,
}

impl Endpoint {
    pub(super) async fn set_paused(
        self,
        is_paused: bool,
        inbox: &Operator,
        format: Format,
    ) -> Result<()> {
        let name = &self.name;
        select::warn_if_unknown(inbox, name).await?;
        if is_paused { inbox.pause(name).await } else { inbox.resume(name).await }?;
        let verb = if is_paused { "paused" } else { "resumed" };
        Ok(match format {
            Format::Text => print(plain(&format!("{verb} {name}"))),
            Format::Json => json_line(&json!({ "name": name, "paused": is_paused })),
        }?)
    }
}

fn confirm(is_confirmed: bool) -> Result<()> {
    if is_confirmed {
        return Ok(());
    }
    ensure!(
        io::stdin().is_terminal(),
        "there is no terminal to ask on, so nothing was changed; pass --yes"
    );
    let _ = write!(io::stderr(), "Go on? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}

/// Says how far a change is, after its first batch and then once a second.
fn progress(total: u64) -> impl FnMut(u64) {
    let mut next = Instant::now();
    move |so_far| {
        if so_far < total && Instant::now() >= next {
            note(format_args!("{so_far} of {total}"));
            next = Instant::now() + Duration::from_secs(1);
        }
    }
}

fn finish(past_tense: &str, count: u64, format: Format) -> Result<()> {
    Ok(match format {
        Format::Text => print(format_args!("{past_tense} {}", events(count))),
        Format::Json => json_line(&json!({ past_tense: count })),
    }?)
}
