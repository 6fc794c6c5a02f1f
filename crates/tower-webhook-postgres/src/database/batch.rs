//! Sends a batch's rows as one array for each column, or a lone row as plain values.

use std::time::Instant;

use bytes::BytesMut;
use tokio_postgres::types::{IsNull, Kind, ToSql, Type, to_sql_checked};
use tower_webhook::BoxError;

use super::{Database, Parameters, get};
use crate::Error;

/// Two calls with the same parameters and effect. They give a flag for each row that they refuse.
pub(crate) struct Call {
    /// For a single row, if it can take this one.
    pub(crate) lone: Option<&'static str>,
    pub(crate) many: &'static str,
}

impl Call {
    /// Gives an entry for each row. The parameters hold `bytes`.
    pub(crate) async fn send(
        &self,
        database: &Database,
        rows: usize,
        bytes: usize,
        arrays: &Parameters<'_>,
    ) -> Result<Vec<Option<bool>>, Error> {
        if let (1, Some(lone)) = (rows, self.lone) {
            let values: Vec<_> =
                arrays.iter().map(|(value, kind)| (*value, member(kind))).collect();
            let start = Instant::now();
            match database.call(lone, &values).sending(bytes).rows().await {
                // A handler's transaction has locked the key. The call for batches reads it without waiting.
                Err(error) if error.is_busy() => {}
                reply => {
                    let flag = reply?.first().map_or(Ok(None), |row| get(row, 0))?;
                    database.note_write(start.elapsed());
                    return Ok(vec![flag]);
                }
            }
        }
        let reply = database.call(self.many, arrays).sending(bytes).rows().await?;
        let flags: Option<Vec<_>> = reply.first().map_or(Ok(None), |row| get(row, 0))?;
        Ok(flags.unwrap_or_else(|| vec![None; rows]))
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
