use std::time::Duration;

use deadpool_postgres::Pool;
use tokio::time::timeout;
use tokio_postgres::Client;

use crate::database::error::convert;
use crate::database::{BEGIN, Database, Schema, User, get, with_deadline};
use crate::{Error, Options};

/// The SQL of each version of the schema `webhook`, from version 1 on, for your own migrator.
///
/// Run each in one transaction. A released one never changes.
// The newest ends with today's routines. Before one of them changes, it gets a copy of them.
pub const MIGRATIONS: &[&str] = &[
    concat!(
        include_str!("../migrations/1/tables.sql"),
        include_str!("../migrations/1/keys.sql"),
        include_str!("../migrations/1/inbox.sql"),
        include_str!("../migrations/1/lone.sql"),
        include_str!("../migrations/1/worker.sql"),
        include_str!("../migrations/1/fence.sql"),
        include_str!("../migrations/1/operator.sql"),
        include_str!("../migrations/1/settings.sql"),
    ),
    concat!(
        include_str!("../migrations/2/lock.sql"),
        include_str!("../migrations/2/rekey.sql"),
        include_str!("../migrations/2/tables.sql"),
        include_str!("../routines/keys.sql"),
        include_str!("../routines/lanes.sql"),
        include_str!("../routines/receive.sql"),
        include_str!("../routines/lone.sql"),
        include_str!("../routines/lease.sql"),
        include_str!("../routines/complete.sql"),
        include_str!("../routines/follow_ups.sql"),
        include_str!("../routines/settle.sql"),
        include_str!("../routines/operate.sql"),
        include_str!("../routines/upkeep.sql"),
        include_str!("../routines/settings.sql"),
    ),
];

const DEADLINE: Duration = Duration::from_mins(30);

/// Replicas wait for each other, but DDL does not queue behind a reader and stall everyone else.
const LOCK: &str = "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
    SELECT pg_advisory_xact_lock(2003134056, -1); SET LOCAL lock_timeout = '5s'";

const SURVEY: &str = "SELECT coalesce(bool_or(name = 'migrations'), false), coalesce(bool_or(name = 'claim_keys'), false),
        coalesce(bool_or(name = 'follow_ups'), false), count(*) > 0, current_setting('server_encoding')
    FROM (
        SELECT relname name, relnamespace namespace FROM pg_catalog.pg_class
        UNION ALL SELECT proname, pronamespace FROM pg_catalog.pg_proc
    ) objects JOIN pg_catalog.pg_namespace n ON n.oid = namespace WHERE nspname = 'webhook'";

/// Brings the schema `webhook` up to date, and says whether that changed anything.
///
/// Stores and inboxes do this when they start. Call it yourself if their role may not run DDL.
///
/// # Errors
///
/// If the database cannot be reached or changed, or its schema is too new for this version.
pub async fn migrate(pool: Pool) -> Result<bool, Error> {
    Options::with_pool(pool).migrate().await
}

pub(crate) async fn upgrade(database: &Database) -> Result<bool, Error> {
    if missing(database).await?.is_empty() {
        return Ok(false);
    }
    let schema = &database.schema;
    let apply = async {
        let client = database.connections.get(User::Intake).await?;
        let run = async |sql: &str| client.batch_execute(&schema.sql(sql)).await.map_err(convert);
        run(BEGIN).await?;
        run(LOCK).await?;
        let missing = missing_on(&client, schema).await?;
        for migration in missing {
            run(migration).await?;
        }
        run("SELECT webhook.commit_durably(); COMMIT").await?;
        client.give_back();
        Ok(!missing.is_empty())
    };
    let late = |_| Err(Error::new("it took over half an hour"));
    timeout(DEADLINE, apply).await.unwrap_or_else(late).map_err(|error: Error| {
        let cause = tower_webhook::internal::Causes(&error);
        Error::new(format!(
            "cannot migrate {schema}: {cause}. \
             If this role may not run DDL, run `tower-webhook migrate` as one that may"
        ))
    })
}

pub(crate) async fn require_current(database: &Database) -> Result<(), Error> {
    if missing(database).await?.is_empty() {
        return Ok(());
    }
    Err(Error::new(format!(
        "{} is missing or out of date; check the URL, or run `tower-webhook migrate`",
        database.schema
    )))
}

/// Moves the sequence past the stored events, if a copy of the database has left it behind.
pub(crate) async fn repair_sequence(database: &Database) -> Result<(), Error> {
    database.call("SELECT webhook.repair_sequence()", &[]).rows().await.map(drop)
}

async fn missing(database: &Database) -> Result<&'static [&'static str], Error> {
    with_deadline(async {
        let client = database.connections.get(User::Intake).await?;
        let missing = missing_on(&client, &database.schema).await?;
        client.give_back();
        Ok(missing)
    })
    .await
}

async fn missing_on(client: &Client, schema: &Schema) -> Result<&'static [&'static str], Error> {
    let query = async |sql| client.query_typed_one(&schema.sql(sql), &[]).await.map_err(convert);
    let survey = query(SURVEY).await?;
    let has = |column| get::<bool>(&survey, column);
    let (is_ours, has_version_2, has_anything) = (has(0)? && has(1)?, has(2)?, has(3)?);
    if !is_ours {
        let encoding: &str = get(&survey, 4)?;
        if has_anything && !schema.is_default() {
            return Err(Error::permanent(format!("{schema} is already in use; name a new one")));
        } else if !["UTF8", "SQL_ASCII"].contains(&encoding) {
            return Err(Error::permanent(format!(
                "the database's encoding is {encoding}, which cannot hold every event; use a UTF8 database"
            )));
        }
        return Ok(MIGRATIONS);
    }
    let row =
        query("SELECT max(version)::oid, max(usable_from)::oid FROM webhook.migrations").await?;
    // A restore of the schema alone leaves that table empty, so the tables must speak for themselves.
    let version = get::<Option<u32>>(&row, 0)?.unwrap_or(1 + u32::from(has_version_2));
    if get::<Option<u32>>(&row, 1)?.is_some_and(|from| from as usize > MIGRATIONS.len()) {
        return Err(Error::new(format!(
            "{schema} is at version {version}, which is newer than this program can use; \
             upgrade tower-webhook-postgres"
        )));
    }
    Ok(MIGRATIONS.get(version as usize..).unwrap_or_default())
}
