//! Counts by status, by period and by how requests ended.

use std::time::{Duration, UNIX_EPOCH};

use tower_webhook::store::Queue;

use super::prelude::*;
use crate::operator::Deliveries;

pub(super) async fn each_status_and_the_oldest_wait_are_counted<S: Storage>(rig: &Rig<S>) {
    assert_eq!(rig.inbox.stats().await.unwrap(), []);
    rig.put_at(OTHER, [event(1)]).await;
    rig.finish_in_turn(OTHER).await;
    rig.inbox.pause("audit").await.unwrap();
    rig.put_one_of_each().await;
    let oldest = rig.entry("retrying").await.received_at;
    let waited = async || rig.moment().await.duration_since(oldest).unwrap();

    let (at_least, all, at_most) =
        (waited().await, rig.inbox.stats().await.unwrap(), waited().await);
    assert_eq!(rig.inbox.names().await.unwrap(), ["audit", NAME, OTHER]);
    let paused: Vec<_> = all.iter().map(|stats| (&*stats.name, stats.is_paused)).collect();
    assert_eq!(paused, [("audit", true), (NAME, false), (OTHER, false)]);
    let own = &all[1];
    assert_eq!(
        [own.pending, own.retrying, own.running, own.done, own.failed, own.discarded],
        [2, 1, 1, 1, 1, 1]
    );
    assert!(own.oldest_waiting.is_some_and(|wait| (at_least..=at_most).contains(&wait)), "{own:?}");
    assert_eq!((all[2].done, all[2].oldest_waiting), (1, None));
    assert!(own.last_received_at.is_some() && all[0].last_received_at.is_none(), "{all:?}");
}

pub(super) async fn counts_agree_with_lists_after_any_sequence<S: Storage>(rig: &Rig<S>) {
    let (mut random, mut held) = (fastrand::Rng::with_seed(1), Vec::new());
    for step in 1..=150 {
        let id = random.u8(..12).to_string();
        let shared = event(&id).with_consumer(OTHER);
        match random.u8(..10) {
            0..3 => drop(rig.send(if id.len() == 2 { shared } else { event(id) }).await),
            3 | 4 => held.extend(rig.lease_all(request([NAME, OTHER][step % 2])).await),
            5..8 if !held.is_empty() => {
                let outcomes = [
                    Disposition::Done,
                    failure(None),
                    failure(Some(LONG)),
                    Disposition::HandedBack,
                ];
                let job = held.swap_remove(random.usize(..held.len()));
                rig.settle(&job, random.choice(outcomes).unwrap()).await;
            }
            8 => drop(rig.prune(NAME).await),
            _ => {
                let action = random.choice([Action::Retry, Action::Replay, Action::Discard]);
                let status = *random.choice(Status::ALL).unwrap();
                rig.apply(action.unwrap(), Filter::new().status(status)).await;
            }
        }
        if step % 10 == 0 {
            rig.assert_counts_agree().await;
        }
    }
}

pub(super) async fn arrivals_and_failures_are_counted_by_period<S: Storage>(rig: &Rig<S>) {
    // All that happens here falls in the middle one of three days.
    let day = 24 * LONG;
    let start = rig.moment().await - day - day / 2;
    let counts = async |name| {
        let activity = rig.inbox.activity(start, day, 3).await.unwrap().remove(name);
        let periods = activity.unwrap_or_default().periods;
        for (period, n) in periods.iter().zip(0..) {
            let early = (start + n * day).duration_since(period.start).unwrap();
            assert!(early < Duration::from_mins(1), "a period starts on its minute");
        }
        periods.iter().map(|period| (period.arrived, period.failing)).collect::<Vec<_>>()
    };
    rig.put_one_of_each().await;
    rig.put([event("shared").with_consumer(OTHER)]).await;
    assert_eq!(counts(NAME).await, [(0, 0), (7, 2), (0, 0)]);
    assert_eq!(counts(OTHER).await, [(0, 0), (1, 0), (0, 0)]);

    assert_eq!(rig.prune(NAME).await, 2);
    rig.apply(Action::Retry, with_id("failed")).await;
    assert_eq!(counts(NAME).await, [(0, 0), (5, 1), (0, 0)]);
    let earlier = rig.inbox.activity(start, day, 1).await.unwrap();
    assert!(earlier.values().flat_map(|a| &a.periods).all(|period| period.arrived == 0));
}

pub(super) async fn deliveries_add_up_by_hour_outcome_and_cause<S: Storage>(rig: &Rig<S>) {
    let row = |outcome: &str, cause: Option<&str>, count| Deliveries {
        name: NAME.into(),
        outcome: outcome.into(),
        cause: cause.map(String::from),
        count,
        ..Deliveries::default()
    };
    let start = rig.moment().await;
    let rows =
        [row("refused", None, 1), row("refused", Some("secret"), 20), row("stored", None, 300)];
    for inbox in rig.replicas().await {
        inbox.0.backend.count_deliveries(&rows).await.unwrap();
    }
    rig.backend.expire().await.unwrap();
    let (counted, end) = (rig.inbox.deliveries(start).await.unwrap(), rig.moment().await);
    // The hour may have turned meanwhile.
    for row in &rows {
        let same = counted.iter().filter(|c| (&c.outcome, &c.cause) == (&row.outcome, &row.cause));
        assert_eq!(same.map(|same| same.count).sum::<u64>(), 3 * row.count, "{counted:?}");
    }
    assert!(counted.is_sorted_by_key(|row| row.hour));
    for row in counted {
        assert_eq!(row.hour.duration_since(UNIX_EPOCH).unwrap().as_secs() % 3600, 0);
        assert!((row.hour..row.hour + LONG).contains(&row.last_at), "{row:?}");
        assert!((start - Duration::from_secs(1)..end).contains(&row.last_at), "{row:?}");
    }
    assert_eq!(rig.inbox.deliveries(end + LONG).await.unwrap(), []);
    assert_eq!(rig.inbox.names().await.unwrap(), [NAME]);
    assert!(rig.stats(NAME).await.last_received_at.is_some(), "a refusal counts as received");
}

pub(super) async fn a_receivers_refusals_reach_the_operator<S: Storage>(rig: &Rig<S>) {
    let start = rig.moment().await;
    for _ in 0..5 {
        Queue::count_delivery(&rig.inbox, NAME, tower_webhook::Outcome::Duplicate, Some("cause"));
    }
    eventually("the counts are written", async || {
        let counted = rig.inbox.deliveries(start).await.unwrap();
        counted.iter().map(|row| row.count).sum::<u64>() == 5
    })
    .await;
}
