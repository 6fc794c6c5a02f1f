//! Lanes and marks.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use tower_webhook::internal::lock;

use super::prelude::*;
use crate::Retry;

fn in_lane(id: &str, seconds: u64) -> Event {
    event(id).with_ordering_key("a").with_occurred_at(time(seconds))
}

pub(super) async fn waiting_events_go_by_their_own_time<S: Storage>(rig: &Rig<S>) {
    rig.put([event("timeless").with_ordering_key("a"), in_lane("updated", 101)]).await;
    rig.put([in_lane("future", 200_000_000_000), in_lane("tied", 101)]).await;
    rig.put([in_lane("deleted", 102)]).await;
    rig.put([in_lane("created", 100)]).await;
    assert_eq!(rig.inbox.get(&with_id("tied")).await.unwrap().unwrap().1.ordering_key(), Some("a"));
    let gate = Gate::opened();
    rig.worker(&gate, pass).run_until_idle().await.unwrap();
    assert_eq!(gate.seen(), ["created", "updated", "tied", "deleted", "timeless", "future"]);
}

pub(super) async fn a_running_event_holds_up_its_own_lane_only<S: Storage>(rig: &Rig<S>) {
    rig.put([ordered("a", 5)]).await;
    let running = rig.next().await;
    rig.put([ordered("a", 1), ordered("b", 9), ordered("a", 2).with_tenant("another")]).await;
    rig.put_at(OTHER, [ordered("a", 3)]).await;
    assert_eq!(sorted(ids(&rig.take().await)), ["a2", "b9"]);
    assert_eq!(rig.finish_in_turn(OTHER).await, ["a3"]);
    rig.settle(&running, Disposition::Done).await;
    assert_eq!(ids(&rig.take().await), ["a1"]);
}

pub(super) async fn the_head_is_chosen_anew_when_a_job_goes_back<S: Storage>(rig: &Rig<S>) {
    for (key, outcome) in [
        ("a", Some(Disposition::HandedBack)),
        ("b", Some(Disposition::Snoozed(Duration::ZERO))),
        ("c", Some(failure(Some(Duration::ZERO)))),
        ("d", None),
    ] {
        rig.put([ordered(key, 5)]).await;
        let running = rig.next_for(NAME, SHORT).await;
        rig.put([ordered(key, 1), ordered(key, 9)]).await;
        match outcome {
            Some(outcome) => drop(rig.settle(&running, outcome).await),
            None => rig.recover(1).await,
        }
        for seconds in [1, 5, 9] {
            let head = rig.take().await;
            assert_eq!(ids(&head), [format!("{key}{seconds}")]);
            rig.settle_all(&head, Disposition::Done).await;
        }
    }
}

pub(super) async fn a_failing_event_holds_its_lane_until_it_has_failed<S: Storage>(rig: &Rig<S>) {
    rig.put([ordered("a", 1), ordered("a", 2), in_lane("tied", 1), ordered("a", 3)]).await;
    rig.settle(&rig.next().await, failure(Some(LONG))).await;
    assert_eq!(
        rig.finish_in_turn(NAME).await,
        ["tied"],
        "of two with one time, fewer failures win"
    );
    rig.put([ordered("a", 0)]).await;
    assert_eq!(rig.finish_in_turn(NAME).await, ["a0"], "an older event does not wait");

    assert_eq!(rig.apply(Action::Retry, with_id("a1").status(Status::Pending)).await, 1);
    rig.settle(&rig.next().await, failure(None)).await;
    let running = rig.take().await;
    assert_eq!(ids(&running), ["a2"]);
    assert_eq!(rig.apply(Action::Retry, with_id("a1")).await, 1);
    assert_eq!(ids(&rig.take().await), NONE, "a retried event waits for the one that runs");
    rig.settle_all(&running, Disposition::Done).await;
    assert_eq!(rig.finish_in_turn(NAME).await, ["a1", "a3"]);
}

pub(super) async fn a_resent_or_replayed_event_joins_its_lane<S: Storage>(rig: &Rig<S>) {
    rig.put_ended(ordered("a", 1), Disposition::Done).await;
    rig.put_ended(ordered("a", 2), failure(None)).await;
    rig.put([ordered("a", 3), ordered("a", 4)]).await;
    let running = rig.next().await;
    rig.put([ordered("a", 2)]).await;
    assert_eq!(rig.apply(Action::Replay, with_id("a1")).await, 1);
    assert_eq!(ids(&rig.take().await), NONE);
    rig.settle(&running, Disposition::Done).await;
    assert_eq!(rig.finish_in_turn(NAME).await, ["a1", "a2", "a4"]);
}

pub(super) async fn discarding_the_head_frees_its_lane<S: Storage>(rig: &Rig<S>) {
    rig.put((1..=4).map(|seconds| ordered("a", seconds))).await;
    rig.settle(&rig.next().await, failure(Some(LONG))).await;
    assert_eq!(rig.apply(Action::Discard, with_id("a3").status(Status::Pending)).await, 1);
    assert_eq!(ids(&rig.take().await), NONE);
    assert_eq!(rig.apply(Action::Discard, with_id("a1").status(Status::Pending)).await, 1);
    assert_eq!(rig.finish_in_turn(NAME).await, ["a2", "a4"]);
}

