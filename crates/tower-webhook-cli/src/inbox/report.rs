//! Results as tables or as JSON lines.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use serde_json::Value;
use tabwriter::TabWriter;
use tower_webhook_inbox::operator::Progress;

use crate::output::{note, plain, print};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Text,
    Json,
}

impl Format {
    /// Prints a table or an object for each item, or else says `none`.
    pub(super) fn print_all<T>(
        self,
        items: &[T],
        heading: &[&str],
        row: impl Fn(&T) -> Vec<String>,
        object: impl Fn(&T) -> Value,
        none: &str,
    ) -> io::Result<()> {
        if self == Self::Json {
            return items.iter().try_for_each(|item| json_line(&object(item)));
        }
        if items.is_empty() {
            note(none);
            return Ok(());
        }
        let heading = heading.iter().map(|title| title.to_uppercase()).collect();
        table([heading].into_iter().chain(items.iter().map(row)))
    }
}

/// Prints rows with their columns aligned.
pub(super) fn table(rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    aligned(rows)?.lines().try_for_each(|line| writeln!(output, "{}", line.trim_end()))?;
    output.flush()
}

fn aligned(rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<String> {
    let mut table = TabWriter::new(Vec::new());
    for row in rows {
        // An empty last cell keeps its tab, or the rows after it would be aligned anew.
        writeln!(table, "{}", row.iter().map(|cell| plain(cell)).collect::<Vec<_>>().join("\t"))?;
    }
    let bytes = table.into_inner().map_err(|_| io::ErrorKind::WriteZero)?;
    String::from_utf8(bytes).map_err(io::Error::other)
}

/// Prints a value on one line, in ASCII, since JSON itself lets some control characters through.
pub(super) fn json_line(value: &Value) -> io::Result<()> {
    let mut line = String::new();
    for unit in value.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => line.push(byte.into()),
            _ => write!(line, "\\u{unit:04x}").map_err(io::Error::other)?,
        }
    }
    print(line)
}

/// RFC 3339 in UTC: to the second in a table, and exact in JSON.
pub(super) fn time(time: SystemTime, format: Format) -> String {
    let time = Timestamp::try_from(time).unwrap_or(Timestamp::MAX);
    if format == Format::Text { format!("{time:.0}") } else { time.to_string() }
}

pub(super) fn events(count: u64) -> String {
    format!("{count} event{}", if count == 1 { "" } else { "s" })
}

/// Says once a second how far a long search has come.
pub(super) fn search_progress() -> impl Fn(Progress) + Send + Sync {
    let state = Mutex::new((0, None));
    move |step| {
        let Ok(mut state) = state.lock() else { return };
        let (examined, last_said) = &mut *state;
        *examined += step.examined;
        if last_said.get_or_insert_with(Instant::now).elapsed() >= Duration::from_secs(1) {
            let reached = time(step.reached, Format::Text);
            note(format_args!("looked at {}, as far as {reached}", events(*examined)));
            *last_said = Some(Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_row_with_an_empty_last_cell_does_not_break_the_columns() {
        let rows = [["ATTEMPTS", "ERROR"], ["1", ""], ["2", "no"]];
        let table = super::aligned(rows.map(|row| row.map(String::from).to_vec())).unwrap();
        assert_eq!(table, "ATTEMPTS  ERROR\n1         \n2         no\n");
    }
}
