use std::fmt;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use serde::Deserialize;
use tower_webhook::internal::lock;
use tower_webhook::store::async_trait;
use tower_webhook::{BoxError, Confirmer, Event};

use super::api::is_account;
use super::ledger::{Answer, Ledger, Question};
use super::{Scope, StripeApi, Style};
use crate::Error;
use crate::api::{is_name, unexpected_reply};
use crate::retry::Failure;

/// A fifth of the reads that Stripe allots to its smallest accounts, which leaves room for replicas.
const DEFAULT_MAX_LOOKUPS: usize = 2_000;

/// Confirms a late delivery by fetching its event from Stripe.
///
/// ```no_run
/// # use tower_webhook::{BoxError, DedupeStore, WebhookLayer};
/// # use tower_webhook_recovery::{StripeApi, StripeConfirmer};
/// # fn f(secret: &str, api_key: &str, store: impl DedupeStore) -> Result<(), BoxError> {
/// let confirmer = StripeConfirmer::new(StripeApi::new(api_key)?);
/// let layer = WebhookLayer::stripe(secret).store("billing", store).on_stale(confirmer);
/// # Ok(()) }
/// ```
///
/// Stripe is asked once about each event, however often it arrives. Lookups are paced and
/// [capped](Self::max_lookups), and clones share their answers and their count.
#[derive(Clone)]
#[must_use]
pub struct StripeConfirmer {
    apis: Vec<StripeApi>,
    max_lookups: usize,
    ledger: Arc<Mutex<Ledger>>,
}

impl StripeConfirmer {
    /// A confirmer for events of this key's mode, live or test.
    pub fn new(api: StripeApi) -> Self {
        Self { apis: vec![api], max_lookups: DEFAULT_MAX_LOOKUPS, ledger: Arc::default() }
    }

    /// Adds the key for the other mode. A live Connect endpoint receives test events as well.
    pub fn or(mut self, api: StripeApi) -> Self {
        self.apis.push(api);
        self
    }

    /// How many requests to make in any 30 days. The default is 2,000. After that, late events that
    /// are not yet confirmed get a 503.
    ///
    /// # Panics
    ///
    /// If `lookups` is zero.
    #[track_caller]
    pub fn max_lookups(mut self, lookups: usize) -> Self {
        let lookups = tower_webhook::internal::nonzero("StripeConfirmer::max_lookups", lookups);
        self.max_lookups = lookups;
        self
    }

    /// An event with a context goes to an organization's key, if there is one. No other event can.
    fn api_for(&self, question: &Question) -> Result<&StripeApi, Error> {
        let mode = if question.is_live { "live" } else { "test" };
        let has_context = matches!(question.scope, Scope::Context(_));
        let apis = self.apis.iter().filter(|api| api.can_read_mode(question.is_live));
        match apis.min_by_key(|api| api.is_organizations != has_context) {
            Some(api) if has_context || !api.is_organizations => Ok(api),
            Some(_) => Err(Error::new(format_args!(
                "this event has no `context`, which an organization's key needs; \
                 add the account's own {mode} key with `StripeConfirmer::or`"
            ))),
            None => Err(Error::new(format_args!(
                "this is a {mode} event; add a {mode} key with `StripeConfirmer::or`"
            ))),
        }
    }

    fn answer(&self, question: Question) -> Result<Answer, Error> {
        let api = self.api_for(&question)?;
        lock(&self.ledger).answer(question, self.max_lookups, |question, turn| {
            let (api, ledger) = (api.clone(), self.ledger.clone());
            // In a task, so that a sender who hangs up does not waste the lookup.
            let lookup = tokio::spawn(async move {
                tokio::time::sleep_until(turn).await;
                let result = look_up(&api, &question).await;
                lock(&ledger).record(&question, result.as_ref().err());
                Ok(result?)
            });
            lookup.map(|ended| ended.map_err(Error::new)?).boxed().shared()
        })
    }
}

#[async_trait]
impl Confirmer for StripeConfirmer {
    async fn confirm(&self, event: &Event) -> Result<bool, BoxError> {
        let Some(question) = question(event) else { return Ok(false) };
        Ok(self.answer(question)?.await?)
    }
}

impl fmt::Debug for StripeConfirmer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StripeConfirmer")
            .field("apis", &self.apis)
            .field("max_lookups", &self.max_lookups)
            .finish_non_exhaustive()
    }
}

#[derive(Deserialize)]
struct Envelope {
    id: String,
    object: Option<String>,
    livemode: bool,
}

/// `None` for a payload that cannot be Stripe's.
fn question(event: &Event) -> Option<Question> {
    let Envelope { id, object, livemode } = event.json().ok()?;
    let is_thin = object.is_some_and(|object| object == "v2.core.event");
    let style = if is_thin { Style::Thin } else { Style::Snapshot };
    let field = |name| event.field(name).filter(|id| !id.is_empty());
    let scope = match (field("context"), field("account").filter(|_| !is_thin)) {
        (Some(context), _) => Scope::Context(context),
        (None, Some(account)) => Scope::Account(account),
        (None, None) => Scope::Own,
    };
    let is_sound = is_name(&id, "_") && scope.id().is_none_or(is_account);
    is_sound.then_some(Question { id, style, scope, is_live: livemode })
}

async fn look_up(api: &StripeApi, question: &Question) -> Result<bool, Failure> {
    #[derive(Deserialize)]
    struct Fetched {
        id: String,
    }

    let Question { id, style, scope, .. } = question;
    let url = api.url(&format!("{}/{id}", style.path()))?;
    let reply = match api.get(&url, *style, scope).await {
        Err(failure) if failure.is_broken_connection() => api.get(&url, *style, scope).await,
        reply => reply,
    };
    match reply? {
        None => Ok(false),
        Some(reply) if reply.json::<Fetched>()?.id == *id => Ok(true),
        Some(_) => Err(unexpected_reply().into()),
    }
}
