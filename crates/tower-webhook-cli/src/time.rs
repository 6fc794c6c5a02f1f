//! Times and durations as people type them. What could mean two things is refused.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, SpanRelativeTo, Timestamp};

pub(crate) fn unix_seconds(text: &str) -> Result<SystemTime> {
    let seconds = text.trim().parse().context("give whole seconds since 1970")?;
    system_time(Timestamp::from_second(seconds).context("give seconds, not milliseconds")?)
}

/// Such as `90s`, `2h` or `7d`.
pub(crate) fn duration(text: &str) -> Result<Duration> {
    let span = span(text)?.context("give a duration such as 90s, 30m, 2h or 7d")?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours());
    Ok(duration
        .ok()
        .context("months and years vary in length; give days, as in 30d")?
        .unsigned_abs())
}

/// The start of a range. A day stands for its first moment.
pub(crate) fn since(text: &str) -> Result<SystemTime> {
    past_time(text, Time::MIN)
}

/// The end of a range. A day stands for its last moment, to the microsecond that databases keep.
pub(crate) fn until(text: &str) -> Result<SystemTime> {
    past_time(text, Time::constant(23, 59, 59, 999_999_000))
}

/// An empty range would look like a time in which nothing happened.
pub(crate) fn check_range(since: Option<SystemTime>, until: Option<SystemTime>) -> Result<()> {
    let is_backwards = since.zip(until).is_some_and(|(since, until)| until < since);
    ensure!(!is_backwards, "--until is before --since, so nothing could match");
    Ok(())
}

fn past_time(text: &str, time_of_day: Time) -> Result<SystemTime> {
    let (typed, now) = (text.trim(), SystemTime::now());
    let text = typed.to_ascii_lowercase();
    let today = Offset::UTC.to_datetime(now.try_into()?).date();
    let at = |date: Date, time, offset: Offset| {
        system_time(offset.to_timestamp(date.to_datetime(time))?)
    };
    match text.as_str() {
        "now" => return Ok(now),
        "today" => return at(today, time_of_day, Offset::UTC),
        "yesterday" => return at(today.yesterday()?, time_of_day, Offset::UTC),
        _ => {}
    }
    if let Ok(pieces) = Pieces::parse(text.trim_suffix("utc").trim_end()) {
        let zone = pieces.time_zone_annotation().map(|_| pieces.to_time_zone().ok().flatten());
        let offset = match (pieces.to_numeric_offset(), zone) {
            (Some(offset), _) => offset,
            (None, None) => Offset::UTC,
            (None, Some(zone)) if zone == Some(TimeZone::UTC) => Offset::UTC,
            (None, Some(_)) => bail!("give the zone as an offset, as in {today}T09:00+01:00"),
        };
        return at(pieces.date(), pieces.time().unwrap_or(time_of_day), offset);
    }
    ensure!(!text.starts_with('+'), "a duration counts back from now; leave out the +");
    if span(typed)?.is_none() {
        bail!(
            "give a duration such as 2h or 7d, today, yesterday, a date such as {today}, or an RFC 3339 time"
        );
    }
    Ok(now.checked_sub(duration(typed)?).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH))
}

fn span(text: &str) -> Result<Option<Span>> {
    let text = text.trim();
    ensure!(
        !text.contains(':'),
        "this could be a time of day or a duration; give a date too, as in 2027-01-31T23:59, or units, as in 23h59m"
    );
    let is_iso_8601 = text.trim_start_matches('-').starts_with(['P', 'p']);
    let mut units = text.split(|c: char| !c.is_ascii_alphabetic());
    ensure!(
        is_iso_8601 || !units.any(|unit| unit == "M"),
        "M could mean minutes or months; write m for minutes, or give days, as in 30d"
    );
    Ok(text.to_ascii_lowercase().parse().ok())
}

fn system_time(time: Timestamp) -> Result<SystemTime> {
    Ok(UNIX_EPOCH + Duration::try_from(time.as_duration()).context("the time is before 1970")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(text: &str) -> [String; 2] {
        [since, until].map(|end| Timestamp::try_from(end(text).unwrap()).unwrap().to_string())
    }

    #[test]
    fn a_day_is_the_whole_day() {
        assert_eq!(range(" 2027-01-02 "), ["2027-01-02T00:00:00Z", "2027-01-02T23:59:59.999999Z"]);
        let [start, end] = [since, until].map(|end| end("Yesterday").unwrap());
        assert!(start < end && end < since("today").unwrap());
        assert!(start.elapsed().unwrap() > Duration::from_hours(24));
    }

    #[test]
    fn a_time_is_that_moment_in_its_zone() {
        for text in [
            "2027-01-02 09:30",
            "2027-01-02 09:30:00 UTC",
            "2027-01-02T09:30:00Z",
            "2027-01-02T10:30+01:00",
            "2027-01-02T10:30+01:00[Europe/Paris]",
        ] {
            assert_eq!(range(text), ["2027-01-02T09:30:00Z"; 2], "{text}");
        }
    }

    #[test]
    fn durations_are_read_in_any_case() {
        for text in ["7d", "7D", "7 Days", "1W", "168H", "7 days ago", "P7D", "10080 MIN"] {
            assert_eq!(duration(text).unwrap(), Duration::from_hours(168), "{text}");
            assert!(since(text).unwrap().elapsed().unwrap() >= Duration::from_hours(168));
        }
    }

    #[test]
    fn what_could_mean_another_time_is_refused() {
        for (text, cause) in [
            ("23:59:00", "time of day"),
            ("09:30", "time of day"),
            ("1M", "minutes or months"),
            ("2 months", "vary in length"),
            ("+2h", "counts back"),
            ("2027-01-02T10:30[Europe/Paris]", "offset"),
            ("01/02/2027", "a date such as"),
            ("7", "a duration such as"),
        ] {
            let error = until(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
