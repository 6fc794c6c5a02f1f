//! One task for each destination, which a reload replaces.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::destination::Destination;
use super::forward::Forwarder;
use super::storage::Storage;

pub(super) struct Forwarders {
    storage: Arc<dyn Storage>,
    tasks: JoinSet<()>,
    /// Dropping it stops the current tasks.
    running: watch::Sender<()>,
    /// Dropping it breaks off the requests of all tasks, also of those that were replaced. A
    /// worker's own shutdown timeout is longer, since after a reload a request may take its time.
    patience: watch::Sender<()>,
}

impl Forwarders {
    pub(super) fn new(storage: Arc<dyn Storage>) -> Self {
        let (running, patience) = Default::default();
        Self { storage, tasks: JoinSet::new(), running, patience }
    }

    /// The old tasks finish their requests while the new ones start. After an error, nothing changed.
    pub(super) fn replace(&mut self, destinations: Vec<Destination>) -> Result<()> {
        let forwarder = |destination| Forwarder::new(destination, self.patience.subscribe());
        let forwarders = destinations.into_iter().map(forwarder).collect::<Result<Vec<_>>>()?;
        self.running = watch::Sender::default();
        while self.tasks.try_join_next().is_some() {}
        for forwarder in forwarders {
            let (storage, stop) = (self.storage.clone(), self.running.subscribe());
            self.tasks.spawn(async move { storage.work(forwarder.into(), stop).await });
        }
        Ok(())
    }

    /// Requests get `grace` to finish. The rest of the time until `deadline` is for handing back the
    /// events of those that did not.
    pub(super) async fn stop(self, grace: Duration, deadline: Duration) {
        drop(self.running);
        let mut ended = pin!(self.tasks.join_all());
        if timeout(grace, ended.as_mut()).await.is_ok() {
            return;
        }
        tracing::warn!("some events were still being forwarded; they will be sent again");
        drop(self.patience);
        if timeout(deadline.saturating_sub(grace), ended).await.is_err() {
            tracing::warn!("could not hand events back; their leases will run out");
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;
    use tower_webhook::{Event, Stripe};
    use tower_webhook_inbox::Inbox;
    use tower_webhook_inbox::operator::{Filter, Status};
    use tower_webhook_sqlite as sqlite;

    use super::*;

    #[tokio::test]
    async fn a_request_that_outlasts_a_shutdown_hands_its_event_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("webhooks.db");
        let inbox = sqlite::Inbox::connect(&path).await.unwrap();
        let _ = inbox.enqueue("billing", &Event::new("stripe", "evt_1", "{}")).await.unwrap();
        let storage: Arc<dyn Storage> = Arc::new(Inbox::<sqlite::Sqlite>::clone(&inbox));

        let app = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = app.local_addr().unwrap().to_string();
        let mut destination = Destination::new("billing", Stripe.into(), &url, None).unwrap();
        destination.timeout = Duration::from_secs(3600);
        let mut forwarders = Forwarders::new(storage.clone());
        forwarders.replace(vec![destination]).unwrap();
        let _unanswered = app.accept().await.unwrap();
        forwarders.stop(Duration::ZERO, Duration::from_secs(60)).await;

        let page = storage.operator().list(&Filter::new(), None, 1).await.unwrap();
        assert_eq!((page.entries[0].status, page.entries[0].is_failing), (Status::Pending, false));
    }
}
