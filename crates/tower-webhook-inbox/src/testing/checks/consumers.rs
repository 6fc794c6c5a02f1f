//! One event at several endpoints.

use tower_webhook::store::Enqueued::{Duplicate, Stored};

use super::prelude::*;

fn shared(id: &str) -> Event {
    Event::new("stripe", id.to_owned(), format!("the body of {id}")).with_consumer(OTHER)
}

pub(super) async fn each_has_its_own_retries_pause_and_status<S: Storage>(rig: &Rig<S>) {
    rig.inbox.pause(OTHER).await.unwrap();
    rig.put([shared("1").with_consumer("audit")]).await;
    assert_eq!(rig.send(shared("1")).await, Duplicate);
    assert_eq!(rig.finish_in_turn(OTHER).await, NONE);
    assert_eq!(rig.finish_in_turn(NAME).await, ["1"]);
    rig.settle(&rig.next_for("audit", LONG).await, failure(Some(LONG))).await;
    let (audit, other) = (rig.entry_at("audit", "1").await, rig.entry_at(OTHER, "1").await);
    assert_eq!((audit.attempts, audit.is_failing), (1, true));
    assert_eq!((other.attempts, other.is_failing, other.status), (0, false, Status::Pending));
    assert_ne!(audit.number, other.number);

    rig.inbox.resume(OTHER).await.unwrap();
    let job = rig.next_for(OTHER, LONG).await;
    assert_eq!((job.attempt, &job.event.body()[..]), (1, &b"the body of 1"[..]));
    rig.assert_counts_agree().await;
}

pub(super) async fn a_resend_queues_only_those_that_failed<S: Storage>(rig: &Rig<S>) {
    for (id, failing, succeeding) in [("1", OTHER, NAME), ("2", NAME, OTHER)] {
        rig.put([shared(id)]).await;
        rig.settle(&rig.next_for(failing, LONG).await, failure(None)).await;
        assert_eq!(rig.finish_in_turn(succeeding).await, [id]);
        assert_eq!(rig.send(shared(id)).await, Stored);
        assert_eq!(rig.finish_in_turn(succeeding).await, NONE);
        assert_eq!(rig.finish_in_turn(failing).await, [id]);
        assert_eq!(rig.send(shared(id)).await, Duplicate);
    }
}

pub(super) async fn one_that_is_added_later_gets_only_new_events<S: Storage>(rig: &Rig<S>) {
    rig.put_ended(event("done"), Disposition::Done).await;
    rig.put([event("pending")]).await;
    let answers = rig.offer(NAME, &["done", "pending", "new"].map(shared)).await;
    assert_eq!(answers, [Duplicate, Duplicate, Stored]);
    assert_eq!(rig.finish_in_turn(OTHER).await, ["new"]);
    assert_eq!(rig.finish_in_turn(NAME).await, ["pending", "new"]);
}

pub(super) async fn each_has_its_own_order_and_marks<S: Storage>(rig: &Rig<S>) {
    rig.put([ordered("a", 3), ordered("a", 2)].map(|event| event.with_consumer(OTHER))).await;
    rig.settle(&rig.next().await, failure(Some(LONG))).await;
    assert_eq!(rig.finish_in_turn(OTHER).await, ["a2", "a3"]);
    assert_eq!(rig.finish_in_turn(NAME).await, NONE);
    rig.put([ordered("a", 1).with_consumer(OTHER)]).await;
    assert_eq!(rig.next().await.marks, []);
    assert_eq!(rig.next_for(OTHER, LONG).await.marks, [(String::new(), time(3))]);
}

pub(super) async fn the_body_stays_until_the_last_is_pruned<S: Storage>(rig: &Rig<S>) {
    for (id, first, last) in [("1", NAME, OTHER), ("2", OTHER, NAME)] {
        rig.put([shared(id)]).await;
        rig.finish_in_turn(first).await;
        assert_eq!((rig.prune(first).await, rig.prune(last).await), (1, 0));
        let job = rig.next_for(last, LONG).await;
        assert_eq!(job.event.body(), shared(id).body());
        rig.settle(&job, Disposition::Done).await;
        assert_eq!(rig.apply(Action::Replay, Filter::new().id(id)).await, 1);
        assert_eq!(rig.finish_in_turn(last).await, [id]);
        assert_eq!(rig.prune(last).await, 1);
        assert_eq!(rig.send(shared(id)).await, Duplicate);
        assert_eq!(rig.list(Filter::new()).await, NONE);
    }
    rig.assert_counts_agree().await;
}

pub(super) async fn a_failed_consumer_is_resent_after_the_first_is_pruned<S: Storage>(
    rig: &Rig<S>,
) {
    rig.put([shared("1")]).await;
    rig.finish_in_turn(NAME).await;
    rig.settle(&rig.next_for(OTHER, LONG).await, failure(None)).await;
    assert_eq!(rig.prune(NAME).await, 1);
    assert_eq!(rig.send(shared("1")).await, Stored);
    assert_eq!(rig.finish_in_turn(OTHER).await, ["1"]);
    assert_eq!(rig.finish_in_turn(NAME).await, NONE);
}
