use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use tower_webhook::Event;
use tower_webhook::internal::{lock, type_matches};

use crate::Error;
use crate::backend::{Attempt, Backend, Lease, Leased, NewEvent};

/// One attempt at an event. It dereferences to the [`Event`].
///
/// It must not outlive its handler: moving it to a task that is not awaited fails the attempt.
pub struct Job<B: Backend> {
    work: Arc<Work<B>>,
    index: usize,
}

/// A job's follow-ups are stored in one statement, which must end well within its deadline.
const MOST_FOLLOW_UPS: usize = 10_000;

/// What the jobs in one call of a handler share.
pub(super) struct Work<B: Backend> {
    pub(super) jobs: Vec<Arc<Leased>>,
    pub(super) attempt: B::Attempt,
    pub(super) is_over: AtomicBool,
    pub(super) notes: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Notes {
    /// The endpoints of the follow-ups.
    pub(super) followed_by: Vec<String>,
    /// How many follow-ups were asked for, with one for each further consumer.
    follow_ups: usize,
    /// The database failed the handler, so a failure is not the event's.
    pub(super) backend_failed: bool,
    waits: usize,
    waiting_since: Option<Instant>,
    waited: Duration,
}

impl Notes {
    /// For how long the handler has waited for the back end.
    pub(super) fn waited(&self) -> Duration {
        self.waited + self.waiting_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

/// Stops the handler's clock until it is dropped.
struct Waiting<'a>(&'a Mutex<Notes>);

impl<'a> Waiting<'a> {
    fn start(notes: &'a Mutex<Notes>) -> Self {
        let mut locked = lock(notes);
        locked.waits += 1;
        locked.waiting_since.get_or_insert_with(Instant::now);
        Self(notes)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut notes = lock(self.0);
        notes.waits -= 1;
        if notes.waits == 0 {
            (notes.waited, notes.waiting_since) = (notes.waited(), None);
        }
    }
}

impl<B: Backend> Job<B> {
    pub(super) fn new(work: Arc<Work<B>>, index: usize) -> Self {
        Self { work, index }
    }

    pub(super) fn all(work: &Arc<Work<B>>) -> Vec<B::Job> {
        (0..work.jobs.len()).map(|index| Self::new(work.clone(), index).into()).collect()
    }

    /// Which attempt this is, counted from one.
    pub fn attempt(&self) -> u32 {
        self.leased().attempt
    }

    /// Queues follow-up work at the named endpoint. It exists if, and only if, this job becomes done.
    /// Call it before you commit.
    ///
    /// The event has this job's tenant and group, unless it has its own. Like any event it is dropped
    /// if its id is known at that endpoint, so a replay of this job does not repeat it.
    ///
    /// # Errors
    ///
    /// If no endpoint could have the name, the job is already committed, this run of the handler has
    /// queued 10,000, or the database cannot be used.
    pub async fn enqueue(&self, name: &str, event: &Event) -> Result<(), Error> {
        let mut event = event.clone();
        if let (None, Some(group)) = (event.group(), self.group()) {
            event = event.with_group(group);
        }
        // Two tenants' events can have one id, and their follow-ups must not be merged.
        if let (None, Some(tenant)) = (event.tenant(), self.tenant()) {
            event = event.with_tenant(tenant);
        }
        let event = NewEvent::new(name, &event)?;
        {
            let Notes { followed_by, follow_ups, .. } = &mut *lock(&self.work.notes);
            *follow_ups += event.destinations.len();
            if *follow_ups > MOST_FOLLOW_UPS {
                return Err(Error::permanent(format!(
                    "one run of a handler may queue {MOST_FOLLOW_UPS} follow-ups; queue a few that each queue more"
                )));
            }
            for destination in &event.destinations {
                if !followed_by.contains(&destination.endpoint) {
                    followed_by.push(destination.endpoint.clone());
                }
            }
        }
        self.wait_for_backend(self.work.attempt.follow_up(self.lease(), event)).await
    }

