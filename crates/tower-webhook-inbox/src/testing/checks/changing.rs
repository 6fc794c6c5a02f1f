//! Retrying, replaying, discarding and pruning.

use std::time::Duration;

use tower_webhook::store::Enqueued;

use super::prelude::*;
use crate::backend::Change;

pub(super) async fn a_retry_queues_failed_events_and_ends_a_wait<S: Storage>(rig: &Rig<S>) {
    rig.put_one_of_each().await;
    assert_eq!(ids(&rig.take().await), ["pending"]);
    assert_eq!(rig.apply(Action::Retry, Filter::new().name(OTHER)).await, 0);
    assert_eq!(rig.apply(Action::Retry, Filter::new()).await, 1);
    let entry = rig.entry("failed").await;
    assert_eq!(
        (entry.status, entry.is_failing, entry.processed_at),
        (Status::Pending, false, None)
    );
    let job = rig.next().await;
    assert_eq!((job.event.id(), job.attempt, job.failures), ("failed", 2, 0));

    rig.put([event("due")]).await;
    assert_eq!(rig.apply(Action::Retry, Filter::new().status(Status::Pending)).await, 1);
    let failures: Vec<_> = rig.take().await.into_iter().map(|job| job.failures).collect();
    assert_eq!(sorted(failures), [0, 1], "ending a wait forgives no failure");
    rig.assert_counts_agree().await;
}

pub(super) async fn a_discarded_event_never_runs_and_stays_a_duplicate<S: Storage>(rig: &Rig<S>) {
    let running = rig.put_one_of_each().await;
    assert_eq!(rig.apply(Action::Discard, Filter::new()).await, 1);
    assert_eq!(rig.apply(Action::Discard, Filter::new().status(Status::Pending)).await, 2);
    assert_eq!(rig.apply(Action::Discard, Filter::new().status(Status::Running)).await, 0);
    let discarded = ["failed", "retrying", "pending"].map(event);
    assert_eq!(rig.offer(NAME, &discarded).await, [Enqueued::Duplicate; 3]);
    assert_eq!(ids(&rig.take().await), NONE);
    assert!(rig.settle(&running, Disposition::Done).await);
    rig.assert_counts_agree().await;
}

pub(super) async fn a_replay_runs_a_finished_event_again<S: Storage>(rig: &Rig<S>) {
    rig.put_one_of_each().await;
    rig.settle(&rig.next().await, failure(Some(Duration::ZERO))).await;
    let first_run = rig.next().await;
    rig.settle(&first_run, Disposition::Done).await;
    assert_eq!(rig.apply(Action::Replay, Filter::new()).await, 2);
    assert_eq!(rig.apply(Action::Replay, Filter::new()).await, 0);
    assert_eq!(rig.apply(Action::Replay, Filter::new().status(Status::Discarded)).await, 1);
    assert_eq!(rig.send(event("done")).await, Enqueued::Duplicate);
    rig.assert_counts_agree().await;

    // The worker of the first run repeats itself, since it never heard the answer.
    rig.settle(&first_run, Disposition::Done).await;
    let jobs = rig.take().await;
    assert_eq!(sorted(ids(&jobs)), ["discarded", "done", "pending"]);
    assert!(jobs.iter().all(|job| job.failures == 0 && job.event.body() == "{}"));
    rig.settle_all(&jobs, Disposition::Done).await;
    assert_eq!(rig.stats(NAME).await.done, 3);
}

pub(super) async fn two_replays_that_overlap_count_as_one<S: Storage>(rig: &Rig<S>) {
    rig.put_ended(event(1), Disposition::Done).await;
    let (numbers, finished_by) = (&[rig.entry("1").await.number], rig.moment().await);
    let replay = Change { action: Action::Replay, numbers, status: None, finished_by, by: None };
    assert_eq!(rig.backend.change(&replay).await.unwrap(), 1);
    assert_eq!(rig.finish_in_turn(NAME).await, ["1"]);
    assert_eq!(rig.backend.change(&replay).await.unwrap(), 0);
}

pub(super) async fn an_action_touches_only_what_it_applies_to<S: Storage>(rig: &Rig<S>) {
    rig.put_one_of_each().await;
    let before = rig.entries(&Filter::new()).await;
    let finished_by = rig.moment().await;
    let change = async |action, numbers: &[i64], status| {
        rig.backend
            .change(&Change { action, numbers, status, finished_by, by: None })
            .await
            .unwrap()
    };
    for action in [Action::Retry, Action::Replay, Action::Discard] {
        let (fit, unfit): (Vec<_>, Vec<_>) =
            before.iter().partition(|e| action.applies_to(e.status));
        let unfit: Vec<_> = unfit.iter().map(|entry| entry.number).chain([1 << 40]).collect();
        assert_eq!(change(action, &unfit, None).await, 0, "{action:?}");
        let fit: Vec<_> = fit.iter().map(|entry| entry.number).collect();
        assert_eq!(change(action, &fit, Some(Status::Running)).await, 0, "its status has changed");
    }
    assert_eq!(rig.entries(&Filter::new()).await, before);
}

pub(super) async fn a_change_can_be_kept_to_the_events_that_were_seen<S: Storage>(rig: &Rig<S>) {
    rig.put(["fails later", "seen"].map(event)).await;
    let jobs = rig.take().await;
    rig.settle(&jobs[1], failure(None)).await;
    let seen = Filter::new().processed_until(rig.moment().await);
    rig.settle(&jobs[0], failure(None)).await;
    assert_eq!(rig.apply(Action::Discard, seen).await, 1);
    assert_eq!(rig.list(Filter::new().status(Status::Failed)).await, ["fails later"]);
}

pub(super) async fn bulk_changes_and_pruning_go_in_batches<S: Storage>(rig: &Rig<S>) {
    rig.put((0..1100).map(event)).await;
    rig.settle_all(&rig.take().await, failure(None)).await;
    let mut progress = Vec::new();
    let all = Filter::new();
    assert_eq!(rig.inbox.apply(Action::Retry, &all, |n| progress.push(n)).await.unwrap(), 1100);
    assert_eq!(progress, [1000, 1100]);
    rig.settle_all(&rig.take().await, Disposition::Done).await;
    assert_eq!(rig.stats(NAME).await.done, 1100);
    assert_eq!(rig.prune(NAME).await, 1100);
    rig.assert_counts_agree().await;
}

pub(super) async fn pruning_removes_only_what_finished_long_enough_ago<S: Storage>(rig: &Rig<S>) {
    let running = rig.put_one_of_each().await;
    rig.put_at(OTHER, [event("other")]).await;
    rig.finish_in_turn(OTHER).await;
    assert_eq!(rig.inbox.prune(None, LONG, drop).await.unwrap(), 0);
    let before = rig.moment().await;
    rig.settle(&running, Disposition::Done).await;

    let (mut from, mut removed) = (None, 0);
    loop {
        let pruned = rig.backend.prune(NAME, before, from).await.unwrap();
        (from, removed) = (pruned.reached, removed + pruned.jobs);
        if from.is_none() {
            break;
        }
    }
    assert_eq!(removed, 2);
    assert_eq!(
        rig.list(Filter::new()).await,
        ["other", "pending", "running", "retrying", "failed"]
    );
    let pruned = ["done", "discarded"].map(event);
    assert_eq!(rig.offer(NAME, &pruned).await, [Enqueued::Duplicate; 2]);
    rig.assert_counts_agree().await;
}
