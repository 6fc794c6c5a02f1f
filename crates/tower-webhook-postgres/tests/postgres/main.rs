//! The store, the inbox and the worker on a real server. Run these with `tests/run`.

mod conformance;
mod connections;
mod crashes;
mod follow_ups;
mod inline;
mod metrics;
mod operator;
mod ordering;
mod receiving;
mod rekey;
mod schema;
mod store;
mod transactions;
mod upgrading;
mod worker;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::Request;
use http_body_util::Full;
use test_support::{TestDatabase, eventually};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinHandle;
use tower_webhook::store::Enqueued;
use tower_webhook::{BoxError, Event, Signer, Stripe};
use tower_webhook_postgres::operator::{Entry, Filter, Status};
use tower_webhook_postgres::{Inbox, Job, Worker};

const SECRET: &str = "whsec_test";
const NAME: &str = "billing";
const HOUR: Duration = Duration::from_secs(3600);
const CREDIT: &str = "INSERT INTO ledger VALUES ($1)";

/// A database with a ledger that has no unique constraint to hide a double.
async fn database() -> TestDatabase {
    let database = TestDatabase::new().await;
    database.execute("CREATE TABLE ledger (id text); GRANT ALL ON ledger TO PUBLIC").await;
    database
}

/// A database without the schema, on a direct connection.
async fn bare_database() -> TestDatabase {
    TestDatabase::on(&std::env::var("TEST_DATABASE_URL").expect("run the tests with tests/run"))
        .await
}

async fn inbox() -> (TestDatabase, Inbox) {
    let database = database().await;
    let inbox = Inbox::connect(&database.url).await.unwrap();
    (database, inbox)
}

fn event(id: impl ToString) -> Event {
    Event::new("stripe", id.to_string(), "{}")
}

fn delivery(id: &str) -> Request<Full<Bytes>> {
    Signer::new(Stripe, SECRET).unwrap().sample().id(id).sign().unwrap()
}

async fn enqueue(inbox: &Inbox, events: impl IntoIterator<Item = Event>) {
    let events: Vec<_> = events.into_iter().collect();
    for enqueued in join_all(events.iter().map(|event| inbox.enqueue(NAME, event))).await {
        assert_eq!(enqueued.unwrap(), Enqueued::Stored);
    }
}

async fn entry(inbox: &Inbox, id: &str) -> Entry {
    inbox.get(&Filter::new().name(NAME).id(id)).await.unwrap().unwrap().0
}

async fn count(inbox: &Inbox, status: Status) -> u64 {
    inbox.count(&Filter::new().status(status)).await.unwrap()
}

async fn until_count(inbox: &Inbox, status: Status, events: u64) {
    eventually(format!("{events} are {status}"), async || count(inbox, status).await == events)
        .await;
}

async fn succeed(_: Job) -> Result<(), BoxError> {
    Ok(())
}

async fn credit(job: Job) -> Result<(), BoxError> {
    job.transaction().await?.execute(CREDIT, &[&job.id()]).await?;
    Ok(())
}

/// A worker in a task of its own.
struct Running(oneshot::Sender<()>, JoinHandle<()>);

impl Running {
    fn start(worker: Worker) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self(stop, tokio::spawn(worker.run(stopped)))
    }

    async fn stop(self) {
        self.0.send(()).unwrap();
        self.1.await.unwrap();
    }
}

/// Records what handlers saw, and holds them until the test lets them go.
#[derive(Clone)]
struct Gate {
    seen: Arc<Mutex<Vec<String>>>,
    passes: Arc<Semaphore>,
}

impl Gate {
    fn closed() -> Self {
        Self { seen: Arc::default(), passes: Arc::new(Semaphore::new(0)) }
    }

    fn opened() -> Self {
        let gate = Self::closed();
        gate.open();
        gate
    }

    fn open(&self) {
        self.passes.close();
    }

    async fn pass(&self, what: impl ToString) {
        self.seen.lock().unwrap().push(what.to_string());
        let _ = self.passes.acquire().await;
    }

    fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }

    async fn until_seen(&self, count: usize) {
        eventually(format!("{count} handlers have started"), async || self.seen().len() >= count)
            .await;
    }

    /// A worker whose handler only passes this gate.
    fn worker(&self, inbox: &Inbox) -> Worker {
        self.worker_with(inbox, async |job, gate| {
            gate.pass(job.id()).await;
            Ok(())
        })
    }

    fn worker_with<F>(
        &self,
        inbox: &Inbox,
        handler: impl Fn(Job, Self) -> F + Send + Sync + 'static,
    ) -> Worker
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let gate = self.clone();
        inbox.worker().handle(NAME, move |job| handler(job, gate.clone()))
    }
}
