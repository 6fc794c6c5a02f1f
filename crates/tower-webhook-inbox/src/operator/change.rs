use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::{Instant, sleep};

use super::search::{OLDEST_FIRST, batches};
use super::{Entry, Filter, Happening, Operator, Status};
use crate::Error;
use crate::backend::{Change, LONGEST_NAME, Selection, storable};

/// How long a batch waits for a row that a handler's transaction holds.
const WAIT_FOR_LOCKS: Duration = Duration::from_secs(75);

/// What an operator can do to events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Queues failed events again, with a new allowance of attempts. Pending events that wait for
    /// a later attempt become due now.
    Retry,
    /// Queues finished events again. **Their handler's writes happen a second time.**
    Replay,
    /// Gives up on failed or pending events. They stay duplicates, and are pruned like done ones.
    Discard,
    /// **Deletes events for good**, in any status and for all of their consumers. Only their keys
    /// stay, so that a resend does not bring them back. A job that is running commits nothing.
    Erase,
}

impl Action {
    /// Every action.
    pub const ALL: &[Self] = &[Self::Retry, Self::Replay, Self::Discard, Self::Erase];

    /// Its name, in lower case.
    pub fn as_str(self) -> &'static str {
        self.words().0
    }

    /// Its name in the past tense.
    #[doc(hidden)]
    pub fn past_tense(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Retry => ("retry", "retried"),
            Self::Replay => ("replay", "replayed"),
            Self::Discard => ("discard", "discarded"),
            Self::Erase => ("erase", "erased"),
        }
    }

    /// Whether it can do anything to an event with this status.
    pub fn applies_to(self, status: Status) -> bool {
        match self {
            Self::Retry | Self::Discard => matches!(status, Status::Failed | Status::Pending),
            Self::Replay => matches!(status, Status::Done | Status::Discarded),
            Self::Erase => true,
        }
    }

    /// The selected events that it would touch, for [`Operator::count`]; `None` if there can be none.
    ///
    /// A replay takes discarded events only if the filter asks for that status. A retry or a discard
    /// takes pending ones only if it asks for that status, or for [failing](Filter::failing) events.
    pub fn narrow(self, filter: &Filter) -> Option<Filter> {
        let mut filter = filter.clone();
        let selection = &mut filter.selection;
        selection.status = selection.status.or(match self {
            Self::Replay => Some(Status::Done),
            Self::Retry | Self::Discard if !selection.is_failing => Some(Status::Failed),
            _ => None,
        });
        if !has_ended(selection.status) {
            selection.is_postponed = self == Self::Retry;
            filter.counted_at = earlier(filter.counted_at, selection.processed_until);
            // What has not been processed yet is kept to what had arrived.
            selection.until = earlier(selection.until, selection.processed_until.take());
        }
        selection.status.is_none_or(|status| self.applies_to(status)).then_some(filter)
    }
}

fn has_ended(status: Option<Status>) -> bool {
    matches!(status, Some(Status::Done | Status::Failed | Status::Discarded))
}

/// Whether an event can come to fit the narrowed filter by failing, and would then be destroyed.
fn can_grow(action: Action, filter: &Filter) -> bool {
    let Selection { status, is_failing, .. } = filter.selection;
    action != Action::Retry
        && !has_ended(status)
        && (status.is_some() || is_failing || filter.search.error.is_some())
}

fn earlier(a: Option<SystemTime>, b: Option<SystemTime>) -> Option<SystemTime> {
    a.into_iter().chain(b).min()
}

/// Changing. When one fails, the batches before that stay applied.
impl Operator {
    /// Acts on the selected events, oldest first, and gives how many it touched. `progress` hears
    /// the number so far after each batch. Events that arrive, fail or finish meanwhile are left alone,
    /// except that a retry of [failing](Filter::failing) events takes them as they are when it gets to them.
    pub async fn apply(
        &self,
        action: Action,
        filter: &Filter,
        mut progress: impl FnMut(u64),
    ) -> Result<u64, Error> {
        self.check_may_change()?;
        let now = self.now().await?;
        let finished_by = filter.selection.processed_until.map_or(now, |until| until.min(now));
        let mut filter = filter.clone();
        filter.selection.processed_until = Some(finished_by);
        let Some(filter) = action.narrow(&filter) else { return Ok(0) };

        let (mut walk, mut touched) = (Some(OLDEST_FIRST), 0);
        while let Some(found) = self.next_step(&filter, &mut walk).await? {
            let mut entries = Vec::with_capacity(found.len());
            for entry in found {
                if !(can_grow(action, &filter) && self.failed_too_late(&entry, &filter).await?) {
                    entries.push(entry);
                }
            }
            for batch in batches(&entries) {
                let numbers: Vec<_> = batch.iter().map(|entry| entry.number).collect();
                let (status, by) = (filter.selection.status, self.by.as_deref());
                let change = Change { action, numbers: &numbers, status, finished_by, by };
                touched += self.change(&change).await?;
                batch.iter().for_each(|entry| self.wake(&entry.name));
                progress(touched);
            }
            if entries.is_empty() && filter.is_search() {
                progress(touched);
            }
        }
        Ok(touched)
    }

