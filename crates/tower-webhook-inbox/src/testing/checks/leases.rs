//! Leasing, and what each outcome does to a job.

use std::time::Duration;

use futures_util::future::join_all;

use super::prelude::*;

pub(super) async fn jobs_go_in_order_and_as_many_as_asked_for<S: Storage>(rig: &Rig<S>) {
    rig.put((1..=9).map(|id| Event::new("app", id.to_string(), vec![0; 1000]))).await;
    rig.put_at(OTHER, [event("other")]).await;
    let asked = LeaseRequest { jobs: 2, ..request(NAME) };
    let jobs = rig.backend.lease(&asked).await.unwrap().jobs;
    assert_eq!(ids(&jobs), ["1", "2"]);
    for job in &jobs {
        assert_eq!(job.lease.token, asked.nonce ^ job.lease.number);
        assert_eq!((job.attempt, job.failures, job.crashes), (1, 0, 0));
        assert_eq!((job.starts_in, job.marks.len()), (Duration::ZERO, 0));
        let entry = rig.entry(job.event.id()).await;
        assert_eq!(
            (entry.number, entry.status, entry.attempts),
            (job.lease.number, Status::Running, 1)
        );
    }
    for (bytes, expected) in [(1, &["3"][..]), (2000, &["4", "5"]), (1001, &["6", "7"])] {
        let asked = LeaseRequest { bytes, ..request(NAME) };
        assert_eq!(ids(&rig.backend.lease(&asked).await.unwrap().jobs), expected, "{bytes} bytes");
    }
    assert_eq!(ids(&rig.take().await), ["8", "9"]);
}

pub(super) async fn racing_workers_never_share_a_job<S: Storage>(rig: &Rig<S>) {
    rig.put((0..200).map(event)).await;
    let replicas = rig.replicas().await;
    let race = async |racer: usize| {
        let (backend, mut taken) = (&replicas[racer % 3].0.backend, Vec::new());
        for _ in 0..8 {
            let asked = LeaseRequest { jobs: 5, ..request(NAME) };
            taken.extend(backend.lease(&asked).await.unwrap().jobs);
        }
        taken
    };
    let mut jobs: Vec<_> = join_all((0..6).map(race)).await.into_iter().flatten().collect();
    jobs.extend(rig.take().await);
    assert_eq!(sorted(ids(&jobs)), sorted((0..200).map(|id| id.to_string())));
}

pub(super) async fn only_unpaused_endpoints_with_due_jobs_are_due<S: Storage>(rig: &Rig<S>) {
    let due = async || sorted(rig.backend.due(&[NAME, OTHER, "unknown"]).await.unwrap());
    rig.put_at("unasked", [event(1)]).await;
    rig.put_ended(event("later"), failure(Some(LONG))).await;
    rig.put_ended(event("failed"), failure(None)).await;
    rig.put_ended(event("done"), Disposition::Done).await;
    assert_eq!(due().await, NONE);

    let elsewhere = rig.storage.open().await;
    for _ in 0..2 {
        elsewhere.pause(NAME).await.unwrap();
    }
    rig.put([event("new")]).await;
    rig.put_at(OTHER, [event("new")]).await;
    assert_eq!(rig.inbox.paused().await.unwrap(), [NAME]);
    eventually("only the other is due", async || due().await == [OTHER]).await;
    assert_eq!(ids(&rig.take().await), NONE);

    for _ in 0..2 {
        elsewhere.resume(NAME).await.unwrap();
    }
    assert_eq!(rig.inbox.paused().await.unwrap(), NONE);
    eventually("both are due", async || due().await == [NAME, OTHER]).await;
    rig.settle(&rig.next().await, failure(Some(SHORT))).await;
    eventually("a retry is due", async || due().await == [NAME, OTHER]).await;
}

pub(super) async fn each_outcome_is_recorded<S: Storage>(rig: &Rig<S>) {
    let outcomes = [
        ("later", failure(Some(LONG))),
        ("done", Disposition::Done),
        ("failed", failure(None)),
        ("snoozed", Disposition::Snoozed(LONG)),
        ("back", Disposition::HandedBack),
    ];
    rig.put(outcomes.iter().map(|(id, _)| event(id))).await;
    let (jobs, before) = (rig.take().await, rig.moment().await);
    let all: Vec<_> = jobs.iter().zip(outcomes).map(|(job, (_, to))| settlement(job, to)).collect();
    // The second time stands for a worker whose first answer was lost.
    let all: Vec<_> = all.iter().collect();
    assert_eq!(rig.backend.settle(&all).await.unwrap(), [false, true, false, false, false]);
    let after = rig.moment().await;
    rig.backend.settle(&all).await.unwrap();

    for (id, status, attempts, error, is_put_off) in [
        ("later", Status::Pending, 1, Some("no"), true),
        ("failed", Status::Failed, 1, Some("no"), false),
        ("snoozed", Status::Pending, 0, None, true),
        ("back", Status::Pending, 0, None, false),
    ] {
        let entry = rig.entry(id).await;
        assert_eq!(
            (entry.status, entry.attempts, entry.last_error.as_deref(), entry.is_failing),
            (status, attempts, error, error.is_some()),
            "{id}"
        );
        let is_due_later = |due| (before + LONG..after + LONG).contains(&due);
        assert_eq!(entry.due_at.is_some_and(is_due_later), is_put_off, "{id} is due later");
        let has_ended = entry.processed_at.is_some_and(|at| (before..after).contains(&at));
        assert_eq!(has_ended, status == Status::Failed, "{id} has ended");
    }
    assert_eq!(ids(&rig.take().await), ["back"]);
}

