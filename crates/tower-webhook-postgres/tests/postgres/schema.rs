use futures_util::future::join_all;
use test_support::{Postgres, eventually};
use tower_webhook::DedupeStore;
use tower_webhook_postgres::{Inbox, Job, MIGRATIONS, Options, PostgresStore, migrate, pool};

use crate::{HOUR, NAME, bare_database, enqueue, event, succeed};

#[tokio::test]
async fn replicas_that_start_together_migrate_once() {
    let database = bare_database().await;
    let changed =
        join_all((0..8).map(async |_| migrate(pool(&database.url).unwrap()).await.unwrap())).await;
    assert_eq!(changed.into_iter().filter(|changed| *changed).count(), 1);
}

#[tokio::test]
async fn a_current_schema_needs_no_ddl_and_no_lock() {
    let database = bare_database().await;
    let refusal = Inbox::without_migrating(pool(&database.url).unwrap()).await.unwrap_err();
    assert!(refusal.to_string().contains("tower-webhook migrate"), "{refusal}");
    assert_eq!(database.count("pg_namespace WHERE nspname = 'webhook'").await, 0);

    database.execute(&MIGRATIONS.concat()).await;
    database
        .execute("BEGIN; LOCK webhook.queue, webhook.events, webhook.keys IN ACCESS SHARE MODE")
        .await;
    database.execute("SELECT pg_advisory_xact_lock(2003134056, -1)").await;
    let inbox = Inbox::connect(&database.url).await.unwrap();
    enqueue(&inbox, [event(1)]).await;
    assert_eq!(inbox.worker().handle(NAME, succeed).run_until_idle().await.unwrap().done, 1);
}

#[tokio::test]
async fn a_newer_schema_is_used_only_if_it_says_that_it_can_be() {
    let database = bare_database().await;
    database.execute(&MIGRATIONS.concat()).await;
    database.execute("INSERT INTO webhook.migrations (version, usable_from) VALUES (98, 1)").await;
    PostgresStore::connect(&database.url).await.unwrap();
    database.execute("INSERT INTO webhook.migrations (version, usable_from) VALUES (99, 99)").await;
    let refusal = PostgresStore::connect(&database.url).await.unwrap_err().to_string();
    assert!(refusal.contains("version 99") && refusal.contains("upgrade"), "{refusal}");
}

#[tokio::test]
async fn what_was_acknowledged_survives_a_crash_without_synchronous_commit() {
    let postgres = Postgres::start(&["synchronous_commit = off", "wal_writer_delay = 10s"]);
    let inbox = Inbox::connect(&postgres.url()).await.unwrap();
    enqueue(&inbox, [event(1)]).await;
    postgres.crash();
    postgres.resume();
    let store = PostgresStore::connect(&postgres.url()).await.unwrap();
    store.complete(&event(2).key(NAME), HOUR).await.unwrap();
    postgres.crash();
    postgres.resume();

    let inbox = Inbox::connect(&postgres.url()).await.unwrap();
    for id in [1, 2] {
        assert_eq!(
            inbox.enqueue(NAME, &event(id)).await.unwrap(),
            tower_webhook::store::Enqueued::Duplicate
        );
    }
}

#[tokio::test]
async fn bodies_are_compressed_with_lz4() {
    let (database, inbox) = crate::inbox().await;
    enqueue(&inbox, [tower_webhook::Event::new("stripe", "1", "compressible ".repeat(1000))]).await;
    assert_eq!(
        database.value::<String>("SELECT pg_column_compression(body) FROM webhook.events").await,
        "lz4"
    );
}

#[tokio::test]
async fn calls_for_one_row_read_one_row_although_they_were_planned_for_empty_tables() {
    let (database, _inbox) = crate::inbox().await;
    database.execute("VACUUM ANALYZE").await;
    let fill = |from, to| {
        format!(
            "INSERT INTO webhook.keys (key, expires_at)
                SELECT md5(n::text)::uuid, now() + interval '1 day' FROM generate_series({from}, {to}) n;
            INSERT INTO webhook.queue (number, token, bytes, endpoint, state)
                SELECT n, n, 0, 'billing', 'running' FROM generate_series({from}, {to}) n"
        )
    };
    let call = async |n| {
        let key = format!("md5('{n}')::uuid");
        let calls = format!(
            "CALL webhook.claim_key({key}, {key}, 1, 1, NULL); CALL webhook.complete_key({key}, 1);
            SELECT webhook.complete('job:{n}:{n}')"
        );
        database.execute(&calls).await;
    };
    database.execute(&format!("BEGIN; {}", fill(1, 10))).await;
    for n in 1..=10 {
        call(n).await;
    }
    database.execute(&fill(11, 5000)).await;
    let read = "SELECT sum(seq_tup_read + idx_tup_fetch)::int8 FROM pg_stat_xact_user_tables";
    let before: i64 = database.value(read).await;
    call(4000).await;
    assert!((1..10).contains(&(database.value::<i64>(read).await - before)));
}

