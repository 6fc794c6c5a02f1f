use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use tokio_postgres::Row;
use tokio_postgres::types::Type;
use tower_webhook::internal::bounded;

use super::search::each;
use crate::{Error, Inbox};

/// What one endpoint received, period by period. Pruned events are not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// The periods, oldest first.
    pub periods: Vec<Period>,
    /// Over 10,000 events are failing, and only the latest failures were counted.
    pub has_more_failing: bool,
}

/// The events that arrived in one period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Period {
    /// When it starts.
    pub start: SystemTime,
    /// How many arrived.
    pub arrived: u64,
    /// How many of those have failed, or wait for a later attempt.
    pub failing: u64,
}

/// Arrivals are counted in an index. Each failure costs a row, so those are limited.
const SQL: &str = "WITH latest AS MATERIALIZED (
        SELECT received_at FROM (
            VALUES ('ready', now()), ('behind', now()), ('suspect', now()), ('failed', $2[1])
        ) states (state, since), LATERAL (
            SELECT received_at FROM webhook.queue
            WHERE endpoint = $1 AND state = states.state AND run_at > since
            ORDER BY run_at DESC LIMIT 10001
        ) failing LIMIT 10001
    ), failing AS (SELECT width_bucket(received_at, $2) place, count(*) FROM latest GROUP BY 1)
    SELECT start, (
        SELECT count(*) FROM webhook.events
        WHERE endpoint = $1 AND received_at >= start AND received_at < $2[place + 1]
    ), coalesce(failing.count, 0), (SELECT count(*) > 10000 FROM latest)
    FROM unnest($2) WITH ORDINALITY periods (start, place) LEFT JOIN failing USING (place)
    WHERE place < cardinality($2) ORDER BY place";

impl Inbox {
    /// Each endpoint's activity in consecutive periods of one `length`, from `start` on.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub async fn activity(
        &self,
        start: SystemTime,
        length: Duration,
        periods: u16,
    ) -> Result<HashMap<String, Activity>, Error> {
        let bounds: Vec<_> = (0..=periods).map(|n| start + bounded(length) * n.into()).collect();
        let all = each(self.names().await?, async |name| {
            let parameters = [(&name as _, Type::TEXT), (&bounds as _, Type::TIMESTAMPTZ_ARRAY)];
            let rows = self.database().query_shared(SQL, &parameters).await?;
            let periods = rows.iter().map(period).collect::<Result<_, _>>()?;
            let has_more_failing = rows.first().map_or(Ok(false), |row| row.try_get(3))?;
            Ok((name, Activity { periods, has_more_failing }))
        });
        Ok(all.await?.into_iter().collect())
    }
}

fn period(row: &Row) -> Result<Period, Error> {
    let count = |column| row.try_get(column).map(i64::unsigned_abs);
    Ok(Period { start: row.try_get(0)?, arrived: count(1)?, failing: count(2)? })
}
