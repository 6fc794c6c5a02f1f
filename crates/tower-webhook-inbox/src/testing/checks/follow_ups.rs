//! Work that exists if, and only if, its job becomes done.

use std::time::Duration;

use tower_webhook::store::{Enqueued, Token};

use super::prelude::*;
use crate::backend::{Attempt, Leased};

impl<S: Storage> Rig<S> {
    /// Starts an attempt that asks for a follow-up with this id.
    pub(super) async fn follow(&self, job: &Leased, id: &str) -> <S::Backend as Backend>::Attempt {
        let attempt = self.attempt(job);
        attempt.follow_up(job.lease, new_event(OTHER, &event(id))).await.unwrap();
        attempt
    }
}

pub(super) async fn one_is_stored_when_its_job_becomes_done<S: Storage>(rig: &Rig<S>) {
    rig.put([event("job")]).await;
    let job = rig.next().await;
    let attempt = rig.follow(&job, "first").await;
    let second = Event::new("app", "second", "a body").with_event_type("receipt");
    for _ in 0..2 {
        let second = new_event(OTHER, &second.clone().with_consumer("audit"));
        attempt.follow_up(job.lease, second).await.unwrap();
    }
    assert_eq!(rig.finish_in_turn(OTHER).await, NONE);
    assert!(rig.succeed(&job, attempt).await);
    assert_eq!(rig.finish_in_turn(OTHER).await, ["first", "second"]);
    let stored = rig.next_for("audit", LONG).await.event;
    assert_eq!((stored.body(), stored.event_type()), (second.body(), Some("receipt")));
    assert_eq!(rig.offer(OTHER, &[event("first")]).await, [Enqueued::Duplicate]);
    rig.assert_counts_agree().await;
}

pub(super) async fn none_is_left_of_an_attempt_that_did_not_succeed<S: Storage>(rig: &Rig<S>) {
    rig.put([event("job")]).await;
    for outcome in [
        failure(Some(Duration::ZERO)),
        Disposition::Snoozed(Duration::ZERO),
        Disposition::HandedBack,
    ] {
        let job = rig.next().await;
        rig.follow(&job, "rolled back").await.roll_back().await;
        rig.settle(&job, outcome).await;
    }
    let job = rig.next_for(NAME, SHORT).await;
    drop(rig.follow(&job, "crashed").await);
    rig.recover(1).await;

    let mut job = rig.next().await;
    rig.follow(&job, "part of a failed batch").await.roll_back().await;
    job.lease = rig.backend.start(&[job.lease]).await.unwrap()[0];
    assert!(rig.succeed(&job, rig.follow(&job, "kept").await).await);
    assert_eq!(rig.finish_in_turn(OTHER).await, ["kept"]);
    assert_eq!(rig.offer(OTHER, &[event("rolled back")]).await, [Enqueued::Stored]);
}

pub(super) async fn a_late_success_has_its_follow_up_or_does_not_count<S: Storage>(rig: &Rig<S>) {
    rig.put([event("job")]).await;
    let job = rig.next_for(NAME, SHORT).await;
    let attempt = rig.follow(&job, "late").await;
    rig.recover(1).await;
    let is_done = rig.succeed(&job, attempt).await;
    assert_eq!(rig.status("job").await == Status::Done, is_done);
    assert_eq!(rig.finish_in_turn(OTHER).await.len(), usize::from(is_done));
}

pub(super) async fn a_former_holder_can_add_none<S: Storage>(rig: &Rig<S>) {
    rig.put([event("job")]).await;
    let former = rig.next_for(NAME, SHORT).await;
    let stale = rig.follow(&former, "before").await;
    rig.recover(1).await;
    let holder = rig.next().await;
    let attempt = rig.follow(&holder, "kept").await;
    let refused = async |job: &Leased| {
        rig.attempt(job).follow_up(job.lease, new_event(OTHER, &event("after"))).await.is_err()
    };
    assert!(refused(&former).await, "a job that is no longer held takes no follow-up");
    assert!(!rig.succeed(&former, stale).await);
    assert!(rig.succeed(&holder, attempt).await);
    assert!(refused(&holder).await, "a done job takes no follow-up");
    assert_eq!(rig.finish_in_turn(OTHER).await, ["kept"]);
}

