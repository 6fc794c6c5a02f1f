//! The signature headers of one request.

use std::time::SystemTime;

use http::header::GetAll;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::key::LONGEST_SIGNATURE;
use super::{Algorithm, Part, Scheme};
use crate::auth::Rejection;
use crate::event::{Field, Source, TimeFormat};

/// What a request's headers claim. It borrows them, so many signatures take no more memory.
pub(crate) struct Stamp<'a> {
    scheme: &'a Scheme,
    lines: Lines<'a>,
    /// Nearly always the only one, so it is decoded once.
    first: Signature,
    timestamp: &'a [u8],
    id: &'a [u8],
    pub(super) signed_at: Option<(SystemTime, TimeFormat)>,
}

/// The values of the first signature header that is present, and then those of the others.
struct Lines<'a> {
    first: GetAll<'a, HeaderValue>,
    others: &'a [HeaderName],
    headers: &'a HeaderMap,
}

struct Signature {
    algorithm: Algorithm,
    len: usize,
    bytes: [u8; LONGEST_SIGNATURE],
}

impl AsRef<[u8]> for Signature {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl<'a> Stamp<'a> {
    // Copying the result shows in the time of small events.
    #[inline(always)]
    pub(super) fn parse(scheme: &'a Scheme, headers: &'a HeaderMap) -> Result<Self, Rejection> {
        let mut names = scheme.headers.iter();
        let first = names
            .by_ref()
            .map(|name| headers.get_all(name))
            .find(|all| all.iter().next().is_some());
        let first = first.ok_or(Rejection::MissingSignature)?;
        let lines = Lines { first, others: names.as_slice(), headers };
        let (mut first, mut dated) = (None, None);
        for entry in scheme.entries(&lines) {
            let time = scheme
                .timestamp_prefixes()
                .find_map(|prefix| entry.strip_prefix(prefix.as_bytes()));
            dated = dated.or(time);
            if first.is_none() {
                first = scheme.decode(entry);
            }
            if first.is_some() && (dated.is_some() || scheme.timestamp_prefixes().next().is_none())
            {
                break;
            }
        }
        let find = |field: &Field| {
            let found = field.0.iter().find_map(|source| match source {
                Source::Header(name) => headers.get(name).map(HeaderValue::as_bytes),
                _ => dated,
            });
            found.ok_or_else(|| match field.reads_header() {
                true => Rejection::MissingSignature,
                false => Rejection::MalformedSignature,
            })
        };

        let (mut timestamp, mut id, mut signed_at) = (&b""[..], &b""[..], None);
        if let Some((field, format)) = &scheme.timestamp {
            timestamp = find(field)?;
            // Padding leaves the time as it is, so it could be cut from the part signed before it.
            if matches!(timestamp, [b'0' | b'+' | b'-', _, ..]) {
                return Err(Rejection::MalformedSignature);
            }
            let time = format.parse(timestamp);
            signed_at = Some((time.ok_or(Rejection::MalformedSignature)?, *format));
        }
        if let Some(position) = scheme.signed.iter().position(|part| matches!(part, Part::Id))
            && let Some(field) = scheme.id_field()
        {
            id = find(field)?;
            // An id could swallow the timestamp and the start of the body, and leave text that a
            // user typed to be read as the event. So it must not hold the separator that follows
            // it or, where there is none, the start of a JSON body.
            let may_swallow = match scheme.signed.get(position + 1) {
                Some(Part::Text(text)) => memchr::memmem::find(id, text.as_bytes()).is_some(),
                _ => memchr::memchr2(b'{', b'[', id).is_some(),
            };
            if may_swallow || id.is_empty() {
                return Err(Rejection::MalformedSignature);
            }
        }
        Ok(Self {
            scheme,
            first: first.ok_or(Rejection::MalformedSignature)?,
            lines,
            timestamp,
            id,
            signed_at,
        })
    }

    /// Whether a well-formed signature claims to be made with `algorithm`, and fits.
    pub(super) fn any(&self, algorithm: Algorithm, mut fits: impl FnMut(&[u8]) -> bool) -> bool {
        let mut fits =
            |signature: &Signature| signature.algorithm == algorithm && fits(signature.as_ref());
        let all = || self.scheme.entries(&self.lines).filter_map(|entry| self.scheme.decode(entry));
        fits(&self.first) || all().skip(1).any(|other| fits(&other))
    }

    pub(super) fn signed_parts(
        &self,
        method: &'a str,
        url: &'a str,
        body: &'a [u8],
    ) -> impl Iterator<Item = &'a [u8]> + Clone {
        self.scheme.signed_parts(self.timestamp, self.id, method, url, body)
    }
}

impl Scheme {
    fn entries<'a>(&'a self, lines: &Lines<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let (mut values, mut others, headers) =
            (lines.first.iter(), lines.others.iter(), lines.headers);
        let mut rest: &[u8] = b"";
        std::iter::from_fn(move || {
            while rest.is_empty() {
                match values.next() {
                    Some(value) => rest = value.as_bytes(),
                    None => values = headers.get_all(others.next()?).iter(),
                }
            }
            let line = rest.trim_ascii_start();
            let end = self.end_of_entry(line);
            rest = line.get(end + 1..).unwrap_or_default();
            Some(line[..end].trim_ascii_end())
        })
    }

    /// A proxy may join repeated headers with commas. So a comma ends an entry as the separator
    /// does, unless it is part of a prefix such as `v1,`.
    #[inline]
    fn end_of_entry(&self, line: &[u8]) -> usize {
        let separator = self.separator.unwrap_or(b',');
        let end = |from: usize| {
            memchr::memchr2(separator, b',', &line[from..]).map_or(line.len(), |end| from + end)
        };
        let first = end(0);
        if first == line.len() {
            return first;
        }
        let mut prefixes =
            self.kinds.iter().map(|(prefix, _)| *prefix).chain(self.timestamp_prefixes());
        let prefix =
            prefixes.find(|prefix| prefix.len() > first && line.starts_with(prefix.as_bytes()));
        prefix.map_or(first, |prefix| end(prefix.len()))
    }

    #[inline]
    fn timestamp_prefixes(&self) -> impl Iterator<Item = &'static str> {
        let sources = self.timestamp.as_ref().map_or(&[][..], |(field, _)| &field.0);
        sources.iter().filter_map(|source| match source {
            Source::Entry(prefix) => Some(*prefix),
            _ => None,
        })
    }

    #[inline]
    fn decode(&self, entry: &[u8]) -> Option<Signature> {
        self.kinds.iter().find_map(|&(prefix, algorithm)| {
            let text = entry.strip_prefix(prefix.as_bytes())?;
            let mut bytes = [0; LONGEST_SIGNATURE];
            let len = self.encoding.decode(text, &mut bytes)?;
            algorithm.signature_len().contains(&len).then_some(Signature { algorithm, len, bytes })
        })
    }

    /// The signed bytes, in pieces, so that the body is never copied to join them.
    pub(super) fn signed_parts<'a>(
        &'a self,
        timestamp: &'a [u8],
        id: &'a [u8],
        method: &'a str,
        url: &'a str,
        body: &'a [u8],
    ) -> impl Iterator<Item = &'a [u8]> + Clone {
        let bytes = move |part: &'a Part| match part {
            Part::Text(text) => text.as_bytes(),
            Part::Body => body,
            Part::Timestamp => timestamp,
            Part::Id => id,
            Part::Url => url.as_bytes(),
            Part::Method => method.as_bytes(),
        };
        self.signed.iter().map(bytes)
    }
}
