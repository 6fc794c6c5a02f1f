//! What users see of a worker.

use std::future::pending;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::watch;
use tower_webhook::store::Enqueued;

use super::prelude::*;
use crate::Retry;
use crate::backend::JobParts;

pub(super) async fn several_workers_run_each_event_once<S: Storage>(rig: &Rig<S>) {
    let (gate, replicas) = (Gate::opened(), rig.replicas().await);
    rig.put((0..300).map(event)).await;
    let workers =
        replicas.each_ref().map(|inbox| Running::start(gate.worker(inbox, NAME, pass::<S>)));
    let send = async |id: usize| replicas[id % 3].enqueue(NAME, &event(id)).await.unwrap();
    join_all((200..600).map(send)).await;
    rig.until_settled(NAME).await;
    join_all(workers.map(Running::stop)).await;
    assert_eq!(sorted(gate.seen()), sorted((0..600).map(|id| id.to_string())));
}

pub(super) async fn a_local_event_wakes_the_worker_without_a_poll<S: Storage>(rig: &Rig<S>) {
    let gate = Gate::opened();
    let _worker = Running::start(rig.worker(&gate, pass).poll_interval(LONG));
    for id in 1..=3 {
        assert_eq!(rig.inbox.enqueue(NAME, &event(id)).await.unwrap(), Enqueued::Stored);
        gate.until_seen(id).await;
    }
}

pub(super) async fn each_kind_of_failure_is_recorded<S: Storage>(rig: &Rig<S>) {
    rig.put(["error", "panic", "slow", "later", "never", "huge", "snoozed"].map(event)).await;
    let worker = rig.worker(&Gate::opened(), async |job, _| match job.id() {
        "error" => Err("5 € \0".into()),
        "panic" => panic!("this handler is meant to panic"),
        "slow" => pending().await,
        "later" => Err(Retry::after(LONG, "closed").into()),
        "never" => Err(Retry::never("hopeless").into()),
        "snoozed" => Err(Retry::snooze(3 * LONG).into()),
        _ => Err("é".repeat(50_000).into()),
    });
    let worker = worker.handler_timeout(SHORT).backoff(|_| 2 * LONG);
    let tally = worker.run_until_idle().await.unwrap();
    assert_eq!((tally.done, tally.retried, tally.failed, tally.snoozed), (0, 5, 1, 1));
    assert!(tally.errors.contains(&format!("{NAME} never: hopeless")), "the tally has the errors");

    let now = rig.moment().await;
    for (id, error, hours) in [
        ("error", Some("5 € \u{fffd}"), Some(2)),
        ("panic", Some("the handler panicked: this handler is meant to panic"), Some(2)),
        ("slow", Some("the handler timed out"), Some(2)),
        ("later", Some("closed"), Some(1)),
        ("never", Some("hopeless"), None),
        ("huge", Some(&"é".repeat(2048)), Some(2)),
        ("snoozed", None, Some(3)),
    ] {
        let entry = rig.entry(id).await;
        let hours_until =
            |due: SystemTime| due.duration_since(now).unwrap().as_secs().div_ceil(3600);
        assert_eq!((entry.last_error.as_deref(), entry.due_at.map(hours_until)), (error, hours));
    }
    let again = rig.worker(&Gate::opened(), pass).run_retries_now().await.unwrap();
    assert_eq!(again.done, 6, "all but the failed event can be run at once");
}

pub(super) async fn attempts_run_out_but_not_by_snoozing<S: Storage>(rig: &Rig<S>) {
    rig.put(["failing", "throttled"].map(event)).await;
    let worker = rig.worker(&Gate::opened(), async |job, gate| match job.id() {
        "failing" => Err(format!("attempt {}", job.attempt()).into()),
        _ if gate.note(job.id()) <= 5 => Err(Retry::snooze(Duration::ZERO).into()),
        _ => Ok(()),
    });
    let _worker = Running::start(worker.max_attempts(3).backoff(|_| Duration::ZERO));
    rig.until_settled(NAME).await;
    let entry = rig.entry("failing").await;
    assert_eq!((entry.status, entry.last_error.as_deref()), (Status::Failed, Some("attempt 3")));
    assert_eq!(rig.list(Filter::new().status(Status::Failed)).await, ["failing"]);
}

