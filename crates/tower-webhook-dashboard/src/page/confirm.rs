//! The page that asks before a change.

use std::time::SystemTime;

use askama::Template;
use tower_webhook_inbox::operator::{Action, Entry, Happening, HistoryEntry, Status};

use super::Page;
use super::change::{Change, as_of, paused_note};
use crate::problem::Problem;
use crate::text;
use crate::visit::Visit;

const MOST_EXAMPLES: usize = 5;

#[derive(Template)]
#[template(path = "confirm.html")]
pub(crate) struct Confirm {
    change: Change,
    count: u64,
    /// The newest of the events.
    examples: Vec<Entry>,
    /// Other consumers' copies of the examples, which an erasure takes before they have finished.
    unfinished: Vec<Entry>,
    /// What an operator last did to the one event, or the last replay of one of the examples.
    earlier: Option<HistoryEntry>,
    paused: Option<String>,
    now: SystemTime,
    query: String,
}

impl Page for Confirm {
    async fn load(visit: Visit) -> Result<Self, Problem> {
        visit.check_may_change()?;
        let (inbox, change) = (&visit.inbox, Change::of(&visit)?);
        let now = inbox.now().await?;
        let filter = change.filter(now)?;
        let (count, examples) = match change.action.narrow(&filter) {
            Some(filter) => inbox.count_with_newest(&filter, MOST_EXAMPLES).await?,
            None => Default::default(),
        };
        let mut earlier = None;
        if let Some(number) = change.number {
            earlier = inbox.last_change(number).await?;
        } else if change.action == Action::Replay {
            for example in &examples {
                let last = inbox.last_change(example.number).await?;
                let replay = last.filter(|last| last.what == Happening::Replayed);
                earlier = earlier.into_iter().chain(replay).max_by_key(|replay| replay.at);
            }
        }
        let mut unfinished = Vec::<Entry>::new();
        if change.action == Action::Erase {
            for example in &examples {
                let story = inbox.story(example.number).await?;
                for copy in story.into_iter().flat_map(|story| story.consumers) {
                    let is_shown =
                        examples.iter().chain(&unfinished).any(|shown| shown.number == copy.number);
                    if !is_shown && !matches!(copy.status, Status::Done | Status::Discarded) {
                        unfinished.push(copy);
                    }
                }
            }
        }
        let paused = paused_note(inbox, change.action, &filter).await?;
        let query = visit.uri.query().unwrap_or_default().into();
        Ok(Self { change, count, examples, unfinished, earlier, paused, now, query })
    }

    fn title(&self) -> String {
        text::capitalized(self.change.action.as_str())
    }
}
