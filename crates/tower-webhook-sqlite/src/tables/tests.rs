//! What a call costs, counted in SQLite's instructions, must not grow with the jobs that it does not need.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tower_webhook::Event;
use tower_webhook_inbox::backend::{
    Disposition, LeaseRequest, Leased, Limits, NewEvent, Selection, Settlement, Walk,
};
use tower_webhook_inbox::operator::Status;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

struct Tables(Connection);

impl Tables {
    /// With this many jobs, in groups of this size.
    fn new(jobs: usize, group_size: usize) -> Self {
        let tables = Self(Connection::open_in_memory().unwrap());
        assert!(format::upgrade(&tables.0).is_ok());
        tables.0.execute_batch("BEGIN").unwrap();
        (0..jobs).for_each(|n| tables.put(&n.to_string(), &(n / group_size).to_string()));
        tables
    }

    fn write<T>(&self, write: impl FnOnce(&mut Changes<'_>) -> rusqlite::Result<T>) -> T {
        let mut value = None;
        let made = Changes::make(&self.0, |changes| {
            value = Some(write(changes).unwrap());
            Ok(())
        });
        value.filter(|_| made.is_ok()).unwrap()
    }

    fn put(&self, id: &str, group: &str) {
        let event = NewEvent::new("a", &Event::new("stripe", id, "{}").with_group(group)).unwrap();
        self.write(|changes| events::enqueue(changes, &[event.into()], None));
    }

    fn lease(&self, jobs: usize, limits: Limits) -> Vec<Leased> {
        let (endpoint, bytes, duration) = ("a", usize::MAX, HOUR);
        let request =
            LeaseRequest { endpoint, jobs, bytes, duration, nonce: 0, limits, is_thorough: true };
        self.write(|changes| lease::lease(changes, &request)).jobs
    }

    fn end(&self, jobs: Vec<Leased>, outcome: &Disposition) {
        for Leased { lease, .. } in jobs {
            let settlement =
                Settlement { lease, outcome: outcome.clone(), took: HOUR, is_awaited: false };
            self.write(|changes| settle::settle(changes, &settlement));
        }
    }

    /// Of the second call, since preparing a statement takes instructions too.
    fn cost(mut self, call: impl Fn(&Self)) -> u64 {
        let steps = Arc::new(AtomicU64::new(0));
        let counted = steps.clone();
        call(&self);
        let (connection, count) = (&mut self.0, move || counted.fetch_add(1, Relaxed) == u64::MAX);
        connection.progress_handler(1, Some(count)).unwrap();
        call(&self);
        steps.load(Relaxed)
    }
}

#[track_caller]
fn assert_flat(what: &str, tables: impl Fn(usize) -> Tables, call: impl Fn(&Tables)) {
    let [few, many] = [100, 2000].map(|jobs| tables(jobs).cost(&call));
    assert!(many <= few * 11 / 10, "{what}: {few} instructions grew to {many}");
}

fn lease_a_new_group(tables: &Tables, limits: Limits) {
    let id = tower_webhook::store::Token::generate().to_string();
    tables.put(&id, &id);
    assert_eq!(endpoints::due(&tables.0, vec!["a".into()]).unwrap(), ["a"]);
    assert!(tables.lease(2, limits).iter().any(|job| job.event.id() == id));
}

#[test]
fn a_lease_passes_over_a_noisy_group() {
    let noisy = |jobs| Tables::new(jobs, usize::MAX);
    assert_flat("one group", noisy, |tables| lease_a_new_group(tables, Limits::default()));
    assert_flat(
        "many groups",
        |jobs| Tables::new(jobs, 2),
        |tables| {
            assert_eq!(tables.lease(10, Limits::default()).len(), 10);
        },
    );
}

#[test]
fn a_lease_passes_over_retries_that_are_due_later() {
    let failing = |jobs| {
        let tables = Tables::new(jobs, 2);
        let failed = Disposition::Failed { delay: Some(HOUR), error: "down".into() };
        tables.end(tables.lease(jobs, Limits::default()), &failed);
        tables
    };
    assert_flat("retries", failing, |tables| lease_a_new_group(tables, Limits::default()));
}

#[test]
fn a_lease_passes_over_groups_at_their_limits() {
    for limits in [
        Limits { group_concurrency: Some(1), ..Limits::default() },
        Limits { group_interval: Some(HOUR), ..Limits::default() },
    ] {
        let limited = |jobs| {
            let tables = Tables::new(jobs, 2);
            assert_eq!(tables.lease(jobs, limits).len(), jobs / 2);
            tables
        };
        assert_flat("limits", limited, |tables| lease_a_new_group(tables, limits));
    }
}

#[test]
fn a_job_frees_its_group_once_when_it_commits() {
    let tables = Tables::new(3, usize::MAX);
    let limits = Limits { group_concurrency: Some(1), ..Limits::default() };
    let hold = || tables.0.one::<i64>("SELECT hold FROM tower_webhook_turns", []).unwrap();
    let first = tables.lease(3, limits);
    assert_eq!((first.len(), hold()), (1, 1));
    assert!(tables.write(|changes| settle::commit(changes, first[0].lease)));
    assert_eq!(hold(), 0);

    assert_eq!(tables.lease(3, limits).len(), 1);
    tables.end(first, &Disposition::Committed);
    assert_eq!(hold(), 1);
}

#[test]
fn counts_and_pages_pass_over_history() {
    let finished = |jobs| {
        let tables = Tables::new(jobs, 1);
        tables.end(tables.lease(jobs - 30, Limits::default()), &Disposition::Done);
        tables
    };
    assert_flat("counts", finished, |Tables(connection)| {
        let done = stats::stats(connection).unwrap()[0].done;
        assert_eq!(find::count(connection, &Selection::default()).unwrap(), done + 30);
        assert!(
            remove::prunable(connection, "a", SystemTime::now() - HOUR, None).unwrap().is_empty()
        );
    });
    for (selection, is_newest_first) in [
        (Selection::default(), true),
        (Selection::default(), false),
        (Selection { name: Some("a".into()), ..Selection::default() }, true),
        (Selection { status: Some(Status::Done), ..Selection::default() }, true),
        (Selection { status: Some(Status::Pending), ..Selection::default() }, false),
        (Selection { is_failing: true, ..Selection::default() }, true),
        (Selection { ids: vec!["7".into()], ..Selection::default() }, true),
        (Selection { number: Some(7), ..Selection::default() }, true),
    ] {
        assert_flat(&format!("{selection:?}"), finished, |Tables(connection)| {
            let walk = Walk { is_newest_first, after: None, limit: 10 };
            let after =
                find::find(connection, &selection, walk).unwrap().pop().map(|last| last.cursor());
            find::find(connection, &selection, Walk { after, ..walk }).unwrap();
        });
    }
}
