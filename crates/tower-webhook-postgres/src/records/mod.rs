//! What operators need.

mod counts;
mod entry;
mod search;

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use tokio_postgres::types::Type;
use tower_webhook::Event;
use tower_webhook::store::async_trait;
use tower_webhook_inbox::backend::{
    Change, KEEP_DELIVERIES, Links, Pruned, Records, Selection, Walk,
};
use tower_webhook_inbox::operator::{Action, Activity, Deliveries, Entry, Stats};

use crate::backend::stored::{self, EVENT_COLUMNS};
use crate::database::{get, millis};
use crate::{Error, Postgres};

/// The events `e`, each with its whole body as `b.body`.
const WITH_BODIES: &str = "webhook.events e, LATERAL (
    SELECT coalesce((SELECT body FROM webhook.bodies WHERE number = e.shared_body), e.body) body OFFSET 0
) b";

#[async_trait]
impl Records for Postgres {
    async fn now(&self) -> Result<SystemTime, Error> {
        self.database.call("SELECT now()", &[]).value().await
    }

    async fn names(&self) -> Result<Vec<String>, Error> {
        self.database.operate("SELECT ARRAY(SELECT webhook.endpoints())", &[]).value().await
    }

    async fn paused(&self) -> Result<Vec<String>, Error> {
        let sql = "SELECT ARRAY(SELECT endpoint FROM webhook.paused ORDER BY 1)";
        self.database.operate(sql, &[]).value().await
    }

    async fn stats(&self) -> Result<Vec<Stats>, Error> {
        counts::stats(&self.database).await
    }

    async fn activity(
        &self,
        start: SystemTime,
        length: Duration,
        periods: u16,
    ) -> Result<HashMap<String, Activity>, Error> {
        counts::activity(&self.database, start, length, periods).await
    }

    async fn deliveries(&self, since: SystemTime) -> Result<Vec<Deliveries>, Error> {
        counts::deliveries(&self.database, since).await
    }

    async fn find(&self, selection: &Selection, walk: Walk) -> Result<Vec<Entry>, Error> {
        // A short page would end the walk, so one from which an event was just removed is read again.
        loop {
            let found = search::find(self, selection, walk).await?;
            let entries = entry::entries(&self.database, &found).await?;
            if entries.len() == found.len() || found.len() < walk.limit {
                return Ok(entries);
            }
        }
    }

    async fn count(&self, selection: &Selection) -> Result<u64, Error> {
        search::count(self, selection).await
    }

    async fn containing(&self, numbers: &[i64], texts: &[Vec<u8>]) -> Result<Vec<i64>, Error> {
        let sql = format!(
            "SELECT ARRAY(SELECT e.number FROM {WITH_BODIES} WHERE e.number = ANY ($1) AND EXISTS (
                SELECT FROM unnest($2) text, (
                    SELECT b.body || '\\x00' || e.headers || '\\x00' || convert_to(coalesce(e.query, ''), 'UTF8') content OFFSET 0
                ) whole WHERE position(text IN content) > 0
            ))"
        );
        let parameters = [(&numbers as _, Type::INT8_ARRAY), (&texts as _, Type::BYTEA_ARRAY)];
        self.database.operate(&sql, &parameters).value().await
    }

    async fn event(&self, number: i64, bytes: u32) -> Result<Option<Event>, Error> {
        let bytes = bytes.min(1 << 30);
        let sql = format!(
            "SELECT {EVENT_COLUMNS}, substr(b.body, 1, {bytes}) FROM {WITH_BODIES} WHERE number = $1"
        );
        let rows = self.database.operate(&sql, &[(&number, Type::INT8)]).rows().await?;
        rows.first().map(|row| stored::event(row, 0)).transpose()
    }

    async fn links(&self, number: i64) -> Result<Option<Links>, Error> {
        entry::links(&self.database, number).await
    }

    async fn change(&self, change: &Change<'_>) -> Result<u64, Error> {
        let sql = match change.action {
            Action::Retry => "SELECT webhook.retry($1, $2, $3)",
            Action::Replay => "SELECT webhook.replay($1, $2, $3, $4)",
            Action::Discard => "SELECT webhook.discard($1, $2, $3)",
            Action::Erase => "SELECT webhook.erase($1)",
            action => return Err(Error::permanent(format!("Postgres cannot do {action:?}"))),
        };
        let status = change.status.map(|status| status.as_str());
        let parameters = [
            (&change.numbers as _, Type::INT8_ARRAY),
            (&status as _, Type::TEXT),
            (&change.by as _, Type::TEXT),
            (&change.finished_by as _, Type::TIMESTAMPTZ),
        ];
        let changed: i32 = self.database.operate(sql, &parameters).once().value().await?;
        Ok(changed.unsigned_abs().into())
    }

    async fn set_paused(&self, name: &str, is_paused: bool) -> Result<(), Error> {
        let sql = if is_paused {
            "INSERT INTO webhook.paused VALUES ($1) ON CONFLICT DO NOTHING RETURNING webhook.commit_durably()"
        } else {
            "DELETE FROM webhook.paused WHERE endpoint = $1 RETURNING webhook.commit_durably()"
        };
        self.database.call(sql, &[(&name, Type::TEXT)]).rows().await.map(drop)
    }

    async fn prune(
        &self,
        name: &str,
        before: SystemTime,
        from: Option<SystemTime>,
    ) -> Result<Pruned, Error> {
        let parameters = [
            (&name as _, Type::TEXT),
            (&from as _, Type::TIMESTAMPTZ),
            (&before as _, Type::TIMESTAMPTZ),
        ];
        let sql = "SELECT * FROM webhook.prune($1, $2, $3, 500)";
        let row = self.database.operate(sql, &parameters).row().await?;
        Ok(Pruned { jobs: get::<i32>(&row, 0)?.unsigned_abs().into(), reached: get(&row, 1)? })
    }

    async fn expire(&self) -> Result<(), Error> {
        let mut from: Option<SystemTime> = None;
        loop {
            let sql = "SELECT webhook.expire_keys($1, 2000)";
            from = self.database.operate(sql, &[(&from, Type::TIMESTAMPTZ)]).value().await?;
            if from.is_none() {
                break;
            }
        }
        let keep = millis(KEEP_DELIVERIES);
        self.database
            .operate("SELECT webhook.tidy($1)", &[(&keep, Type::INT8)])
            .rows()
            .await
            .map(drop)
    }
}
