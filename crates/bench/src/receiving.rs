//! From a socket to a commit in Postgres.

use std::time::Duration;

use axum::Router;
use axum::routing::{post, post_service};
use futures_util::future::OptionFuture;
use test_support::{TestDatabase, serve};
use tower_webhook::WebhookLayer;
use tower_webhook_postgres::{Inbox, PostgresStore, pool};

use crate::apart::Part;
use crate::bodies::Bodies;
use crate::cost::Cost;
use crate::flood::Flood;
use crate::report::{Sample, contender};
use crate::{Bench, NAME, SECRET, baseline};

const FAR: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
enum Receiver {
    Inbox,
    OneInsert,
    Store,
    ClaimAndUpdate,
}

const INBOXES: [Receiver; 2] = [Receiver::Inbox, Receiver::OneInsert];
const STORES: [Receiver; 2] = [Receiver::Store, Receiver::ClaimAndUpdate];

impl Receiver {
    fn name(self) -> &'static str {
        match self {
            Self::Inbox => "the inbox's receiver",
            Self::OneInsert => "axum, one jsonb INSERT",
            Self::Store => "the layer on PostgresStore",
            Self::ClaimAndUpdate => "axum, one claim and one UPDATE",
        }
    }

    /// Also gives the rows that there must then be for each event.
    async fn app(self, database: &TestDatabase, url: &str) -> (Router, &'static str) {
        baseline::create_tables(database).await;
        let (layer, pool) = (WebhookLayer::github(SECRET), pool(url).unwrap());
        match self {
            Self::Inbox => {
                let receiver = Inbox::connect(url).await.unwrap().receiver(NAME, layer);
                (Router::new().route("/", post_service(receiver)), "webhook.events")
            }
            Self::OneInsert => {
                (baseline::app(move |id, body| baseline::insert(pool.clone(), id, body)), "events")
            }
            Self::Store => {
                let layer = layer.store(NAME, PostgresStore::connect(url).await.unwrap());
                let app = Router::new().route("/", post(async || ()).layer(layer));
                (app, "webhook.keys WHERE token IS NULL")
            }
            Self::ClaimAndUpdate => {
                let keep = move |id, _| baseline::claim_and_complete(pool.clone(), id);
                (baseline::app(keep), "claims WHERE is_done")
            }
        }
    }
}

struct Traffic {
    genuine: Flood,
    forging_connections: usize,
    is_far: bool,
}

impl Traffic {
    fn new(bodies: &Bodies, connections: usize) -> Self {
        Self { genuine: Flood::new(bodies, connections), forging_connections: 0, is_far: false }
    }

    async fn compare(&self, bench: &Bench, title: &str, receivers: [Receiver; 2]) {
        let Flood { bodies, connections, .. } = &self.genuine;
        let distance = if self.is_far { "far" } else { "near" };
        let title =
            format!("{title}, {distance}, {connections} connection(s), {}", bodies.load().label);
        let contenders = receivers.map(|to| contender(to.name(), move || self.send(bench, to)));
        bench.report.compare(&title, "events per second", contenders).await;
    }

    async fn send(&self, bench: &Bench, receiver: Receiver) -> Sample {
        let (database, postgres) = (bench.database().await, bench.postgres());
        let (port, distance) = (postgres.port(), Part::Distance(postgres.port(), FAR));
        let proxy = OptionFuture::from(self.is_far.then(|| distance.start::<u16>())).await;
        let reached_at = proxy.as_ref().map_or(port, |(port, _)| *port);
        let url = database.url.replace(&format!(":{port}/"), &format!(":{reached_at}/"));
        let (app, rows) = receiver.app(&database, &url).await;
        let address = serve(app).await;

        let forged = Flood {
            connections: self.forging_connections,
            is_forged: true,
            ..self.genuine.clone()
        };
        let forging = OptionFuture::from((forged.connections > 0).then(|| forged.at(address)));
        let before = Cost::so_far(postgres, &database).await;
        let ((sample, calls), _) = tokio::join!(self.genuine.at(address), forging);
        let cost = Cost::so_far(postgres, &database).await.each_since(before, calls as u64);
        assert_eq!(
            database.count(rows).await as u64,
            self.genuine.distinct_events.min(calls as u64)
        );
        Sample { cost: Some(cost), ..sample }
    }
}

pub(crate) async fn http(bench: &Bench) {
    let bodies = bench.bodies(8);
    for (title, receivers) in [("HTTP to the inbox", INBOXES), ("HTTP through the store", STORES)] {
        for is_far in [false, true] {
            for connections in [1, 8, 32, 256] {
                let traffic = Traffic { is_far, ..Traffic::new(&bodies, connections) };
                traffic.compare(bench, title, receivers).await;
            }
        }
    }
}

pub(crate) async fn adverse(bench: &Bench) {
    let bodies = bench.bodies(8);
    let mut storm = Traffic::new(&bodies, 256);
    storm.genuine.distinct_events = 100;
    storm.compare(bench, "a storm of duplicates of 100 events", INBOXES).await;
    let forged = Traffic { forging_connections: 224, ..Traffic::new(&bodies, 32) };
    forged.compare(bench, "beside 224 forging connections", INBOXES).await;
    Traffic::new(&Bodies::generated(25_000_000), 4).compare(bench, "large bodies", INBOXES).await;
}
