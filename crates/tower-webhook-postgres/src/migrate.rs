use std::time::Duration;

use deadpool_postgres::Pool;
use tokio::time::timeout;
use tokio_postgres::Client;

use crate::Error;
use crate::database::{BEGIN, Database, with_deadline};

/// The SQL of each version of the schema `webhook`, from version 1 on, for your own migrator.
///
/// Run each in one transaction. A released one never changes.
pub const MIGRATIONS: &[&str] = &[concat!(
    include_str!("../migrations/1/tables.sql"),
    include_str!("../migrations/1/keys.sql"),
    include_str!("../migrations/1/inbox.sql"),
    include_str!("../migrations/1/lone.sql"),
    include_str!("../migrations/1/worker.sql"),
    include_str!("../migrations/1/fence.sql"),
    include_str!("../migrations/1/operator.sql"),
    include_str!("../migrations/1/settings.sql"),
)];

const DEADLINE: Duration = Duration::from_secs(60);

/// Replicas wait for each other, but DDL does not queue behind a reader and stall everyone else.
const LOCK: &str = "SELECT pg_advisory_xact_lock(2003134056, -1); SET LOCAL lock_timeout = '5s'";

/// Brings the schema `webhook` up to date, and says whether that changed anything.
///
/// Stores and inboxes do this when they start. Call it yourself if their role may not run DDL.
///
/// # Errors
///
/// If the database cannot be reached or changed, or its schema is too new for this version.
pub async fn migrate(pool: Pool) -> Result<bool, Error> {
    upgrade(&Database::open(pool).await?).await
}

pub(crate) async fn upgrade(database: &Database) -> Result<bool, Error> {
    if missing(database).await?.is_empty() {
        return Ok(false);
    }
    let apply = async {
        let client = database.own_connection().await?;
        client.batch_execute(BEGIN).await?;
        client.batch_execute(LOCK).await?;
        let missing = missing_on(&client).await?;
        for migration in missing {
            client.batch_execute(migration).await?;
        }
        client.batch_execute("SELECT webhook.commit_durably(); COMMIT").await?;
        client.give_back();
        Ok(!missing.is_empty())
    };
    let applied =
        timeout(DEADLINE, apply).await.unwrap_or_else(|_| Err(Error::new("it took over a minute")));
    applied.map_err(|error| {
        Error::new(format!(
            "cannot migrate the schema `webhook`: {error}. \
             If this role may not run DDL, run `tower-webhook migrate` as one that may"
        ))
    })
}

pub(crate) async fn require_current(database: &Database) -> Result<(), Error> {
    if missing(database).await?.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        "the schema `webhook` is missing or out of date; check the URL, or run `tower-webhook migrate`",
    ))
}

async fn missing(database: &Database) -> Result<&'static [&'static str], Error> {
    with_deadline(async {
        let client = database.own_connection().await?;
        let missing = missing_on(&client).await?;
        client.give_back();
        Ok(missing)
    })
    .await
}

async fn missing_on(client: &Client) -> Result<&'static [&'static str], Error> {
    let table = "SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'webhook' AND tablename = 'migrations'";
    if client.query_typed(table, &[]).await?.is_empty() {
        return Ok(MIGRATIONS);
    }
    let versions = "SELECT max(version)::oid, max(usable_from)::oid FROM webhook.migrations";
    let row = client.query_typed_one(versions, &[]).await?;
    let (version, usable_from): (u32, u32) = (row.try_get(0)?, row.try_get(1)?);
    if usable_from as usize > MIGRATIONS.len() {
        return Err(Error::new(format!(
            "the schema `webhook` is at version {version}, which is newer than this program can use; \
             upgrade tower-webhook-postgres"
        )));
    }
    Ok(MIGRATIONS.get(version as usize..).unwrap_or_default())
}
