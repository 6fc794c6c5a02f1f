//! The connection, and the streams behind it.
//!
//! - Each *jobs* stream is a work queue that holds the unfinished events of one partition.
//! - Each *keys* stream holds the [records](crate::keys::Record) of some keys.
//! - The *settings* stream holds the number of each, and the endpoints.

pub(crate) mod api;
mod clock;
mod connect;
pub(crate) mod document;
mod leaders;
pub(crate) mod names;
pub(crate) mod streams;
mod url;

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use async_nats::HeaderMap;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tower_webhook::internal::Causes;

use self::api::{Api, retry_during_election};
use self::clock::Clock;
use self::document::{Document, Seen};
use self::names::{Stream, partition_of};
use self::streams::{Kind, Streams, least_replicas};
use self::url::Url;
use crate::{Error, try_all_of};

const FORMAT: u32 = 1;
const REFRESH_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Cluster {
    pub(crate) api: Api,
    /// The longest retention that the keys' streams can keep to.
    pub(crate) retention: Duration,
    /// In bytes, for all partitions together.
    pub(crate) max_backlog: Option<u64>,
    /// Whether each stream, and so each consumer, is on several servers.
    pub(crate) is_replicated: bool,
    name: String,
    key_partitions: u64,
    partitions: AtomicU64,
    clock: Clock,
}

/// What a connection is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Store,
    Inbox,
    ExistingInbox,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Layout {
    format: u32,
    key_partitions: u64,
    /// It grows only after the streams exist.
    partitions: u64,
}

impl Cluster {
    pub(crate) async fn connect(url: &str, purpose: Purpose) -> Result<Arc<Self>, Error> {
        let url = Url::parse(url)?;
        let api = Api(connect::connect(&url).await?);
        let mut cluster = Self {
            is_replicated: least_replicas(&api, &url) > 1,
            api,
            retention: Duration::ZERO,
            max_backlog: url.max_backlog,
            name: url.name.clone().unwrap_or_else(|| "webhook".into()),
            key_partitions: 0,
            partitions: 0.into(),
            clock: Clock::new(),
        };
        (cluster.key_partitions, cluster.retention) = cluster.set_up(&url, purpose).await?;
        retry_during_election(|| cluster.refresh()).await?;
        if purpose == Purpose::ExistingInbox && cluster.partitions().is_empty() {
            return Err(Error::permanent("there is no inbox here, only a store's keys"));
        }
        let cluster = Arc::new(cluster);
        tokio::spawn(keep_fresh(Arc::downgrade(&cluster)));
        Ok(cluster)
    }

    /// Gives the number of the keys' streams, and their retention.
    async fn set_up(&self, url: &Url, purpose: Purpose) -> Result<(u64, Duration), Error> {
        let (may_create, one_at_a_time) = (purpose != Purpose::ExistingInbox, Default::default());
        let streams = Streams { api: &self.api, url, may_create, one_at_a_time };
        streams.ensure(Kind::Settings, &self.settings()).await?;
        let key_partitions = url.key_partitions.or(url.partitions).unwrap_or(1);
        let (document, new) =
            (self.layout(), Layout { format: FORMAT, key_partitions, partitions: 0 });
        let first = |known: Option<&Layout>| match known {
            Some(known) => (None, (*known, false)),
            None => (Some(new), (new, true)),
        };
        let (layout, is_new) = retry_during_election(|| document.update(first)).await?;
        if layout.format != FORMAT {
            return Err(Error::permanent(
                "these streams are from a newer version; upgrade this one",
            ));
        }
        if url.key_partitions.is_some_and(|wanted| wanted != layout.key_partitions) {
            return Err(Error::permanent(format!(
                "these streams were made with key_partitions={}, which cannot change",
                layout.key_partitions
            )));
        }

        let partitions = match purpose {
            Purpose::Store => 0,
            Purpose::Inbox => layout.partitions.max(url.partitions.unwrap_or(1)),
            Purpose::ExistingInbox => layout.partitions,
        };
        let keys: Vec<_> = (0..layout.key_partitions).map(|number| self.keys(number)).collect();
        let jobs: Vec<_> = (0..partitions).map(|number| self.jobs(number)).collect();
        let mut retention = Duration::MAX;
        // One kind after the other, so that each is spread evenly.
        for (kind, all, in_use) in [
            (Kind::Keys, &keys, if is_new { 0 } else { keys.len() }),
            (Kind::Jobs, &jobs, jobs.len().min(layout.partitions as usize)),
        ] {
            for some in all.chunks(8) {
                let kept = try_all_of(some.iter().map(|stream| streams.ensure(kind, stream)));
                retention = kept.await?.into_iter().fold(retention, Duration::min);
            }
            if all.len() > in_use.max(1) {
                leaders::spread(&self.api, &all[..in_use], &all[in_use..]).await?;
            }
        }
        let grow = |known: Option<&Layout>| {
            let smaller = known.filter(|known| known.partitions < partitions);
            (smaller.map(|known| Layout { partitions, ..*known }), ())
        };
        retry_during_election(|| document.update(grow)).await?;
        Ok((layout.key_partitions, retention))
    }

