//! What becomes of a lease. The record changes first, and JetStream is told afterwards.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tower_webhook::internal::lock;
use tower_webhook_inbox::backend::{Disposition, Lease, Settlement};

use super::JetStream;
use crate::jobs::Place;
use crate::jobs::consumer::LONGEST_SLEEP;
use crate::jobs::message::JobMessage;
use crate::keys::{Record, State};
use crate::{Error, try_all_of};

/// What it takes to settle a job.
#[derive(Clone)]
pub(super) struct Hold {
    pub(super) place: Place,
    reply: Option<String>,
    retention: Duration,
}

impl Hold {
    pub(super) fn new(job: &JobMessage, reply: Option<&str>) -> Self {
        Self {
            place: job.place.clone(),
            reply: reply.map(Into::into),
            retention: job.row.retention,
        }
    }
}

type Change<'a> = &'a (dyn Fn(&Record) -> Record + Sync);

impl JetStream {
    /// Says whether the job is now done.
    pub(super) async fn settle_one(&self, settlement: &Settlement) -> Result<bool, Error> {
        let Settlement { lease, outcome, .. } = settlement;
        let Some(Hold { place, reply, retention }) = self.hold(*lease).await? else {
            return Ok(false);
        };
        let decide = |known: Option<&Record>| {
            let known = known.cloned().unwrap_or_default();
            if !known.was_last_leased_as(*lease) {
                // A replaced leader may not know of this lease, and a success must not be dropped
                // on its word. Writing the same record again proves that it is current.
                let must_prove = *outcome == Disposition::Done && known.state != State::Done;
                return (must_prove.then_some(known), None);
            }
            let new = settled(&known, outcome, self.cluster.now(), retention);
            (new.clone(), new.or((known.state == State::Done).then_some(known)))
        };
        let record = self.cluster.record(&place.key).update(decide).await?;
        lock(&self.holds).remove(lease);

        let (Some(record), reply) = (record, reply.as_deref()) else { return Ok(false) };
        let wait = record.time().duration_since(self.cluster.now()).unwrap_or_default();
        match record.state {
            State::Done => self.consumers.acknowledge(&place, reply).await,
            State::Failed => self.consumers.redeliver(&place, reply, LONGEST_SLEEP).await,
            _ => self.consumers.redeliver(&place, reply, wait).await,
        }
        Ok(record.state == State::Done)
    }

    /// Changes the records that these leases still hold, and gives those leases.
    pub(super) async fn change_held(
        &self,
        leases: &[Lease],
        change: Change<'_>,
        redeliver_after: Option<Duration>,
    ) -> Result<Vec<Lease>, Error> {
        let changes = leases.iter().copied().map(|lease| async move {
            let Some(Hold { place, reply, .. }) = self.hold(lease).await? else { return Ok(None) };
            let decide = |known: Option<&Record>| {
                let held = known.filter(|known| known.is_held_by(lease));
                (held.map(change), held.is_some())
            };
            let is_held = self.cluster.record(&place.key).update(decide).await?;
            // If it was settled meanwhile, its next delivery is no longer this lease's to put off.
            if let Some(time) = redeliver_after
                && is_held
                && lock(&self.holds).contains_key(&lease)
            {
                self.consumers.redeliver(&place, reply.as_deref(), time).await;
            }
            Ok(is_held.then_some(lease))
        });
        Ok(try_all_of(changes.collect::<Vec<_>>()).await?.into_iter().flatten().collect())
    }

    async fn hold(&self, lease: Lease) -> Result<Option<Hold>, Error> {
        if let Some(hold) = lock(&self.holds).get(&lease) {
            return Ok(Some(hold.clone()));
        }
        Ok(self.cluster.job(lease.number).await?.map(|job| Hold::new(&job, None)))
    }
}

/// The record after this outcome of its last lease, if that changes it.
fn settled(
    known: &Record,
    outcome: &Disposition,
    now: SystemTime,
    retention: Duration,
) -> Option<Record> {
    let mut record = match outcome {
        _ if known.state == State::Done => return None,
        Disposition::Done => return Some(known.done(now, retention)),
        _ if known.state != State::Running => return None,
        Disposition::Committed => return None,
        Disposition::Failed { delay: Some(delay), .. } | Disposition::Snoozed(delay) => {
            known.at(State::Queued, now + *delay)
        }
        Disposition::Failed { delay: None, .. } => known.at(State::Failed, now),
        Disposition::HandedBack => known.at(State::Queued, UNIX_EPOCH),
    };
    record.token = None;
    record.is_snoozed = matches!(outcome, Disposition::Snoozed(_));
    match outcome {
        Disposition::Failed { error, .. } => {
            record.failures += 1;
            record.error = Some(error.clone());
        }
        _ => record.attempts = record.attempts.saturating_sub(1),
    }
    if *outcome != Disposition::HandedBack {
        record.crashes = 0;
    }
    Some(record)
}
