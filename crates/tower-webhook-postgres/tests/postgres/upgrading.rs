//! What version 0.1 stored opens whole, and its work goes on.

use std::time::UNIX_EPOCH;

use test_support::TestDatabase;
use tower_webhook::DedupeStore;
use tower_webhook::store::{Claim, Enqueued, Token};
use tower_webhook_postgres::operator::{Action, Filter, Status};
use tower_webhook_postgres::{Inbox, Job, MIGRATIONS, Options};

use crate::{Gate, HOUR, NAME, bare_database, event, succeed};

async fn written_by_version_0_1() -> TestDatabase {
    let database = bare_database().await;
    database.execute(MIGRATIONS[0]).await;
    database.execute(include_str!("version_0_1.sql")).await;
    database
}

async fn ids(inbox: &Inbox, status: Status) -> Vec<String> {
    let page = inbox.list(&Filter::new().status(status), None, 100).await.unwrap();
    let mut ids: Vec<_> = page.entries.into_iter().map(|entry| entry.id).collect();
    ids.sort();
    let counted: u64 = inbox.stats().await.unwrap().iter().map(|stats| stats.count(status)).sum();
    assert_eq!(counted, ids.len() as u64, "{status}");
    ids
}

#[tokio::test]
async fn every_event_and_key_is_as_it_was() {
    let database = written_by_version_0_1().await;
    let inbox = Inbox::connect(&database.url).await.unwrap();

    let pending = ["lane head", "lane second", "lane third", "ready", "retrying", "suspect"];
    assert_eq!(ids(&inbox, Status::Pending).await, pending);
    assert_eq!(ids(&inbox, Status::Running).await, ["running"]);
    assert_eq!(ids(&inbox, Status::Done).await, ["committed", "done", "lane done"]);
    assert_eq!(ids(&inbox, Status::Failed).await, ["failed"]);
    assert_eq!(ids(&inbox, Status::Discarded).await, ["discarded"]);
    assert_eq!(inbox.paused().await.unwrap(), [NAME]);

    let (failed, _) = inbox.get(&Filter::new().id("failed")).await.unwrap().unwrap();
    assert_eq!((failed.attempts, failed.last_error.as_deref()), (1, Some("no customer")));
    let (_, odd) = inbox.get(&Filter::new().id("ready")).await.unwrap().unwrap();
    assert_eq!(&odd.body()[..], b"\xff\0 not text");
    assert_eq!(
        (odd.tenant(), odd.query(), odd.header("user-agent"), odd.is_late()),
        (Some("café"), Some("a=1"), Some("Stripe/1.0"), true)
    );

    for id in ["pruned", "done", "discarded", "retrying", "lane third"] {
        assert_eq!(inbox.enqueue(NAME, &event(id)).await.unwrap(), Enqueued::Duplicate, "{id}");
    }
    for (id, claim) in [("key done", Claim::Done), ("key claimed", Claim::InFlight)] {
        let key = event(id).key("inline");
        assert_eq!(inbox.store().claim(&key, Token::generate(), HOUR, HOUR).await.unwrap(), claim);
    }
}

