//! The commands that show events: `list` and `show`.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};
use tower_webhook::Event;
use tower_webhook_inbox::Operator;
use tower_webhook_inbox::operator::{Entry, Filter, HistoryEntry, Status, Story, Wait};

use super::report::{Format, events, json_line, table, time};
use super::select::{self, Filters, Pages};
use crate::output::{note, plain, print};

const DEFAULT_LIMIT: u64 = 50;
const ERROR_WIDTH: usize = 60;

#[derive(Args)]
pub(super) struct List {
    #[command(flatten)]
    filters: Filters,
}

impl List {
    pub(super) async fn run(self, inbox: &Operator, format: Format) -> Result<()> {
        let filter = self.filters.filter(inbox).await?;
        let mut pages = Pages::new(inbox, &filter, self.filters.limit.unwrap_or(DEFAULT_LIMIT));
        let heading = ["RECEIVED", "NAME", "ID", "TYPE", "STATUS", "ATTEMPTS", "LAST ERROR"];
        let mut heading = Some(heading.map(String::from).to_vec());
        let mut listed = 0;
        while let Some(entries) = pages.next().await? {
            listed += entries.len() as u64;
            match format {
                Format::Text => table(heading.take().into_iter().chain(entries.iter().map(row)))?,
                Format::Json => entries.iter().try_for_each(|e| json_line(&object(e, format)))?,
            }
        }
        if pages.after.is_some() {
            let total = inbox.total(&filter).await?.map_or_default(|all| format!(" of {all}"));
            note(format_args!("these are the newest {listed}{total}; pass --limit for more"));
        } else if let Some(id) = self.filters.id.filter(|_| listed == 0) {
            note(plain(&format!("no events match: {}", select::whereabouts(inbox, &id).await?)));
        } else if format == Format::Text {
            note(if listed == 0 { "no events match".into() } else { events(listed) });
        }
        Ok(())
    }
}

fn row(entry: &Entry) -> Vec<String> {
    let error = entry.last_error.as_deref().filter(|_| entry.status != Status::Done);
    let mut error = error.unwrap_or_default().to_owned();
    if let Some((end, _)) = error.char_indices().nth(ERROR_WIDTH) {
        error.replace_range(end.., "…");
    }
    vec![
        time(entry.received_at, Format::Text),
        entry.name.clone(),
        entry.id.clone(),
        entry.event_type.clone().unwrap_or("-".into()),
        entry.status_name().into(),
        entry.attempts.to_string(),
        error,
    ]
}

fn fields(entry: &Entry, format: Format) -> Vec<(&'static str, Value)> {
    let time = |when: Option<_>| json!(when.map(|when| time(when, format)));
    vec![
        ("name", json!(entry.name)),
        ("id", json!(entry.id)),
        ("type", json!(entry.event_type)),
        ("status", json!(entry.status.as_str())),
        ("failing", json!(entry.is_failing)),
        ("attempts", json!(entry.attempts)),
        ("provider", json!(entry.provider)),
        ("tenant", json!(entry.tenant)),
        ("group", json!(entry.group)),
        ("ordering_key", json!(entry.ordering_key)),
        ("number", json!(entry.number)),
        ("bytes", json!(entry.bytes)),
        ("received_at", time(Some(entry.received_at))),
        ("due_at", time(entry.due_at)),
        ("processed_at", time(entry.processed_at)),
        ("last_error", json!(entry.last_error)),
    ]
}

fn object(entry: &Entry, format: Format) -> Value {
    fields(entry, format).into_iter().collect()
}

#[derive(Args)]
pub(super) struct Show {
    /// The endpoint's name
    name: String,
    /// The sender's id for the event
    id: String,
    /// Write the exact stored bytes and nothing else. On a terminal, control characters are escaped
    #[arg(long, conflicts_with = "json")]
    body: bool,
    /// Which event is meant, where tenants share an id
    #[arg(long)]
    number: Option<i64>,
}

