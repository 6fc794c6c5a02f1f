//! Finds events in bounded steps, so that no query runs for long.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, timeout};
use tower_webhook::Event;

use super::spelling::spellings;
use super::{Cursor, Entry, Filter, Operator, Page, Stats, Status};
use crate::Error;
use crate::backend::{Selection, Walk};

/// How many events one step looks at, and how many bytes of their bodies.
pub(super) const STEP: usize = 1000;
const STEP_BYTES: u64 = 32 * 1024 * 1024;
/// After this time, a search gives the page that it has.
const PAGE_TIME: Duration = Duration::from_millis(500);

/// One step of a long walk through events. See [`Operator::reporting`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// How many events this step looked at.
    pub examined: u64,
    /// When the last of them was received.
    pub reached: SystemTime,
}

impl Operator {
    /// Up to `limit` of the selected events (at most 1,000), newest first, from `after` on.
    pub async fn list(
        &self,
        filter: &Filter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, Error> {
        self.page(filter, Walk { is_newest_first: true, after, limit }).await
    }

    /// Like [`list`](Self::list) in the other direction: oldest first, and newer than `after`.
    pub async fn list_oldest_first(
        &self,
        filter: &Filter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page, Error> {
        self.page(filter, Walk { is_newest_first: false, after, limit }).await
    }

    async fn page(&self, filter: &Filter, mut walk: Walk) -> Result<Page, Error> {
        let (limit, start, mut entries) = (walk.limit.min(STEP), Instant::now(), Vec::new());
        walk.limit = if filter.is_search() { STEP } else { limit + 1 };
        loop {
            let found = self.step(filter, walk).await?;
            entries.extend(found.entries);
            walk.after = found.next;
            if entries.len() > limit {
                entries.truncate(limit);
                return Ok(Page { next: entries.last().map(Entry::cursor), entries });
            }
            if walk.after.is_none() || start.elapsed() >= PAGE_TIME {
                return Ok(Page { entries, next: walk.after });
            }
        }
    }

    /// The newest selected event, with its body: `inbox.get(&Filter::new().name(name).id(id))`.
    pub async fn get(&self, filter: &Filter) -> Result<Option<(Entry, Event)>, Error> {
        self.preview(filter, u32::MAX).await
    }

    /// Like [`get`](Self::get), with only the first `bytes` of the body.
    pub async fn preview(
        &self,
        filter: &Filter,
        bytes: u32,
    ) -> Result<Option<(Entry, Event)>, Error> {
        let Some(entry) = self.newest(filter).await? else { return Ok(None) };
        Ok(self.records.event(entry.number, bytes).await?.map(|event| (entry, event)))
    }

    /// How many events are selected. For a [search](Filter), that takes as long as the whole search.
    pub async fn count(&self, filter: &Filter) -> Result<u64, Error> {
        if !filter.is_search() {
            return self.records.count(&filter.selection).await;
        }
        Ok(self.count_with_newest(filter, 0).await?.0)
    }

    /// How many events are selected, and the newest `limit` of them. A search is made only once.
    #[doc(hidden)]
    pub async fn count_with_newest(
        &self,
        filter: &Filter,
        limit: usize,
    ) -> Result<(u64, Vec<Entry>), Error> {
        if !filter.is_search() {
            let count = self.records.count(&filter.selection).await?;
            return Ok((count, self.list(filter, None, limit).await?.entries));
        }
        let (mut walk, mut count, mut newest) = (Some(NEWEST_FIRST), 0, Vec::new());
        while let Some(entries) = self.next_step(filter, &mut walk).await? {
            count += entries.len() as u64;
            newest.extend(entries.into_iter().take(limit - newest.len()));
        }
        Ok((count, newest))
    }

    /// Like [`count`](Self::count), for a list's heading: `None` if it would take over half a second.
    #[doc(hidden)]
    pub async fn total(&self, filter: &Filter) -> Result<Option<u64>, Error> {
        let Selection { name, status, is_failing, .. } = filter.selection.clone();
        let kept_counts =
            Selection { name: name.clone(), status, is_failing, ..Selection::default() };
        if filter.is_search() || filter.selection != kept_counts {
            return timeout(PAGE_TIME, self.count(filter)).await.ok().transpose();
        }
        let count = |stats: &Stats, own: Status| match own {
            _ if status.is_some_and(|wanted| wanted != own) => 0,
            Status::Pending if is_failing => stats.retrying,
            _ if is_failing && own != Status::Failed => 0,
            _ => stats.count(own),
        };
        let mut all = self.stats().await?;
        all.retain(|stats| name.as_ref().is_none_or(|name| *name == stats.name));
        Ok(Some(
            all.iter().flat_map(|stats| Status::ALL.iter().map(|own| count(stats, *own))).sum(),
        ))
    }

    /// The time by the database's clock, which is the one that events are stamped with.
    pub async fn now(&self) -> Result<SystemTime, Error> {
        self.records.now().await
    }

    pub(super) async fn newest(&self, filter: &Filter) -> Result<Option<Entry>, Error> {
        let limit = if filter.is_search() { STEP } else { 1 };
        let mut walk = Some(Walk { limit, ..NEWEST_FIRST });
        while let Some(entries) = self.next_step(filter, &mut walk).await? {
            if let Some(entry) = entries.into_iter().next() {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// The events that the walk's next step finds, or `None` once it has ended.
    pub(super) async fn next_step(
        &self,
        filter: &Filter,
        walk: &mut Option<Walk>,
    ) -> Result<Option<Vec<Entry>>, Error> {
        let Some(this) = *walk else { return Ok(None) };
        let Page { entries, next } = self.step(filter, this).await?;
        *walk = next.map(|next| Walk { after: Some(next), ..this });
        Ok(Some(entries))
    }

    async fn step(&self, filter: &Filter, walk: Walk) -> Result<Page, Error> {
        let mut entries = self.records.find(&filter.selection, walk).await?;
        let mut next = entries.last().filter(|_| entries.len() == walk.limit).map(Entry::cursor);
        let places: Vec<_> = entries.iter().map(Entry::cursor).collect();
        entries.retain(|entry| filter.search.matches(entry));
        if let Some(text) = filter.search.contains.as_ref().filter(|_| !entries.is_empty()) {
            let fitting = batches(&entries).next().map_or(0, <[Entry]>::len);
            if fitting < entries.len() {
                entries.truncate(fitting);
                next = entries.last().map(Entry::cursor);
            }
            let numbers: Vec<_> = entries.iter().map(|entry| entry.number).collect();
            let found = self.records.containing(&numbers, &spellings(text)).await?;
            let found: HashSet<_> = found.into_iter().collect();
            entries.retain(|entry| found.contains(&entry.number));
        }
        if let Some((report, last)) = self.progress.as_ref().zip(next)
            && walk.limit == STEP
        {
            let examined = places.iter().take_while(|place| **place != last).count() as u64 + 1;
            report(Progress { examined, reached: last.received_at });
        }
        Ok(Page { entries, next })
    }
}

/// Runs of events whose bodies are not too much for one query to read or delete.
pub(super) fn batches(entries: &[Entry]) -> impl Iterator<Item = &[Entry]> {
    let mut bytes = 0;
    entries.split_inclusive(move |entry| {
        bytes += u64::from(entry.bytes);
        let is_full = bytes >= STEP_BYTES;
        if is_full {
            bytes = 0;
        }
        is_full
    })
}

pub(super) const OLDEST_FIRST: Walk = Walk { is_newest_first: false, after: None, limit: STEP };
pub(super) const NEWEST_FIRST: Walk = Walk { is_newest_first: true, ..OLDEST_FIRST };
