//! Which endpoints there are, which are paused, and which have a worker.

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::HeaderMap;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tower_webhook::internal::lock;
use tower_webhook_inbox::backend::SERVED_FOR;

use super::JetStream;
use crate::Error;
use crate::cluster::document::{Document, Seen};
use crate::cluster::names::token;
use crate::jobs::scan::Scan;
use crate::keys::State;

/// Many workers need not each leave a note every minute.
const NOTE_SERVED_EVERY: Duration = Duration::from_secs(100);

#[derive(Serialize, Deserialize)]
struct Endpoint {
    name: String,
    is_paused: bool,
}

impl JetStream {
    /// Each endpoint by name, and whether it is paused.
    pub(super) async fn endpoints(&self) -> Result<BTreeMap<String, bool>, Error> {
        let (stream, mut endpoints, mut from) = (self.cluster.settings(), BTreeMap::new(), 1);
        let subjects = stream.subject("endpoints.*");
        while let Some(message) = self.cluster.api.next(&stream.name, &subjects, from).await? {
            let Endpoint { name, is_paused } = Seen::from(&message)?.value;
            endpoints.insert(name, is_paused);
            from = message.sequence + 1;
        }
        Ok(endpoints)
    }

    /// Makes sure that operators will find the endpoint's jobs.
    pub(super) async fn list(&self, name: &str) -> Result<(), Error> {
        if !lock(&self.listed).contains(name) {
            let new = || Endpoint { name: name.into(), is_paused: false };
            self.endpoint(name).update(|known| (known.is_none().then(new), ())).await?;
            lock(&self.listed).insert(name.into());
        }
        Ok(())
    }

    pub(super) async fn is_paused(&self, name: &str) -> Result<bool, Error> {
        let seen = self.endpoint(name).read::<Endpoint>().await?;
        Ok(seen.is_some_and(|seen| seen.value.is_paused))
    }

    pub(super) async fn pause(&self, name: &str, is_paused: bool) -> Result<(), Error> {
        let change = |known: Option<&Endpoint>| {
            let differs = known.is_some_and(|known| known.is_paused) != is_paused;
            (differs.then(|| Endpoint { name: name.into(), is_paused }), ())
        };
        self.endpoint(name).update(change).await
    }

    fn endpoint(&self, name: &str) -> Document<'_> {
        let name = format!("endpoints.{}", token(name));
        Document::new(&self.cluster.api, self.cluster.settings(), &name)
    }

    pub(super) async fn note_served(&self, name: &str) -> Result<(), Error> {
        if !self.was_served_within(name, NOTE_SERVED_EVERY).await? {
            self.cluster.api.append(self.served(name), HeaderMap::new(), Bytes::new()).await?;
        }
        Ok(())
    }

    pub(super) async fn was_served_within(
        &self,
        name: &str,
        time: Duration,
    ) -> Result<bool, Error> {
        let note = self.cluster.api.last(&self.cluster.keys(0).name, &self.served(name)).await?;
        Ok(note.is_some_and(|note| note.time() + time > self.cluster.now()))
    }

    /// It is among the keys, where old notes expire.
    fn served(&self, name: &str) -> String {
        self.cluster.keys(0).subject(&format!("served.{}", token(name)))
    }

    /// The endpoints with due jobs and no worker. It goes by the oldest few jobs of each partition.
    pub(super) async fn unserved(&self) -> Result<Vec<String>, Error> {
        let mut unserved = Vec::new();
        for (name, is_paused) in self.endpoints().await? {
            if is_paused || self.was_served_within(&name, SERVED_FOR).await? {
                continue;
            }
            for queue in self.cluster.queues(&name) {
                let jobs = Scan::new(&self.cluster, &queue, 1..=u64::MAX).step(|_| true).await?;
                let now = self.cluster.now();
                if jobs.iter().any(|(_, job)| job.state == State::Queued && job.time() <= now) {
                    unserved.push(name);
                    break;
                }
            }
        }
        Ok(unserved)
    }
}
