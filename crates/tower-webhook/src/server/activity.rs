//! Tells a connection that keeps us waiting from one that waits for us.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use crate::support::lock;
use http_body::{Body, Frame, SizeHint};
use tokio::time::Instant;

/// What one connection's requests are doing.
pub(super) struct Activity(Mutex<State>);

struct State {
    /// Requests that the app has not answered yet.
    requests: usize,
    /// Of those, the ones whose next piece of body is awaited.
    uploads: usize,
    /// Replies whose next piece the app has yet to produce.
    streams: usize,
    changed_at: Instant,
    has_had_request: bool,
}

/// The things that [`State`] counts.
#[derive(Clone, Copy)]
pub(super) enum Phase {
    Request,
    Upload,
    Stream,
}

impl Activity {
    pub(super) fn new() -> Self {
        let changed_at = Instant::now();
        let state =
            State { requests: 0, uploads: 0, streams: 0, changed_at, has_had_request: false };
        Self(Mutex::new(state))
    }

    /// Since when only the client could have moved things on. `None` while the app is at work.
    pub(super) fn waiting_since(&self) -> Option<Instant> {
        let state = self.state();
        (state.requests <= state.uploads && state.streams == 0).then_some(state.changed_at)
    }

    pub(super) fn has_had_request(&self) -> bool {
        self.state().has_had_request
    }

    pub(super) fn requests(&self) -> usize {
        self.state().requests
    }

    /// Counts the phase until the result is dropped.
    pub(super) fn enter(self: &Arc<Self>, phase: Phase) -> Entered {
        self.change(phase, |count| *count += 1);
        Entered(self.clone(), phase)
    }

    fn change(&self, phase: Phase, change: impl FnOnce(&mut usize)) {
        let mut state = self.state();
        change(match phase {
            Phase::Request => &mut state.requests,
            Phase::Upload => &mut state.uploads,
            Phase::Stream => &mut state.streams,
        });
        (state.changed_at, state.has_had_request) = (Instant::now(), true);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

pub(super) struct Entered(Arc<Activity>, Phase);

impl Drop for Entered {
    fn drop(&mut self) {
        self.0.change(self.1, |count| *count -= 1);
    }
}

/// A body that is in a phase for as long as its next frame is awaited.
pub(super) struct Watched<B> {
    body: B,
    activity: Arc<Activity>,
    phase: Phase,
    awaited: Option<Entered>,
}

impl<B> Watched<B> {
    pub(super) fn new(body: B, activity: Arc<Activity>, phase: Phase) -> Self {
        Self { body, activity, phase, awaited: None }
    }
}

impl<B: Body + Unpin> Body for Watched<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let awaited = self.awaited.take().unwrap_or_else(|| self.activity.enter(self.phase));
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        self.awaited = frame.is_pending().then_some(awaited);
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