pub(super) async fn racing_arrivals_neither_overlap_nor_are_stranded<S: Storage>(rig: &Rig<S>) {
    let (replicas, busy) = (rig.replicas().await, Arc::new(Mutex::new(HashSet::new())));
    let _workers = replicas.each_ref().map(|inbox| {
        let busy = busy.clone();
        let worker = Gate::opened().worker(inbox, NAME, move |job: AnyJob<S>, _| {
            let busy = busy.clone();
            async move {
                let key = job.ordering_key().unwrap_or_default();
                if !lock(&busy).insert(key.to_owned()) {
                    return Err(Retry::never("two at once").into());
                }
                tick().await;
                lock(&busy).remove(key);
                let fails = job.attempt() == 1 && job.id().ends_with('7');
                if fails { Err("once".into()) } else { Ok(()) }
            }
        });
        Running::start(worker.backoff(|_| Duration::ZERO))
    });
    let send = async |sender: u64| {
        let mut random = fastrand::Rng::with_seed(sender);
        for n in 0..30 {
            let event = event(format!("{sender}-{n}")).with_occurred_at(time(random.u64(..50)));
            let event = event.with_ordering_key(random.u8(..12).to_string());
            let _ = replicas[sender as usize % 3].enqueue(NAME, &event).await.unwrap();
        }
    };
    join_all((0..8).map(send)).await;
    rig.until_settled(NAME).await;
    assert_eq!(rig.list(Filter::new().status(Status::Failed)).await, NONE);
}

pub(super) async fn a_batch_holds_one_event_of_each_lane<S: Storage>(rig: &Rig<S>) {
    rig.put([ordered("a", 2), ordered("b", 1), ordered("a", 1), ordered("b", 2)]).await;
    let gate = Gate::opened();
    let batches = gate.clone();
    let worker = rig.inbox.worker().handle_batch(NAME, 10, move |batch| {
        let ids = sorted(batch.iter().map(|job| S::Backend::inner(job).id()));
        batches.note(&ids.join(" "));
        async { Ok(()) }
    });
    assert_eq!(worker.run_until_idle().await.unwrap().done, 4);
    assert_eq!(gate.seen()[0], "a1 b1");
}

pub(super) async fn only_a_newer_done_event_of_the_lane_supersedes<S: Storage>(rig: &Rig<S>) {
    let gate = Gate::opened();
    for (event, event_type, expected) in [
        (ordered("a", 100), "sub.updated", ""),
        (ordered("a", 900), "sub.broken", ""),
        (ordered("a", 99), "sub.updated", "superseded, among subs"),
        (ordered("a", 98), "sub.created", "among subs"),
        (ordered("b", 1), "sub.updated", ""),
        (ordered("a", 97).with_tenant("another"), "sub.updated", ""),
        (in_lane("tied", 100), "sub.deleted", "tied"),
        (event("timeless").with_ordering_key("a"), "sub.updated", ""),
        (ordered("a", 500), "invoice.paid", ""),
        (ordered("a", 101), "sub.updated", ""),
    ] {
        let id = event.id().to_owned();
        rig.put([event.with_event_type(event_type)]).await;
        let worker = rig.worker(&gate, async |job, gate| {
            let answers = [
                job.is_superseded().then_some("superseded"),
                job.is_superseded_by(&["sub.*"]).then_some("among subs"),
                job.is_tied_with(&["sub.*"]).then_some("tied"),
            ];
            gate.note(&answers.into_iter().flatten().collect::<Vec<_>>().join(", "));
            if job.id() == "a900" { Err(Retry::never("no").into()) } else { Ok(()) }
        });
        worker.run_until_idle().await.unwrap();
        assert_eq!(gate.seen().pop().unwrap(), expected, "{id}");
        // Marks outlast the events, and one that is discarded leaves none.
        rig.apply(Action::Discard, Filter::new()).await;
        assert_eq!(rig.prune(NAME).await, 1);
    }
    rig.put_ended(ordered("a", 7), Disposition::Done).await;
    rig.put([ordered("a", 8)]).await;
    let marks = [("", 7), ("invoice.paid", 500), ("sub.created", 98), ("sub.deleted", 100)];
    let marks = marks.into_iter().chain([("sub.updated", 101)]);
    let marks: Vec<_> = marks.map(|(name, seconds)| (name.to_owned(), time(seconds))).collect();
    assert_eq!(sorted(rig.next().await.marks), marks);
}

pub(super) async fn a_mark_expires_with_its_key<S: Storage>(rig: &Rig<S>) {
    rig.put_ended(ordered("a", 5).with_retention(SHORT), Disposition::Done).await;
    rig.put([ordered("a", 1)]).await;
    eventually("the mark is gone", async || {
        rig.prune(NAME).await;
        let job = rig.next().await;
        rig.settle(&job, Disposition::HandedBack).await;
        job.marks.is_empty()
    })
    .await;
}
