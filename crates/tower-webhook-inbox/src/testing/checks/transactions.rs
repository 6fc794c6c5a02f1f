//! Writes that happen exactly once.
//!
//! A back end may commit at once or when the handler returns, so these checks ask only that the
//! ledger holds an event if, and only if, it is done.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use tower_webhook::internal::lock;

use super::prelude::*;
use crate::Retry;
use crate::backend::JobParts;

async fn credit<S: Storage>(job: AnyJob<S>, _: Gate) -> Result<(), BoxError> {
    S::credit(&job.0).await
}

impl<S: Storage> Rig<S> {
    /// Gives the ids of the done events.
    async fn assert_ledger_agrees(&self) -> Vec<String> {
        let done = sorted(self.list(Filter::new().name(NAME).status(Status::Done)).await);
        assert_eq!(sorted(self.storage.ledger().await), done, "the ledger holds what is done");
        done
    }
}

pub(super) async fn writes_commit_with_done_and_never_without<S: Storage>(rig: &Rig<S>) {
    rig.put(["ok", "early", "error", "panic", "snooze"].map(event)).await;
    let worker = rig.worker(&Gate::opened(), async |job, _| {
        if job.id() != "early" {
            S::credit(&job.0).await?;
        }
        match job.id() {
            "ok" => Ok(()),
            "panic" => panic!("this handler is meant to panic"),
            "snooze" => Err(Retry::snooze(LONG).into()),
            _ => Err("no".into()),
        }
    });
    let tally = worker.backoff(|_| LONG).run_until_idle().await.unwrap();
    let done = rig.assert_ledger_agrees().await;
    assert!(done.contains(&"ok".into()) && !done.contains(&"early".into()), "{done:?}");
    assert_eq!(tally.done, done.len() as u64, "a job that committed counts as done");
    assert_eq!(rig.entry("error").await.last_error.as_deref(), Some("no"), "its error is kept");

    rig.worker(&Gate::opened(), credit).run_retries_now().await.unwrap();
    assert_eq!(rig.assert_ledger_agrees().await.len(), 5);
    rig.assert_counts_agree().await;
}

pub(super) async fn a_handler_that_is_stopped_leaves_no_half<S: Storage>(rig: &Rig<S>) {
    async fn hang<S: Storage>(job: AnyJob<S>, gate: Gate) -> Result<(), BoxError> {
        job.enqueue(OTHER, &event(job.id())).await?;
        S::credit(&job.0).await?;
        gate.note(job.id());
        pending().await
    }
    let gate = Gate::opened();
    rig.put([event("drained")]).await;
    let worker = Running::start(rig.worker(&gate, hang).shutdown_timeout(SHORT));
    gate.until_seen(1).await;
    worker.stop().await;
    eventually("it is settled", async || rig.stats(NAME).await.running == 0).await;
    rig.assert_ledger_agrees().await;
    rig.worker(&gate, credit).run_until_idle().await.unwrap();

    // Dropping a worker is as near as one process comes to a crash.
    rig.put([event("crashed")]).await;
    let worker = Running::start(rig.worker(&gate, hang).lease(10 * SHORT));
    gate.until_seen(2).await;
    drop(worker);
    let worker = rig.worker(&gate, async |job, _| {
        job.enqueue(OTHER, &event(job.id())).await?;
        S::credit(&job.0).await
    });
    let _worker = Running::start(worker.lease(30 * SHORT).backoff(|_| Duration::ZERO));
    rig.until_settled(NAME).await;
    assert_eq!(rig.assert_ledger_agrees().await, ["crashed", "drained"]);
    let followed = with_id("crashed").name(OTHER);
    eventually("its follow-up is stored", async || rig.entries(&followed).await.len() == 1).await;
}

pub(super) async fn an_attempt_that_was_taken_over_commits_nothing<S: Storage>(rig: &Rig<S>) {
    rig.put([event(1)]).await;
    let (gate, lease) = (Gate::closed(), Arc::new(Mutex::new(None)));
    let shown = lease.clone();
    let worker = rig.worker(&gate, move |job, gate| {
        *lock(&shown) = Some(job.lease());
        async move {
            gate.pass(job.id()).await;
            S::credit(&job.0).await
        }
    });
    // It renews too seldom to notice.
    let worker = Running::start(worker.lease(LONG));
    gate.until_seen(1).await;
    let lease = lock(&lease).unwrap();
    rig.inbox.pause(NAME).await.unwrap();
    let stopped = worker.stop();
    rig.backend.renew(&[lease], Duration::from_millis(1)).await.unwrap();
    // The worker looks for lost leases as it starts, so it may be the one to take this one back.
    eventually("the lease is taken back", async || {
        rig.backend.recover(&[NAME], MOST_CRASHES).await.unwrap();
        rig.status("1").await == Status::Pending
    })
    .await;
    rig.inbox.resume(NAME).await.unwrap();
    let successor = rig.next().await;

    gate.open();
    stopped.await;
    assert_eq!(rig.storage.ledger().await, NONE);
    assert_eq!(rig.backend.renew(&[successor.lease], LONG).await.unwrap(), [successor.lease]);
    assert_eq!(rig.entry("1").await.last_error, None);
}

