//! Sends a batch's rows as one array for each column, or a lone row as plain values.

use std::collections::HashMap;

use bytes::BytesMut;
use tokio_postgres::Row;
use tokio_postgres::types::{IsNull, Kind, ToSql, Type, to_sql_checked};
use tower_webhook::BoxError;
use uuid::Uuid;

use crate::Error;
use crate::database::{Database, Parameters};
use crate::group_commit::Write;

/// Two calls with the same parameters and effect.
pub(crate) struct Call {
    /// Gives one flag if it refused the row, and otherwise NULL.
    pub(crate) lone: &'static str,
    /// Gives the keys that it refused, each with that flag.
    pub(crate) many: &'static str,
}

/// The flag of each refused key.
pub(crate) type Refusals = HashMap<Uuid, bool>;

impl Call {
    pub(crate) async fn send<W: Write>(
        &self,
        database: &Database,
        rows: &[&W],
        arrays: &Parameters<'_>,
    ) -> Result<Refusals, Error> {
        let bytes = rows.iter().map(|row| row.bytes()).sum();
        if let [row] = rows {
            let values: Vec<_> =
                arrays.iter().map(|(value, kind)| (*value, member(kind))).collect();
            match database.query_sending(bytes, self.lone, &values).await {
                // The other call reads a key that a handler's transaction has locked, without waiting.
                Err(error) if error.is_contention() => {}
                reply => {
                    let flag = reply?.first().map(|reply| reply.try_get(0)).transpose()?;
                    return Ok(row.key().zip(flag.flatten()).into_iter().collect());
                }
            }
        }
        let refused = |row: &Row| Ok((row.try_get(0)?, row.try_get(1)?));
        database.query_sending(bytes, self.many, arrays).await?.iter().map(refused).collect()
    }
}

fn member(kind: &Type) -> Type {
    if let Kind::Array(member) = kind.kind() { member } else { kind }.clone()
}

pub(crate) fn column<'a, W, T>(rows: &[&'a W], value: impl Fn(&'a W) -> T) -> Column<T> {
    Column(rows.iter().map(|row| value(row)).collect())
}

#[derive(Debug)]
pub(crate) struct Column<T>(pub(crate) Vec<T>);

impl<T: ToSql> ToSql for Column<T> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        match (&self.0[..], kind.kind()) {
            ([lone], Kind::Simple) => lone.to_sql(kind, out),
            (all, _) => all.to_sql(kind, out),
        }
    }

    fn accepts(kind: &Type) -> bool {
        T::accepts(&member(kind))
    }

    to_sql_checked!();
}
