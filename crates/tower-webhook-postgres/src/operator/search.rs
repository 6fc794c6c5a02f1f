//! The SQL that finds a filter's events. Values never become part of its text.

use std::time::SystemTime;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::{Cursor, Filter, Status};
use crate::database::Database;
use crate::{Error, Inbox};

/// How many endpoints are read at once.
const AT_ONCE: usize = 4;
/// How many events are looked at for each one wanted, before a status is taken to be rare.
const GLANCE: usize = 20;

/// Conditions on the columns that the events, the queue and the results all have.
const COMMON: &str = "($1 IS NULL OR endpoint = $1) AND ($4 IS NULL OR number = $4)
    AND ($5 IS NULL OR received_at >= $5) AND ($6 IS NULL OR received_at <= $6)
    AND ($7 IS NULL OR received_at <= $7) AND ($8 IS NULL OR (received_at, number) >= ($8, $9))";
const EVENT: &str = "($2 IS NULL OR id = $2) AND ($3 IS NULL OR type = $3)";

/// Where the events of each status are: a table, and a condition on it.
const PLACES: [(Status, &str, &str); 6] = [
    (Status::Pending, "queue", "state IN ('ready', 'suspect', 'behind') AND $7 IS NULL"),
    (Status::Running, "queue", "state = 'running' AND NOT is_done AND $7 IS NULL"),
    (Status::Failed, "queue", "state = 'failed' AND ($7 IS NULL OR run_at <= $7)"),
    (Status::Done, "results", "NOT is_discarded AND ($7 IS NULL OR processed_at <= $7)"),
    (Status::Done, "queue", "state = 'running' AND is_done AND $7 IS NULL"),
    (Status::Discarded, "results", "is_discarded AND ($7 IS NULL OR processed_at <= $7)"),
];
const POSTPONED: (&str, &str) =
    ("queue", "state IN ('ready', 'suspect', 'behind') AND run_at > now()");

impl Inbox {
    /// Splits a filter by endpoint, since each index is in order only within one.
    pub(super) async fn parts(&self, filter: &Filter) -> Result<Vec<Filter>, Error> {
        if filter.name.is_some() || filter.id.is_some() || filter.number.is_some() {
            return Ok(vec![filter.clone()]);
        }
        Ok(self.names().await?.iter().map(|name| filter.clone().name(name)).collect())
    }
}

/// Reads for each endpoint, a few at a time, and keeps their order.
pub(super) async fn each<E, T, F>(endpoints: Vec<E>, read: impl Fn(E) -> F) -> Result<Vec<T>, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    stream::iter(endpoints).map(read).buffered(AT_ONCE).try_collect().await
}

/// One step through the selected events, in order of arrival or its reverse.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    is_newest_first: bool,
    after: Option<Cursor>,
    limit: usize,
}

impl Walk {
    pub(super) fn newest_first(after: Option<Cursor>, limit: usize) -> Self {
        Self { is_newest_first: true, after, limit }
    }

    pub(super) fn oldest_first(after: Option<Cursor>, limit: usize) -> Self {
        Self { is_newest_first: false, after, limit }
    }
}

/// A query for one of a filter's [parts](Inbox::parts).
pub(super) struct Search<'a> {
    filter: &'a Filter,
    after: Option<Cursor>,
    sql: String,
}

impl<'a> Search<'a> {
    /// Gives the `number` and `received_at` of the walk's next events.
    pub(super) fn new(filter: &'a Filter, walk: Walk) -> Self {
        Self { filter, after: walk.after, sql: walk_sql(filter, walk) }
    }

    /// Gives one row with the count.
    pub(super) fn count(filter: &'a Filter) -> Self {
        let counts = sources(filter).into_iter().map(|from| format!("(SELECT count(*) {from})"));
        let sql = format!("SELECT {}", counts.collect::<Vec<_>>().join(" + "));
        Self { filter, after: None, sql }
    }

    /// Gives these columns of the events `e`, the queue `q` and the results `r` instead.
    pub(super) fn with_columns(self, columns: &str) -> Self {
        let sql = format!(
            "SELECT {columns} FROM ({}) found JOIN webhook.events e USING (number)
            LEFT JOIN webhook.queue q USING (number) LEFT JOIN webhook.results r USING (number)",
            self.sql
        );
        Self { sql, ..self }
    }

