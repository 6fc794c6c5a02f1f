//! A database that is full, that is pruned, and that must forget.

use std::fs;
use std::path::Path;
use std::time::Duration;

use tower_webhook::Event;
use tower_webhook_sqlite::operator::{Action, Filter};
use tower_webhook_sqlite::rusqlite::Connection;
use tower_webhook_sqlite::{Inbox, Job};

use crate::{NAME, Site, assert_says, credit_all, entry, event, eventually, ledger, put};

/// An event whose body does not compress.
pub(crate) fn large(id: impl ToString) -> Event {
    let mut body = vec![0; 20_000];
    fastrand::Rng::with_seed(1).fill(&mut body);
    Event::new("stripe", id.to_string(), body)
}

pub(crate) async fn pragma(inbox: &Inbox, setting: &str) -> u32 {
    let sql = format!("PRAGMA {setting}");
    inbox.write(move |tx| tx.query_row(&sql, [], |row| row.get(0))).await.unwrap()
}

#[tokio::test]
async fn a_full_database_is_not_ready_and_uses_no_attempt() {
    let Site { inbox, .. } = &Site::new().await;
    put(inbox, [event(1)]).await;
    pragma(inbox, "max_page_count = 1").await;
    assert_says(inbox.enqueue(NAME, &large(2)).await, "its disk is full");
    assert_says(inbox.ready().await, "its disk is full");
    assert_says(inbox.store().ready().await, "its disk is full");

    let worker = inbox.worker().max_attempts(1).handle(NAME, async |job: Job| {
        Ok(job.commit(|tx| tx.execute_batch("INSERT INTO ledger VALUES (zeroblob(99999))")).await?)
    });
    assert_eq!(worker.run_until_idle().await.unwrap().failed, 0);
    let worker = inbox.worker().max_attempts(1);
    let worker = worker.handle(NAME, async |job: Job| Ok(job.enqueue("email", &large(1)).await?));
    assert_eq!(worker.run_retries_now().await.unwrap().failed, 0);
    assert_eq!(entry(inbox, "1").await.attempts, 0);

    pragma(inbox, "max_page_count = 100000").await;
    inbox.ready().await.unwrap();
    put(inbox, [large(2)]).await;
    inbox
        .apply(Action::Retry, &Filter::new().status("pending".parse().unwrap()), drop)
        .await
        .unwrap();
    credit_all(inbox).await;
    assert_eq!(ledger(inbox).await, ["1", "2"]);
}

#[tokio::test]
async fn pruned_space_is_used_again() {
    let Site { inbox, .. } = &Site::new().await;
    let mut pages = Vec::new();
    for round in 0..4 {
        put(inbox, (0..300).map(|n| large(format!("{round}-{n}")))).await;
        credit_all(inbox).await;
        assert_eq!(inbox.prune(None, Duration::ZERO, drop).await.unwrap(), 300);
        pages.push(pragma(inbox, "page_count").await);
    }
    // Only the keys and the ledger have grown.
    assert!(pages[3] < pages[0] * 11 / 10, "{pages:?}");
}

/// Looks from another process, since closing a file here would drop this process's locks on it.
fn copies_in_files(path: &Path, text: &str) -> usize {
    let mut grep = std::process::Command::new("grep");
    let found = grep.args(["-rhoaF", text]).arg(path.parent().unwrap()).output().unwrap();
    found.stdout.len() / (text.len() + 1)
}

fn files_hold(path: &Path, text: &str) -> bool {
    copies_in_files(path, text) > 0
}