pub(super) async fn a_known_key_drops_one_but_a_claim_does_not<S: Storage>(rig: &Rig<S>) {
    let (store, key) = (rig.storage.store().await, |id| event(id).key(OTHER));
    store.claim(&key("claimed"), Token::generate(), LONG, LONG).await.unwrap();
    store.complete(&key("handled"), LONG).await.unwrap();
    rig.put_at(OTHER, [event("queued")]).await;
    let wanted = ["claimed", "handled", "queued", "twice", "twice"];
    rig.put((0..wanted.len()).map(event)).await;
    let (jobs, mut settlements) = (rig.take().await, Vec::new());
    for (job, id) in jobs.iter().zip(wanted) {
        let is_committed = rig.follow(job, id).await.commit().await.unwrap();
        let outcome = if is_committed { Disposition::Committed } else { Disposition::Done };
        settlements.push(settlement(job, outcome));
    }
    let answers = rig.backend.settle(&settlements.iter().collect::<Vec<_>>()).await.unwrap();
    assert_eq!(answers, [true; 5]);
    assert_eq!(sorted(rig.finish_in_turn(OTHER).await), ["claimed", "queued", "twice"]);
}

pub(super) async fn each_tenant_gets_one_and_a_replay_adds_none<S: Storage>(rig: &Rig<S>) {
    rig.put(["one", "two", "failing"].map(|tenant| event("same").with_tenant(tenant))).await;
    let emails = Gate::opened();
    let run = async || {
        let billing = rig.worker(&Gate::opened(), async |job, _| {
            job.enqueue(OTHER, &Event::new("app", job.id().to_owned(), "")).await?;
            if job.tenant() == Some("failing") { Err("no".into()) } else { Ok(()) }
        });
        let email = emails.worker(&rig.inbox, OTHER, async |job: AnyJob<S>, gate| {
            gate.note(&format!("{:?} {:?}", job.tenant(), job.group()));
            Ok(())
        });
        billing.max_attempts(1).merge(email).run_until_idle().await.unwrap().done
    };
    assert_eq!(run().await, 4);
    assert_eq!(rig.apply(Action::Replay, Filter::new().name(NAME)).await, 2);
    assert_eq!(run().await, 2);
    let expected = [r#"Some("one") Some("one")"#, r#"Some("two") Some("two")"#];
    assert_eq!(sorted(emails.seen()), expected);
}

pub(super) async fn a_split_batch_keeps_those_of_the_runs_that_succeeded<S: Storage>(rig: &Rig<S>) {
    rig.put((0..8).map(event)).await;
    let worker = rig.inbox.worker().handle_batch(NAME, 8, async |batch| {
        let jobs = &*batch;
        let is_bad = jobs.iter().any(|job| S::Backend::inner(job).id() == "5");
        for job in jobs {
            let job = S::Backend::inner(job);
            let id =
                if is_bad { format!("{} among {}", job.id(), jobs.len()) } else { job.id().into() };
            job.enqueue(OTHER, &event(id)).await?;
        }
        if is_bad { Err("no".into()) } else { Ok(()) }
    });
    assert_eq!(worker.max_attempts(1).run_until_idle().await.unwrap().done, 7);
    assert_eq!(sorted(rig.finish_in_turn(OTHER).await), ["0", "1", "2", "3", "4", "6", "7"]);
}

pub(super) async fn an_ordered_one_joins_its_lane<S: Storage>(rig: &Rig<S>) {
    rig.put([ordered("a", 1), ordered("a", 3)]).await;
    let job = rig.next().await;
    let attempt = rig.attempt(&job);
    for seconds in [4, 2] {
        attempt.follow_up(job.lease, new_event(NAME, &ordered("a", seconds))).await.unwrap();
    }
    assert!(rig.succeed(&job, attempt).await);
    for id in ["a2", "a3", "a4"] {
        let head = rig.take().await;
        assert_eq!(ids(&head), [id]);
        rig.settle_all(&head, Disposition::Done).await;
    }
}
