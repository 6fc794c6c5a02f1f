//! An event's history, its relatives, and why it waits.

use std::time::Duration;

use super::prelude::*;
use crate::backend::{Attempt, LONGEST_HISTORY};
use crate::operator::Happening::{Crashed, Discarded, Done, Failed, Replayed, Resent, Retried};
use crate::operator::Wait;

pub(super) async fn the_history_has_each_attempt_and_who_changed_what<S: Storage>(rig: &Rig<S>) {
    let (ada, start) = (rig.inbox.acting_as("ada"), rig.moment().await);
    let act = async |action, filter| assert_eq!(ada.apply(action, &filter, drop).await.unwrap(), 1);
    rig.put_ended(event(1), Disposition::HandedBack).await;
    assert_eq!(rig.history("1").await, []);
    rig.settle(&rig.next().await, failure(None)).await;
    rig.put_ended(event(1), failure(None)).await;
    act(Action::Retry, with_id("1")).await;
    rig.settle(&rig.next().await, Disposition::Done).await;
    act(Action::Replay, with_id("1")).await;
    rig.apply(Action::Discard, with_id("1").status(Status::Pending)).await;

    let history = rig.story_at(NAME, "1").await.history;
    let told: Vec<_> = history.iter().map(|e| (e.what, e.took, e.text.as_deref())).collect();
    let failed = (Failed, Some(TOOK), Some("no"));
    assert_eq!(
        told,
        [
            failed,
            (Resent, None, None),
            failed,
            (Retried, None, Some("ada")),
            (Done, Some(TOOK), None),
            (Replayed, None, Some("ada")),
            (Discarded, None, None),
        ]
    );
    let times = history.iter().map(|entry| entry.at);
    assert!([start].into_iter().chain(times).chain([rig.moment().await]).is_sorted());
    assert!(rig.inbox.story(1 << 40).await.unwrap().is_none());
}

pub(super) async fn a_first_success_and_a_crash_are_in_the_history<S: Storage>(rig: &Rig<S>) {
    rig.put_ended(event("done"), Disposition::Done).await;
    let history = rig.story_at(NAME, "done").await.history;
    assert_eq!(history.iter().map(|e| (e.what, e.took)).collect::<Vec<_>>(), [(Done, Some(TOOK))]);

    rig.put([event("crashed")]).await;
    rig.lose_next().await;
    rig.backend.start(&[rig.next_for(NAME, SHORT).await.lease]).await.unwrap();
    rig.recover(1).await;
    assert_eq!(rig.history("crashed").await.last(), Some(&Crashed));
}

pub(super) async fn the_oldest_of_a_long_history_goes_first<S: Storage>(rig: &Rig<S>) {
    rig.put([event(1)]).await;
    let errors: Vec<_> = (0..LONGEST_HISTORY + 3).map(|n| n.to_string()).collect();
    for error in errors.iter().cloned() {
        rig.settle(&rig.next().await, Disposition::Failed { delay: Some(Duration::ZERO), error })
            .await;
    }
    let history = rig.story_at(NAME, "1").await.history;
    let kept: Vec<_> = history.into_iter().filter_map(|entry| entry.text).collect();
    assert_eq!(kept, errors[3..]);
}

pub(super) async fn a_pending_event_says_why_it_waits<S: Storage>(rig: &Rig<S>) {
    let waits = async |id| rig.story_at(NAME, id).await.waits;
    let due = async |id| rig.entry(id).await.due_at.unwrap();
    rig.put_ended(event("snoozed"), Disposition::Snoozed(LONG)).await;
    rig.put_ended(event("failing"), Disposition::Snoozed(Duration::ZERO)).await;
    rig.settle(&rig.next().await, failure(Some(LONG))).await;
    rig.put([event("due")]).await;
    assert_eq!(waits("due").await, [Wait::NoWorker]);
    rig.backend.announce(&[(NAME, false)]).await.unwrap();
    assert_eq!(waits("due").await, []);
    assert_eq!(waits("snoozed").await, [Wait::Snoozed(due("snoozed").await)]);
    assert_eq!(waits("failing").await, [Wait::Backoff(due("failing").await)]);
    rig.backend.announce(&[(NAME, true)]).await.unwrap();
    assert_eq!(waits("due").await, [Wait::Limited]);
    rig.inbox.pause(NAME).await.unwrap();
    assert_eq!(waits("due").await, [Wait::Paused]);
}

pub(super) async fn an_ordered_event_names_the_one_it_waits_for<S: Storage>(rig: &Rig<S>) {
    let waits = async |id| rig.story_at(NAME, id).await.waits;
    let behind = async |id| [Wait::Behind(Box::new(rig.entry(id).await))];
    rig.backend.announce(&[(NAME, false)]).await.unwrap();
    rig.put([ordered("a", 3), ordered("a", 2), ordered("a", 4)]).await;
    assert_eq!(waits("a2").await, []);
    assert_eq!(waits("a4").await, behind("a2").await);
    rig.next().await;
    rig.put([ordered("a", 1)]).await;
    assert_eq!(waits("a1").await, behind("a2").await);
}

pub(super) async fn consumers_and_follow_ups_are_linked<S: Storage>(rig: &Rig<S>) {
    rig.put([event("job").with_consumer("audit"), event("unrelated")]).await;
    let job = rig.next().await;
    let attempt = rig.attempt(&job);
    for id in 0..103 {
        attempt.follow_up(job.lease, new_event(OTHER, &event(id))).await.unwrap();
    }
    assert!(rig.succeed(&job, attempt).await);

    let (story, audit) = (rig.story_at(NAME, "job").await, rig.story_at("audit", "job").await);
    assert_eq!((&story.consumers, &audit.consumers), (&vec![audit.entry], &vec![story.entry]));
    let follow_ups = story.follow_ups.iter().map(|entry| entry.id.parse());
    assert!(follow_ups.eq((0..100).map(Ok)), "{:?}", story.follow_ups);
    assert_eq!((story.follows, audit.follow_ups), (None, vec![]));
    assert_eq!(rig.story_at(OTHER, "102").await.follows, Some(rig.entry("job").await));
    assert_eq!(rig.story_at(NAME, "unrelated").await.consumers, []);
}
