//! Leases that run out, and workers that come back too late.

use std::time::Duration;

use super::prelude::*;
use crate::backend::CRASH_ERROR;

pub(super) async fn only_leases_that_ran_out_are_taken_back<S: Storage>(rig: &Rig<S>) {
    rig.put(["live", "renewed", "dead"].map(event)).await;
    rig.put_at(OTHER, [event("unasked")]).await;
    rig.next().await;
    let renewed = rig.next_for(NAME, SHORT).await.lease;
    assert_eq!(rig.backend.renew(&[renewed], LONG).await.unwrap(), [renewed]);
    rig.next_for(NAME, SHORT).await;
    rig.next_for(OTHER, SHORT).await;
    outlast_short().await;

    rig.recover(1).await;
    let again = rig.take().await;
    assert_eq!(ids(&again), ["dead"]);
    assert_eq!((again[0].attempt, again[0].failures, again[0].crashes), (2, 0, 1));
    assert_eq!(rig.entry_at(OTHER, "unasked").await.status, Status::Running);
}

pub(super) async fn a_former_holder_changes_nothing<S: Storage>(rig: &Rig<S>) {
    rig.put([event(1)]).await;
    let former = rig.lose_next().await;
    let mut holder = rig.next().await;
    assert_eq!(rig.backend.start(&[former.lease]).await.unwrap(), []);
    let started = rig.backend.start(&[holder.lease]).await.unwrap();
    assert_eq!(
        rig.backend.start(&[holder.lease]).await.unwrap(),
        started,
        "a start can be repeated"
    );
    holder.lease = started[0];
    let both = [former.lease, holder.lease];
    assert_eq!(rig.backend.renew(&both, LONG).await.unwrap(), [holder.lease]);
    let before = rig.entry("1").await;
    for outcome in [
        Disposition::Done,
        Disposition::Committed,
        failure(None),
        failure(Some(Duration::ZERO)),
        Disposition::Snoozed(Duration::ZERO),
        Disposition::HandedBack,
    ] {
        assert!(!rig.settle(&former, outcome.clone()).await, "{outcome:?} finishes nothing");
        assert_eq!(rig.entry("1").await, before, "{outcome:?} changes nothing");
    }

    assert!(rig.settle(&holder, Disposition::Done).await);
    assert_eq!(rig.backend.renew(&both, LONG).await.unwrap(), []);
    assert_eq!(rig.backend.start(&both).await.unwrap(), []);
    rig.settle(&former, failure(Some(Duration::ZERO))).await;
    assert_eq!(ids(&rig.take().await), NONE);
}

pub(super) async fn a_late_success_counts_until_the_job_is_leased_again<S: Storage>(rig: &Rig<S>) {
    rig.put(["taken back", "ran out"].map(event)).await;
    let taken_back = rig.lose_next().await;
    assert!(rig.settle(&taken_back, Disposition::Done).await, "a job that was taken back is done");
    let ran_out = rig.next_for(NAME, SHORT).await;
    outlast_short().await;
    assert!(rig.settle(&ran_out, Disposition::Done).await, "a job whose lease ran out is done");
    assert_eq!(rig.backend.recover(&[NAME], MOST_CRASHES).await.unwrap(), NONE);
    assert_eq!(ids(&rig.take().await), NONE);
}

pub(super) async fn only_a_job_that_started_is_blamed<S: Storage>(rig: &Rig<S>) {
    rig.put([event(1)]).await;
    for crashes in [0, 1, 1] {
        assert_eq!(rig.lose_next().await.crashes, crashes, "the job never started");
        assert_eq!(rig.entry("1").await.last_error, None);
    }
    for crashes in 1..MOST_CRASHES {
        let job = rig.next_for(NAME, SHORT).await;
        assert_eq!((job.crashes, job.failures), (crashes, 0));
        assert_eq!(rig.backend.start(&[job.lease]).await.unwrap().len(), 1);
        rig.recover(1).await;
        assert_eq!(rig.entry("1").await.last_error.as_deref(), Some(CRASH_ERROR));
        if crashes == 1 {
            assert_eq!(rig.lose_next().await.crashes, 2, "a start counts for one lease only");
        }
    }
    assert_eq!(rig.status("1").await, Status::Failed);
    assert_eq!(rig.apply(Action::Retry, with_id("1")).await, 1);
    assert_eq!(rig.next().await.crashes, 0, "a retry starts the crashes anew");
}

pub(super) async fn an_attempt_that_ends_clears_the_suspicion<S: Storage>(rig: &Rig<S>) {
    for (id, outcome, crashes) in [
        ("failed", failure(Some(Duration::ZERO)), 0),
        ("snoozed", Disposition::Snoozed(Duration::ZERO), 0),
        ("back", Disposition::HandedBack, 1),
    ] {
        rig.put([event(id)]).await;
        rig.lose_next().await;
        rig.settle(&rig.next().await, outcome).await;
        assert_eq!(rig.next().await.crashes, crashes, "{id}");
    }
}

pub(super) async fn a_repeat_offender_runs_alone<S: Storage>(rig: &Rig<S>) {
    rig.put([event("suspect")]).await;
    rig.lose_next().await;
    rig.backend.start(&[rig.next_for(NAME, SHORT).await.lease]).await.unwrap();
    rig.put((0..8).map(event)).await;
    outlast_short().await;

    let gate = Gate::opened();
    let worker = rig.worker(&gate, async |job, gate| {
        gate.note(job.id());
        tokio::time::sleep(SHORT / 4).await;
        gate.note(job.id());
        Ok(())
    });
    assert_eq!(worker.run_until_idle().await.unwrap().done, 9);
    let seen = gate.seen();
    let start = seen.iter().position(|id| id == "suspect").unwrap();
    assert_eq!(seen[start + 1], "suspect", "nothing starts or ends beside it: {seen:?}");
    assert_eq!(start % 2, 0, "nothing is running when it starts: {seen:?}");
}

pub(super) async fn a_live_worker_keeps_its_lease<S: Storage>(rig: &Rig<S>) {
    rig.put([event(1)]).await;
    let job = rig.next_for(NAME, SHORT).await;
    // A lease that has run out still holds its job until it is taken back.
    outlast_short().await;
    assert_eq!(rig.backend.renew(&[job.lease], LONG).await.unwrap(), [job.lease]);
    let gate = Gate::opened();
    let elsewhere = gate.worker(&rig.storage.open().await, NAME, pass::<S>);
    assert_eq!(elsewhere.run_until_idle().await.unwrap().done, 0);

    assert_eq!(rig.backend.renew(&[job.lease], SHORT).await.unwrap(), [job.lease]);
    let _worker = Running::start(rig.worker(&gate, pass).lease(6 * SHORT));
    rig.until_settled(NAME).await;
    assert!(gate.seen().contains(&"1".into()), "a dead worker's job is run by another");
}
