//! The JetStream back end, beside a bare publish. Each run has three new servers with their default
//! settings, and every stream is in files with three replicas.

use std::time::Instant;

use axum::Router;
use axum::routing::post_service;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use test_support::{Nats, eventually, serve};
use tower_webhook::WebhookLayer;
use tower_webhook::store::{DedupeStore, Key, Token};
use tower_webhook_nats::{Inbox, NatsStore};

use crate::flood::Flood;
use crate::report::{contender, resident_bytes_of};
use crate::working::Countdown;
use crate::{Bench, NAME, SECRET, baseline, cost};

const CONNECTIONS: usize = 256;
const KEYS: u64 = 300_000;

#[derive(Clone, Copy, PartialEq)]
enum Receiver {
    Ours,
    Publish,
    /// The least that remembering takes: a small message that must be new, and then the body.
    KeyAndPublish,
}

pub(crate) async fn http(bench: &Bench) {
    let bodies = bench.bodies(8);
    let send = async |receiver| {
        let cluster = Nats::start_cluster(3).await;
        let app = match receiver {
            Receiver::Ours => app(&Inbox::connect(cluster.url()).await.unwrap()),
            _ => by_hand(&cluster, receiver == Receiver::KeyAndPublish).await,
        };
        let (sample, calls) = Flood::new(&bodies, CONNECTIONS).at(serve(app).await).await;
        assert_eq!(info(&cluster, "jobs_0").await["state"]["messages"], calls);
        sample
    };
    let title =
        format!("JetStream, HTTP to acknowledgement, {}, {CONNECTIONS} connections", bodies.label);
    let contenders = [
        contender("the inbox's receiver", || send(Receiver::Ours)),
        contender("axum + one publish", || send(Receiver::Publish)),
        contender("axum + a key and a publish", || send(Receiver::KeyAndPublish)),
    ];
    bench.report.compare(&title, "events per second", contenders).await;
}

fn app(inbox: &Inbox) -> Router {
    Router::new().route("/", post_service(inbox.receiver(NAME, WebhookLayer::github(SECRET))))
}

async fn by_hand(cluster: &Nats, has_keys: bool) -> Router {
    for (name, subjects) in [("webhook_jobs_0", "jobs"), ("webhook_keys_0", "keys.*")] {
        let config =
            json!({ "name": name, "subjects": [subjects], "num_replicas": 3, "storage": "file" });
        cluster.call(&format!("STREAM.CREATE.{name}"), &config).await;
    }
    let client = cluster.client().await;
    baseline::app(move |id, body| {
        let client = client.clone();
        async move {
            let check =
                |reply: async_nats::Message| assert!(reply.payload.starts_with(b"{\"stream\""));
            if has_keys {
                let mut headers = async_nats::HeaderMap::new();
                headers.insert("Nats-Expected-Last-Subject-Sequence", "0");
                check(
                    client
                        .request_with_headers(format!("keys.{id}"), headers, Bytes::new())
                        .await
                        .unwrap(),
                );
            }
            check(client.request("jobs", body).await.unwrap());
        }
    })
}

