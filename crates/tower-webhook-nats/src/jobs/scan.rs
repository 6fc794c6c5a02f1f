//! Reads a queue's jobs without taking them. A work queue allows no second consumer, so it asks the
//! stream's leader for one message after another.

use std::ops::RangeInclusive;

use super::Queue;
use super::message::JobMessage;
use crate::cluster::Cluster;
use crate::keys::Record;
use crate::{Error, try_all_of};

/// The records of one step's jobs are read at once.
const STEP: usize = 32;

pub(crate) struct Scan<'a> {
    cluster: &'a Cluster,
    queue: &'a Queue,
    sequences: RangeInclusive<u64>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(
        cluster: &'a Cluster,
        queue: &'a Queue,
        sequences: RangeInclusive<u64>,
    ) -> Self {
        Self { cluster, queue, sequences }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<JobMessage>, Error> {
        if self.sequences.is_empty() {
            return Ok(None);
        }
        let Self { cluster, queue, .. } = *self;
        let (from, to) = self.sequences.clone().into_inner();
        let (stream, subjects) = (queue.stream(cluster), queue.subject(cluster, "*"));
        let message = cluster.api.next(&stream.name, &subjects, from).await?;
        let message = message.filter(|message| message.sequence <= to);
        self.sequences = match &message {
            Some(message) => message.sequence + 1..=to,
            None => RangeInclusive::new(1, 0),
        };
        Ok(message.map(|message| JobMessage::read(queue.partition, Some(&queue.endpoint), message)))
    }

    /// The next few jobs that are wanted, with their records. None are left once it gives none.
    pub(crate) async fn step(
        &mut self,
        is_wanted: impl Fn(&JobMessage) -> bool,
    ) -> Result<Vec<(JobMessage, Record)>, Error> {
        let mut jobs = Vec::new();
        while jobs.len() < STEP
            && let Some(job) = self.next().await?
        {
            jobs.extend(is_wanted(&job).then_some(job));
        }
        let cluster = self.cluster;
        try_all_of(jobs.into_iter().map(|job| with_record(cluster, job))).await
    }
}

/// A job whose record has aged out is as good as new.
pub(crate) async fn with_record(
    cluster: &Cluster,
    job: JobMessage,
) -> Result<(JobMessage, Record), Error> {
    let seen = cluster.record(&job.place.key).read().await?;
    Ok((job, seen.map_or_default(|seen| seen.value)))
}
