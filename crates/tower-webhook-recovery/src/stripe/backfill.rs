use std::time::SystemTime;

use tower_webhook::Secret;

use super::api::is_account;
use super::endpoint::Endpoint;
use super::spool::{Listed, Spool};
use super::{EventTypes, HISTORY_DAYS, Scope, StripeApi, Style};
use crate::progress::{OnProgress, check_since};
use crate::{Error, Fate, Progress};

/// Lists past events at Stripe, and posts them to your endpoint, oldest first and one at a time.
///
/// They are signed with the endpoint's secret and take the path of live deliveries, so those that it
/// remembers are not handled again. The list waits in a temporary file, not in memory.
#[derive(Clone, Debug)]
#[must_use]
pub struct Backfill {
    pub(super) api: StripeApi,
    pub(super) types: EventTypes,
    pub(super) since: SystemTime,
    pub(super) until: Option<SystemTime>,
    account: Option<String>,
}

/// The counts at the end of a [`Backfill`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "some events may have failed"]
pub struct BackfillReport {
    /// Events of the wanted types and times.
    pub found: u64,
    /// Events that the endpoint handled, or stored in its inbox.
    pub new: u64,
    /// Events that the endpoint had already.
    pub duplicate: u64,
    /// Events that the endpoint does not want, by its receiver's `only` or `filter`.
    pub ignored: u64,
    /// Events that did not get through, including those left when the run stopped early.
    pub failed: u64,
    /// Why the run stopped early: a fault that all events would meet, such as a wrong secret.
    pub stopped_by: Option<Error>,
}

impl Backfill {
    /// A backfill of the events created at or after `since`. Stripe keeps them for 30 days.
    pub fn new(api: StripeApi, types: EventTypes, since: SystemTime) -> Self {
        Self { api, types, since, until: None, account: None }
    }

    /// Leaves out events created after this time.
    pub fn until(mut self, until: SystemTime) -> Self {
        self.until = Some(until);
        self
    }

    /// Lists this connected account's events instead of the platform's own.
    ///
    /// An organization's key needs it, as `acct_1` for one of its accounts, or as `acct_1/acct_2`
    /// for an account that is connected to that one.
    pub fn account(mut self, account: impl AsRef<str>) -> Self {
        self.account = Some(account.as_ref().trim().into());
        self
    }

    /// Posts the events to `url`, signed with `signing_secret`.
    ///
    /// # Errors
    ///
    /// If a setting is unusable or Stripe's list cannot be read. Nothing was posted then. Events
    /// that the endpoint does not take are counted in the report instead.
    pub async fn run(
        &self,
        url: &str,
        signing_secret: impl Into<Secret>,
        mut progress: impl FnMut(Progress<'_>) + Send,
    ) -> Result<BackfillReport, Error> {
        self.execute(Some(Endpoint::new(url, signing_secret.into())?), &mut progress).await
    }

    /// Tells `progress` of each event that [`run`](Self::run) would post, and posts none.
    ///
    /// # Errors
    ///
    /// If a setting is unusable or Stripe's list cannot be read.
    pub async fn dry_run(
        &self,
        mut progress: impl FnMut(Progress<'_>) + Send,
    ) -> Result<BackfillReport, Error> {
        self.execute(None, &mut progress).await
    }

    async fn execute(
        &self,
        endpoint: Option<Endpoint>,
        progress: OnProgress<'_>,
    ) -> Result<BackfillReport, Error> {
        self.check()?;
        check_since(self.since, HISTORY_DAYS, progress)?;
        let spool = self.list(progress).await?;
        let mut report = BackfillReport { found: spool.events, ..BackfillReport::default() };
        if let Err(error) = post_all(spool, endpoint, &mut report, progress).await {
            report.failed = report.found - report.new - report.duplicate - report.ignored;
            report.stopped_by = Some(error);
        }
        Ok(report)
    }

    pub(super) fn scope(&self) -> Scope {
        let needs_context = self.api.is_organizations || self.types.style == Style::Thin;
        match self.account.clone() {
            Some(path) if needs_context || path.contains('/') => Scope::Context(path),
            Some(account) => Scope::Account(account),
            None => Scope::Own,
        }
    }

    fn check(&self) -> Result<(), Error> {
        if self.until.is_some_and(|until| until < self.since) {
            return Err(Error::new("`until` is before `since`"));
        }
        if !self.account.as_deref().is_none_or(|id| id.starts_with("acct_") && is_account(id)) {
            return Err(Error::new("the account must be an id that starts with `acct_`"));
        }
        if self.api.is_organizations && self.account.is_none() {
            return Err(Error::new("an organization's key needs the account whose events to list"));
        }
        Ok(())
    }
}

async fn post_all(
    mut spool: Spool,
    mut endpoint: Option<Endpoint>,
    report: &mut BackfillReport,
    progress: OnProgress<'_>,
) -> Result<(), Error> {
    let (mut number, total) = (0, report.found);
    while let Some(page) = spool.pop().await? {
        for Listed { id, event_type, json } in page.into_iter().rev() {
            let body = Box::<str>::from(json).into_string().into();
            let posted = match &mut endpoint {
                Some(endpoint) => endpoint.post(body, progress).await?,
                None => Ok(Fate::Found),
            };
            let fate = posted.as_ref().map_or_else(Fate::Failed, |fate| *fate);
            report.count(fate);
            number += 1;
            progress(Progress::Event { id: &id, event_type: &event_type, number, total, fate });
        }
    }
    Ok(())
}

impl BackfillReport {
    fn count(&mut self, fate: Fate<'_>) {
        match fate {
            Fate::New => self.new += 1,
            Fate::Duplicate => self.duplicate += 1,
            Fate::Ignored => self.ignored += 1,
            Fate::Failed(_) => self.failed += 1,
            Fate::Found | Fate::Requested => {}
        }
    }
}
