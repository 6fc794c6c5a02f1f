use std::time::Duration;

use tokio_postgres::types::Type;

use super::Status;
use super::search::each;
use crate::database::Database;
use crate::{Error, Inbox};

/// A range that looks narrow to the planner. It then counts in the index, where it would
/// otherwise read the whole table again for each endpoint.
const ANY_TIME: &str =
    "BETWEEN (SELECT '-infinity'::timestamptz) AND (SELECT 'infinity'::timestamptz)";

/// How many events one endpoint has in each status.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The endpoint's name.
    pub name: String,
    /// Whether it is [paused](Inbox::pause).
    pub is_paused: bool,
    /// Events that wait.
    pub pending: u64,
    /// Events that workers hold.
    pub running: u64,
    /// Done events that are not yet pruned.
    pub done: u64,
    /// Events that wait for an operator.
    pub failed: u64,
    /// Discarded events that are not yet pruned.
    pub discarded: u64,
    /// How long ago the oldest pending event was received.
    pub oldest_waiting: Option<Duration>,
}

impl Stats {
    /// The field for this status.
    pub fn count(&self, status: Status) -> u64 {
        match status {
            Status::Pending => self.pending,
            Status::Running => self.running,
            Status::Done => self.done,
            Status::Failed => self.failed,
            Status::Discarded => self.discarded,
        }
    }
}

/// Counting. Each fails if the database cannot be used.
impl Inbox {
    /// The endpoints that have events or are paused, by name.
    pub async fn names(&self) -> Result<Vec<String>, Error> {
        self.texts("SELECT * FROM webhook.endpoints() ORDER BY 1").await
    }

    /// The endpoints that are paused.
    pub async fn paused(&self) -> Result<Vec<String>, Error> {
        self.texts("SELECT endpoint FROM webhook.paused ORDER BY 1").await
    }

    /// The counts of each endpoint, by name.
    pub async fn stats(&self) -> Result<Vec<Stats>, Error> {
        each(self.names().await?, async |name| {
            let mut stats = backlog(self.database(), &name).await?;
            let sql = format!(
                "SELECT (SELECT count(*) {0} AND NOT is_discarded), (SELECT count(*) {0} AND is_discarded)",
                format_args!("FROM webhook.results WHERE endpoint = $1 AND received_at {ANY_TIME}")
            );
            for row in self.database().query_shared(&sql, &[(&name, Type::TEXT)]).await? {
                stats.done += row.try_get::<_, i64>(0)?.unsigned_abs();
                stats.discarded += row.try_get::<_, i64>(1)?.unsigned_abs();
            }
            Ok(stats)
        })
        .await
    }

    async fn texts(&self, sql: &str) -> Result<Vec<String>, Error> {
        let rows = self.database().query_shared(sql, &[]).await?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }
}

/// The events in the queue, at a cost that does not grow with history.
pub(crate) async fn backlog(database: &Database, name: &str) -> Result<Stats, Error> {
    // Events are numbered as they arrive, and the index holds their numbers but not their times.
    let sql = format!(
        "SELECT state, count,
            (SELECT extract(epoch FROM now() - received_at)::float8 FROM webhook.queue WHERE number = oldest)
        FROM unnest('{{ready,suspect,behind,running,failed}}'::text[]) states (state), LATERAL (
            SELECT count(*), min(number + 0) oldest FROM webhook.queue
            WHERE endpoint = $1 AND state = states.state AND run_at {ANY_TIME}
        ) counted
        UNION ALL SELECT 'done', count(*), 0 FROM webhook.queue
            WHERE endpoint = $1 AND state = 'running' AND run_at {ANY_TIME} AND is_done
        UNION ALL SELECT 'paused', 0, 0 FROM webhook.paused WHERE endpoint = $1"
    );
    let mut stats = Stats { name: name.into(), ..Stats::default() };
    for row in database.query_shared(&sql, &[(&name, Type::TEXT)]).await? {
        let count = row.try_get::<_, i64>(1)?.unsigned_abs();
        match row.try_get(0)? {
            "paused" => stats.is_paused = true,
            "running" => stats.running = count,
            "failed" => stats.failed = count,
            "done" => stats.done = count,
            _ => {
                stats.pending += count;
                let age = row.try_get::<_, Option<f64>>(2)?;
                let age = age.map(|age| Duration::try_from_secs_f64(age).unwrap_or_default());
                stats.oldest_waiting = stats.oldest_waiting.max(age);
            }
        }
    }
    stats.running -= stats.done;
    Ok(stats)
}
