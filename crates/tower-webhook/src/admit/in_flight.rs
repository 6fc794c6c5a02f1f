//! Work that must finish although its sender hung up, and the limit on how much there is.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};

use tokio::runtime::Handle;
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct InFlight {
    count: AtomicUsize,
    idle: Notify,
}

pub(crate) struct Slot(Arc<InFlight>);

impl InFlight {
    pub(crate) fn enter(self: &Arc<Self>, limit: usize) -> Option<Slot> {
        let enter = |count| (count < limit).then_some(count + 1);
        self.count.try_update(SeqCst, SeqCst, enter).ok().map(|_| Slot(self.clone()))
    }

    pub(crate) async fn idle(&self) {
        let mut idle = pin!(self.idle.notified());
        idle.as_mut().enable();
        if self.count.load(SeqCst) > 0 {
            idle.await;
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if self.0.count.fetch_sub(1, SeqCst) == 1 {
            self.0.idle.notify_waiters();
        }
    }
}

/// Polls its work in place, and hands it to a task if it is dropped unfinished.
#[derive(Debug)]
pub struct MustFinish<F: Future + Send + 'static>(Option<Pin<Box<F>>>);

impl<F: Future + Send + 'static> MustFinish<F> {
    /// Nothing happens until it is polled or dropped.
    pub fn new(work: F) -> Self {
        Self(Some(Box::pin(work)))
    }
}

impl<F: Future + Send + 'static> Future for MustFinish<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // Taken out, so that work which panics is not spawned while unwinding.
        let mut work = self.0.take().expect("polled after it finished");
        let poll = work.as_mut().poll(cx);
        self.0 = poll.is_pending().then_some(work);
        poll
    }
}

impl<F: Future + Send + 'static> Drop for MustFinish<F> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async move { drop(work.await) });
        }
    }
}
