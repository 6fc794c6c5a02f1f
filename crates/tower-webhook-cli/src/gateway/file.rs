//! The shape of `webhooks.toml`, and how a mistake in it is reported.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use serde::Deserialize;
use toml::de::DeTable;
use toml::{Spanned, Value};
use tower_webhook::Sender;

/// What word processors and web pages make of spaces and quotes.
const LOOK_ALIKES: &str = "\u{a0}\u{202f}\u{200b}\u{3000}\u{feff}“”„‘’";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Contents {
    pub(super) forward_secret_file: Option<Spanned<String>>,
    #[serde(default)]
    pub(super) endpoints: BTreeMap<Spanned<String>, EndpointTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table that describes an endpoint")]
pub(super) struct EndpointTable {
    pub(super) path: Option<Spanned<String>>,
    pub(super) sender: Option<Spanned<String>>,
    pub(super) scheme: Option<Sender>,
    pub(super) public_url: Option<Spanned<String>>,
    pub(super) endpoint_id: Option<Spanned<String>>,
    pub(super) verify_token_env: Option<Spanned<String>>,
    pub(super) account: Option<Spanned<List>>,
    pub(super) audience: Option<Spanned<String>>,
    pub(super) app_id: Option<Spanned<Value>>,
    pub(super) sandbox: Option<Spanned<bool>>,
    pub(super) test_key: Option<Spanned<String>>,
    pub(super) secret_env: Option<Spanned<List>>,
    pub(super) secret_file: Option<Spanned<List>>,
    pub(super) only: Option<Spanned<List>>,
    pub(super) keep_headers: Option<Spanned<List>>,
    pub(super) order_by: Option<Spanned<String>>,
    pub(super) group_by: Option<Spanned<String>>,
    pub(super) body_limit: Option<NonZeroUsize>,
    pub(super) forward: DestinationTable,
    #[serde(default)]
    pub(super) also: BTreeMap<Spanned<String>, DestinationTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in forward.url = \"http://localhost:3000/\"")]
pub(super) struct DestinationTable {
    pub(super) url: Spanned<String>,
    pub(super) timeout: Option<Spanned<Value>>,
    pub(super) max_attempts: Option<NonZeroU32>,
    pub(super) concurrency: Option<NonZeroU32>,
    pub(super) group_concurrency: Option<NonZeroU32>,
    pub(super) rate: Option<Spanned<Value>>,
    pub(super) group_rate: Option<Spanned<Value>>,
    pub(super) keep_finished: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
pub(super) enum List {
    One(String),
    Many(Vec<String>),
}

impl List {
    pub(super) fn items(&self) -> &[String] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::Many(items) => items,
        }
    }
}

/// A file's text. No message about it quotes a line, which may hold a secret that was pasted there.
pub(super) struct File {
    path: PathBuf,
    text: String,
}

impl File {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.into(), text })
    }

    pub(super) fn contents(&self) -> Result<Contents> {
        let document =
            toml::Deserializer::parse(&self.text).map_err(|error| self.not_toml(&error))?;
        Contents::deserialize(document).map_err(|error| {
            self.mistake(error.span().unwrap_or_default(), explain(error.message()))
        })
    }

    /// Makes something of a value, and blames the value's line and key if that fails.
    pub(super) fn parse<V, T, E: Into<Error>>(
        &self,
        value: &Spanned<V>,
        parse: impl FnOnce(&V) -> Result<T, E>,
    ) -> Result<T> {
        parse(value.get_ref())
            .map_err(|error| self.mistake(value.span(), format!("{:#}", error.into())))
    }

    pub(super) fn parse_optional<V, T, E: Into<Error>>(
        &self,
        value: &Option<Spanned<V>>,
        parse: impl FnOnce(&V) -> Result<T, E>,
    ) -> Result<Option<T>> {
        value.as_ref().map(|value| self.parse(value, parse)).transpose()
    }

    pub(super) fn mistake(&self, at: Range<usize>, problem: impl Display) -> Error {
        let document = DeTable::parse(&self.text).ok();
        let keys = document.and_then(|document| keys_at(document.get_ref(), at.start));
        let keys = keys.map_or_default(|keys| format!(", `{keys}`"));
        anyhow!("{}{keys}: {problem}", self.place(at.start))
    }

    /// A path in the file counts from the file's own folder.
    pub(super) fn read_beside(&self, path: &str) -> Result<String> {
        let path = self.path.parent().unwrap_or(Path::new("")).join(path.trim());
        read_text(&path).context("cannot read the file")
    }

    pub(super) fn name(&self) -> impl Display {
        self.path.display()
    }

    fn not_toml(&self, error: &toml::de::Error) -> Error {
        let start = error.span().unwrap_or_default().start;
        let line =
            self.text[..start].rsplit('\n').take(1).chain(self.text[start..].lines().take(1));
        let hint = match line.flat_map(str::chars).find(|c| LOOK_ALIKES.contains(*c)) {
            Some(c) => format!(
                "; the line has U+{:04X} where a plain space or quote belongs",
                u32::from(c)
            ),
            None => String::new(),
        };
        anyhow!("{}: this is not valid TOML: {}{hint}", self.place(start), error.message())
    }

    fn place(&self, offset: usize) -> String {
        let line = 1 + self.text.as_bytes()[..offset].iter().filter(|byte| **byte == b'\n').count();
        format!("{}, line {line}", self.name())
    }
}

/// The whole dotted key of the innermost key or value at this offset.
fn keys_at(table: &DeTable<'_>, offset: usize) -> Option<String> {
    table.iter().find_map(|(key, value)| {
        let (name, inner) = (key.get_ref(), value.get_ref().as_table());
        let is_here = key.span().contains(&offset) || value.span().contains(&offset);
        let deeper = inner.and_then(|inner| keys_at(inner, offset));
        deeper.map(|keys| format!("{name}.{keys}")).or_else(|| is_here.then(|| name.to_string()))
    })
}

/// UTF-8, or UTF-16 as Windows saves it.
fn read_text(path: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}

/// A message of serde's in the words of a settings file, without the value that it quotes.
fn explain(message: &str) -> String {
    if message.starts_with("unknown field `secret`")
        || message.starts_with("unknown field `secrets`")
    {
        return "a secret is never written in this file; name a variable with `secret_env`, or a file with `secret_file`".into();
    }
    match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid ") => format!("expected {expected}"),
        _ => message.into(),
    }
    .replace(" field `", " key `")
    .replace("a nonzero u32", "a whole number above zero")
    .replace("a nonzero usize", "a whole number above zero")
}
