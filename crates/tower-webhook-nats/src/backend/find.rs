//! Lists and counts unfinished jobs. There is no index, so it reads those that could be selected.

use std::ops::RangeInclusive;
use std::time::{SystemTime, UNIX_EPOCH};

use tower_webhook_inbox::backend::{Selection, Walk};
use tower_webhook_inbox::operator::{Cursor, Entry, Stats, Status};

use super::JetStream;
use super::records::not_kept;
use crate::jobs::message::JobMessage;
use crate::jobs::scan::{Scan, with_record};
use crate::jobs::{Queue, split_number};
use crate::keys::{Record, State};
use crate::{Error, try_all_of};

const QUEUES_AT_ONCE: usize = 8;
/// Up to this many jobs that were never delivered are read. Beyond it, the consumer's count is taken.
const MOST_COUNTED: u64 = 100;

impl JetStream {
    pub(super) async fn select(
        &self,
        selection: &Selection,
        walk: Walk,
    ) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        if let Some(number) = selection.number {
            entries.extend(self.numbered(selection, number).await?);
            entries.retain(|entry| is_beyond(entry.cursor(), walk));
        }
        for queues in self.queues_of(selection).await?.chunks(QUEUES_AT_ONCE) {
            let walks: Vec<_> =
                queues.iter().map(|queue| self.walk(queue, selection, walk)).collect();
            entries.extend(try_all_of(walks).await?.into_iter().flatten());
            entries.sort_by_key(Entry::cursor);
            if walk.is_newest_first {
                entries.reverse();
            }
            entries.truncate(walk.limit);
        }
        Ok(entries)
    }

    pub(super) async fn count_selected(&self, selection: &Selection) -> Result<u64, Error> {
        let mut count = 0;
        if let Some(number) = selection.number {
            count += u64::from(self.numbered(selection, number).await?.is_some());
        }
        for queue in self.queues_of(selection).await? {
            let sequences = self.sequences(&queue, selection).await?;
            self.visit(&queue, sequences, selection, |_| {
                count += 1;
                true
            })
            .await?;
        }
        Ok(count)
    }

    pub(super) async fn stats_of(&self, name: String, is_paused: bool) -> Result<Stats, Error> {
        let (mut stats, now) = (Stats::default(), self.cluster.now());
        for queue in self.cluster.queues(&name) {
            let progress = self.consumers.progress(&queue).await?;
            let (mut unread, delivered) = (progress.num_pending, progress.delivered.stream_seq);
            let is_long = unread > MOST_COUNTED;
            self.visit(&queue, 1..=u64::MAX, &Selection::default(), |entry| {
                match entry.status {
                    Status::Running => stats.running += 1,
                    Status::Failed => stats.failed += 1,
                    _ => {
                        stats.pending += 1;
                        stats.retrying += u64::from(entry.is_failing);
                        let age = now.duration_since(entry.received_at).unwrap_or_default();
                        stats.oldest_waiting = stats.oldest_waiting.max(Some(age));
                    }
                }
                let is_last = is_long && split_number(entry.number).1 > delivered;
                unread -= u64::from(is_last);
                !is_last
            })
            .await?;
            stats.pending += if is_long { unread } else { 0 };
        }
        (stats.name, stats.is_paused) = (name, is_paused);
        Ok(stats)
    }

    async fn numbered(&self, selection: &Selection, number: i64) -> Result<Option<Entry>, Error> {
        let job = self.cluster.job(number).await?.filter(|job| selects_message(selection, job));
        let Some(job) = job else { return Ok(None) };
        let (job, record) = with_record(&self.cluster, job).await?;
        Ok(entry(job, record).filter(|entry| selects_entry(selection, entry, self.cluster.now())))
    }

    /// The queues to scan; none if the selection names a job's number.
    async fn queues_of(&self, selection: &Selection) -> Result<Vec<Queue>, Error> {
        if matches!(selection.status, Some(Status::Done | Status::Discarded)) {
            return Err(not_kept("done or discarded events"));
        }
        let mut names: Vec<_> = self.endpoints().await?.into_keys().collect();
        names.retain(|name| selection.name.as_ref().is_none_or(|wanted| wanted == name));
        names.retain(|_| selection.number.is_none());
        Ok(names.iter().flat_map(|name| self.cluster.queues(name)).collect())
    }

    /// Where the selected jobs can be. Only one that was delivered can have run.
    async fn sequences(
        &self,
        queue: &Queue,
        selection: &Selection,
    ) -> Result<RangeInclusive<u64>, Error> {
        let extent = self.cluster.api.extent(&queue.stream(&self.cluster).name).await?;
        let has_run = matches!(selection.status, Some(Status::Running | Status::Failed));
        let last = match has_run || selection.is_failing || selection.is_postponed {
            true => self.consumers.progress(queue).await?.delivered.stream_seq,
            false => extent.last_seq,
        };
        Ok(extent.first_seq.max(1)..=last)
    }

    /// At least the queue's next `walk.limit` selected jobs, in any order.
    async fn walk(
        &self,
        queue: &Queue,
        selection: &Selection,
        walk: Walk,
    ) -> Result<Vec<Entry>, Error> {
        let (mut first, mut last) = self.sequences(queue, selection).await?.into_inner();
        if let Some(cursor) = walk.after {
            let place = self.place_of(cursor, queue, first..=last).await?;
            if walk.is_newest_first { last = last.min(place) } else { first = first.max(place) }
        }
        // A stream can only be read forwards, so the newest are looked for in ever longer stretches.
        let mut stretch = if walk.is_newest_first { walk.limit.max(1) as u64 } else { u64::MAX };
        let mut entries = Vec::new();
        while first <= last && entries.len() < walk.limit {
            let from = first.max(last.saturating_sub(stretch));
            self.visit(queue, from..=last, selection, |entry| {
                entries.extend(is_beyond(entry.cursor(), walk).then_some(entry));
                walk.is_newest_first || entries.len() < walk.limit
            })
            .await?;
            (last, stretch) = (from - 1, stretch.saturating_mul(2));
        }
        Ok(entries)
    }

    /// A sequence with no later job before it, and no earlier job after it.
    async fn place_of(
        &self,
        cursor: Cursor,
        queue: &Queue,
        sequences: RangeInclusive<u64>,
    ) -> Result<u64, Error> {
        let (partition, sequence) = split_number(cursor.number);
        if partition == queue.partition {
            return Ok(sequence);
        }
        let (mut low, mut high) = sequences.into_inner();
        while low < high {
            let middle = low.midpoint(high);
            match Scan::new(&self.cluster, queue, middle..=high).next().await? {
                Some(job) if cursor_of(&job) < cursor => low = job.place.sequence + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// Shows each selected job to `see`, oldest first, for as long as that says `true`.
    async fn visit(
        &self,
        queue: &Queue,
        sequences: RangeInclusive<u64>,
        selection: &Selection,
        mut see: impl FnMut(Entry) -> bool,
    ) -> Result<(), Error> {
        let mut scan = Scan::new(&self.cluster, queue, sequences);
        loop {
            let jobs = scan.step(|job| selects_message(selection, job)).await?;
            let (is_last, now) = (jobs.is_empty(), self.cluster.now());
            let entries = jobs.into_iter().filter_map(|(job, record)| entry(job, record));
            if is_last
                || !entries.filter(|entry| selects_entry(selection, entry, now)).all(&mut see)
            {
                return Ok(());
            }
        }
    }
}

/// `None` for a message that is about to be removed.
fn entry(job: JobMessage, record: Record) -> Option<Entry> {
    let mut entry = Entry::default();
    entry.number = job.place.number();
    entry.status = match record.state {
        _ if record.number > Some(entry.number) => return None,
        State::Done => return None,
        State::Queued | State::Claimed => Status::Pending,
        State::Running => Status::Running,
        State::Failed => Status::Failed,
    };
    let (is_pending, has_failed) =
        (entry.status == Status::Pending, entry.status == Status::Failed);
    let due_at = if record.time() == UNIX_EPOCH { job.received_at } else { record.time() };
    entry.due_at = is_pending.then_some(due_at);
    entry.processed_at = has_failed.then_some(record.time());
    entry.is_failing = has_failed || (is_pending && record.failures > 0);
    (entry.attempts, entry.last_error) = (record.attempts, record.error);
    (entry.bytes, entry.received_at) = (job.size().try_into().unwrap_or(u32::MAX), job.received_at);
    (entry.name, entry.provider, entry.id) =
        (job.place.queue.endpoint, job.row.provider, job.row.id);
    (entry.event_type, entry.tenant, entry.group) =
        (job.row.event_type, job.row.tenant, job.row.group);
    Some(entry)
}

fn cursor_of(job: &JobMessage) -> Cursor {
    Cursor { received_at: job.received_at, number: job.place.number() }
}

fn is_beyond(cursor: Cursor, walk: Walk) -> bool {
    walk.after
        .is_none_or(|after| if walk.is_newest_first { cursor < after } else { cursor > after })
}

/// The conditions that need no record.
fn selects_message(selection: &Selection, job: &JobMessage) -> bool {
    let Selection { name, ids, event_type, since, until, down_to, .. } = selection;
    name.as_ref().is_none_or(|name| *name == job.place.queue.endpoint)
        && (ids.is_empty() || ids.contains(&job.row.id))
        && (event_type.is_none() || *event_type == job.row.event_type)
        && since.is_none_or(|since| job.received_at >= since)
        && until.is_none_or(|until| job.received_at <= until)
        && down_to.is_none_or(|last| cursor_of(job) >= last)
}

fn selects_entry(selection: &Selection, entry: &Entry, now: SystemTime) -> bool {
    let Selection { status, processed_until, is_failing, is_postponed, .. } = *selection;
    status.is_none_or(|status| status == entry.status)
        && processed_until.is_none_or(|until| entry.processed_at.is_some_and(|at| at <= until))
        && (!is_failing || entry.is_failing)
        && (!is_postponed || entry.due_at.is_none_or(|due| due > now))
}
