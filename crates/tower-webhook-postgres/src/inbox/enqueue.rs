//! From an event to its row.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Bytes, BytesMut};
use tokio_postgres::types::{IsNull, ToSql, Type, accepts, to_sql_checked};
use tower_webhook::store::{Enqueued, Key};
use tower_webhook::{BoxError, Event};
use uuid::Uuid;

use super::stored::encode_headers;
use crate::Error;
use crate::batch::{Call, Column, column};
use crate::database::{Database, millis, storable, uuid};
use crate::group_commit::Write;

/// For names that are shown and searched. Keys and lanes are digests of the whole text.
const LONGEST_NAME: usize = 512;

pub(super) struct NewEvent {
    key: Uuid,
    retention: i64,
    lane: Option<Uuid>,
    signed_at: Option<SystemTime>,
    occurred_at: Option<SystemTime>,
    is_late: bool,
    endpoint: String,
    provider: String,
    id: String,
    event_type: Option<String>,
    tenant: Option<String>,
    ordering_key: Option<String>,
    query: Option<String>,
    headers: Vec<u8>,
    body: Bytes,
}

impl NewEvent {
    pub(super) fn new(endpoint: &str, event: &Event) -> Self {
        let name = |text: &str| storable(text, LONGEST_NAME);
        let time = |time: Option<SystemTime>| {
            time.map(|time| {
                time.clamp(UNIX_EPOCH, UNIX_EPOCH + Duration::from_secs(253_400_000_000))
            })
        };
        let lane = |key| uuid(Key::new(endpoint, event.provider(), event.tenant(), key));
        Self {
            key: uuid(event.key(endpoint)),
            retention: millis(event.retention()),
            lane: event.ordering_key().map(lane),
            signed_at: time(event.signed_at()),
            occurred_at: time(event.occurred_at()),
            is_late: event.is_late(),
            endpoint: endpoint.into(),
            provider: name(event.provider()),
            id: name(event.id()),
            event_type: event.event_type().map(name),
            tenant: event.tenant().map(|tenant| storable(tenant, usize::MAX)),
            ordering_key: event.ordering_key().map(name),
            query: event.query().map(|query| storable(query, usize::MAX)),
            headers: encode_headers(event),
            body: event.body().clone(),
        }
    }
}

impl Write for NewEvent {
    type Answer = Enqueued;

    async fn commit(database: &Database, rows: &[&Self]) -> Result<Vec<Enqueued>, Error> {
        let bytes: usize = rows.iter().map(|row| row.body.len()).sum();
        i32::try_from(bytes + 1).map_err(|_| Error::new("the body is too large for Postgres"))?;
        let lengths = column(rows, |row| row.body.len() as i32);
        let starts: Vec<_> = lengths
            .0
            .iter()
            .scan(1, |next, length| Some(std::mem::replace(next, *next + length)))
            .collect();
        let call = Call {
            lone: "CALL webhook.enqueue_one($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, NULL)",
            many: "CALL webhook.enqueue($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, NULL)",
        };
        let is_duplicate = call
            .send(
                database,
                rows,
                &[
                    (&column(rows, |row| row.key), Type::UUID_ARRAY),
                    (&column(rows, |row| row.retention), Type::INT8_ARRAY),
                    (&column(rows, |row| row.lane), Type::UUID_ARRAY),
                    (&column(rows, |row| row.signed_at), Type::TIMESTAMPTZ_ARRAY),
                    (&column(rows, |row| row.occurred_at), Type::TIMESTAMPTZ_ARRAY),
                    (&column(rows, |row| row.is_late), Type::BOOL_ARRAY),
                    (&column(rows, |row| &row.endpoint), Type::TEXT_ARRAY),
                    (&column(rows, |row| &row.provider), Type::TEXT_ARRAY),
                    (&column(rows, |row| &row.id), Type::TEXT_ARRAY),
                    (&column(rows, |row| &row.event_type), Type::TEXT_ARRAY),
                    (&column(rows, |row| &row.tenant), Type::TEXT_ARRAY),
                    (&column(rows, |row| &row.ordering_key), Type::TEXT_ARRAY),
                    (&column(rows, |row| &row.query), Type::TEXT_ARRAY),
                    (&column(rows, |row| &row.headers), Type::BYTEA_ARRAY),
                    (&Bodies { rows, bytes }, Type::BYTEA),
                    (&Column(starts), Type::INT4_ARRAY),
                    (&lengths, Type::INT4_ARRAY),
                ],
            )
            .await?;
        let answer = |row: &&Self| match is_duplicate.get(&row.key) {
            None => Enqueued::Stored,
            Some(true) => Enqueued::Duplicate,
            Some(false) => Enqueued::InFlight,
        };
        Ok(rows.iter().map(answer).collect())
    }

    fn key(&self) -> Option<Uuid> {
        Some(self.key)
    }

    fn answer_to_repeat(first: &Enqueued) -> Enqueued {
        if *first == Enqueued::InFlight { Enqueued::InFlight } else { Enqueued::Duplicate }
    }

    fn bytes(&self) -> usize {
        self.body.len() + self.headers.len()
    }
}

/// A batch's bodies as one value, since the server copies an array of them several times over.
struct Bodies<'a> {
    rows: &'a [&'a NewEvent],
    bytes: usize,
}

impl ToSql for Bodies<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        // The rest of the message must fit too, or the buffer would double.
        out.reserve(self.bytes + 16 * self.rows.len() + 256);
        self.rows.iter().for_each(|row| out.extend_from_slice(&row.body));
        Ok(IsNull::No)
    }

    accepts!(BYTEA);
    to_sql_checked!();
}

impl fmt::Debug for Bodies<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.bytes)
    }
}
