//! Examines a few of the requests whose signature does not match, and logs why it does not.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use http::Request;
use http::request::Parts;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use crate::admit::reply::Mismatch;
use crate::admit::route::Route;
use crate::diagnose::{Cause, examine};
use crate::support::lock;

const LARGEST_BODY: usize = 256 * 1024;
const SHORTEST_PAUSE: Duration = Duration::from_secs(10);
/// The pause is also this many times the last examination, which keeps them to 1% of one core.
const PAUSE_PER_WORK: u32 = 100;
/// For how long a finding is taken to explain later mismatches too.
const FINDING_LASTS: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Sampler(Mutex<State>);

#[derive(Default)]
struct State {
    is_busy: bool,
    paused_until: Option<Instant>,
    finding: Option<(Cause, Instant)>,
}

impl Sampler {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl Route {
    /// Starts to examine this mismatch if it is time for one, and gives the last finding.
    pub(super) fn sample(&self, head: &Parts, mismatch: &Mismatch) -> Option<&'static str> {
        let mut state = self.endpoint.sampler.state();
        let is_due = !state.is_busy && state.paused_until.is_none_or(|time| time <= Instant::now());
        // Only a scheme can be tried in other ways, and an unknown tenant has no secret to try.
        let can_examine = mismatch.verifier.sender.scheme().is_some()
            && !mismatch.verifier.secrets.0.is_empty()
            && mismatch.body.len() <= LARGEST_BODY;
        if is_due && can_examine {
            state.is_busy = true;
            self.examine_later(head, mismatch);
        }
        let (cause, _) = state.finding.filter(|(_, time)| time.elapsed() < FINDING_LASTS)?;
        Some(cause.as_str())
    }

    fn examine_later(&self, head: &Parts, Mismatch { body, verifier }: &Mismatch) {
        let mut request = Request::new(body.clone());
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = head.uri.clone();
        *request.headers_mut() = head.headers.clone();
        let (verifier, now) = (verifier.clone(), self.endpoint.clock.now());
        let (endpoint, sampler) = (self.name().to_owned(), Arc::clone(&self.endpoint.sampler));
        tokio::spawn(async move {
            let start = Instant::now();
            let diagnosis = spawn_blocking(move || examine(&verifier, &request, now)).await.ok();
            let end = Instant::now();
            *sampler.state() = State {
                is_busy: false,
                paused_until: Some(end + SHORTEST_PAUSE.max((end - start) * PAUSE_PER_WORK)),
                finding: diagnosis.as_ref().and_then(|found| Some((found.cause()?, end))),
            };
            if let Some(diagnosis) = diagnosis {
                tracing::warn!(endpoint, "A refused request was examined. {diagnosis}");
            }
        });
    }
}
