//! Reads a backfill's events from Stripe.

use std::collections::HashMap;
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::spool::{Listed, Spool};
use super::{Backfill, Scope, Style};
use crate::api::{PageGuard, parse_json, timestamp, unexpected_reply};
use crate::progress::OnProgress;
use crate::retry::{Failure, Retry, with_retries};
use crate::{Error, Progress};

impl Backfill {
    pub(super) async fn list(&self, progress: OnProgress<'_>) -> Result<Spool, Error> {
        let first = self.first_page()?;
        let (mut spool, mut guard, mut read) = (Spool::new(), PageGuard::default(), 0);
        let mut next = Some(first.clone());
        while let Some(url) = next {
            guard.visit(&url)?;
            let mut events;
            (events, next) = with_retries(progress, || self.fetch_page(&first, &url)).await?;
            read += events.len() as u64;
            events.retain(|event| self.types.contains(&event.event_type));
            spool.push(events).await?;
            progress(Progress::Listing { read });
        }
        Ok(spool)
    }

    fn first_page(&self) -> Result<Url, Error> {
        let mut url = self.api.url(self.types.style.path())?;
        let mut query = self.types.query();
        query.push(("limit".into(), "100".into()));
        query.push(("created[gte]".into(), self.format_time(self.since)));
        query.extend(self.until.map(|until| ("created[lte]".into(), self.format_time(until))));
        url.query_pairs_mut().extend_pairs(query);
        Ok(url)
    }

    fn format_time(&self, time: SystemTime) -> String {
        let time = timestamp(time);
        match self.types.style {
            Style::Snapshot => time.as_second().to_string(),
            Style::Thin => format!("{time:.3}"),
        }
    }

    /// A page's events, newest first, and where the next page is.
    async fn fetch_page(
        &self,
        first: &Url,
        url: &Url,
    ) -> Result<(Vec<Listed>, Option<Url>), Failure> {
        #[derive(Deserialize)]
        struct Page<'a> {
            #[serde(borrow)]
            data: Vec<&'a RawValue>,
            #[serde(default)]
            has_more: bool,
            next_page_url: Option<String>,
        }

        let reply = self.api.get(url, self.types.style, &self.scope()).await?;
        let reply = reply.ok_or_else(|| {
            Error::new("Stripe answered 404: check the account, and that the key is of its mode")
        })?;
        let page: Page<'_> = reply.json()?;
        let events: Vec<_> =
            page.data.iter().map(|json| self.read_event(json)).collect::<Result<_, _>>()?;
        let next = match (page.next_page_url, page.has_more, events.last()) {
            (Some(link), ..) => Some(self.api.url(&link)?),
            (None, false, _) => None,
            (None, true, Some(oldest)) => {
                let mut next = first.clone();
                next.query_pairs_mut().append_pair("starting_after", &oldest.id);
                Some(next)
            }
            (None, true, None) => {
                return Err(Retry::SOON.because("Stripe sent an empty page, but says it has more"));
            }
        };
        Ok((events, next))
    }

    fn read_event(&self, json: &RawValue) -> Result<Listed, Error> {
        let fields: HashMap<String, &RawValue> = parse_json(json.get().as_bytes())?;
        let text =
            |name| parse_json(fields.get(name).ok_or_else(unexpected_reply)?.get().as_bytes());
        let (id, event_type) = (text("id")?, text("type")?);

        // Without its account, a handler would take the event for the platform's own.
        let mut json = json.to_owned();
        match self.scope() {
            Scope::Own => {}
            Scope::Account(account) => json = with_default(&json, "account", &account)?,
            Scope::Context(path) => {
                json = with_default(&json, "context", &path)?;
                if let (Style::Snapshot, Some((_, account))) =
                    (self.types.style, path.rsplit_once('/'))
                {
                    json = with_default(&json, "account", account)?;
                }
            }
        }
        Ok(Listed { id, event_type, json })
    }
}

/// Sets a field that is missing or null, and keeps every other byte.
fn with_default(json: &RawValue, field: &str, id: &str) -> Result<Box<RawValue>, Error> {
    let fields: HashMap<String, &RawValue> = parse_json(json.get().as_bytes())?;
    let mut text = json.get().to_owned();
    match fields.get(field).map(|value| value.get()) {
        None => text.insert_str(text.len() - 1, &format!(r#","{field}":"{id}""#)),
        Some(null @ "null") => {
            let place = json.get().substr_range(null).expect("the field borrows from the JSON");
            text.replace_range(place, &format!(r#""{id}""#));
        }
        Some(_) => {}
    }
    RawValue::from_string(text).map_err(|_| unexpected_reply())
}
