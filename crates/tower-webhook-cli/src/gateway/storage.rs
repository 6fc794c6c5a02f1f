//! What the gateway needs of an inbox, whatever its back end.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;
use tower_webhook::store::async_trait;
use tower_webhook::{Receiver, WebhookLayer};
use tower_webhook_inbox::backend::Backend;
use tower_webhook_inbox::{Error, Inbox, Operator};

use super::forward::Forwarder;
use crate::database::{AnyInbox, Database};
use crate::output::note;

pub(super) async fn open(database: &Database) -> Result<Arc<dyn Storage>> {
    let storage: Arc<dyn Storage> = match database.inbox().await? {
        AnyInbox::Sqlite(inbox) => Arc::new((*inbox).clone()),
        AnyInbox::Postgres(inbox) => Arc::new((*inbox).clone()),
        AnyInbox::Nats(inbox) => Arc::new((*inbox).clone()),
    };
    note(format_args!("storing events in {database}"));
    Ok(storage)
}

#[async_trait]
pub(super) trait Storage: Send + Sync {
    fn receiver(&self, name: &str, layer: WebhookLayer) -> Receiver;

    fn operator(&self) -> Operator;

    /// Checks that an event could be stored now.
    async fn ready(&self) -> Result<(), Error>;

    /// Runs a worker for the forwarder's consumer, until `stop` is closed.
    ///
    /// Each has a worker of its own, since those of one worker can wait for each other after a crash.
    async fn work(&self, forwarder: Arc<Forwarder>, stop: watch::Receiver<()>);
}

#[async_trait]
impl<B: Backend<Job: Send + 'static>> Storage for Inbox<B> {
    fn receiver(&self, name: &str, layer: WebhookLayer) -> Receiver {
        Inbox::receiver(self, name, layer)
    }

    fn operator(&self) -> Operator {
        self.clone().into()
    }

    async fn ready(&self) -> Result<(), Error> {
        Inbox::ready(self).await
    }

    async fn work(&self, forwarder: Arc<Forwarder>, mut stop: watch::Receiver<()>) {
        let (destination, reachability) = (&forwarder.destination, forwarder.reachability.clone());
        let handler = forwarder.clone();
        let handle = move |job: B::Job| {
            let handler = handler.clone();
            async move {
                let job = B::inner(&job);
                handler.forward(job, job.attempt()).await
            }
        };
        let worker = self.worker().handle(&destination.name, handle);
        let worker = destination.limit(worker).wait_for(move || reachability.worth_trying());
        tokio::select! {
            () = worker.run(stop.changed()) => {}
            never = forwarder.reachability.probe(&destination.url) => match never {},
        }
    }
}
