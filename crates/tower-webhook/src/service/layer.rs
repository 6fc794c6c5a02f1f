use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use tower_layer::Layer;

use crate::admit::address::{Allowlist, Networks};
use crate::admit::endpoint::Endpoint;
use crate::admit::late::Confirmer;
use crate::admit::refusal::Refusal;
use crate::admit::tenant::{KeySource, Tenant};
use crate::auth::{Tolerance, Verifier};
use crate::event::Event;
use crate::provider::Sender;
use crate::service::WebhookService;
use crate::store::DedupeStore;
use crate::support::setting::{duration, nonzero};
use crate::support::{BoxError, Clock};

/// Lets only new, authentic events through to the inner service.
///
/// By default it remembers finished events in this process's memory. Give it a
/// [`store`](Self::store) to share that between replicas and keep it over restarts.
///
/// A 2xx from the handler finishes an event. Any other status, an error, a panic or the deadline
/// frees it for the next delivery. The handler runs to its end even if the sender hangs up.
///
/// Clones share their store and limits. Each setter panics on zero.
#[derive(Clone)]
#[must_use]
pub struct WebhookLayer {
    pub(crate) endpoint: Arc<Endpoint>,
}

impl WebhookLayer {
    /// A layer for any provider, without a panic: `WebhookLayer::new(Stripe::new(secret)?)`.
    pub fn new(verifier: Verifier) -> Self {
        Self { endpoint: Endpoint::new(verifier.sender.clone(), KeySource::Fixed(verifier)).into() }
    }

    /// A layer that asks `resolver` for each request's secrets, so that they can differ by tenant
    /// and change without a restart. One tenant's ids never suppress another's.
    ///
    /// `None` is answered like a wrong signature, and an error with a 503. The request is not yet
    /// verified, so cache what is costly to look up.
    ///
    /// ```
    /// # use tower_webhook::{Tenant, WebhookLayer, provider::Stripe};
    /// let layer = WebhookLayer::per_tenant(Stripe, |head| async move {
    ///     Ok(match head.uri.path() {
    ///         "/stripe/acme" => Some(Tenant::new("acme", "whsec_acme")),
    ///         _ => None,
    ///     })
    /// });
    /// ```
    ///
    /// # Panics
    ///
    /// If the provider's scheme is unusable.
    #[track_caller]
    pub fn per_tenant<F, Fut>(provider: impl Into<Sender>, resolver: F) -> Self
    where
        F: Fn(Parts) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Option<Tenant>, BoxError>> + Send + 'static,
    {
        let sender = provider.into();
        if let Err(error) = sender.check() {
            panic!("WebhookLayer::per_tenant: {error}");
        }
        let keys = KeySource::PerTenant(Arc::new(move |head| Box::pin(resolver(head))));
        Self { endpoint: Endpoint::new(sender, keys).into() }
    }

    /// Remembers events in `store`, under this endpoint's name.
    ///
    /// Routes that share a name share their memory, so give each route its own and keep it fixed.
    ///
    /// # Panics
    ///
    /// If the name is empty, over 128 bytes long, or has a control character.
    #[track_caller]
    pub fn store(mut self, name: impl AsRef<str>, store: impl DedupeStore) -> Self {
        self.edit().set_name(name.as_ref());
        self.edit().store = Arc::new(store);
        self
    }

    /// Tells repeats by this key instead of the event's id. `None` or an empty key means the id.
    ///
    /// Events with one key are handled once, so the key must not be shared by events that each
    /// matter. For Stripe, an object's id with the type suits `invoice.paid` but not `*.updated`.
    pub fn dedupe_by(
        mut self,
        key: impl Fn(&Event) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.edit().dedupe_by = Some(Arc::new(key));
        self
    }

    /// Accepts a delivery that is authentic but too old, if `confirmer` finds that it is a real event.
    ///
    /// It is then deduplicated like any other, and [`Event::is_late`] is true. An event older than
    /// the [`retention`](Self::retention) is never accepted, nor is one that has no id and no
    /// [`dedupe_by`](Self::dedupe_by) key. For an inbox, use [`Receiver::on_stale`](crate::Receiver::on_stale).
    ///
    /// # Panics
    ///
    /// Unless [`store`](Self::store) was called first: the default store forgets on restart, which
    /// would let an old capture run twice.
    #[track_caller]
    pub fn on_stale(mut self, confirmer: impl Confirmer) -> Self {
        assert!(
            self.endpoint.name.is_some(),
            "on_stale needs a store that outlives the process: call `.store(name, store)` before it, \
             or, for an inbox, call it on the receiver: `inbox.receiver(name, layer).on_stale(…)`"
        );
        self.edit().confirmer = Some(Arc::new(confirmer));
        self
    }