    /// Whether a strictly newer event with the same type and ordering key is done.
    ///
    /// It is `false` for events that have no ordering key or no time of their own.
    pub fn is_superseded(&self) -> bool {
        let own_type = self.event_type().unwrap_or_default();
        self.is_older_than(self.newest_where(|event_type| event_type == own_type))
    }

    /// Like [`is_superseded`](Self::is_superseded), among the types that fit any of these patterns,
    /// such as `customer.subscription.*`. It too is `false` without an ordering key or a time.
    pub fn is_superseded_by(&self, types: &[&str]) -> bool {
        self.is_older_than(self.newest_among(types))
    }

    /// Whether the newest done event with this ordering key, among these types, has the same time as
    /// this one. Nothing then says which came last, so fetch the object's state from its sender.
    pub fn is_tied_with(&self, types: &[&str]) -> bool {
        self.occurred_at().is_some() && self.newest_among(types) == self.occurred_at()
    }

    /// When the newest done event with this ordering key occurred, whatever its type.
    pub fn newest_done_at(&self) -> Option<SystemTime> {
        self.newest_where(|_| true)
    }

    fn newest_among(&self, types: &[&str]) -> Option<SystemTime> {
        self.newest_where(|found| types.iter().any(|pattern| type_matches(pattern, found)))
    }

    fn newest_where(&self, has_type: impl Fn(&str) -> bool) -> Option<SystemTime> {
        let marks = self.leased().marks.iter();
        marks.filter(|(event_type, _)| has_type(event_type)).map(|(_, time)| *time).max()
    }

    fn is_older_than(&self, time: Option<SystemTime>) -> bool {
        time.zip(self.occurred_at()).is_some_and(|(newest, own)| newest > own)
    }

    fn leased(&self) -> &Leased {
        &self.work.jobs[self.index]
    }
}

/// What a back end builds its own `Job` on.
pub trait JobParts<A> {
    /// The run of the handler that this job belongs to.
    fn current_attempt(&self) -> &A;

    /// The hold on this job.
    fn lease(&self) -> Lease;

    /// Fails once the handler has returned.
    ///
    /// # Errors
    ///
    /// In that case.
    fn check_running(&self) -> Result<(), Error>;

    /// Awaits a bounded call whose time and failure are not the handler's, such as getting a connection.
    ///
    /// The handler's clock stops meanwhile. After an error that is not permanent, a failure of the
    /// handler uses no attempt. It fails if the handler has returned, before or after the call.
    fn wait_for_backend<T: Send>(
        &self,
        call: impl Future<Output = Result<T, Error>> + Send,
    ) -> impl Future<Output = Result<T, Error>> + Send;
}

impl<B: Backend> JobParts<B::Attempt> for Job<B> {
    fn current_attempt(&self) -> &B::Attempt {
        &self.work.attempt
    }

    fn lease(&self) -> Lease {
        self.leased().lease
    }

    fn check_running(&self) -> Result<(), Error> {
        if self.work.is_over.load(SeqCst) {
            return Err(Error::permanent("this job's handler has already returned"));
        }
        Ok(())
    }

    async fn wait_for_backend<T: Send>(
        &self,
        call: impl Future<Output = Result<T, Error>> + Send,
    ) -> Result<T, Error> {
        self.check_running()?;
        let _waiting = Waiting::start(&self.work.notes);
        let result = call.await;
        if result.as_ref().is_err_and(|error| !error.is_permanent()) {
            lock(&self.work.notes).backend_failed = true;
        }
        self.check_running().and(result)
    }
}

impl<B: Backend> Deref for Job<B> {
    type Target = Event;

    fn deref(&self) -> &Event {
        &self.leased().event
    }
}

impl<B: Backend> AsRef<Event> for Job<B> {
    fn as_ref(&self) -> &Event {
        self
    }
}

impl<B: Backend> fmt::Debug for Job<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("event", &**self).field("attempt", &self.attempt()).finish()
    }
}