pub(super) async fn only_failures_use_up_attempts<S: Storage>(rig: &Rig<S>) {
    rig.put([event(1)]).await;
    for (attempt, failures, outcome) in [
        (1, 0, failure(Some(Duration::ZERO))),
        (2, 1, Disposition::Snoozed(Duration::ZERO)),
        (2, 1, Disposition::HandedBack),
        (2, 1, failure(Some(Duration::ZERO))),
        (3, 2, Disposition::Done),
    ] {
        let job = rig.next().await;
        assert_eq!((job.attempt, job.failures), (attempt, failures), "before {outcome:?}");
        rig.settle(&job, outcome).await;
    }
}

pub(super) async fn jobs_that_are_handed_back_keep_their_place<S: Storage>(rig: &Rig<S>) {
    for id in 1..=6 {
        rig.put([event(id)]).await;
    }
    let taken = [rig.next().await, rig.next().await];
    tick().await;
    for job in taken.iter().rev() {
        rig.settle(job, Disposition::HandedBack).await;
    }
    assert_eq!(rig.finish_in_turn(NAME).await, ["1", "2", "3", "4", "5", "6"]);
}

pub(super) async fn retries_go_by_when_they_became_due<S: Storage>(rig: &Rig<S>) {
    rig.put((1..=3).map(event)).await;
    for job in rig.take().await.iter().rev() {
        rig.settle(job, failure(Some(Duration::ZERO))).await;
        tick().await;
    }
    assert_eq!(rig.finish_in_turn(NAME).await, ["3", "2", "1"]);
}

pub(super) async fn retries_and_fresh_jobs_take_turns<S: Storage>(rig: &Rig<S>) {
    let fresh = |round| (0..20).map(move |n| event(format!("fresh{round}-{n}")));
    let assert_turns = |order: Vec<String>| {
        let retries = order[..10].iter().filter(|id| id.starts_with("retry")).count();
        assert!((3..=7).contains(&retries), "neither kind waits for the other: {order:?}");
    };
    // Either kind may have been due for longer.
    for retries_are_older in [true, false] {
        rig.put((0..20).map(|n| event(format!("retry{retries_are_older}-{n}")))).await;
        let failing = rig.take().await;
        if !retries_are_older {
            rig.put(fresh(0)).await;
        }
        rig.settle_all(&failing, failure(Some(Duration::ZERO))).await;
        if retries_are_older {
            rig.put(fresh(1)).await;
        }
        assert_turns(rig.finish_in_turn(NAME).await);
    }
}

pub(super) async fn a_hasty_lease_overlooks_no_job_for_long<S: Storage>(rig: &Rig<S>) {
    let hasty = || LeaseRequest { is_thorough: false, ..request(NAME) };
    rig.put([event("old")]).await;
    let old = rig.next().await;
    rig.put([event("new")]).await;
    eventually("a new job is leased", async || ids(&rig.lease_all(hasty()).await) == ["new"]).await;
    let elsewhere = rig.storage.open().await;
    elsewhere.0.backend.settle(&[&settlement(&old, Disposition::HandedBack)]).await.unwrap();
    eventually("an old job is leased", async || ids(&rig.lease_all(hasty()).await) == ["old"])
        .await;
}

pub(super) async fn endpoints_that_no_worker_serves_are_named<S: Storage>(rig: &Rig<S>) {
    rig.put_ended(event("later"), failure(Some(LONG))).await;
    for name in ["served", "limited", "paused", "forgotten"] {
        rig.put_at(name, [event(1)]).await;
    }
    rig.inbox.pause("paused").await.unwrap();
    let unserved = rig.backend.announce(&[("served", false), ("limited", true)]).await.unwrap();
    assert_eq!(unserved, ["forgotten"]);
    assert_eq!(rig.storage.open().await.0.backend.announce(&[]).await.unwrap(), ["forgotten"]);
}
