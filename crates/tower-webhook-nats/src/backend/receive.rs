//! Stores events: first each one's key, then its job.
//!
//! The two writes are not atomic, so a known key does not prove a stored job. If the second write
//! failed, the sender got no 2xx, and its next delivery stores the job.

use std::time::{Duration, UNIX_EPOCH};

use tower_webhook::store::{Enqueued, Key};
use tower_webhook_inbox::backend::NewEvent;

use super::JetStream;
use crate::cluster::names::partition_of;
use crate::jobs::message::JobMessage;
use crate::jobs::{Place, Queue};
use crate::keys::{Record, State};
use crate::{Error, all_of, try_all_of};

/// A job whose key has been written or found.
struct Offer<'a> {
    event: &'a NewEvent,
    queue: Queue,
    key: String,
    also: Vec<String>,
    found: Found,
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Nothing,
    /// A job that no worker has seen, and that may be missing.
    Unconfirmed,
    /// A failed job, which is now queued again.
    Failed,
    /// A job whose message lacks a part, so this delivery's body must replace it.
    Broken,
    Duplicate,
    Claim,
}

impl JetStream {
    pub(super) async fn receive(&self, events: &[&NewEvent]) -> Result<Vec<Enqueued>, Error> {
        for event in events {
            self.cluster.check_retention(event.row.retention)?;
            if event.row.ordering_key.is_some() {
                return Err(Error::permanent("JetStream cannot keep events in order by a key"));
            }
            for destination in &event.destinations {
                self.list(&destination.endpoint).await?;
            }
        }
        self.backlog.check(&self.cluster).await?;
        let offers: Vec<_> = events.iter().map(|event| self.offer_to_all(event)).collect();
        let offers = all_of(offers).await;
        // Those whose keys were written get their jobs, even if the batch fails.
        let stored: Vec<_> = offers.into_iter().map(|offers| self.store_all(offers)).collect();
        try_all_of(stored).await
    }

    async fn offer_to_all<'a>(&self, event: &'a NewEvent) -> Result<Vec<Offer<'a>>, Error> {
        let mut names = event.destinations.iter().map(|destination| destination.endpoint.clone());
        let endpoint = names.next().unwrap_or_default();
        let first = self.offer(event, endpoint, event.key, names.collect()).await?;
        // A consumer that was added since the event first came does not get it.
        let (consumers, mut offers) = (first.also.clone(), vec![first]);
        for consumer in consumers {
            let key = Key::new(&consumer, "consumer", None, &offers[0].key);
            offers.push(self.offer(event, consumer, key, Vec::new()).await?);
        }
        Ok(offers)
    }

    async fn offer<'a>(
        &self,
        event: &'a NewEvent,
        endpoint: String,
        key: Key,
        also: Vec<String>,
    ) -> Result<Offer<'a>, Error> {
        let key = key.to_string();
        let decide = |known: Option<&Record>| {
            let now = self.cluster.now();
            let Some(known) = known.filter(|known| !known.has_expired(now)) else {
                let mut new = Record::default().at(State::Queued, UNIX_EPOCH);
                new.partition = partition_of(&key, self.cluster.partitions().end);
                new.also = also.clone();
                return (Some(new.clone()), (Found::Nothing, new));
            };
            let found = match known.state {
                State::Claimed => Found::Claim,
                _ if known.lacks_a_part() => Found::Broken,
                State::Queued if known.number.is_none() => Found::Unconfirmed,
                State::Failed => Found::Failed,
                State::Queued | State::Running | State::Done => Found::Duplicate,
            };
            ((known.state == State::Failed).then(|| known.queued_anew(now)), (found, known.clone()))
        };
        let (found, record) = self.cluster.record(&key).create_or_update(decide).await?;
        let queue = Queue { endpoint, partition: record.partition };
        Ok(Offer { event, queue, key, also: record.also, found })
    }

    async fn store_all(&self, offers: Result<Vec<Offer<'_>>, Error>) -> Result<Enqueued, Error> {
        let offers = offers?;
        let stored: Vec<_> = offers.iter().map(|offer| self.store_job(offer)).collect();
        try_all_of(stored).await?;
        let any = |found| offers.iter().any(|offer| offer.found == found);
        Ok(match () {
            () if any(Found::Claim) => Enqueued::InFlight,
            () if offers[0].found == Found::Nothing || any(Found::Failed) || any(Found::Broken) => {
                Enqueued::Stored
            }
            () => Enqueued::Duplicate,
        })
    }

    async fn store_job(&self, offer: &Offer<'_>) -> Result<(), Error> {
        let Offer { event, queue, key, found, .. } = offer;
        let sequence = match found {
            Found::Duplicate | Found::Claim => return Ok(()),
            Found::Nothing | Found::Broken => None,
            Found::Unconfirmed | Found::Failed => queue.find(&self.cluster, key).await?,
        };
        match sequence {
            // If two receivers both do this, the record still lets only one of the copies run.
            None => drop(JobMessage::send(&self.cluster, queue, key, &event.row).await?),
            Some(sequence) if *found == Found::Failed => {
                let place = Place { queue: queue.clone(), sequence, key: key.clone() };
                Box::pin(self.consumers.redeliver(&place, None, Duration::ZERO)).await;
            }
            Some(_) => {}
        }
        self.note_due(&queue.endpoint);
        Ok(())
    }
}