#[tokio::test]
async fn each_lookup_uses_its_own_index_although_the_queue_was_analysed_when_drained() {
    let (database, _inbox) = crate::inbox().await;
    let fill = |from, to| {
        format!(
            "INSERT INTO webhook.queue (number, token, bytes, endpoint, state)
            SELECT n, n, 0, 'billing', 'running' FROM generate_series({from}, {to}) n"
        )
    };
    let analyse = "VACUUM (ANALYZE, TRUNCATE false) webhook.queue";
    for sql in [&fill(1, 3000), "DELETE FROM webhook.queue", analyse, &fill(3001, 23_000), "BEGIN"]
    {
        database.execute(sql).await;
    }
    let scans = async || {
        let sql = "SELECT pg_stat_get_xact_numscans('webhook.queue_by_state'::regclass)";
        database.value::<i64>(sql).await
    };
    let before = scans().await;
    database.execute("SELECT webhook.renew('{3001, 3002}', '{3001, 3002}', 1000)").await;
    assert_eq!(scans().await, before);
    database.execute("SELECT webhook.recover('{other}', 1, 4, '')").await;
    assert!(scans().await > before);
}

#[tokio::test]
async fn two_apps_in_one_database_are_parted_by_their_schemas_and_by_nothing_else() {
    let database = bare_database().await;
    database.execute("CREATE SCHEMA taken; CREATE TABLE taken.users ()").await;
    let url = format!("{}?schema=staging&options=-csearch_path%3Dstaging", database.url);
    let production = Inbox::connect(&url).await.unwrap();
    let staging = Options::new(&url).schema("staging").inbox().await.unwrap();
    enqueue(&production, [event(1), event(2)]).await;
    enqueue(&staging, [event(1).with_ordering_key("a")]).await;

    let commit = async |job: Job| Ok(job.transaction().await.map(drop)?);
    assert_eq!(staging.worker().handle(NAME, commit).run_until_idle().await.unwrap().done, 1);
    assert_eq!(
        (database.count("webhook.queue").await, database.count("staging.results").await),
        (2, 1)
    );
    for (name, cause) in [("taken", "already in use"), ("a\"; --", "lower-case letters")] {
        let refusal = Options::new(&url).schema(name).inbox().await.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn a_copy_without_its_sequence_or_its_rows_repairs_itself() {
    let database = bare_database().await;
    enqueue(&Inbox::connect(&database.url).await.unwrap(), (0..3).map(event)).await;
    // What logical replication leaves behind, and what a restore of the schema alone does.
    database
        .execute("ALTER SEQUENCE webhook.event_numbers RESTART; DELETE FROM webhook.migrations")
        .await;
    let inbox = Inbox::connect(&database.url).await.unwrap();
    enqueue(&inbox, [event(3)]).await;
    assert_eq!(inbox.worker().handle(NAME, succeed).run_until_idle().await.unwrap().done, 4);
}

#[tokio::test]
async fn a_narrow_encoding_is_refused_at_first_and_records_any_error_once_it_is_in_use() {
    let server = bare_database().await;
    let name = format!("{}_latin", server.value::<String>("SELECT current_database()::text").await);
    server.execute(&format!("CREATE DATABASE {name} ENCODING 'LATIN1' TEMPLATE template0")).await;
    let url = format!("{}_latin", server.url);
    let refusal = Inbox::connect(&url).await.unwrap_err().to_string();
    assert!(refusal.contains("LATIN1") && refusal.contains("UTF8"), "{refusal}");

    test_support::connect(&url).await.batch_execute(MIGRATIONS[0]).await.unwrap();
    let inbox = Inbox::connect(&url).await.unwrap();
    enqueue(&inbox, [event(1)]).await;
    let worker = inbox.worker().handle(NAME, async |_| Err("5 € short".into())).backoff(|_| HOUR);
    assert_eq!(worker.run_until_idle().await.unwrap().retried, 1);
    assert_eq!(crate::entry(&inbox, "1").await.last_error.unwrap(), r"5 \u{20ac} short");
}

#[tokio::test]
async fn readiness_fails_while_the_database_is_read_only() {
    let postgres = Postgres::start(&[]);
    let inbox = Inbox::connect(&postgres.url()).await.unwrap();
    for (setting, is_ready) in [("off", true), ("on", false), ("off", true)] {
        postgres.configure(&[&format!("default_transaction_read_only = {setting}")]);
        assert!(postgres.pg_ctl(&["reload"]).output().unwrap().status.success());
        let agree = async || {
            inbox.ready().await.is_ok() == is_ready
                && inbox.store().ready().await.is_ok() == is_ready
        };
        eventually(format!("being ready is {is_ready}"), agree).await;
    }
}