#[tokio::test]
async fn unfinished_events_run_once_and_in_order() {
    let database = written_by_version_0_1().await;
    // The worker that held two events is long gone.
    database.execute("UPDATE webhook.queue SET run_at = least(run_at, now()) WHERE attempts = 0 OR state IN ('running', 'suspect')").await;
    let inbox = Inbox::connect(&database.url).await.unwrap();
    let gate = Gate::opened();
    let worker = || {
        let handler = async |job: Job, gate: Gate| {
            gate.pass(format!(
                "{}{}",
                job.id(),
                if job.is_superseded() { ", superseded" } else { "" }
            ))
            .await;
            Ok(())
        };
        gate.worker_with(&inbox, handler)
    };
    assert_eq!(inbox.worker().handle("mail", succeed).run_until_idle().await.unwrap().done, 2);
    assert_eq!(worker().run_until_idle().await.unwrap().done, 0);

    inbox.resume(NAME).await.unwrap();
    worker().run_until_idle().await.unwrap();
    assert_eq!(gate.seen(), ["suspect"]);

    inbox.apply(Action::Retry, &Filter::new().since(UNIX_EPOCH), drop).await.unwrap();
    worker().run_retries_now().await.unwrap();
    let lane: Vec<_> = gate.seen().into_iter().filter(|id| id.starts_with("lane")).collect();
    assert_eq!(lane, ["lane head, superseded", "lane second, superseded", "lane third"]);
    assert_eq!((gate.seen().len(), ids(&inbox, Status::Done).await.len()), (6, 11));
    assert_eq!(database.count("webhook.queue").await, 0);
}

#[tokio::test]
async fn a_receiver_of_version_0_1_goes_on_storing() {
    let database = written_by_version_0_1().await;
    let inbox = Inbox::connect(&database.url).await.unwrap();
    // Its two calls, with the arguments that it knows.
    let arguments = |id: &str, wrap: fn(&str) -> String| {
        let (key, id) = (format!("'{}'::uuid", event(id).key("late")), format!("'{id}'"));
        let (no_time, no_text) = ("NULL::timestamptz", "NULL::text");
        let row = [
            &key,
            "60000::int8",
            "NULL::uuid",
            no_time,
            no_time,
            "false",
            "'late'",
            "'stripe'",
            &id,
        ];
        let row = row.into_iter().chain([no_text; 4]).chain(["''::bytea"]).map(wrap);
        format!(
            "{}, '{{}}'::bytea, {}, {}, NULL",
            row.collect::<Vec<_>>().join(", "),
            wrap("1"),
            wrap("2")
        )
    };
    database
        .execute(&format!("CALL webhook.enqueue_one({})", arguments("lone", str::to_owned)))
        .await;
    let array = |value: &str| format!("ARRAY[{value}]");
    database.execute(&format!("CALL webhook.enqueue({})", arguments("batched", array))).await;

    assert_eq!(inbox.worker().handle("late", succeed).run_until_idle().await.unwrap().done, 2);
    assert_eq!(inbox.enqueue("late", &event("lone")).await.unwrap(), Enqueued::Duplicate);
}

#[tokio::test]
async fn a_role_that_could_use_the_old_tables_can_use_the_new_ones() {
    let database = written_by_version_0_1().await;
    let role: String = database.value("SELECT current_database()::text").await;
    let grants = format!(
        "CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA webhook TO {role};
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA webhook TO {role};
        GRANT USAGE ON ALL SEQUENCES IN SCHEMA webhook TO {role}"
    );
    database.execute(&grants).await;
    assert!(Options::new(&database.url).migrate().await.unwrap());

    let inbox = Inbox::connect(&format!("{}?user={role}", database.url)).await.unwrap();
    inbox.ready().await.unwrap();
    let shared = event(1).with_consumer("second");
    assert_eq!(inbox.enqueue("first", &shared).await.unwrap(), Enqueued::Stored);
    let follow_up = async |job: Job| Ok(job.enqueue("second", &event(2)).await?);
    let worker = inbox.worker().handle("first", follow_up).handle("second", succeed);
    assert_eq!(worker.rate(1000, HOUR / 3600).run_until_idle().await.unwrap().done, 3);
}

#[test]
fn released_migrations_never_change() {
    let digest = |sql: &&str| tower_webhook::store::Key::new("", "", None, sql).to_string();
    assert_eq!(
        tower_webhook_postgres::MIGRATIONS[..2].iter().map(digest).collect::<Vec<_>>(),
        ["251bed8eaf417e2b426e37a39c83f8e5", "eaaff78d0b4dfd718c434adacafdc220"],
        "to change a routine, copy `routines` into `migrations/2` and add a migration"
    );
}
