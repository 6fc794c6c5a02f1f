//! Why an attempt did not succeed.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::time::Duration;

use tower_webhook::{BoxError, Event, PayloadError};

use super::retry::{Advice, When};
use crate::backend::storable;

const LONGEST_ERROR: usize = 4096;

/// What [`Worker::on_error`](super::Worker::on_error) is shown.
#[non_exhaustive]
pub struct FailedAttempt<'a> {
    /// The endpoint's name.
    pub endpoint: &'a str,
    /// The event.
    pub event: &'a Event,
    /// Which attempt it was, counted from one.
    pub attempt: u32,
    /// What the handler returned, or else what went wrong. It may quote the payload.
    pub error: &'a (dyn Error + Send + Sync + 'static),
    /// When the next attempt is due; `None` if there will be none.
    pub retry_in: Option<Duration>,
}

impl fmt::Debug for FailedAttempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FailedAttempt")
            .field("endpoint", &self.endpoint)
            .field("event", &self.event)
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}

pub(super) struct Failure {
    /// For the log, since it cannot quote the payload.
    pub(super) reason: &'static str,
    pub(super) error: BoxError,
}

impl Failure {
    pub(super) fn new(reason: &'static str) -> Self {
        Self { reason, error: reason.into() }
    }

    pub(super) fn returned(error: BoxError) -> Self {
        let mut failure = Self { reason: "the handler returned an error", error };
        if failure.chain().any(<dyn Error>::is::<PayloadError>) {
            failure.reason = "the payload does not fit the handler's type";
        }
        failure
    }

    pub(super) fn uncommitted(error: crate::Error) -> Self {
        Self { reason: "the commit failed", error: error.into() }
    }

    pub(super) fn panicked(panic: Box<dyn Any + Send>) -> Self {
        let reason = "the handler panicked";
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref().copied()).unwrap_or("no message");
        Self { reason, error: format!("{reason}: {message}").into() }
    }

    /// What a [`Retry`](super::Retry) in the error asks for.
    pub(super) fn advice(&self) -> Option<When> {
        When::asked_by(&*self.error)
    }

    /// The error and its causes, as they are stored.
    pub(super) fn describe(&self) -> String {
        let causes = self.chain().filter(|error| !error.is::<Advice>());
        storable(&causes.map(ToString::to_string).collect::<Vec<_>>().join(": "), LONGEST_ERROR)
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn Error + 'static)> {
        std::iter::successors(Some(&*self.error as &(dyn Error + 'static)), |&error| error.source())
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;
    use crate::Retry;

    /// What `thiserror` makes of a transparent variant.
    #[derive(Debug)]
    struct Transparent(Retry);

    impl fmt::Display for Transparent {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.fmt(f)
        }
    }

    impl Error for Transparent {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            self.0.source()
        }
    }

    #[test]
    fn the_log_tells_an_unfit_payload_from_other_errors() {
        let unfit = Event::new("stripe", "evt_1", "{}").json::<u32>().unwrap_err();
        assert!(Failure::returned(unfit.into()).reason.contains("payload"));
        assert!(Failure::returned("no".into()).reason.contains("returned an error"));
    }

    #[test]
    fn a_retry_is_heard_through_any_wrapper() {
        let never = || Retry::never("hopeless");
        for (error, text) in [
            (BoxError::from(never()), "hopeless"),
            (anyhow::Error::from(never()).into(), "hopeless"),
            (Err::<(), _>(never()).context("crediting").unwrap_err().into(), "crediting: hopeless"),
            (Transparent(never()).into(), "hopeless"),
            (anyhow::Error::from(Transparent(never())).into(), "hopeless"),
        ] {
            let failure = Failure::returned(error);
            assert_eq!((failure.advice(), failure.describe()), (Some(When::Never), text.into()));
        }
    }
}