impl Show {
    pub(super) async fn run(self, inbox: &Operator, format: Format) -> Result<()> {
        let entry = select::one(inbox, &self.name, &self.id, self.number).await?;
        let filter = Filter::new().number(entry.number);
        let found = inbox.preview(&filter, if self.body { entry.bytes } else { 0 }).await?;
        let story = inbox.story(entry.number).await?;
        let ((_, event), story) =
            found.zip(story).context("the event was just pruned or erased")?;
        Ok(if self.body { write_body(event.body()) } else { describe(&story, &event, format) }?)
    }
}

fn write_body(body: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout();
    if stdout.is_terminal() {
        return String::from_utf8_lossy(body).lines().try_for_each(|line| print(plain(line)));
    }
    stdout.write_all(body)?;
    stdout.flush()
}

fn describe(story: &Story, event: &Event, format: Format) -> io::Result<()> {
    let mut fields = fields(&story.entry, format);
    fields.extend([
        ("occurred_at", json!(event.occurred_at().map(|when| time(when, format)))),
        ("signed_at", json!(event.signed_at().map(|when| time(when, format)))),
        ("query", json!(event.query())),
    ]);
    let headers = event
        .headers()
        .map(|(name, value)| (name.as_str(), json!(String::from_utf8_lossy(value.as_bytes()))));
    if format == Format::Json {
        let objects =
            |entries: &[Entry]| entries.iter().map(|entry| object(entry, format)).collect();
        fields.extend([
            ("headers", headers.collect()),
            ("waits", story.waits.iter().map(wait_object).collect()),
            ("history", story.history.iter().map(history_object).collect()),
            ("consumers", objects(&story.consumers)),
            ("follow_ups", objects(&story.follow_ups)),
            ("follows", json!(story.follows.as_ref().map(|entry| object(entry, format)))),
        ]);
        return json_line(&fields.into_iter().collect());
    }
    let row = |(name, value): (&str, Value)| match value {
        Value::Null => None,
        Value::String(text) => Some(vec![name.into(), text]),
        other => Some(vec![name.into(), other.to_string()]),
    };
    let mut rows: Vec<_> = fields.into_iter().filter_map(row).collect();
    rows.extend(headers.filter_map(row).map(|cells| vec!["header".into(), cells.join(": ")]));
    rows.extend(story.waits.iter().map(|wait| vec!["waits".into(), wait.to_string()]));
    rows.extend(story.history.iter().map(|past| vec!["history".into(), history_line(past)]));
    for (how, entries) in [
        ("consumer", &story.consumers[..]),
        ("follow_up", &story.follow_ups),
        ("follows", story.follows.as_slice()),
    ] {
        let line = |entry: &Entry| format!("{} {} ({})", entry.name, entry.id, entry.status_name());
        rows.extend(entries.iter().map(|entry| vec![how.into(), line(entry)]));
    }
    table(rows)
}

fn wait_object(wait: &Wait) -> Value {
    let behind = if let Wait::Behind(head) = wait { Some(&head.id) } else { None };
    json!({ "reason": wait.as_str(), "behind": behind })
}

fn history_object(past: &HistoryEntry) -> Value {
    let text_is = if past.what.is_by_operator() { "by" } else { "error" };
    json!({
        "at": time(past.at, Format::Json),
        "what": past.what.as_str(),
        "seconds": past.took.map(|took| took.as_secs_f64()),
        text_is: past.text,
    })
}

pub(super) fn history_line(past: &HistoryEntry) -> String {
    // Postgres counts whole milliseconds.
    let took = past.took.filter(|took| !took.is_zero());
    let took = took.map_or_default(|took| format!(" after {took:.0?}"));
    let link = if past.what.is_by_operator() { " by " } else { ": " };
    let text = past.text.as_ref().map_or_default(|text| format!("{link}{text}"));
    format!("{} {}{took}{text}", time(past.at, Format::Text), past.what.as_str())
}
