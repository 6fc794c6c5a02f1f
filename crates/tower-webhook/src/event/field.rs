use std::borrow::Cow;

use http::HeaderName;

use super::{Event, form_value, json};

/// Where a value is in a request.
#[derive(Clone, Debug)]
pub struct Field(pub(crate) Vec<Source>);

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Header(HeaderName),
    BadHeader(String),
    Entry(&'static str),
    Json(&'static str),
    LastInJson(&'static str),
    Form(&'static str),
    Query(&'static str),
    Joined(Vec<Field>),
    Computed(fn(&Event) -> Option<String>),
}

impl Source {
    pub(crate) fn is_in_head(&self) -> bool {
        matches!(self, Self::Header(_) | Self::Entry(_))
    }

    fn find<'a>(&self, event: &'a Event) -> Option<Cow<'a, str>> {
        let text = match self {
            Self::Header(name) => {
                let (_, value) = event.headers().find(|(kept, _)| *kept == name)?;
                // Escaping keeps two values apart where a lossy conversion would not.
                let escape = |_| format!("\0{}", value.as_bytes().escape_ascii()).into();
                return Some(str::from_utf8(value.as_bytes()).map_or_else(escape, Cow::from));
            }
            Self::Json(path) => event.field(path),
            Self::LastInJson(name) => json::last_text(&event.payload(), name),
            Self::Form(name) => event.form_field(name),
            Self::Query(name) => form_value(event.query()?.as_bytes(), name),
            Self::Joined(fields) => {
                let parts: Option<Vec<_>> = fields.iter().map(|field| field.find(event)).collect();
                Some(parts?.join("."))
            }
            Self::Computed(find) => find(event),
            Self::Entry(_) | Self::BadHeader(_) => None,
        };
        text.map(Cow::from)
    }
}

impl Field {
    /// A header, in any case.
    pub fn header(name: &str) -> Self {
        Self(vec![name.parse().map_or_else(|_| Source::BadHeader(name.into()), Source::Header)])
    }

    /// The entry of the signature header that starts with `prefix`, such as `t=`. For timestamps.
    pub fn entry(prefix: &'static str) -> Self {
        Self(vec![Source::Entry(prefix)])
    }

    /// A string, integer or boolean in the payload, at a dotted path such as `meta.event_name`.
    pub fn json(path: &'static str) -> Self {
        Self(vec![Source::Json(path)])
    }

    /// A field of a form body.
    pub fn form(name: &'static str) -> Self {
        Self(vec![Source::Form(name)])
    }

    /// A parameter of the query.
    pub fn query(name: &'static str) -> Self {
        Self(vec![Source::Query(name)])
    }

    /// Several fields with dots between them, such as `payments.confirmed`. It is absent if any is.
    pub fn joined(fields: impl IntoIterator<Item = Self>) -> Self {
        Self(vec![Source::Joined(fields.into_iter().collect())])
    }

    /// Whatever a function finds in the event.
    pub fn computed(find: fn(&Event) -> Option<String>) -> Self {
        Self(vec![Source::Computed(find)])
    }

    /// Looks in `other` when this field is absent or empty.
    #[must_use]
    pub fn or(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// A top-level field that the sender usually writes after the bulk of its payload.
    pub(crate) fn last_in_json(name: &'static str) -> Self {
        Self(vec![Source::LastInJson(name), Source::Json(name)])
    }

    #[inline]
    pub(crate) fn read(&self, event: &Event) -> Option<String> {
        self.find(event).map(Cow::into_owned)
    }

    pub(crate) fn find<'a>(&self, event: &'a Event) -> Option<Cow<'a, str>> {
        self.0.iter().filter_map(|source| source.find(event)).find(|text| !text.is_empty())
    }

    /// Every place that it may read.
    pub(crate) fn leaves(&self) -> Vec<&Source> {
        let leaves = self.0.iter().map(|source| match source {
            Source::Joined(fields) => fields.iter().flat_map(Self::leaves).collect(),
            leaf => vec![leaf],
        });
        leaves.flatten().collect()
    }

    pub(crate) fn headers(&self) -> Vec<&HeaderName> {
        let names = self.leaves().into_iter().filter_map(|source| match source {
            Source::Header(name) => Some(name),
            _ => None,
        });
        names.collect()
    }

    pub(crate) fn reads_header(&self) -> bool {
        self.0.iter().any(|source| match source {
            Source::Joined(fields) => fields.iter().any(Self::reads_header),
            leaf => matches!(leaf, Source::Header(_)),
        })
    }

    pub(crate) fn is_in_head(&self) -> bool {
        self.0.iter().all(Source::is_in_head)
    }
}
