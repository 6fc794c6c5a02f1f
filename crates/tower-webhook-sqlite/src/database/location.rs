//! From what a user typed to a file.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::Error;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Location {
    Memory,
    File(PathBuf),
}

impl Location {
    pub(super) fn parse(path: &Path) -> Result<Self, Error> {
        let Some(text) = path.to_str().map(str::trim) else { return Ok(Self::File(path.into())) };
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let is_one_of = |names: &[&str]| names.iter().any(|name| scheme.eq_ignore_ascii_case(name));
        if is_one_of(&["sqlite", "sqlite3", "file"]) {
            Self::from_url(rest)
        } else if scheme.len() > 1 && rest.starts_with("//") {
            // The rest may hold a password.
            Err(Error::permanent(format!(
                "a {scheme}:// URL is not a SQLite database; give a path, such as webhooks.db"
            )))
        } else {
            Self::from_path(text)
        }
    }

    fn from_url(rest: &str) -> Result<Self, Error> {
        let rest = rest.trim_prefix("//");
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        for parameter in query.split('&') {
            match parameter.split_once('=') {
                Some(("mode", "memory")) => return Ok(Self::Memory),
                Some(("mode", "ro") | ("immutable", "1" | "true")) => {
                    return Err(Error::permanent(format!(
                        "the SQLite URL has {parameter}, but an inbox writes to its database"
                    )));
                }
                // The others tune other drivers.
                _ => {}
            }
        }
        let path = percent_decode_str(path).decode_utf8().map_err(|error| {
            Error::permanent("the path in the SQLite URL is not UTF-8").with_source(error)
        })?;
        Self::from_path(&path)
    }

    fn from_path(path: &str) -> Result<Self, Error> {
        match (path, path.strip_prefix("~/").zip(std::env::home_dir())) {
            // SQLite would open a temporary file, and every event would be lost with it.
            ("", _) => Err(Error::permanent(
                "the SQLite database's path is empty; give one such as webhooks.db",
            )),
            (":memory:" | "/:memory:", _) => Ok(Self::Memory),
            // No shell expands it after `sqlite:`.
            (_, Some((rest, home))) => Ok(Self::File(home.join(rest))),
            _ => Ok(Self::File(path.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Location, Error> {
        Location::parse(text.as_ref())
    }

    #[test]
    fn paths_and_urls_name_the_same_files() {
        for (text, path) in [
            ("a.db", "a.db"),
            ("100%25?.db", "100%25?.db"),
            (" sqlite:a.db\n", "a.db"),
            ("sqlite://data/a.db?mode=rwc&cache=shared", "data/a.db"),
            ("sqlite:///var/my%20app/a.db", "/var/my app/a.db"),
            ("SQLITE3:////var/a.db", "/var/a.db"),
            ("file:./dev.db", "./dev.db"),
            ("C://data/a.db", "C://data/a.db"),
        ] {
            assert_eq!(parse(text).unwrap(), Location::File(path.into()), "{text}");
        }
        for text in [":memory:", "sqlite::memory:", "sqlite:///:memory:", "file:a?mode=memory"] {
            assert_eq!(parse(text).unwrap(), Location::Memory, "{text}");
        }
    }

    #[test]
    fn what_would_lose_events_is_refused() {
        for text in ["", "sqlite:", "sqlite://", "sqlite:a.db?mode=ro", "postgres://u:hunter2@h/d"]
        {
            assert!(!parse(text).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
