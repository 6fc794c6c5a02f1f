//! Clears up what no delivery will. JetStream expires the keys by itself.

use tower_webhook::internal::lock;
use tower_webhook_inbox::backend::SERVED_FOR;

use super::JetStream;
use crate::Error;
use crate::jobs::message::JobMessage;
use crate::jobs::scan::Scan;
use crate::jobs::{Queue, parts};
use crate::keys::{Record, State};

impl JetStream {
    pub(super) async fn clear_up(&self) -> Result<(), Error> {
        for partition in self.cluster.partitions() {
            parts::sweep(&self.cluster, partition).await?;
        }
        for (name, is_paused) in self.endpoints().await? {
            let is_idle = is_paused || !self.was_served_within(&name, SERVED_FOR).await?;
            for queue in self.cluster.queues(&name) {
                if is_idle {
                    self.keep_records(&queue).await?;
                }
                self.consumers.repair(&queue).await?;
                self.rescue(&queue).await?;
            }
        }
        Ok(())
    }

    /// Keeps the records of jobs that have run from aging out. Where a worker takes jobs, it does that.
    async fn keep_records(&self, queue: &Queue) -> Result<(), Error> {
        // A record is rewritten after half of the retention, so a scan now and then is enough.
        let now = self.cluster.now();
        if lock(&self.next_scans).get(queue).is_some_and(|next| now < *next) {
            return Ok(());
        }
        let Some(delivered) = self.consumers.delivered(queue).await? else { return Ok(()) };
        let mut scan = Scan::new(&self.cluster, queue, 1..=delivered);
        while let Some(job) = scan.next().await? {
            let record = self.cluster.record(&job.place.key);
            if let Some(seen) = record.read::<Record>().await?
                && self.cluster.is_aging(&seen)
            {
                record.write(Some(&seen), &seen.value).await?;
            }
        }
        lock(&self.next_scans).insert(queue.clone(), now + self.cluster.retention / 16);
        Ok(())
    }

    /// After a change of leader, a consumer can believe that it is through with a message which is
    /// still in its stream. Unless that job is done, it is sent again.
    async fn rescue(&self, queue: &Queue) -> Result<(), Error> {
        let cluster = &*self.cluster;
        let Some(floor) = self.consumers.floor(queue).await? else { return Ok(()) };
        let mut scan = Scan::new(cluster, queue, 1..=floor);
        while let jobs = scan.step(|_| true).await?
            && !jobs.is_empty()
        {
            for (job, record) in jobs {
                if record.state != State::Done {
                    let Some(row) = job.event(cluster, usize::MAX).await? else { continue };
                    JobMessage::send(cluster, queue, &job.place.key, &row).await?;
                }
                cluster.api.delete(&queue.stream(cluster).name, job.place.sequence).await?;
            }
        }
        Ok(())
    }
}