    /// Sets the clock, and learns of partitions that another process has added.
    async fn refresh(&self) -> Result<(), Error> {
        if let Some(layout) = self.layout().read::<Layout>().await? {
            self.partitions.fetch_max(layout.value.partitions, Relaxed);
        }
        self.clock.set(&self.api, &self.keys(0)).await
    }

    pub(crate) fn now(&self) -> SystemTime {
        self.clock.now()
    }

    pub(crate) fn partitions(&self) -> Range<u64> {
        0..self.partitions.load(Relaxed)
    }

    pub(crate) fn settings(&self) -> Stream {
        Stream::settings(&self.name)
    }

    pub(crate) fn keys(&self, partition: u64) -> Stream {
        Stream::keys(&self.name, partition)
    }

    pub(crate) fn jobs(&self, partition: u64) -> Stream {
        Stream::jobs(&self.name, partition)
    }

    /// Where the key's [`Record`](crate::keys::Record) is.
    pub(crate) fn record(&self, key: &str) -> Document<'_> {
        Document::new(&self.api, self.keys(self.key_partition(key)), key)
    }

    pub(crate) fn key_partition(&self, key: &str) -> u64 {
        partition_of(key, self.key_partitions)
    }

    /// Whether the record must be written again, or it could age out while its job waits.
    pub(crate) fn is_aging<T>(&self, record: &Seen<T>) -> bool {
        self.now().duration_since(record.written_at).is_ok_and(|age| age > self.retention / 2)
    }

    fn layout(&self) -> Document<'_> {
        Document::new(&self.api, self.settings(), "layout")
    }

    pub(crate) fn check_retention(&self, retention: Duration) -> Result<(), Error> {
        if retention <= self.retention {
            return Ok(());
        }
        let days = retention.as_secs().div_ceil(24 * 3600);
        Err(Error::permanent(format!(
            "the streams would forget this key before its retention ends; put retention_days={days} in the NATS URL"
        )))
    }

    /// Writes to each of the keys' streams.
    pub(crate) async fn check_keys(&self) -> Result<(), Error> {
        let write = |partition| {
            self.api.append(self.keys(partition).subject("ready"), HeaderMap::new(), Bytes::new())
        };
        try_all_of((0..self.key_partitions).map(write)).await.map(drop)
    }
}

async fn keep_fresh(cluster: Weak<Cluster>) {
    loop {
        tokio::time::sleep(REFRESH_INTERVAL).await;
        let Some(cluster) = cluster.upgrade() else { return };
        // Whatever uses the cluster reports an outage.
        if let Err(error) = cluster.refresh().await {
            tracing::debug!(error = %Causes(&error), "could not read JetStream's clock");
        }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("name", &self.name).finish_non_exhaustive()
    }
}
