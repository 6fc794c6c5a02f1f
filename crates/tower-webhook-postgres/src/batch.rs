//! Sends a batch's rows as one array for each column, or a lone row as plain values.

use std::collections::HashMap;

use bytes::BytesMut;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSqlOwned, IsNull, Kind, ToSql, Type, to_sql_checked};
use tower_webhook::BoxError;
use uuid::Uuid;

use crate::Error;
use crate::database::{Database, Parameters};
use crate::group_commit::Write;

/// Two calls with the same parameters and effect. They give a flag for each row that they refuse.
pub(crate) struct Call {
    pub(crate) lone: &'static str,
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
        if rows.len() == 1 {
            let values: Vec<_> =
                arrays.iter().map(|(value, kind)| (*value, member(kind))).collect();
            match database.query_sending(bytes, self.lone, &values).await {
                // The other call reads a key that a handler's transaction has locked, without waiting.
                Err(error) if error.is_contention() => {}
                reply => return Ok(refusals(rows, [result(&reply?)?])),
            }
        }
        let flags: Option<Vec<_>> =
            result(&database.query_sending(bytes, self.many, arrays).await?)?;
        Ok(refusals(rows, flags.unwrap_or_default()))
    }
}

fn result<T: FromSqlOwned>(reply: &[Row]) -> Result<Option<T>, Error> {
    Ok(reply.first().map_or(Ok(None), |row| row.try_get(0))?)
}

fn refusals<W: Write>(rows: &[&W], flags: impl IntoIterator<Item = Option<bool>>) -> Refusals {
    rows.iter().zip(flags).filter_map(|(row, flag)| row.key().zip(flag)).collect()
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
