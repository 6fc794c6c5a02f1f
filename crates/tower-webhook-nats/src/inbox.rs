use std::sync::Arc;

use crate::cluster::{Cluster, Purpose};
use crate::{Batch, Error, JetStream, Job, NatsStore};

/// Events on JetStream: acknowledged at once, and worked on later.
///
/// It dereferences to the [inbox of any back end](tower_webhook_inbox::Inbox), which has `receiver`,
/// `worker` and `ready`, and through that to an [`Operator`](crate::Operator). Clones share one connection.
#[derive(Clone, Debug)]
pub struct Inbox {
    inbox: tower_webhook_inbox::Inbox<JetStream>,
    store: NatsStore,
}

impl Inbox {
    /// Connects, makes the streams that are missing, and checks the others.
    ///
    /// The URL is `nats://` or `tls://`, then `USER:PASSWORD@` or `TOKEN@` if needed, then one or more
    /// `HOST[:PORT]` with commas between them, and then any of these, as in `?creds=app.creds&name=shop`:
    ///
    /// | Parameter | Default | What it sets |
    /// |---|---|---|
    /// | `creds` | | A credentials file |
    /// | `tlsca` | the system's | A PEM file of the authorities to trust |
    /// | `tlscert`, `tlskey` | | PEM files of a client certificate and its key |
    /// | `name` | `webhook` | What the streams' names and subjects start with |
    /// | `replicas` | 3 on a cluster, or else 1 | How many servers hold each stream |
    /// | `partitions` | 1 | The least number of streams that events are spread over |
    /// | `key_partitions` | `partitions` | The same for keys. It is fixed at the first start. |
    /// | `retention_days` | 95 | The longest retention that a layer may have |
    /// | `max_backlog_mb` | none | The size of unfinished events at which new ones are refused |
    ///
    /// # Errors
    ///
    /// If the URL or a file cannot be used, no server can be reached, JetStream has no quorum for
    /// 20 s, or a stream has a setting that could lose events.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        Cluster::connect(url.as_ref(), Purpose::Inbox).await.map(Self::on)
    }

    /// Like [`connect`](Self::connect), but it never makes or changes a stream.
    ///
    /// # Errors
    ///
    /// As `connect`, or if a stream is missing.
    pub async fn without_migrating(url: impl AsRef<str>) -> Result<Self, Error> {
        Cluster::connect(url.as_ref(), Purpose::ExistingInbox).await.map(Self::on)
    }

    fn on(cluster: Arc<Cluster>) -> Self {
        let backend = Arc::new(JetStream::new(cluster.clone()));
        Self { inbox: tower_webhook_inbox::Inbox::on(backend), store: NatsStore(cluster) }
    }

    /// A store with the same keys, on the same connection.
    pub fn store(&self) -> NatsStore {
        self.store.clone()
    }
}

tower_webhook_inbox::impl_wrappers!(JetStream);
