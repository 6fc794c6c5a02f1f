//! Numbers, times and queries as the templates show them. Templates pass their arguments by reference.

use std::borrow::Borrow;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use tower_webhook_inbox::operator::HistoryEntry;

/// `1,234,567`
pub(crate) fn count(number: impl Borrow<u64>) -> String {
    let mut digits = number.borrow().to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// `1 event`, `2 events`
pub(crate) fn events(number: impl Borrow<u64>) -> String {
    let number = *number.borrow();
    format!("{} event{}", count(number), if number == 1 { "" } else { "s" })
}

/// `512 bytes`, `25.0 MB`
pub(crate) fn size(bytes: impl Borrow<u32>) -> String {
    match f64::from(*bytes.borrow()) {
        bytes @ ..1e3 => format!("{bytes} bytes"),
        bytes @ ..1e6 => format!("{:.1} kB", bytes / 1e3),
        bytes => format!("{:.1} MB", bytes / 1e6),
    }
}

/// In its largest unit: `45 s`, `3 h`.
pub(crate) fn span(duration: impl Borrow<Duration>) -> String {
    match duration.borrow().as_secs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// An attempt's time: `12 ms`, `3.4 s`.
pub(crate) fn took(duration: impl Borrow<Duration>) -> String {
    match duration.borrow().as_millis() {
        millis @ ..1000 => format!("{millis} ms"),
        _ => format!("{:.1} s", duration.borrow().as_secs_f64()),
    }
}

/// How long ago it was, as a [`span`].
pub(crate) fn age(time: impl Borrow<SystemTime>) -> String {
    span(time.borrow().elapsed().unwrap_or_default())
}

/// `5 min ago`, `in 2 h`
pub(crate) fn relative(time: impl Borrow<SystemTime>) -> String {
    match time.borrow().elapsed() {
        Ok(past) => format!("{} ago", span(past)),
        Err(future) => format!("in {}", span(future.duration())),
    }
}

pub(crate) fn utc(time: impl Borrow<SystemTime>) -> String {
    format_utc(*time.borrow(), "%F %T UTC")
}

pub(crate) fn hour(time: impl Borrow<SystemTime>) -> String {
    format_utc(*time.borrow(), "%H:%M")
}

pub(crate) fn clock(time: SystemTime) -> String {
    format_utc(time, "%T UTC")
}

/// As an `<input type="datetime-local">` takes it.
pub(crate) fn box_minute(time: SystemTime) -> String {
    format_utc(time, "%FT%H:%M")
}

/// `replayed by ann 5 s ago, at 2027-01-31 09:00:00 UTC`
pub(crate) fn happened(past: &HistoryEntry) -> String {
    let by = past.text.as_ref().map_or_default(|who| format!(" by {who}"));
    format!("{}{by} {}, at {}", past.what.as_str(), relative(past.at), utc(past.at))
}

pub(crate) fn capitalized(word: &'static str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

/// A link's query, without the empty values.
pub(crate) fn query<K: AsRef<str>, V: AsRef<str>>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> String {
    let set = pairs.into_iter().filter(|(_, value)| !value.as_ref().is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(set).finish()
}

/// A query that came from anywhere, made short and safe for a link or a header.
pub(crate) fn tidy_query(given: &str) -> String {
    query(form_urlencoded::parse(given.as_bytes()))
}

fn format_utc(time: SystemTime, format: &str) -> String {
    let time = Timestamp::try_from(time);
    time.map_or_else(|_| "out of range".into(), |time| time.strftime(format).to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_are_grouped_by_thousands() {
        assert_eq!(
            [0, 999, 1000, 123_456, 1_234_567].map(super::count),
            ["0", "999", "1,000", "123,456", "1,234,567"]
        );
    }
}