#[tokio::test]
async fn an_erasure_overwrites_its_rows_and_a_vacuum_leaves_no_trace() {
    let Site { inbox, path, .. } = &Site::new().await;
    let mut random = fastrand::Rng::with_seed(7);
    let events = (0..1500).map(|n| {
        let who = if random.u8(..5) == 0 { "Zoltan-Kovacs" } else { "someone" };
        let padding: String = (0..random.usize(..6000) / random.usize(1..20))
            .map(|_| random.alphanumeric())
            .collect();
        Event::new("stripe", format!("{who}-{}", random.u32(..)), format!("{who}{padding}{who}"))
            .with_tenant(who)
            .with_ordering_key(format!("{who}{n}"))
            .with_header("x-customer".parse().unwrap(), who.parse().unwrap())
            .with_consumer("analytics")
    });
    put(inbox, events.collect::<Vec<_>>()).await;
    let fail = async |job: Job| Err(format!("no customer {:?}", job.tenant()).into());
    let worker = inbox.worker().max_attempts(2).backoff(|_| Duration::ZERO).handle(NAME, fail);
    assert_eq!(worker.run_until_idle().await.unwrap().failed, 1500);
    assert!(copies_in_files(path, "Zoltan-Kovacs") > 2000);

    let customer = Filter::new().contains("Zoltan-Kovacs");
    assert!(inbox.apply(Action::Erase, &customer, drop).await.unwrap() > 0);
    // When SQLite rearranges a page, it can leave an old copy of a row in the unused part.
    assert!(copies_in_files(path, "Zoltan-Kovacs") < 100);
    Connection::open(path)
        .unwrap()
        .execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    assert!(!files_hold(path, "Zoltan-Kovacs"));
    assert!(files_hold(path, "someone"));
    let worker = inbox.worker().handle("analytics", async |_| Ok(()));
    let others = inbox.count(&Filter::new().name(NAME)).await.unwrap();
    assert_eq!(worker.run_until_idle().await.unwrap().done as u64, others);
}

#[tokio::test]
async fn a_reader_only_puts_off_the_emptying_of_the_wal() {
    let Site { inbox, path, .. } = &Site::new().await;
    put(inbox, [event(1).with_tenant("Zoltan-Kovacs")]).await;
    let reader = Connection::open(path).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM ledger").unwrap();
    assert_eq!(inbox.apply(Action::Erase, &Filter::new(), drop).await.unwrap(), 1);
    assert!(files_hold(path, "Zoltan-Kovacs"));

    reader.execute_batch("COMMIT").unwrap();
    eventually("the WAL is emptied", async || !files_hold(path, "Zoltan-Kovacs")).await;
    assert_eq!(fs::metadata(path.with_extension("db-wal")).unwrap().len(), 0);
}

#[tokio::test]
async fn the_wal_is_emptied_after_the_eraser_has_gone() {
    let Site { inbox: eraser, path, _directory: _kept } = Site::new().await;
    put(&eraser, [event(1).with_tenant("Zoltan-Kovacs")]).await;
    let reader = Connection::open(&path).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM ledger").unwrap();
    assert_eq!(eraser.apply(Action::Erase, &Filter::new(), drop).await.unwrap(), 1);
    drop(eraser);
    let _app = Inbox::connect(&path).await.unwrap();
    assert!(files_hold(&path, "Zoltan-Kovacs"));

    reader.execute_batch("COMMIT").unwrap();
    eventually("the WAL is emptied", async || !files_hold(&path, "Zoltan-Kovacs")).await;
}

#[tokio::test]
async fn bodies_come_back_whole_whether_or_not_they_compress() {
    let Site { inbox, .. } = &Site::new().await;
    let repeated = [&b"ab".repeat(500_000)[..], b"needle"].concat();
    // Around 13 bytes, a block is as long as the body that it holds.
    let mut bodies: Vec<_> = (0..40).map(|length| vec![b'a'; length]).collect();
    bodies.extend([large(0).body().to_vec(), repeated]);
    let events = bodies.iter().enumerate();
    put(inbox, events.map(|(n, body)| Event::new("stripe", n.to_string(), body.clone()))).await;

    for (n, body) in bodies.iter().enumerate() {
        let (entry, event) = inbox.get(&Filter::new().id(&n.to_string())).await.unwrap().unwrap();
        assert!(event.body() == body && entry.bytes as usize == body.len(), "{n}");
    }
    assert_eq!(inbox.count(&Filter::new().contains("ababneedle")).await.unwrap(), 1);
    assert!(pragma(inbox, "page_count").await * pragma(inbox, "page_size").await < 700_000);

    let damage = "UPDATE tower_webhook_events SET body = x'ffff' WHERE id = '41'";
    inbox.write(|tx| tx.execute_batch(damage)).await.unwrap();
    assert_says(inbox.get(&Filter::new().id("41")).await, "is corrupt");
}
