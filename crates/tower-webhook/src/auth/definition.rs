//! A sender as data, for a settings file. `docs/custom-senders.md` lists the keys.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use http::{Method, StatusCode};
use jiff::{Span, SpanRelativeTo};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::scheme::{Algorithm, Encoding, Part, Scheme};
use super::{BasicAuth, Handshake, HeaderToken, Profile, Sender};
use crate::event::{Batch, Field, TimeFormat};
use crate::support::lock;

/// Reads a sender's description, and refuses one that [`Sender::check`] would.
///
/// ```toml
/// name = "acme"
/// header = "Acme-Signature"
/// prefix = "v1="
/// timestamp = { at = "entry:t=", format = "seconds" }
/// signed = "{timestamp}.{body}"
/// id = "json:id"
/// type = ["json:resource", "json:action"]
/// ```
impl<'de> Deserialize<'de> for Sender {
    fn deserialize<D: Deserializer<'de>>(data: D) -> Result<Self, D::Error> {
        let sender = Definition::deserialize(data)?.build().map_err(D::Error::custom)?;
        sender.check().map_err(|error| D::Error::custom(in_keys(&error.to_string())))?;
        Ok(sender)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table that describes a sender")]
struct Definition {
    name: Text,
    #[serde(default)]
    auth: Auth,
    header: Option<Several>,
    prefix: Option<Text>,
    separator: Option<char>,
    algorithm: Option<Algorithm>,
    encoding: Option<Encoding>,
    secret_encoding: Option<Encoding>,
    signed: Option<Template>,
    public_url: Option<String>,
    timestamp: Option<Time>,
    retry_window: Option<Period>,
    id: Option<Place>,
    id_scope: Option<Place>,
    unique_body: Option<Place>,
    attempt_member: Option<String>,
    #[serde(rename = "type")]
    event_type: Option<Place>,
    occurred_at: Option<Time>,
    #[serde(default)]
    keep_headers: Vec<String>,
    #[serde(default)]
    keep_query: bool,
    success_status: Option<u16>,
    #[serde(default)]
    handshakes: Vec<HandshakeDefinition>,
    batch: Option<BatchDefinition>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Auth {
    #[default]
    Signature,
    Token,
    Bearer,
    Basic,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `at` and `format`")]
struct Time {
    at: Place,
    format: TimeFormat,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table that describes a handshake")]
struct HandshakeDefinition {
    signed: bool,
    method: Option<String>,
    when: Option<Place>,
    equals: Option<Text>,
    echo: Option<Place>,
    in_json: Option<Text>,
    in_header: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table that describes a batch")]
struct BatchDefinition {
    at: Text,
    id: Option<Place>,
    #[serde(rename = "type")]
    event_type: Option<Place>,
    occurred_at: Option<Time>,
}

impl Definition {
    fn build(mut self) -> Result<Sender, String> {
        let headers = self.header.take().map_or_default(Several::into_vec);
        let profile = self.profile()?;
        match (self.auth, &headers[..], self.signature_key()) {
            (Auth::Signature, [first, others @ ..], _) => {
                let scheme = Scheme::with_profile(profile, first);
                self.signing(others.iter().fold(scheme, |scheme, name| scheme.or_header(name)))
            }
            (Auth::Signature, [], _) => {
                Err("`header` is missing: it says where the signature is".into())
            }
            (_, _, Some(key)) => {
                Err(format!("`{key}` is for signatures, and this sender has none"))
            }
            (Auth::Token, [header], _) => Ok(Sender::new(profile, HeaderToken::new(header))),
            (Auth::Token, ..) => Err("a token needs one `header`".into()),
            (Auth::Bearer, [], _) => Ok(Sender::new(profile, HeaderToken::bearer())),
            (Auth::Basic, [], _) => Ok(Sender::new(profile, BasicAuth)),
            (Auth::Bearer | Auth::Basic, ..) => {
                Err("this `auth` is always in `Authorization`; remove `header`".into())
            }
        }
    }

    /// A key that only a signature has a use for, if one is set.
    fn signature_key(&self) -> Option<&'static str> {
        let keys = [
            ("prefix", self.prefix.is_some()),
            ("separator", self.separator.is_some()),
            ("algorithm", self.algorithm.is_some()),
            ("encoding", self.encoding.is_some()),
            ("secret_encoding", self.secret_encoding.is_some()),
            ("signed", self.signed.is_some()),
            ("public_url", self.public_url.is_some()),
            ("timestamp", self.timestamp.is_some()),
            ("retry_window", self.retry_window.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }

    fn signing(self, scheme: Scheme) -> Result<Sender, String> {
        if self.separator.is_some_and(|separator| !separator.is_ascii()) {
            return Err("`separator` must be an ASCII character".into());
        }
        let scheme = scheme
            .with(self.prefix.map(|prefix| prefix.0), Scheme::prefix)
            .with(self.separator.map(|separator| separator as u8), Scheme::separator)
            .with(self.algorithm, Scheme::algorithm)
            .with(self.encoding, Scheme::encoding)
            .with(self.secret_encoding, Scheme::secret_encoding)
            .with(self.signed.map(|template| template.0), Scheme::signed)
            .with(self.public_url.as_deref(), Scheme::public_url)
            .with(self.retry_window.map(|period| period.0), Scheme::retry_window)
            .with(self.timestamp, |scheme, time| scheme.timestamp(time.at.0, time.format));
        Ok(scheme.into())
    }

    fn profile(&mut self) -> Result<Profile, String> {
        let status = self.success_status.map(StatusCode::from_u16).transpose();
        let mut profile = Profile::new(self.name.0)
            .with(self.id.take().map(|place| place.0), Profile::id)
            .with(self.id_scope.take().map(|place| place.0), Profile::id_scope)
            .with(self.unique_body.take(), |profile, Place(own)| {
                profile.unique_body(move |event| own.read(event).is_some())
            })
            .with(self.attempt_member.as_deref(), Profile::attempt_member)
            .with(self.event_type.take().map(|place| place.0), Profile::event_type)
            .with(self.occurred_at.take(), |profile, time| {
                profile.occurred_at(time.at.0, time.format)
            })
            .with(self.keep_query.then_some(()), |profile, ()| profile.keep_query())
            .with(status.map_err(|_| "`success_status` must be a 2xx")?, Profile::success_status)
            .with(self.batch.take().map(BatchDefinition::build), Profile::batch)
            .keep_headers(self.keep_headers.iter().map(String::as_str));
        for handshake in self.handshakes.drain(..) {
            profile = profile.handshake(handshake.build()?);
        }
        Ok(profile)
    }
}

impl HandshakeDefinition {
    fn build(self) -> Result<Handshake, String> {
        let handshake = if self.signed { Handshake::signed() } else { Handshake::unsigned() };
        let handshake = match (self.when, self.equals) {
            (Some(Place(field)), Some(Text(value))) => handshake.when_equals(field, value),
            (Some(Place(field)), None) => handshake.when(field),
            (None, Some(_)) => return Err("a handshake's `equals` needs `when`".into()),
            (None, None) => handshake,
        };
        if self.in_json.is_some() && self.in_header.is_some() {
            return Err("a handshake has `in_json` or `in_header`, but not both".into());
        }
        let method = self.method.map(|method| method.to_uppercase().parse::<Method>()).transpose();
        Ok(handshake
            .with(method.map_err(|_| "a handshake's `method` is not valid")?, Handshake::method)
            .with(self.echo.map(|place| place.0), Handshake::echo)
            .with(self.in_json.map(|name| name.0), Handshake::in_json)
            .with(self.in_header.map(|name| name.0), Handshake::in_header))
    }
}

impl BatchDefinition {
    fn build(self) -> Batch {
        Batch::at(self.at.0)
            .with(self.id.map(|place| place.0), Batch::id)
            .with(self.event_type.map(|place| place.0), Batch::event_type)
            .with(self.occurred_at, |batch, time| batch.occurred_at(time.at.0, time.format))
    }
}

/// Calls a builder's method if its key is set.
trait With: Sized {
    fn with<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<B> With for B {}

/// Puts a message about the builder's methods in the words of a file.
fn in_keys(message: &str) -> String {
    let words = [
        ("`Part::Body`", "`{body}`"),
        ("`Part::Timestamp`", "`{timestamp}`"),
        ("`Part::Id`", "`{id}`"),
        ("`Part::Url`", "`{url}`"),
        ("a `Field::entry`", "an `entry:`"),
        ("`Field::query`", "`query:`"),
        ("`.", "`"),
        ("(…)`", "`"),
        ("()`", "`"),
    ];
    words.iter().fold(message.into(), |message: String, (code, key)| message.replace(code, key))
}

/// Text that lasts as long as the program, as a built-in sender's does. Each distinct text is kept
/// once, so reading a file again takes no more memory.
#[derive(Clone, Copy)]
struct Text(&'static str);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(data: D) -> Result<Self, D::Error> {
        String::deserialize(data).map(Self::from)
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        static KEPT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut kept = lock(&KEPT);
        let text = kept.get(text.as_str()).copied().unwrap_or_else(|| text.leak());
        kept.insert(text);
        Self(text)
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
enum Several {
    One(String),
    Many(Vec<String>),
}

impl Several {
    fn into_vec(self) -> Vec<String> {
        match self {
            Self::One(text) => vec![text],
            Self::Many(texts) => texts,
        }
    }
}

/// A field: `json:data.id`, alternatives with `|` between them, or a list of fields to join.
#[derive(Deserialize)]
#[serde(try_from = "Several")]
struct Place(Field);

impl TryFrom<Several> for Place {
    type Error = String;

    fn try_from(places: Several) -> Result<Self, String> {
        let parse = |text: &String| {
            let mut field = Field(Vec::new());
            for place in text.split('|') {
                let (kind, name) = place.trim().split_once(':').unwrap_or_default();
                let name = Text::from(name.trim().to_owned()).0;
                field = field.or(match kind {
                    "header" if !name.is_empty() => Field::header(name),
                    "json" if !name.is_empty() => Field::json(name),
                    "form" if !name.is_empty() => Field::form(name),
                    "query" if !name.is_empty() => Field::query(name),
                    "entry" if !name.is_empty() => Field::entry(name),
                    _ => {
                        return Err(format!(
                            "{place:?} is no place: write `json:PATH`, `header:NAME`, `form:NAME`, \
                             `query:NAME` or `entry:PREFIX`"
                        ));
                    }
                });
            }
            Ok(field)
        };
        let mut fields = places.into_vec().iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        match fields.len() {
            0 => Err("the list of places is empty".into()),
            1 => Ok(Self(fields.remove(0))),
            _ => Ok(Self(Field::joined(fields))),
        }
    }
}

/// The signed bytes, such as `v0:{timestamp}:{body}`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Template(Vec<Part>);

impl TryFrom<String> for Template {
    type Error = &'static str;

    fn try_from(template: String) -> Result<Self, Self::Error> {
        let text = |text: &str| (!text.is_empty()).then(|| Part::text(text.to_owned()));
        let mut pieces = template.split('{');
        let mut parts = Vec::from_iter(pieces.next().and_then(text));
        for piece in pieces {
            let (name, after) = piece.split_once('}').unwrap_or_default();
            parts.push(match name {
                "body" => Part::Body,
                "timestamp" => Part::Timestamp,
                "id" => Part::Id,
                "url" => Part::Url,
                "method" => Part::Method,
                _ => {
                    return Err(
                        "braces may hold only `body`, `timestamp`, `id`, `url` or `method`",
                    );
                }
            });
            parts.extend(text(after));
        }
        Ok(Self(parts))
    }
}

/// A length of time, such as `24h` or `3 days`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Period(Duration);

impl TryFrom<String> for Period {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, jiff::Error> {
        let span: Span = text.parse()?;
        Ok(Self(span.to_duration(SpanRelativeTo::days_are_24_hours())?.try_into()?))
    }
}
