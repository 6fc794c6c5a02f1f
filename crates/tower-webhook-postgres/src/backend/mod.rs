//! What receivers and workers need. Each call is one routine of those in `routines/`.

mod attempt;
mod enqueue;
mod handover;
mod lease;
mod settle;
pub(crate) mod stored;
mod transaction;

use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::types::Type;
use tower_webhook::store::{DedupeStore, Enqueued};
use tower_webhook_inbox::backend::{
    Backend, CRASH_ERROR, Disposition, Lease, LeaseRequest, Leases, NewEvent, SERVED_FOR,
    Settlement,
};
use tower_webhook_inbox::operator::Deliveries;

use self::attempt::PostgresAttempt;
use self::handover::Handovers;
use self::lease::Cursors;
use self::transaction::ParameterTypes;
pub use self::transaction::Transaction;
use crate::database::{Database, MOST_FOR_INTAKE, millis};
use crate::{Batch, Error, Job, PostgresStore};

/// The back end behind an [`Inbox`](crate::Inbox). Only code that is generic over back ends names it.
pub struct Postgres {
    pub(crate) database: Database,
    cursors: Cursors,
    handovers: Handovers,
    parameter_types: ParameterTypes,
}

impl Postgres {
    pub(crate) fn new(database: Database) -> Arc<Self> {
        Arc::new(Self {
            database,
            cursors: Cursors::default(),
            handovers: Handovers::default(),
            parameter_types: Default::default(),
        })
    }

    /// Calls a routine that takes numbers, tokens and one more value, and gives a list.
    async fn call_for(&self, sql: &str, leases: &[Lease], value: i64) -> Result<Vec<i64>, Error> {
        let (numbers, tokens): (Vec<_>, Vec<_>) =
            leases.iter().map(|lease| (lease.number, lease.token)).unzip();
        let parameters = [
            (&numbers as _, Type::INT8_ARRAY),
            (&tokens as _, Type::INT8_ARRAY),
            (&value as _, Type::INT8),
        ];
        self.database.call(sql, &parameters).value().await
    }
}

impl Backend for Postgres {
    type Attempt = PostgresAttempt;
    type Job = Job;
    type Batch = Batch;

    fn inner(job: &Job) -> &tower_webhook_inbox::Job<Self> {
        job
    }

    async fn enqueue(&self, events: &[&NewEvent]) -> Result<Vec<Enqueued>, Error> {
        enqueue::enqueue(&self.database, events).await
    }

    fn max_unbatched_writes(&self) -> usize {
        if self.database.is_distant() { MOST_FOR_INTAKE } else { 1 }
    }

    fn store(self: &Arc<Self>) -> Arc<dyn DedupeStore> {
        Arc::new(PostgresStore::on(self.clone()))
    }

    async fn due(&self, endpoints: &[&str]) -> Result<Vec<String>, Error> {
        self.cursors.due(&self.database, endpoints).await
    }

    async fn lease(&self, request: &LeaseRequest<'_>) -> Result<Leases, Error> {
        self.cursors.lease(&self.database, request).await
    }

    async fn renew(&self, leases: &[Lease], duration: Duration) -> Result<Vec<Lease>, Error> {
        let kept = self.call_for("SELECT webhook.renew($1, $2, $3)", leases, millis(duration));
        let kept: HashSet<_> = kept.await?.into_iter().collect();
        Ok(leases.iter().filter(|lease| kept.contains(&lease.token)).copied().collect())
    }

    async fn start(&self, leases: &[Lease]) -> Result<Vec<Lease>, Error> {
        // Made from the old tokens, so that a repeated call gives the same new ones.
        let nonce = BuildHasherDefault::<DefaultHasher>::new().hash_one(leases) as i64;
        let started = self.call_for("SELECT webhook.start($1, $2, $3)", leases, nonce).await?;
        Ok(started.into_iter().map(|number| Lease { number, token: nonce ^ number }).collect())
    }

    fn attempt(
        self: &Arc<Self>,
        endpoint: &Arc<str>,
        leases: Vec<Lease>,
        handler_timeout: Duration,
    ) -> PostgresAttempt {
        PostgresAttempt::new(self.clone(), endpoint.clone(), leases, handler_timeout)
    }

    async fn settle(&self, settlements: &[&Settlement]) -> Result<Vec<bool>, Error> {
        let are_done = settle::settle(&self.database, settlements).await?;
        if settlements.iter().any(|settlement| settlement.outcome == Disposition::HandedBack) {
            self.cursors.rewind_all();
        }
        Ok(are_done)
    }

    async fn recover(&self, endpoints: &[&str], most_crashes: u32) -> Result<Vec<String>, Error> {
        let most_crashes = i32::try_from(most_crashes).unwrap_or(i32::MAX);
        let parameters = [
            (&endpoints as _, Type::TEXT_ARRAY),
            (&most_crashes as _, Type::INT4),
            (&CRASH_ERROR as _, Type::TEXT),
        ];
        self.database.call("SELECT webhook.recover($1, 1000, $2, $3)", &parameters).value().await
    }

    async fn announce(&self, served: &[(&str, bool)]) -> Result<Vec<String>, Error> {
        let (names, are_limited): (Vec<_>, Vec<_>) = served.iter().copied().unzip();
        let served_for = millis(SERVED_FOR);
        let parameters = [
            (&names as _, Type::TEXT_ARRAY),
            (&are_limited as _, Type::BOOL_ARRAY),
            (&served_for as _, Type::INT8),
        ];
        self.database.call("SELECT webhook.announce($1, $2, $3)", &parameters).value().await
    }

    async fn count_deliveries(&self, counts: &[Deliveries]) -> Result<(), Error> {
        let texts = |text: fn(&Deliveries) -> &str| counts.iter().map(text).collect::<Vec<_>>();
        let (names, outcomes) = (texts(|row| &row.name), texts(|row| &row.outcome));
        let causes = texts(|row| row.cause.as_deref().unwrap_or_default());
        let counts: Vec<_> = counts.iter().map(|row| row.count as i64).collect();
        let parameters = [
            (&names as _, Type::TEXT_ARRAY),
            (&outcomes as _, Type::TEXT_ARRAY),
            (&causes as _, Type::TEXT_ARRAY),
            (&counts as _, Type::INT8_ARRAY),
        ];
        let sql = "INSERT INTO webhook.deliveries AS d
            SELECT unnest($1), date_trunc('hour', now(), 'UTC'), unnest($2), unnest($3), unnest($4), now()
            ON CONFLICT (endpoint, hour, outcome, cause) DO UPDATE SET count = d.count + excluded.count, last_at = now()";
        self.database.operate(sql, &parameters).once().rows().await.map(drop)
    }

    async fn check(&self) -> Result<(), Error> {
        let sql = "INSERT INTO webhook.served VALUES ('', now(), false)
            ON CONFLICT (endpoint) DO UPDATE SET seen_at = now() RETURNING webhook.commit_durably()";
        self.database.call(sql, &[]).rows().await.map(drop)
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").finish_non_exhaustive()
    }
}