    /// Whether the action would now destroy more events than were `counted` when someone agreed to it.
    ///
    /// [`processed_until`](Filter::processed_until) keeps out what arrives or ends later, but an event
    /// that was waiting can start to fail at any time. Only such selections are counted again.
    /// [`apply`](Self::apply) leaves such an event alone if the back end keeps its history.
    #[doc(hidden)]
    pub async fn has_grown(
        &self,
        action: Action,
        filter: &Filter,
        counted: u64,
    ) -> Result<bool, Error> {
        let Some(filter) = action.narrow(filter) else { return Ok(false) };
        Ok(can_grow(action, &filter) && self.count(&filter).await? > counted)
    }

    /// Whether the event began to fail in the way that the filter asks for only after the count.
    async fn failed_too_late(&self, entry: &Entry, filter: &Filter) -> Result<bool, Error> {
        let Some(counted_at) = filter.counted_at else { return Ok(false) };
        let had_ended = entry.processed_at.is_some_and(|at| at <= counted_at);
        if had_ended || !(entry.is_failing || filter.search.error.is_some()) {
            return Ok(false);
        }
        let mut history = self.records.links(entry.number).await?.unwrap_or_default().history;
        if entry.processed_at.is_none() && history.iter().all(|past| past.at <= counted_at) {
            return Ok(false);
        }
        history.retain(|past| past.at <= counted_at);
        let had_failed_so = history.pop().is_some_and(|last| {
            matches!(last.what, Happening::Failed | Happening::Crashed)
                && filter.search.matches(&Entry { last_error: last.text, ..entry.clone() })
        });
        Ok(!had_failed_so)
    }

    /// The paused endpoints at which the action would queue events, which then do not run.
    #[doc(hidden)]
    pub async fn paused_for(&self, action: Action, filter: &Filter) -> Result<Vec<String>, Error> {
        let queues = matches!(action, Action::Retry | Action::Replay);
        let Some(filter) = action.narrow(filter).filter(|_| queues) else { return Ok(Vec::new()) };
        let mut affected = Vec::new();
        for name in self.paused().await? {
            if filter.selection.name.as_ref().is_none_or(|only| *only == name)
                && self.newest(&filter.clone().name(&name)).await?.is_some()
            {
                affected.push(name);
            }
        }
        Ok(affected)
    }

    async fn change(&self, change: &Change<'_>) -> Result<u64, Error> {
        let start = Instant::now();
        loop {
            match self.records.change(change).await {
                Err(error) if error.is_busy() && start.elapsed() < WAIT_FOR_LOCKS => {
                    sleep(Duration::from_millis(250)).await;
                }
                result => return result,
            }
        }
    }

    /// Stops all workers from taking the endpoint's events, within about a second. Running jobs
    /// finish, and receiving goes on.
    pub async fn pause(&self, name: &str) -> Result<(), Error> {
        self.check_may_change()?;
        self.records.set_paused(&storable(name, LONGEST_NAME), true).await
    }

    /// Undoes [`pause`](Self::pause).
    pub async fn resume(&self, name: &str) -> Result<(), Error> {
        self.check_may_change()?;
        self.records.set_paused(&storable(name, LONGEST_NAME), false).await?;
        self.wake(name);
        Ok(())
    }

    /// Removes the events of one endpoint, or of all, that finished over `age` ago, and gives how
    /// many. They stay duplicates until their keys expire. Workers do this by themselves.
    pub async fn prune(
        &self,
        name: Option<&str>,
        age: Duration,
        mut progress: impl FnMut(u64),
    ) -> Result<u64, Error> {
        self.check_may_change()?;
        let (now, mut removed) = (self.now().await?, 0);
        for known in self.names().await? {
            if name.is_none_or(|name| name == known) {
                let progress = |more| progress(removed + more);
                removed += self.prune_endpoint(&known, now, age, progress).await?;
            }
        }
        self.records.expire().await?;
        Ok(removed)
    }

    /// `now` is fixed, or the pruning of a busy endpoint would never end.
    pub(crate) async fn prune_endpoint(
        &self,
        name: &str,
        now: SystemTime,
        age: Duration,
        mut progress: impl FnMut(u64),
    ) -> Result<u64, Error> {
        let before = now.checked_sub(age).map_or(UNIX_EPOCH, |time| time.max(UNIX_EPOCH));
        let (mut from, mut removed) = (None, 0);
        loop {
            let pruned = self.records.prune(name, before, from).await?;
            removed += pruned.jobs;
            if pruned.jobs > 0 {
                progress(removed);
            }
            from = pruned.reached;
            if from.is_none() {
                return Ok(removed);
            }
        }
    }
}