pub(super) async fn a_fresh_event_does_not_wait_for_a_flood_of_retries<S: Storage>(rig: &Rig<S>) {
    rig.put((0..300).map(event)).await;
    rig.settle_all(&rig.take().await, failure(Some(Duration::ZERO))).await;
    rig.put([event("fresh")]).await;
    let gate = Gate::opened();
    rig.worker(&gate, pass).concurrency(2).run_until_idle().await.unwrap();
    let place = gate.seen().iter().position(|id| id == "fresh").unwrap();
    assert!(place < 20, "it ran after {place} retries");
}

pub(super) async fn events_wait_unharmed_while_a_service_is_down<S: Storage>(rig: &Rig<S>) {
    let (gate, is_up) = (Gate::opened(), watch::Sender::new(true));
    let start = || {
        let (service, ready) = (is_up.clone(), is_up.clone());
        let worker = rig.worker(&gate, move |job, gate| {
            // By then more events have been leased ahead.
            if gate.seen().len() == 9 {
                service.send_replace(false);
            }
            pass::<S>(job, gate)
        });
        Running::start(worker.concurrency(1).wait_for(move || {
            let mut is_up = ready.subscribe();
            async move { drop(is_up.wait_for(|is_up| *is_up).await) }
        }))
    };
    rig.put((0..30).map(event)).await;
    let worker = start();
    gate.until_seen(10).await;
    eventually("the rest are free again", async || rig.stats(NAME).await.pending == 20).await;
    worker.stop().await;
    assert_eq!(gate.seen().len(), 10);

    let _worker = start();
    is_up.send_replace(true);
    rig.until_settled(NAME).await;
    let entries = rig.entries(&Filter::new()).await;
    assert!(entries.iter().all(|entry| (entry.status, entry.attempts) == (Status::Done, 1)));
}

pub(super) async fn a_stuck_endpoint_starves_no_other<S: Storage>(rig: &Rig<S>) {
    rig.put((0..50).map(event)).await;
    let (stuck, quick) = (Gate::closed(), Gate::opened());
    let other = quick.worker(&rig.inbox, OTHER, pass::<S>);
    let _worker = Running::start(rig.worker(&stuck, pass).concurrency(4).merge(other));
    stuck.until_seen(4).await;
    for name in ["unserved", OTHER] {
        rig.put_at(name, [event(1)]).await;
    }
    rig.until_settled(OTHER).await;
    assert_eq!((stuck.seen().len(), quick.seen().len()), (4, 1));
    assert_eq!(rig.entry_at("unserved", "1").await.status, Status::Pending);
}

pub(super) async fn large_bodies_stay_within_the_memory_budget<S: Storage>(rig: &Rig<S>) {
    const SIZE: usize = 64 * 1024;
    rig.put((0..10).map(|id| Event::new("github", id.to_string(), vec![id; SIZE]))).await;
    let gate = Gate::closed();
    let _worker = Running::start(rig.worker(&gate, pass).memory_budget(3 * SIZE - 1));
    gate.until_seen(3).await;
    assert_eq!(rig.stats(NAME).await.running, 3);
    gate.open();
    rig.until_settled(NAME).await;
}

