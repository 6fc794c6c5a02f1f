//! What the history and the counts cost: the same work with them, and with their writes turned off.

use std::time::Instant;

use axum::Router;
use futures_util::{StreamExt, stream};
use test_support::serve;
use tower_webhook::store::{Enqueued, Queue, StoreError, async_trait};
use tower_webhook::{BoxError, Event, Receiver, WebhookLayer};
use tower_webhook_inbox::Inbox;
use tower_webhook_inbox::backend::Backend;
use tower_webhook_sqlite::rusqlite::Connection;

use crate::bodies::{Bodies, event_id};
use crate::flood::Flood;
use crate::report::{Sample, contender};
use crate::{Bench, NAME, SECRET};

const EVENTS: u64 = 30_000;

/// The history of an event that succeeds at once is only a column of its result.
const OFF_ON_POSTGRES: &str = "CREATE OR REPLACE FUNCTION webhook.count_results(
        _endpoints text[], _received_at timestamptz[], _is_discarded boolean[], _sign integer
    ) RETURNS void LANGUAGE plpgsql AS 'BEGIN END'";
/// An endpoint's totals stay, since the worker needs them.
const OFF_ON_SQLITE: &str = "
    CREATE TRIGGER no_history BEFORE INSERT ON tower_webhook_history BEGIN SELECT RAISE(IGNORE); END;
    CREATE TRIGGER no_arrivals BEFORE INSERT ON tower_webhook_arrivals BEGIN SELECT RAISE(IGNORE); END";

#[derive(Clone, Copy)]
enum Work {
    Receive,
    Drain,
}

pub(crate) async fn run(bench: &Bench) {
    let on_postgres = async |work: Work, keeps_books: bool| {
        let database = bench.database().await;
        let inbox = tower_webhook_postgres::Inbox::connect(&database.url).await.unwrap();
        if !keeps_books {
            database.execute(OFF_ON_POSTGRES).await;
        }
        work.measure(bench, &inbox, keeps_books).await
    };
    let on_sqlite = async |work: Work, keeps_books: bool| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("webhooks.db");
        let inbox = tower_webhook_sqlite::Inbox::connect(&path).await.unwrap();
        if !keeps_books {
            Connection::open(&path).unwrap().execute_batch(OFF_ON_SQLITE).unwrap();
        }
        work.measure(bench, &inbox, keeps_books).await
    };
    let sides = [("with history and counts", true), ("without", false)];
    let (on_postgres, on_sqlite) = (&on_postgres, &on_sqlite);
    for (work, title) in
        [(Work::Receive, "HTTP to commit, 256 connections"), (Work::Drain, "worker, no-op handler")]
    {
        let postgres = sides.map(|(name, keeps)| contender(name, move || on_postgres(work, keeps)));
        let sqlite = sides.map(|(name, keeps)| contender(name, move || on_sqlite(work, keeps)));
        for (back_end, sides) in [("Postgres", postgres), ("SQLite", sqlite)] {
            bench.report.compare(&format!("{back_end}, {title}"), "events per second", sides).await;
        }
    }
}

impl Work {
    async fn measure<B: Backend>(self, bench: &Bench, inbox: &Inbox<B>, counts: bool) -> Sample {
        match self {
            Self::Receive => receive(inbox, &bench.bodies(8), counts).await,
            Self::Drain => drain(inbox, &bench.bodies(2)).await,
        }
    }
}

async fn receive<B: Backend>(inbox: &Inbox<B>, bodies: &Bodies, counts: bool) -> Sample {
    let layer = WebhookLayer::github(SECRET);
    let receiver = match counts {
        true => inbox.receiver(NAME, layer),
        false => Receiver::new(NAME, layer, Uncounted(inbox.clone())),
    };
    let address = serve(Router::new().fallback_service(receiver)).await;
    let (sample, calls) = Flood::new(bodies, 256).at(address).await;
    assert_eq!(inbox.stats().await.unwrap()[0].pending, calls as u64);
    sample
}

async fn drain<B: Backend>(inbox: &Inbox<B>, bodies: &Bodies) -> Sample {
    let enqueue = async |n| {
        let event = Event::new("stripe", event_id(n), bodies.get(n));
        assert_eq!(inbox.enqueue(NAME, &event).await.unwrap(), Enqueued::Stored);
    };
    stream::iter(0..EVENTS).for_each_concurrent(512, enqueue).await;
    let worker = inbox.worker().handle(NAME, |_: B::Job| async { Ok::<_, BoxError>(()) });
    let start = Instant::now();
    let tally = tokio::spawn(worker.run_until_idle()).await.unwrap().unwrap();
    let rate = EVENTS as f64 / start.elapsed().as_secs_f64();
    assert_eq!(tally.done, EVENTS);
    rate.into()
}

/// An inbox that does not hear how requests end.
struct Uncounted<B: Backend>(Inbox<B>);

#[async_trait]
impl<B: Backend> Queue for Uncounted<B> {
    async fn enqueue(&self, endpoint: &str, event: &Event) -> Result<Enqueued, StoreError> {
        Queue::enqueue(&self.0, endpoint, event).await
    }
}
