//! Erasure.

use std::time::Duration;

use tower_webhook::store::Enqueued;

use super::prelude::*;
use crate::backend::Change;

pub(super) async fn events_in_any_status_go_and_their_keys_stay<S: Storage>(rig: &Rig<S>) {
    let running = rig.put_one_of_each().await;
    rig.put_at(OTHER, [event("done")]).await;
    let erased = rig.entries(&Filter::new().name(NAME)).await;
    assert_eq!(rig.apply(Action::Erase, Filter::new().name(NAME).status(Status::Failed)).await, 1);
    assert_eq!(rig.apply(Action::Erase, Filter::new().name(NAME)).await, 5);

    assert_eq!(rig.backend.renew(&[running.lease], LONG).await.unwrap(), []);
    assert!(!rig.settle(&running, failure(Some(Duration::ZERO))).await);
    rig.backend.expire().await.unwrap();
    for entry in erased {
        assert_eq!(rig.send(event(&entry.id)).await, Enqueued::Duplicate, "{}", entry.id);
        assert!(rig.backend.event(entry.number, 9).await.unwrap().is_none());
        assert!(rig.backend.links(entry.number).await.unwrap().is_none());
    }
    assert_eq!(ids(&rig.take().await), NONE);
    assert_eq!(rig.list(Filter::new()).await, ["done"]);
    rig.assert_counts_agree().await;
}

pub(super) async fn all_consumers_of_an_event_go_with_it<S: Storage>(rig: &Rig<S>) {
    let shared = |id| event(id).with_consumer(OTHER);
    rig.put(["first", "second", "kept"].map(shared)).await;
    let running = rig.next_for(OTHER, LONG).await;
    assert_ne!(rig.apply(Action::Erase, with_id("first")).await, 0);
    let numbers = &[rig.entry_at(OTHER, "second").await.number];
    let (status, finished_by) = (Some(Status::Done), rig.moment().await);
    let change = Change { action: Action::Erase, numbers, status, finished_by, by: None };
    assert_ne!(rig.backend.change(&change).await.unwrap(), 0, "erasing ignores the status");

    assert!(!rig.settle(&running, Disposition::Done).await);
    assert_eq!(rig.offer(NAME, &["first", "second"].map(shared)).await, [Enqueued::Duplicate; 2]);
    assert_eq!(rig.list(Filter::new()).await, ["kept", "kept"]);
    rig.assert_counts_agree().await;
}

pub(super) async fn the_key_stays_for_a_whole_retention_from_then<S: Storage>(rig: &Rig<S>) {
    let retention = 10 * SHORT;
    let brief = || event(1).with_retention(retention);
    rig.put_ended(brief(), Disposition::Done).await;
    tokio::time::sleep(retention).await;
    let erased_at = rig.moment().await;
    assert_eq!(rig.apply(Action::Erase, with_id("1")).await, 1);
    eventually("the key expires", async || {
        rig.backend.expire().await.unwrap();
        rig.send(brief()).await == Enqueued::Stored
    })
    .await;
    assert!(rig.entry("1").await.received_at >= erased_at + retention, "it expired too soon");
}

pub(super) async fn a_lane_loses_its_marks_and_moves_on<S: Storage>(rig: &Rig<S>) {
    rig.put_ended(ordered("a", 9), Disposition::Done).await;
    rig.put_ended(ordered("b", 9), Disposition::Done).await;
    rig.put([ordered("a", 1), ordered("a", 2), ordered("a", 3), ordered("a", 4)]).await;
    rig.settle(&rig.next().await, failure(Some(LONG))).await;
    for id in ["a9", "a3", "a1"] {
        assert_eq!(rig.apply(Action::Erase, with_id(id)).await, 1);
    }
    let head = rig.take().await;
    assert_eq!((ids(&head), head[0].marks.len()), (vec!["a2"], 0));
    rig.put([ordered("b", 1)]).await;
    assert_eq!(rig.next().await.marks.len(), 1, "another lane keeps its marks");

    assert_eq!(rig.apply(Action::Erase, with_id("a2")).await, 1);
    rig.settle_all(&head, Disposition::Done).await;
    let head = rig.take().await;
    assert_eq!((ids(&head), head[0].marks.len()), (vec!["a4"], 0));
}

pub(super) async fn a_running_job_leaves_no_follow_up<S: Storage>(rig: &Rig<S>) {
    rig.put(["done", "running"].map(event)).await;
    let jobs = rig.take().await;
    assert!(rig.succeed(&jobs[0], rig.follow(&jobs[0], "kept").await).await);
    let attempt = rig.follow(&jobs[1], "unreleased").await;
    assert_eq!(rig.apply(Action::Erase, Filter::new().name(NAME)).await, 2);
    assert!(!rig.succeed(&jobs[1], attempt).await);
    assert_eq!(rig.story_at(OTHER, "kept").await.follows, None);
    assert_eq!(rig.finish_in_turn(OTHER).await, ["kept"]);
}
