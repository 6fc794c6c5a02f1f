use std::sync::Arc;

use tower_webhook::{BoxError, DedupeStore};
use tower_webhook_inbox::testing::{Conformance, Storage};
use tower_webhook_sqlite::{Batch, Inbox, Job, Sqlite, SqliteStore};

use crate::{Site, credit, ledger};

impl Storage for Site {
    type Backend = Sqlite;

    async fn open(&self) -> tower_webhook_inbox::Inbox<Sqlite> {
        (*Inbox::connect(&self.path).await.unwrap()).clone()
    }

    async fn store(&self) -> Arc<dyn DedupeStore> {
        Arc::new(SqliteStore::connect(&self.path).await.unwrap())
    }

    async fn credit(job: &Job) -> Result<(), BoxError> {
        credit(job).await
    }

    async fn credit_all(batch: &Batch) -> Result<(), BoxError> {
        let ids: Vec<_> = batch.iter().map(|job| job.id().to_owned()).collect();
        let credited = batch.commit(move |tx| {
            ids.iter()
                .try_for_each(|id| tx.execute("INSERT INTO ledger VALUES (?1)", [id]).map(drop))
        });
        Ok(credited.await?)
    }

    async fn ledger(&self) -> Vec<String> {
        ledger(&self.inbox).await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_inbox_conforms() {
    Conformance::new(Site::new).run().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_store_conforms() {
    let site = Site::new().await;
    for store in [site.inbox.store(), SqliteStore::connect(":memory:").await.unwrap()] {
        tower_webhook::testing::Conformance::new(store).run().await.unwrap();
    }
}
