use std::sync::Arc;

use test_support::TestDatabase;
use tower_webhook::{BoxError, DedupeStore};
use tower_webhook_inbox::testing::{Conformance, Storage};
use tower_webhook_postgres::{Batch, Inbox, Job, Postgres, PostgresStore};

use crate::{CREDIT, bare_database, database};

struct Database(TestDatabase);

impl Storage for Database {
    type Backend = Postgres;

    async fn open(&self) -> tower_webhook_inbox::Inbox<Postgres> {
        (*Inbox::connect(&self.0.url).await.unwrap()).clone()
    }

    async fn store(&self) -> Arc<dyn DedupeStore> {
        Arc::new(PostgresStore::connect(&self.0.url).await.unwrap())
    }

    async fn credit(job: &Job) -> Result<(), BoxError> {
        job.transaction().await?.execute(CREDIT, &[&job.id()]).await?;
        Ok(())
    }

    async fn credit_all(batch: &Batch) -> Result<(), BoxError> {
        for job in batch.iter() {
            batch.transaction().await?.execute(CREDIT, &[&job.id()]).await?;
        }
        Ok(())
    }

    async fn ledger(&self) -> Vec<String> {
        self.0.value("SELECT coalesce(array_agg(id), '{}') FROM ledger").await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_inbox_conforms() {
    Conformance::new(async || Database(database().await)).run().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn races_end_the_same_where_the_default_isolation_is_serializable() {
    let serializable = async || {
        let mut database = bare_database().await;
        database.execute("CREATE TABLE ledger (id text)").await;
        database.url += "?options=-c%20default_transaction_isolation%3Dserializable";
        Database(database)
    };
    Conformance::new(serializable).only("racing_").run().await.unwrap();
}
