use std::time::{Duration, SystemTime};

use tokio_postgres::types::Type;

use super::search::{Search, Walk};
use super::{Cursor, Filter, Status};
use crate::database::{Database, millis, storable};
use crate::{Error, Inbox, expiry};

const BATCH: usize = 1000;

const END_THE_WAIT: &str = "WITH due AS (
        UPDATE webhook.queue SET run_at = now() WHERE number = ANY (ARRAY(
            SELECT number FROM webhook.queue
            WHERE number = ANY ($1) AND state IN ('ready', 'suspect', 'behind') AND run_at > now()
            FOR UPDATE SKIP LOCKED
        )) RETURNING 1
    ) SELECT count(*)::integer FROM due";

/// What an operator can do to events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Queues failed events again, with a new allowance of attempts. Pending events that wait for
    /// a later attempt become due now.
    Retry,
    /// Queues finished events again. **Their handler's writes happen a second time.**
    Replay,
    /// Gives up on failed events. They stay duplicates, and are pruned like done ones.
    Discard,
}

impl Action {
    /// Whether it can do anything to an event with this status.
    pub fn applies_to(self, status: Status) -> bool {
        match self {
            Self::Retry => matches!(status, Status::Failed | Status::Pending),
            Self::Discard => status == Status::Failed,
            Self::Replay => matches!(status, Status::Done | Status::Discarded),
        }
    }

    /// The selected events that it would touch, for [`Inbox::count`]; `None` if there can be none.
    ///
    /// A replay takes discarded events, and a retry pending ones, only if the filter asks for that
    /// status.
    pub fn narrow(self, filter: &Filter) -> Option<Filter> {
        let usual = if self == Self::Replay { Status::Done } else { Status::Failed };
        let status = filter.status.unwrap_or(usual);
        let is_postponed = status == Status::Pending;
        self.applies_to(status).then(|| Filter { is_postponed, ..filter.clone().status(status) })
    }

    fn sql(self, filter: &Filter) -> &'static str {
        match self {
            Self::Retry if filter.is_postponed => END_THE_WAIT,
            Self::Retry => "SELECT webhook.retry($1)",
            Self::Replay => "SELECT webhook.replay($1)",
            Self::Discard => "SELECT webhook.discard($1)",
        }
    }
}

/// Changing. Each fails if the database cannot be used; the batches before that stay applied.
impl Inbox {
    /// Acts on the selected events, oldest first, and gives how many it touched. `progress` hears
    /// the number so far after each batch. Events that fail or finish meanwhile are left alone.
    pub async fn apply(
        &self,
        action: Action,
        filter: &Filter,
        mut progress: impl FnMut(u64),
    ) -> Result<u64, Error> {
        let Some(mut filter) = action.narrow(filter) else { return Ok(0) };
        let now = self.now().await?;
        filter.processed_until = Some(filter.processed_until.map_or(now, |time| time.min(now)));
        let mut touched = 0;
        for part in self.parts(&filter).await? {
            let mut after = None;
            loop {
                let walk = Walk::oldest_first(after, BATCH);
                let rows = Search::new(&part, walk).rows(self.database()).await?;
                let Some(last) = rows.last() else { break };
                after = Some(Cursor { number: last.try_get(0)?, received_at: last.try_get(1)? });
                let numbers =
                    rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<i64>, _>>()?;
                let parameters = [(&numbers as _, Type::INT8_ARRAY)];
                let changed = self.database().query_one(action.sql(&filter), &parameters).await?;
                touched += u64::from(changed.try_get::<_, i32>(0)?.unsigned_abs());
                self.ring_all();
                progress(touched);
            }
        }
        Ok(touched)
    }

    /// Stops all workers from taking the endpoint's events, within about a second. Running jobs
    /// finish, and receiving goes on.
    pub async fn pause(&self, name: &str) -> Result<(), Error> {
        let name = storable(name, usize::MAX);
        let sql = "INSERT INTO webhook.paused VALUES ($1) ON CONFLICT DO NOTHING RETURNING webhook.commit_durably()";
        self.database().query(sql, &[(&name, Type::TEXT)]).await.map(drop)
    }

    /// Undoes [`pause`](Self::pause).
    pub async fn resume(&self, name: &str) -> Result<(), Error> {
        let name = storable(name, usize::MAX);
        self.database()
            .query(
                "DELETE FROM webhook.paused WHERE endpoint = $1 RETURNING webhook.commit_durably()",
                &[(&name, Type::TEXT)],
            )
            .await?;
        self.ring_all();
        Ok(())
    }

    /// Removes the events of one endpoint, or of all, that finished over `age` ago, and gives how
    /// many. They stay duplicates until their keys expire. Workers do this by themselves.
    pub async fn prune(
        &self,
        name: Option<&str>,
        age: Duration,
        mut progress: impl FnMut(u64),
    ) -> Result<u64, Error> {
        let mut removed = 0;
        for name in
            self.names().await?.iter().filter(|known| name.is_none_or(|name| name == *known))
        {
            removed +=
                prune_endpoint(self.database(), name, age, |more| progress(removed + more)).await?;
        }
        expiry::sweep(self.database()).await?;
        Ok(removed)
    }
}

pub(crate) async fn prune_endpoint(
    database: &Database,
    name: &str,
    age: Duration,
    mut progress: impl FnMut(u64),
) -> Result<u64, Error> {
    // Fixed, or the pruning of a busy endpoint would never end.
    let sql = "SELECT webhook.after(-$1)";
    let before: SystemTime =
        database.query_one(sql, &[(&millis(age), Type::INT8)]).await?.try_get(0)?;
    let mut removed = 0;
    for is_discarded in [false, true] {
        let mut from: Option<SystemTime> = None;
        loop {
            let parameters = [
                (&name as _, Type::TEXT),
                (&is_discarded as _, Type::BOOL),
                (&from as _, Type::TIMESTAMPTZ),
                (&before as _, Type::TIMESTAMPTZ),
            ];
            let row = database
                .query_one("SELECT * FROM webhook.prune($1, $2, $3, $4, 500)", &parameters)
                .await?;
            from = row.try_get(1)?;
            if from.is_none() {
                break;
            }
            removed += u64::from(row.try_get::<_, i32>(0)?.unsigned_abs());
            progress(removed);
        }
    }
    Ok(removed)
}