pub(super) async fn shutdown_finishes_running_jobs_and_hands_back_the_rest<S: Storage>(
    rig: &Rig<S>,
) {
    rig.put((0..400).map(event)).await;
    let (gate, started) = (Gate::closed(), Gate::opened());
    let all = started.clone();
    // Quick jobs come first, so that the worker leases ahead.
    let worker = rig.worker(&gate, move |job, gate| {
        all.note(job.id());
        let is_quick = all.note("") <= 200;
        async move { if is_quick { Ok(()) } else { pass::<S>(job, gate).await } }
    });
    let worker = Running::start(worker.concurrency(2).shutdown_timeout(LONG));
    gate.until_seen(2).await;
    let stopped = worker.stop();
    eventually("the rest are handed back", async || rig.stats(NAME).await.running == 2).await;
    gate.open();
    stopped.await;

    let rest = rig.take().await;
    let (all, started) = ((0..400).map(|id| id.to_string()), started.seen());
    assert_eq!(rest.len(), 198);
    assert_eq!(sorted(ids(&rest)), sorted(all.filter(|id| !started.contains(id))));
    assert!(rest.iter().all(|job| (job.attempt, job.crashes) == (1, 0)), "no attempt was used");
}

pub(super) async fn a_job_that_outlasts_the_drain_goes_back<S: Storage>(rig: &Rig<S>) {
    rig.put([1, 2].map(event)).await;
    let gate = Gate::closed();
    let worker = Running::start(rig.worker(&gate, pass).concurrency(1).shutdown_timeout(SHORT));
    gate.until_seen(1).await;
    worker.stop().await;
    let slow = gate.seen().remove(0);
    eventually("it is back", async || rig.status(&slow).await == Status::Pending).await;
    let job = rig.take().await.into_iter().find(|job| job.event.id() == slow).expect("it is due");
    assert_eq!((job.attempt, job.failures, job.crashes), (1, 0, 0));
}

pub(super) async fn a_call_that_outlives_its_handler_ends_in_an_error<S: Storage>(rig: &Rig<S>) {
    rig.put([event(1)]).await;
    let (gate, (keep, kept)) = (Gate::closed(), std::sync::mpsc::channel());
    let worker = rig.worker(&gate, move |job, gate| {
        let slow = async move { job.wait_for_backend(gate.pass("the call").map(Ok)).await };
        let mut call = slow.boxed();
        assert!((&mut call).now_or_never().is_none());
        keep.send(call).unwrap();
        async { Ok(()) }
    });
    assert_eq!(worker.backoff(|_| LONG).run_until_idle().await.unwrap().retried, 1);
    gate.open();
    assert!(kept.try_recv().unwrap().await.is_err());
}

pub(super) async fn a_batch_is_split_until_the_bad_event_fails_alone<S: Storage>(rig: &Rig<S>) {
    rig.put((0..40).map(event)).await;
    let (sizes, succeeded) = (Gate::opened(), Gate::opened());
    let gates = (sizes.clone(), succeeded.clone());
    let worker = rig.inbox.worker().handle_batch(NAME, 16, move |batch| {
        let ids: Vec<_> = batch.iter().map(|job| S::Backend::inner(job).id()).collect();
        gates.0.note(&format!("{:02}", ids.len()));
        let is_bad = ids.contains(&"7") || ids.contains(&"8");
        for id in ids.iter().filter(|_| !is_bad) {
            gates.1.note(id);
        }
        async move { if is_bad { Err("no".into()) } else { Ok(()) } }
    });
    let tally = worker.backoff(|_| LONG).run_until_idle().await.unwrap();
    assert_eq!((tally.done, tally.retried, succeeded.seen().len()), (38, 2, 38));
    assert_eq!(sizes.seen().into_iter().max().unwrap(), "16");
    let waiting = rig.entries(&Filter::new().status(Status::Pending)).await;
    let waiting: Vec<_> = waiting.iter().map(|entry| (&*entry.id, entry.attempts)).collect();
    assert_eq!(waiting, [("8", 1), ("7", 1)]);
}

pub(super) async fn a_worker_prunes_what_has_finished<S: Storage>(rig: &Rig<S>) {
    rig.put_one_of_each().await;
    let worker = rig.worker(&Gate::opened(), pass).keep_finished(Duration::from_millis(1));
    let _worker = Running::start(worker);
    eventually("only unfinished events are left", async || {
        let left = rig.entries(&Filter::new()).await;
        left.iter().map(|entry| &entry.id).eq(["running", "retrying", "failed"])
    })
    .await;
}
