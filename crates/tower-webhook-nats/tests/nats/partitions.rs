//! Events over several streams.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use test_support::{Nats, eventually};
use tower_webhook::store::Enqueued::{Duplicate, Stored};
use tower_webhook_nats::operator::Filter;

use crate::{NAME, event, inbox, messages, work};

#[tokio::test(flavor = "multi_thread")]
async fn replicas_that_start_together_spread_their_events_over_three_nodes() {
    let cluster = Nats::start_cluster(3).await;
    inbox(&cluster, "partitions=3").await;
    let mut leaders = Vec::new();
    for stream in ["jobs_0", "jobs_1", "jobs_2", "keys_0", "keys_1", "keys_2"] {
        let call = format!("STREAM.INFO.webhook_{stream}");
        let config = cluster.call(&call, &json!({})).await["config"].take();
        assert_eq!((&config["num_replicas"], &config["storage"]), (&json!(3), &json!("file")));
        leaders.push(cluster.leader(&call).await);
    }
    assert_eq!(leaders, [0, 1, 2, 0, 1, 2]);

    let replicas = join_all((0..4).map(|_| inbox(&cluster, "name=shop"))).await;
    let send = async |id: usize| replicas[id % 4].enqueue(NAME, &event(id / 2)).await.unwrap();
    let answers = join_all((0..100).map(send)).await;
    assert_eq!(answers.into_iter().filter(|answer| *answer == Stored).count(), 50);
    let worked = join_all(replicas.iter().map(|inbox| work(inbox, NAME))).await;
    assert_eq!(worked.concat().len(), 50);
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_can_work_and_count_while_a_new_consumer_elects_its_leader() {
    let cluster = Nats::start_cluster(3).await;
    let replicas = join_all((0..4).map(|_| inbox(&cluster, ""))).await;
    for round in 0..10 {
        let name = format!("endpoint-{round}");
        assert_eq!(replicas[0].enqueue(&name, &event(round)).await.unwrap(), Stored);
        let working = join_all(replicas.iter().map(|inbox| work(inbox, &name)));
        let counting = join_all(replicas.iter().map(async |inbox| inbox.stats().await.unwrap()));
        assert_eq!(tokio::join!(working, counting).0.concat().len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn partitions_spread_over_more_nodes_than_each_has_replicas() {
    let cluster = Nats::start_cluster(4).await;
    inbox(&cluster, "partitions=2&key_partitions=1").await;
    inbox(&cluster, "partitions=4").await;
    let mut leaders = Vec::new();
    for partition in 0..4 {
        leaders.push(cluster.leader(&format!("STREAM.INFO.webhook_jobs_{partition}")).await);
    }
    leaders.sort_unstable();
    leaders.dedup();
    assert!(leaders.len() >= 3, "only {leaders:?} lead");
}

#[tokio::test]
async fn more_partitions_keep_all_events_and_keys() {
    let server = Nats::start("").await;
    let before = inbox(&server, "partitions=2").await;
    for id in 0..40 {
        assert_eq!(before.enqueue(NAME, &event(id)).await.unwrap(), Stored);
    }
    let after = inbox(&server, "partitions=5").await;
    for id in 0..240 {
        assert_eq!(
            after.enqueue(NAME, &event(id)).await.unwrap(),
            if id < 40 { Duplicate } else { Stored }
        );
    }
    assert_eq!(before.enqueue(NAME, &event(239)).await.unwrap(), Duplicate);
    for partition in 2..5 {
        let events = messages(&server, &format!("webhook_jobs_{partition}")).await;
        assert!((25..=55).contains(&events), "partition {partition} has {events} of 200");
    }

    // A URL with the old number finds the new partitions too.
    let inbox = inbox(&server, "partitions=2").await;
    assert_eq!(inbox.stats().await.unwrap()[0].pending, 240);
    for is_newest_first in [true, false] {
        let (mut ids, mut next, all) = (Vec::new(), None, Filter::new());
        while ids.is_empty() || next.is_some() {
            let page = match is_newest_first {
                true => inbox.list(&all, next, 70).await.unwrap(),
                false => inbox.list_oldest_first(&all, next, 70).await.unwrap(),
            };
            ids.extend(page.entries.iter().map(|entry| entry.id.parse::<u32>().unwrap()));
            next = page.next;
        }
        if is_newest_first {
            ids.reverse();
        }
        assert_eq!(ids, (0..240).collect::<Vec<_>>());
    }
    assert_eq!(work(&inbox, NAME).await.len(), 240);
}

#[tokio::test]
async fn a_partition_that_is_down_holds_up_no_other() {
    let server = Nats::start("").await;
    let inbox = inbox(&server, "partitions=2").await;
    for id in 0..200 {
        let _ = inbox.enqueue(NAME, &event(id)).await.unwrap();
    }
    server.call("STREAM.DELETE.webhook_jobs_1", &json!({})).await;
    let worker = inbox.worker().handle(NAME, async |_| Ok(())).lease(Duration::from_secs(3));
    let is_drained = async || messages(&server, "webhook_jobs_0").await == 0;
    tokio::select! {
        () = worker.run(pending::<()>()) => {}
        () = eventually("the other partition is drained", is_drained) => {}
    }
}

#[tokio::test]
async fn leases_are_renewed_while_other_keys_are_out_of_reach() {
    let server = Nats::start("").await;
    let inbox = inbox(&server, "key_partitions=2").await;
    for id in 0..12 {
        let _ = inbox.enqueue(NAME, &event(id)).await.unwrap();
    }
    // Each running handler holds a clone.
    let (handlers, lease) = (Arc::new(()), Duration::from_secs(3));
    let (running, weak) = (|| Arc::strong_count(&handlers) - 1, Arc::downgrade(&handlers));
    let worker = inbox.worker().lease(lease).handle(NAME, move |_| {
        let clone = weak.upgrade();
        async move {
            let _clone = clone;
            pending().await
        }
    });
    let check = async {
        eventually("all have started", async || running() == 12).await;
        server.call("STREAM.DELETE.webhook_keys_1", &json!({})).await;
        eventually("some are stopped", async || running() < 12).await;
        tokio::time::sleep(lease / 2).await;
        assert_ne!(running(), 0);
    };
    tokio::select! {
        () = worker.run(pending::<()>()) => {}
        () = check => {}
    }
}