pub(super) async fn a_job_that_outlives_its_handler_can_write_nothing<S: Storage>(rig: &Rig<S>) {
    rig.put([event(1)]).await;
    let leaked = Arc::new(Mutex::new(None));
    let kept = leaked.clone();
    let worker = rig.worker(&Gate::opened(), move |job, _| {
        *lock(&kept) = Some(job);
        async { Ok(()) }
    });
    assert_eq!(worker.backoff(|_| LONG).run_until_idle().await.unwrap().retried, 1);
    let job = lock(&leaked).take().unwrap();
    assert!(S::credit(&job.0).await.is_err());
    assert!(job.enqueue(OTHER, &event(1)).await.is_err());
    drop(job);
    assert_eq!(rig.assert_ledger_agrees().await, NONE);
}

pub(super) async fn a_commit_that_was_lost_is_not_recorded_as_done<S: Storage>(rig: &Rig<S>) {
    rig.put([event(1)]).await;
    let job = rig.next_for(NAME, SHORT).await;
    assert!(!rig.settle(&job, Disposition::Committed).await);
    rig.recover(1).await;
    assert_eq!(rig.finish_in_turn(NAME).await, ["1"]);
}

pub(super) async fn racing_workers_and_split_batches_write_once<S: Storage>(rig: &Rig<S>) {
    rig.put((0..200).map(event)).await;
    let [first, second, third] = rig.replicas().await;
    let in_batches = |inbox: &Inbox<S::Backend>| {
        inbox.worker().concurrency(2).handle_batch(NAME, 16, async |batch| {
            let has = |end| batch.iter().any(|job| S::Backend::inner(job).id().ends_with(end));
            let (fails_before, fails_after) = (has("13"), has("77"));
            if fails_before {
                return Err(Retry::never("before the writes").into());
            }
            S::credit_all(&batch).await?;
            if fails_after { Err(Retry::never("after the writes").into()) } else { Ok(()) }
        })
    };
    let singly = Gate::opened().worker(&third, NAME, credit::<S>).concurrency(2);
    let workers = [in_batches(&first), in_batches(&second), singly].map(Running::start);
    rig.until_settled(NAME).await;
    join_all(workers.map(Running::stop)).await;
    assert!(rig.assert_ledger_agrees().await.len() >= 196, "only bad events fail");
    rig.assert_counts_agree().await;
}

pub(super) async fn an_erased_job_commits_nothing<S: Storage>(rig: &Rig<S>) {
    rig.put([event(1)]).await;
    let gate = Gate::closed();
    let worker = Running::start(rig.worker(&gate, async |job, gate| {
        job.enqueue(OTHER, &event(1)).await?;
        gate.pass(job.id()).await;
        S::credit(&job.0).await
    }));
    gate.until_seen(1).await;
    assert_eq!(rig.apply(Action::Erase, with_id("1")).await, 1);
    gate.open();
    worker.stop().await;
    assert_eq!(rig.storage.ledger().await, NONE);
    assert_eq!(rig.list(Filter::new()).await, NONE);
    rig.assert_counts_agree().await;
}

pub(super) async fn operators_do_not_wait_for_a_handlers_transaction<S: Storage>(rig: &Rig<S>) {
    rig.put([event("held")]).await;
    let gate = Gate::closed();
    let worker = Running::start(rig.worker(&gate, async |job, gate| {
        job.enqueue(OTHER, &event(job.id())).await?;
        S::credit(&job.0).await?;
        gate.pass(job.id()).await;
        Ok(())
    }));
    gate.until_seen(1).await;
    rig.put_at("audit", [event(1)]).await;
    rig.inbox.pause(NAME).await.unwrap();
    rig.assert_counts_agree().await;

    // If it has committed, its follow-up must survive the erasure.
    let has_committed = rig.storage.ledger().await == ["held"];
    assert_eq!(rig.apply(Action::Erase, with_id("held")).await, 1);
    gate.open();
    worker.stop().await;
    assert_eq!(rig.storage.ledger().await.len(), usize::from(has_committed));
    assert_eq!(rig.finish_in_turn(OTHER).await.len(), usize::from(has_committed));
}
