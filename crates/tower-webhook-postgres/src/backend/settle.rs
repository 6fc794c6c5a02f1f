//! Records how attempts ended.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use tokio::time::sleep;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tower_webhook_inbox::backend::{Disposition, Settlement};

use crate::Error;
use crate::database::batch::column;
use crate::database::error::has_code;
use crate::database::{Database, millis};

/// Calls for a few jobs each would cost a fifth of all the work. A pause lets the next call take more.
const FEW: Range<usize> = 2..128;
const PAUSE: Duration = Duration::from_millis(15);

pub(super) async fn settle(database: &Database, all: &[&Settlement]) -> Result<Vec<bool>, Error> {
    // A job that its handler committed is done already, and this only tidies up.
    let can_wait = |row: &&Settlement| row.outcome == Disposition::Committed && !row.is_awaited;
    if FEW.contains(&all.len()) && all.iter().all(can_wait) {
        sleep(PAUSE).await;
    }
    let done = match send(database, all, str::to_owned).await {
        // Every encoding that a database can have holds ASCII.
        Err(error) if has_code(&error, &SqlState::UNTRANSLATABLE_CHARACTER) => {
            send(database, all, ascii).await
        }
        done => done,
    };
    let done: HashSet<_> = done?.into_iter().collect();
    Ok(all.iter().map(|settlement| done.contains(&settlement.lease.token)).collect())
}

/// Gives the tokens whose jobs are now done.
async fn send(
    database: &Database,
    all: &[&Settlement],
    spell: fn(&str) -> String,
) -> Result<Vec<i64>, Error> {
    let mut rows = all.to_vec();
    rows.sort_by_key(|row| matches!(row.outcome, Disposition::Done | Disposition::Committed));
    let (mut succeeded, mut delays, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    for row in &rows {
        let (delay, error) = match &row.outcome {
            Disposition::Done => {
                succeeded.push(row.lease.token);
                continue;
            }
            Disposition::Committed => continue,
            Disposition::Failed { delay, error } => (*delay, Some(spell(error))),
            Disposition::Snoozed(delay) => (Some(*delay), None),
            Disposition::HandedBack => (None, None),
        };
        delays.push(delay.map(millis));
        errors.push(error);
    }
    let took = column(&rows, |row| i32::try_from(row.took.as_millis()).unwrap_or(i32::MAX));
    let (numbers, tokens) =
        (column(&rows, |row| row.lease.number), column(&rows, |row| row.lease.token));
    let parameters = [
        (&numbers as _, Type::INT8_ARRAY),
        (&tokens as _, Type::INT8_ARRAY),
        (&took as _, Type::INT4_ARRAY),
        (&succeeded as _, Type::INT8_ARRAY),
        (&delays as _, Type::INT8_ARRAY),
        (&errors as _, Type::TEXT_ARRAY),
    ];
    database.call("SELECT webhook.settle($1, $2, $3, $4, $5, $6)", &parameters).value().await
}

fn ascii(text: &str) -> String {
    let spell = |c: char| if c.is_ascii() { c.to_string() } else { c.escape_unicode().to_string() };
    text.chars().map(spell).collect()
}