/// What one event costs, from its request until it is done, and how that spreads over three nodes.
pub(crate) async fn costs(bench: &Bench) {
    let (cluster, bodies) = (Nats::start_cluster(3).await, bench.bodies(8));
    let inbox = Inbox::connect(cluster.url() + "?partitions=3").await.unwrap();
    let ids = [
        std::process::id(),
        cluster.process(0).id(),
        cluster.process(1).id(),
        cluster.process(2).id(),
    ];
    let spent = || ids.map(cost::microseconds_of);
    let state = |title: &str, before: [f64; 4], events: f64, rate: f64| {
        let (now, names) = (spent(), ["µs here", "µs on node 0", "µs on node 1", "µs on node 2"]);
        let each = (0..4).map(|index| (names[index], (now[index] - before[index]) / events));
        let figures: Vec<_> = each.chain([("events per second", rate)]).collect();
        bench.report.state(&format!("JetStream, {title}, {}", bodies.label), &figures);
    };

    let (address, before) = (serve(app(&inbox)).await, spent());
    let (sample, events) = Flood::new(&bodies, CONNECTIONS).at(address).await;
    state("receiving one event", before, events as f64, sample.value);
    let mut led = [0.0; 3];
    for partition in 0..3 {
        let messages = &info(&cluster, &format!("jobs_{partition}")).await["state"]["messages"];
        let leader = cluster.leader(&format!("STREAM.INFO.webhook_jobs_{partition}")).await;
        led[leader] += 100.0 * messages.as_f64().unwrap() / events as f64;
    }
    let shares = [("node 0", led[0]), ("node 1", led[1]), ("node 2", led[2])];
    bench.report.state("JetStream, percent of events whose partition a node leads", &shares);

    // This makes the consumers, whose elections are not the events' cost.
    assert_eq!(inbox.stats().await.unwrap()[0].pending, events as u64);
    let countdown = Countdown::from(events as u64);
    let (calls, last) = (countdown.clone(), countdown.clone());
    let worker = inbox.worker().handle(NAME, move |_| {
        calls.count();
        async { Ok(()) }
    });
    let (start, before) = (Instant::now(), spent());
    tokio::spawn(worker.run(async move { last.reached_zero.notified().await })).await.unwrap();
    state(
        "working on one event",
        before,
        events as f64,
        countdown.rate(events as u64, start).value,
    );
    eventually("no event is left", async || inbox.stats().await.unwrap()[0].pending == 0).await;

    let mut bytes = 0.0;
    for partition in 0..3 {
        bytes +=
            info(&cluster, &format!("keys_{partition}")).await["state"]["bytes"].as_f64().unwrap();
    }
    let figures =
        [("bytes of disk", bytes / events as f64), ("bytes of memory", memory_of_a_key().await)];
    bench.report.state("JetStream, a finished key on each replica", &figures);
}

/// After a restart, so that no cache or garbage counts.
async fn memory_of_a_key() -> f64 {
    let mut server = Nats::start("").await;
    let store = NatsStore::connect(server.url()).await.unwrap();
    let resident = |server: &Nats| resident_bytes_of(server.process(0).id());
    let (before, hour) = (resident(&server), std::time::Duration::from_hours(1));
    let claim = async |n: u64| {
        let key = Key::new(NAME, "svix", None, &n.to_string());
        store.claim(&key, Token::generate(), hour, hour).await.unwrap();
    };
    stream::iter(0..KEYS).for_each_concurrent(CONNECTIONS, claim).await;
    server.crash(0);
    server.resume(0).await;
    assert!(info(&server, "keys_0").await["state"]["num_subjects"].as_u64() >= Some(KEYS));
    (resident(&server) - before) / KEYS as f64
}

/// Where twelve partitions land on six nodes.
pub(crate) async fn placement(bench: &Bench) {
    let cluster = Nats::start_cluster(6).await;
    Inbox::connect(cluster.url() + "?partitions=12").await.unwrap();
    let (mut held, mut led) = ([0.0; 6], [0.0; 6]);
    for partition in 0..12 {
        let servers = info(&cluster, &format!("jobs_{partition}")).await["cluster"].take();
        let node = |name: &Value| name.as_str().unwrap()[1..].parse::<usize>().unwrap();
        led[node(&servers["leader"])] += 1.0;
        let followers = servers["replicas"].as_array().unwrap().iter().map(|peer| &peer["name"]);
        followers.chain([&servers["leader"]]).for_each(|name| held[node(name)] += 1.0);
    }
    for node in 0..6 {
        let title = format!("JetStream, 12 partitions on 6 nodes, node {node}");
        bench.report.state(&title, &[("holds", held[node]), ("leads", led[node])]);
    }
}

async fn info(cluster: &Nats, stream: &str) -> Value {
    cluster.call(&format!("STREAM.INFO.webhook_{stream}"), &json!({})).await
}