    pub(super) async fn rows(self, database: &Database) -> Result<Vec<Row>, Error> {
        let split = |cursor: Option<Cursor>| -> (Option<SystemTime>, Option<i64>) {
            cursor.map(|cursor| (cursor.received_at, cursor.number)).unzip()
        };
        let (filter, down_to, after) = (self.filter, split(self.filter.down_to), split(self.after));
        let parameters = [
            (&filter.name as _, Type::TEXT),
            (&filter.id as _, Type::TEXT),
            (&filter.event_type as _, Type::TEXT),
            (&filter.number as _, Type::INT8),
            (&filter.since as _, Type::TIMESTAMPTZ),
            (&filter.until as _, Type::TIMESTAMPTZ),
            (&filter.processed_until as _, Type::TIMESTAMPTZ),
            (&down_to.0 as _, Type::TIMESTAMPTZ),
            (&down_to.1 as _, Type::INT8),
            (&after.0 as _, Type::TIMESTAMPTZ),
            (&after.1 as _, Type::INT8),
        ];
        database.query_shared(&self.sql, &parameters).await
    }
}

fn walk_sql(filter: &Filter, Walk { is_newest_first, limit, .. }: Walk) -> String {
    let (beyond, direction) = if is_newest_first { ("<", "DESC") } else { (">", "ASC") };
    let is_beyond = format!("($10 IS NULL OR (received_at, number) {beyond} ($10, $11))");
    let order = format!("ORDER BY received_at {direction}, number {direction}");
    let needs_glance = match filter.status {
        None => filter.processed_until.is_some(),
        Some(Status::Done | Status::Discarded) => filter.event_type.is_some(),
        Some(Status::Pending | Status::Running | Status::Failed) => true,
    };

    // With the fence, rare events are sorted instead of being sought among all the others.
    let fence = if needs_glance { "OFFSET 0" } else { "" };
    let select = |from| {
        format!(
            "(SELECT * FROM (SELECT number, received_at {from} AND {is_beyond} {fence}) own {order} LIMIT {limit})"
        )
    };
    let thorough = sources(filter).into_iter().map(select).collect::<Vec<_>>().join(" UNION ALL ");
    if !needs_glance {
        return format!("SELECT * FROM ({thorough}) found {order} LIMIT {limit}");
    }

    // No index has this order. A common status fills the page from the nearest few events, and
    // otherwise there are seldom many to sort.
    let glance = limit * GLANCE;
    let has_status = places(filter).map(|(table, condition)| {
        format!("(SELECT {condition} FROM webhook.{table} WHERE number = near.number)")
    });
    let has_status = has_status.collect::<Vec<_>>().join(" OR ");
    format!(
        "WITH near AS MATERIALIZED (
            SELECT number, received_at FROM webhook.events
            WHERE {COMMON} AND {EVENT} AND {is_beyond} {order} LIMIT {glance}
        ), hits AS MATERIALIZED (
            SELECT * FROM (SELECT * FROM near {order} OFFSET 0) near WHERE {has_status} {order} LIMIT {limit}
        )
        SELECT * FROM hits UNION SELECT * FROM ({thorough}) found
        WHERE (SELECT count(*) FROM hits) < {limit} AND (SELECT count(*) FROM near) = {glance}
        {order} LIMIT {limit}"
    )
}

/// The tables and conditions that the filter's status stands for; none if any event will do.
fn places(filter: &Filter) -> impl Iterator<Item = (&'static str, &'static str)> {
    let is_asked = |status| filter.status.map_or(filter.processed_until.is_some(), |s| s == status);
    let place =
        |(_, table, condition)| if filter.is_postponed { POSTPONED } else { (table, condition) };
    PLACES.into_iter().filter(move |place| is_asked(place.0)).map(place)
}

/// `FROM` and `WHERE` clauses that together give the selected events, each once.
fn sources(filter: &Filter) -> Vec<String> {
    let events = format!("FROM webhook.events WHERE {COMMON} AND {EVENT}");
    if places(filter).next().is_none() {
        return vec![events];
    }
    let source = |(table, condition)| {
        let own = format!("FROM webhook.{table} WHERE {COMMON} AND {condition}");
        match (&filter.id, &filter.event_type) {
            (None, None) => own,
            _ => format!("{own} AND number IN (SELECT number {events})"),
        }
    };
    places(filter).map(source).collect()
}
