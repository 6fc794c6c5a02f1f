//! Limits on concurrency and rate, which hold across workers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;
use tower_webhook::internal::lock;

use super::groups::{group, letters};
use super::prelude::*;
use crate::backend::Limits;

fn within(limits: Limits) -> LeaseRequest<'static> {
    LeaseRequest { limits, ..request(NAME) }
}

pub(super) async fn racing_workers_keep_to_the_concurrency<S: Storage>(rig: &Rig<S>) {
    let ungrouped = (0..9).map(|n| event(format!("u{n}")));
    rig.put(group("a", 9).chain(group("b", 1)).chain(ungrouped)).await;
    let replicas = rig.replicas().await;
    let race = async |limits| {
        let lease = async |racer: usize| {
            replicas[racer % 3].0.backend.lease(&within(limits)).await.unwrap().jobs
        };
        let mut jobs: Vec<_> = join_all((0..6).map(lease)).await.into_iter().flatten().collect();
        jobs.extend(rig.lease_all(within(limits)).await);
        jobs
    };
    let each_group = Limits { group_concurrency: Some(2), ..Limits::default() };
    let held = race(each_group).await;
    assert_eq!(letters(&ids(&held)), "aabuu");
    let first = held.iter().find(|job| job.event.id() == "a0").unwrap();
    rig.settle(first, Disposition::Done).await;
    assert_eq!(ids(&race(each_group).await), ["a2"]);

    let in_all = Limits { concurrency: Some(8), ..Limits::default() };
    let more = race(in_all).await;
    assert_eq!(more.len(), 3, "five are running already");
    rig.settle(&more[0], failure(Some(LONG))).await;
    assert_eq!(race(in_all).await.len(), 1);
}

pub(super) async fn a_dead_workers_place_is_given_to_another<S: Storage>(rig: &Rig<S>) {
    rig.put(group("a", 2)).await;
    let one = Limits { concurrency: Some(1), group_concurrency: Some(1), ..Limits::default() };
    let lost = rig.backend.lease(&LeaseRequest { duration: SHORT, ..within(one) }).await.unwrap();
    assert_eq!(ids(&lost.jobs), ["a0"]);
    rig.recover(1).await;
    assert_eq!(rig.lease_all(within(one)).await.len(), 1);
}

pub(super) async fn a_rate_holds_jobs_back_and_says_for_how_long<S: Storage>(rig: &Rig<S>) {
    let elsewhere = rig.storage.open().await;
    for (name, limits, expected) in [
        (NAME, Limits { interval: Some(LONG), ..Limits::default() }, 1),
        (OTHER, Limits { group_interval: Some(LONG), ..Limits::default() }, 2),
    ] {
        rig.put_at(name, group("a", 3).chain(group("b", 3))).await;
        let asked = || LeaseRequest { limits, ..request(name) };
        let jobs = rig.lease_all(asked()).await;
        assert_eq!(jobs.len(), expected, "{limits:?}");
        assert!(jobs.iter().all(|job| job.starts_in <= Limits::HORIZON));
        rig.settle_all(&jobs, Disposition::Done).await;

        rig.backend.expire().await.unwrap();
        let refused = elsewhere.0.backend.lease(&asked()).await.unwrap();
        assert_eq!(ids(&refused.jobs), NONE, "{limits:?}");
        let wait = refused.look_again_in;
        assert!(wait.is_some_and(|wait| wait <= LONG), "it says when to look again: {wait:?}");
        assert_eq!(rig.entry_at(name, "a2").await.attempts, 0, "waiting uses no attempt");
    }
}

pub(super) async fn starts_within_one_lease_are_spaced<S: Storage>(rig: &Rig<S>) {
    let interval = Limits::HORIZON / 5;
    for (name, limits) in [
        (NAME, Limits { interval: Some(interval), ..Limits::default() }),
        (OTHER, Limits { group_interval: Some(interval), ..Limits::default() }),
    ] {
        rig.put_at(name, group("a", 20)).await;
        let jobs = rig.backend.lease(&LeaseRequest { limits, ..request(name) }).await.unwrap().jobs;
        let starts: Vec<_> = jobs.iter().map(|job| job.starts_in).collect();
        assert!(starts.last().is_some_and(|last| *last <= Limits::HORIZON), "{starts:?}");
        // Clocks count microseconds.
        let is_spaced =
            |pair: &[Duration]| pair[1] + Duration::from_micros(2) >= pair[0] + interval;
        assert!(starts.windows(2).all(is_spaced), "{limits:?} gave {starts:?}");
    }
}

pub(super) async fn workers_finish_everything_within_their_limits<S: Storage>(rig: &Rig<S>) {
    rig.put(group("a", 20).chain(group("b", 20)).chain(group("c", 5))).await;
    // For each group, and for all as "": how many run now, and the most that ever did.
    let running = Arc::new(Mutex::new(HashMap::<String, (u32, u32)>::new()));
    let (gate, replicas, start) = (Gate::opened(), rig.replicas().await, Instant::now());
    let _workers = replicas.each_ref().map(|inbox| {
        let running = running.clone();
        let worker = gate.worker(inbox, NAME, move |job: AnyJob<S>, gate| {
            let running = running.clone();
            let count = move |job: &Event, change| {
                let mut running = lock(&running);
                for name in ["", job.group().unwrap_or_default()] {
                    let (now, most) = running.entry(name.into()).or_default();
                    *now = now.saturating_add_signed(change);
                    *most = (*most).max(*now);
                }
            };
            async move {
                count(&job, 1);
                gate.note(&job.attempt().to_string());
                tokio::time::sleep(SHORT / 2).await;
                count(&job, -1);
                Ok(())
            }
        });
        let worker = worker.group_concurrency(2).total_concurrency(5);
        Running::start(worker.group_rate(3, SHORT).rate(10, SHORT))
    });
    rig.until_settled(NAME).await;
    assert_eq!(gate.seen(), ["1"; 45], "each event runs once, as its first attempt");
    assert!(start.elapsed() >= 6 * SHORT, "twenty starts take over six periods");
    for (name, (_, most)) in lock(&running).iter() {
        assert!(*most <= if name.is_empty() { 5 } else { 2 }, "{most} at once in {name:?}");
    }
}
