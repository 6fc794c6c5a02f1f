//! A [Tower](https://docs.rs/tower) layer that lets only new, authentic webhook events through.
//!
//! ```
//! use axum::{Router, http::StatusCode, routing::post};
//! use tower_webhook::{VerifiedEvent, WebhookLayer};
//!
//! async fn on_event(event: VerifiedEvent) -> StatusCode {
//!     println!("{} is a {:?}", event.id(), event.event_type());
//!     StatusCode::OK
//! }
//!
//! # let secret = "whsec_example";
//! let app: Router = Router::new()
//!     .route("/stripe", post(on_event).route_layer(WebhookLayer::stripe(secret)));
//! ```
//!
//! By default, finished events are remembered in memory and **forgotten on restart**.
//! `tower-webhook-sqlite` and `tower-webhook-postgres` each have a durable [store](WebhookLayer::store),
//! and an inbox that acknowledges at once and retries later.
//!
//! # Features
//!
//! | Feature | What it adds |
//! |---|---|
//! | `axum` (default) | the extractors, route names for the default store, and `peer_address` |
//! | `server` | `serve`, an HTTP server with limits that suit a public address |
//! | `testing` | signed requests, a movable clock, and a conformance suite for stores |
//! | `ed25519` | Discord, Telnyx, and Standard Webhooks' public keys |
//! | `ecdsa` | SendGrid |
//! | `sha1` | Intercom, Twilio and Vercel |
//! | `deserialize` | a [`Sender`] from a settings file, through serde |
//! | `diagnose` | finding out why a signature does not match |
//! | `metrics` | counters and histograms, through the `metrics` crate |
//! | `opentelemetry` | a link from each job's span to the request that brought its event |

#![warn(missing_docs, missing_debug_implementations)]
#![cfg_attr(docsrs, feature(doc_cfg))]

// The folders follow a request's way. Each imports only those above it.
mod support;

mod event;

pub mod auth;

pub mod provider;
pub mod store;

#[cfg(feature = "diagnose")]
pub mod diagnose;

mod admit;

mod service;

#[cfg(feature = "server")]
mod server;

#[cfg(feature = "testing")]
pub mod testing;

pub use crate::admit::address::Networks;
#[cfg(feature = "axum")]
pub use crate::admit::address::peer_address;
pub use crate::admit::late::Confirmer;
pub use crate::admit::refusal::Refusal;
pub use crate::admit::tenant::Tenant;
pub use crate::auth::rejection::Rejection;
pub use crate::auth::scheme;
pub use crate::auth::secret::{Secret, Secrets};
pub use crate::auth::signer::{Draft, Signer};
pub use crate::auth::verifier::Verifier;
pub use crate::event::{Coverage, Event, FromEvent, Object, Payload, PayloadError, VerifiedEvent};
#[doc(no_inline)]
pub use crate::provider::{GitHub, Provider, Sender, StandardWebhooks, Stripe, Svix};
#[cfg(feature = "server")]
pub use crate::server::{Server, serve, shutdown_signal};
pub use crate::service::extract::ExtractError;
pub use crate::service::{Receiver, ResponseBody, ResponseFuture, WebhookLayer, WebhookService};
#[doc(no_inline)]
pub use crate::store::{DedupeStore, MemoryStore};
pub use crate::support::{BoxError, Clock, ConfigError, Outcome};

/// Shared with this project's other crates. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::admit::in_flight::MustFinish;
    pub use crate::event::id::printable;
    pub use crate::event::trace::link_to_request;
    pub use crate::event::{form_value, looks_like_json, type_matches};
    pub use crate::service::intake::type_pattern;
    pub use crate::support::setting::{bounded, duration, endpoint_name, nonzero};
    pub use crate::support::telemetry::Throttle;
    pub use crate::support::{Causes, lock, outcome_status};
}