    /// Refuses requests from outside `networks` with a 403, before their body is read.
    ///
    /// `client_address` says where a request came from; an unknown address is refused. No forwarded
    /// header is trusted unless that function reads it.
    ///
    /// ```
    /// # use tower_webhook::{Networks, WebhookLayer, peer_address};
    /// let networks = Networks::parse(["192.30.252.0/22", "2a0a:a440::/29"])?;
    /// let layer = WebhookLayer::github("secret").allow_from(networks, peer_address);
    /// # Ok::<_, tower_webhook::ConfigError>(())
    /// ```
    pub fn allow_from(
        mut self,
        networks: Networks,
        client_address: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static,
    ) -> Self {
        self.edit().allowlist =
            Some(Allowlist { networks, client_address: Arc::new(client_address) });
        self
    }

    /// Calls `hook` for each request that is refused before it reaches the store, as for a wrong
    /// signature. Strangers can cause that at will, so it must be quick and keep little.
    ///
    /// ```
    /// # use tower_webhook::WebhookLayer;
    /// let layer = WebhookLayer::github("secret").on_refusal(|refusal| {
    ///     let delivery = refusal.head().headers.get("x-github-delivery");
    ///     tracing::debug!(outcome = %refusal.outcome(), ?delivery, "refused");
    /// });
    /// ```
    pub fn on_refusal(mut self, hook: impl Fn(&Refusal<'_>) + Send + Sync + 'static) -> Self {
        self.edit().on_refusal = Some(Arc::new(hook));
        self
    }

    /// The clock that signed timestamps are compared with.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.edit().clock = Arc::new(clock);
        self
    }

    /// How far a signed timestamp may be from now, either way. The default is 300 s, and longer
    /// for a sender whose retries may keep their first timestamp.
    #[track_caller]
    pub fn tolerance(mut self, tolerance: Duration) -> Self {
        self.edit().limits.tolerance =
            Tolerance::either_way(duration("WebhookLayer::tolerance", tolerance));
        self
    }

    /// How long a finished event is remembered. The default is 35 days (Paddle 95). An event with a
    /// signed time is remembered for at least twice the [tolerance](Self::tolerance), since a replay
    /// can be fresh for that long.
    #[track_caller]
    pub fn retention(mut self, retention: Duration) -> Self {
        self.edit().limits.retention = duration("WebhookLayer::retention", retention);
        self
    }

    /// The largest body, in bytes. The default is 5 MiB, unless the sender has its own, as GitHub has 25 MiB.
    #[track_caller]
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.edit().limits.body = nonzero("WebhookLayer::body_limit", bytes);
        self
    }

    /// How many bytes all bodies may hold together. The default is 256 MiB.
    #[track_caller]
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.edit().limits.memory = nonzero("WebhookLayer::memory_budget", bytes);
        self
    }

    /// How many verified events may be unsettled at once. The default is 1,024.
    #[track_caller]
    pub fn max_in_flight(mut self, events: usize) -> Self {
        self.edit().limits.in_flight = nonzero("WebhookLayer::max_in_flight", events);
        self
    }

    /// How long a body may take to arrive. The default is 30 s.
    #[track_caller]
    pub fn read_timeout(mut self, timeout: Duration) -> Self {
        self.edit().limits.read_timeout = duration("WebhookLayer::read_timeout", timeout);
        self
    }

    /// How long each call to the store, secret resolver, authenticator or confirmer may take. The
    /// default is 5 s.
    #[track_caller]
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.edit().limits.store_timeout = duration("WebhookLayer::store_timeout", timeout);
        self
    }

    /// How long the handler may take. The default is 60 s. A claim lasts 30 s longer, or twice the
    /// [`store_timeout`](Self::store_timeout) longer if that is more.
    #[track_caller]
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.edit().limits.handler_timeout = duration("WebhookLayer::handler_timeout", timeout);
        self
    }

    /// Waits until no event is in flight. Await it after the server stops: handlers whose senders
    /// hung up belong to no connection, so a graceful shutdown does not wait for them.
    pub async fn drained(&self) {
        self.endpoint.in_flight.idle().await;
    }

    fn edit(&mut self) -> &mut Endpoint {
        Arc::make_mut(&mut self.endpoint)
    }
}

impl<S> Layer<S> for WebhookLayer {
    type Service = WebhookService<S>;

    fn layer(&self, inner: S) -> WebhookService<S> {
        WebhookService { endpoint: self.endpoint.clone(), inner }
    }
}

impl fmt::Debug for WebhookLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Endpoint { name, sender, limits, .. } = &*self.endpoint;
        f.debug_struct("WebhookLayer")
            .field("name", name)
            .field("provider", &sender.name())
            .field("limits", limits)
            .finish_non_exhaustive()
    }
}
