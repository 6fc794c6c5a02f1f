//! The cluster's time. JetStream tells it only by stamping a message.

use std::sync::Mutex;
use std::time::{Instant, SystemTime};

use async_nats::HeaderMap;
use bytes::Bytes;
use tower_webhook::internal::lock;

use super::api::Api;
use super::names::Stream;
use crate::Error;

/// One moment by both clocks.
pub(super) struct Clock(Mutex<(SystemTime, Instant)>);

impl Clock {
    pub(super) fn new() -> Self {
        Self(Mutex::new((SystemTime::now(), Instant::now())))
    }

    pub(super) fn now(&self) -> SystemTime {
        let (time, instant) = *lock(&self.0);
        time + instant.elapsed()
    }

    /// Takes this machine's time, corrected by as little as fits a new stamp.
    pub(super) async fn set(&self, api: &Api, stream: &Stream) -> Result<(), Error> {
        let start = Instant::now();
        let sequence = api.append(stream.subject("clock"), HeaderMap::new(), Bytes::new()).await?;
        let (own, instant) = (SystemTime::now(), Instant::now());
        let message = api.at(&stream.name, sequence).await?;
        let stamp = message.ok_or_else(|| Error::new("could not read JetStream's clock"))?.time();
        *lock(&self.0) = (own.clamp(stamp, stamp + (instant - start)), instant);
        Ok(())
    }
}
