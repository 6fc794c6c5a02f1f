//! Files that are new, somebody else's, damaged or in use.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tower_webhook::store::Enqueued;
use tower_webhook_sqlite::rusqlite::Connection;
use tower_webhook_sqlite::{Inbox, SqliteStore};

use crate::{NAME, Site, assert_says, credit_all, event, ledger, put};

/// A file with 100 pending events, which nothing has open.
fn closed_file() -> (TempDir, PathBuf) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let Site { inbox, path, _directory: directory } = runtime.block_on(Site::new());
    runtime.block_on(put(&inbox, (0..100).map(event)));
    drop((inbox, runtime));
    (directory, path)
}

#[tokio::main]
async fn open(path: &Path) -> Result<u64, tower_webhook_sqlite::Error> {
    Ok(Inbox::connect(path).await?.stats().await?[0].pending)
}

#[test]
fn a_closed_database_is_one_whole_file() {
    let (directory, path) = closed_file();
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    assert_eq!(open(&path).unwrap(), 100);
}

#[tokio::test]
async fn new_files_are_for_their_owner_only() {
    let site = Site::new().await;
    for suffix in ["db", "db-wal", "db-shm"] {
        let mode = fs::metadata(site.path.with_extension(suffix)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{suffix}");
    }
}

#[tokio::test]
async fn a_users_database_keeps_its_tables_version_and_mode() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("my app.db");
    let own = Connection::open(&path).unwrap();
    let tables =
        "CREATE TABLE ledger (id); CREATE TABLE webhook_events (id); PRAGMA user_version = 7";
    own.execute_batch(tables).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o660)).unwrap();

    let inbox = Inbox::connect(format!("sqlite://{}?mode=rwc", path.display())).await.unwrap();
    put(&inbox, [event(1)]).await;
    assert_eq!(credit_all(&inbox).await.done, 1);
    let value = |sql| own.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    assert_eq!((value("PRAGMA user_version"), value("SELECT count(*) FROM ledger")), (7, 1));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o660);
}

#[tokio::test]
async fn each_database_in_memory_is_new() {
    for _ in 0..2 {
        put(&Inbox::connect(":memory:").await.unwrap(), [event(1)]).await;
    }
}

#[tokio::test]
async fn a_mistyped_path_creates_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("app.db");
    assert_says(Inbox::connect(path.join("a.db")).await, "its directory does not exist");
    assert_says(Inbox::connect(directory.path()).await, "is a directory");
    assert_says(Inbox::without_migrating(&path).await, "it does not exist");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);

    Connection::open(&path).unwrap().execute_batch("CREATE TABLE own (id)").unwrap();
    let before = fs::read(&path).unwrap();
    assert_says(Inbox::without_migrating(&path).await, "has no inbox");
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[test]
fn a_file_that_cannot_be_used_is_refused_and_left_alone() {
    let overwrite = |offset, bytes: &'static [u8]| {
        move |path: &Path| {
            fs::File::options()
                .write(true)
                .open(path)
                .unwrap()
                .write_all_at(bytes, offset)
                .unwrap();
        }
    };
    let upgrade = |path: &Path| {
        let sql = "UPDATE tower_webhook_state SET format = 2";
        Connection::open(path).unwrap().execute_batch(sql).unwrap();
    };
    let damages = [
        (&overwrite(0, b"some other file") as &dyn Fn(&Path), "not a database"),
        (&overwrite(4096, &[0xff; 4096]), "is corrupt"),
        // A header that forbids writing, which unlike a file's mode also binds root.
        (&overwrite(18, &[3]), "is read-only"),
        (&upgrade, "has format 2, which is newer"),
    ];
    for (damage, cause) in damages {
        let (_directory, path) = closed_file();
        damage(&path);
        let before = fs::read(&path).unwrap();
        assert_says(open(&path), cause);
        assert_says(open(&path), path.to_str().unwrap());
        assert!(fs::read(&path).unwrap() == before, "{cause}");
    }
}

#[tokio::test]
async fn an_upgrade_by_another_process_stops_this_one() {
    let site = Site::new().await;
    let other = Connection::open(&site.path).unwrap();
    other.execute_batch("UPDATE tower_webhook_state SET format = 2").unwrap();
    assert_says(site.inbox.enqueue(NAME, &event(1)).await, "upgrade tower-webhook-sqlite");
}

#[tokio::test]
async fn a_deleted_file_acknowledges_nothing() {
    let site = Site::new().await;
    fs::remove_file(&site.path).unwrap();
    assert_says(site.inbox.enqueue(NAME, &event(1)).await, "deleted, moved or replaced");
    assert_says(site.inbox.ready().await, "deleted, moved or replaced");
}

#[tokio::test]
async fn another_writer_is_named_and_nothing_is_lost() {
    let Site { inbox, path, .. } = &Site::new().await;
    put(inbox, [event(1)]).await;
    let other = Connection::open(path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();

    assert_says(inbox.enqueue(NAME, &event(2)).await, "locked by another writer");
    assert_eq!(inbox.stats().await.unwrap()[0].pending, 1);
    other.execute_batch("COMMIT").unwrap();
    assert_eq!(inbox.enqueue(NAME, &event(2)).await.unwrap(), Enqueued::Stored);
    credit_all(inbox).await;
    assert_eq!(ledger(inbox).await, ["1", "2"]);
}

#[tokio::test]
async fn one_process_has_one_writer_for_a_file() {
    let site = Site::new().await;
    let link = site.path.with_extension("link");
    std::os::unix::fs::symlink(&site.path, &link).unwrap();
    SqliteStore::connect(&link).await.unwrap().ready().await.unwrap();
    let thread_of =
        async |inbox: &Inbox| inbox.write(|_| Ok(std::thread::current().id())).await.unwrap();
    assert_eq!(
        thread_of(&site.inbox).await,
        thread_of(&Inbox::connect(&link).await.unwrap()).await
    );
}

#[test]
fn the_released_format_never_changes() {
    let sql = include_str!("../../src/tables/format_1.sql");
    let digest = tower_webhook::store::Key::new("", "", None, sql).to_string();
    assert_eq!(
        digest, "1cca2d26935d5fd479a2bcf11f75e4d8",
        "add a format, and test it on a file from this one"
    );
}
