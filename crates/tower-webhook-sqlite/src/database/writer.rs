//! The thread that writes. It works in rounds, and all that a round wrote shares one sync.
//!
//! A round first runs users' closures, each in a transaction of its own that does not wait for the disk.
//! Savepoints would be quicker, but a closure can make SQLite roll back or refuse a whole transaction,
//! and the others in it cannot be run again. The inbox's own writes then share one transaction, whose
//! sync also covers the closures. Only after that is anybody answered.
//!
//! That sync can fail when a closure has already committed. A job cannot commit twice, so it is only
//! told so. Any other closure would be run again, so its own commit waits for the disk.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::oneshot;
use tower_webhook::BoxError;

use super::error::{Fault, not_yet_synced};
use super::file::File;
use super::guard::{CancelOnDrop, Guard};
use super::session::{Session, Survives};
use crate::Error;
use crate::tables::Changes;

/// A round starts no further closure after this time, so that receiving does not wait for all of them.
const CLOSURES_TIME: Duration = Duration::from_millis(5);
const TEND_WAL_EVERY: Duration = Duration::from_secs(1);

type Reply<T> = oneshot::Sender<Result<Result<T, Error>, Box<dyn Any + Send>>>;
/// Answers a caller, once it is known whether the sync worked.
type Answer = Box<dyn FnOnce(Result<(), Error>) + Send>;
/// It is given the session in a transaction, or the reason why none could begin.
type Closure = Box<dyn FnOnce(Result<&Session, Error>) -> Option<Answer> + Send>;

/// When a closure's commit reaches the disk.
#[derive(Clone, Copy)]
pub(crate) enum Synced {
    /// As it commits, so an error means that nothing was written.
    Alone,
    /// At the end of its round. Only for jobs, which cannot commit twice.
    WithRound,
}

enum Task {
    /// Runs between transactions.
    Direct(Box<dyn FnOnce(&mut Session) + Send>),
    Closure(Synced, Closure),
    Write(Survives, Box<dyn Write>),
    Stop,
}

pub(super) struct Writer {
    tasks: Sender<Task>,
    guard: Guard,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub(super) fn start(file: Option<File>) -> Result<Self, Error> {
        let (guard, (tasks, inbox)) = (Guard::default(), channel());
        let session = Session::open(file, guard.clone())?;
        let rounds = Rounds { session, inbox, closures: VecDeque::new(), writes: Vec::new() };
        let thread = thread::Builder::new().name("webhook-sqlite".into()).spawn(|| rounds.run());
        let thread = thread
            .map_err(|error| Error::new("could not start SQLite's thread").with_source(error))?;
        Ok(Self { tasks, guard, thread: Some(thread) })
    }

    pub(super) async fn direct<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Session) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        self.ask(|reply| {
            Task::Direct(Box::new(move |session| {
                let result = catch_unwind(AssertUnwindSafe(|| call(session)));
                session.reset();
                let _ = reply.send(result.map(|result| result.map_err(|e| session.explain(e))));
            }))
        })
        .await
    }

    /// It runs even if its caller has gone, and again if another write fails their transaction.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        survives: Survives,
        write: impl Fn(&mut Changes<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        self.ask(|reply| Task::Write(survives, Box::new(Call { write, value: None, reply }))).await
    }

    /// Runs `first` and then the user's closure, in one transaction. The inner error is the closure's.
    pub(super) async fn transact<T: Send + 'static>(
        &self,
        synced: Synced,
        time_limit: Duration,
        first: impl FnOnce(&mut Changes<'_>) -> Result<(), Fault> + Send + 'static,
        closure: impl FnOnce(&Connection) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<Result<T, BoxError>, Error> {
        let cancel_on_drop = CancelOnDrop::default();
        let cancellation = cancel_on_drop.0.clone();
        let run = move |session: &Session| {
            Changes::make(&session.connection, first)?;
            session.run_and_commit(&cancellation, time_limit, closure)
        };
        self.ask(|reply: Reply<_>| {
            Task::Closure(
                synced,
                Box::new(move |session| {
                    if reply.is_closed() {
                        return None;
                    }
                    let run = || session.and_then(|s| run(s).map_err(|fault| s.explain(fault)));
                    match (catch_unwind(AssertUnwindSafe(run)), synced) {
                        (Ok(Ok(Ok(value))), Synced::WithRound) => Some(Box::new(move |sync| {
                            let _ =
                                reply.send(Ok(sync.map(|()| Ok(value)).map_err(not_yet_synced)));
                        })),
                        (result, _) => {
                            let _ = reply.send(result);
                            None
                        }
                    }
                }),
            )
        })
        .await
    }

    /// A panic on the thread goes on in the caller.
    async fn ask<T>(&self, task: impl FnOnce(Reply<T>) -> Task) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let _ = self.tasks.send(task(reply));
        let answer = answer.await.map_err(|_| Error::new("SQLite's thread has stopped"))?;
        answer.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl Drop for Writer {
    /// Waits for the connection to close, which leaves one whole file behind. A closure may never end.
    fn drop(&mut self) {
        let _ = self.tasks.send(Task::Stop);
        let is_other = |own: &JoinHandle<()>| own.thread().id() != thread::current().id();
        if let Some(thread) = self.thread.take().filter(is_other)
            && !self.guard.is_watching()
        {
            let _ = thread.join();
        }
    }
}

/// One of the inbox's own writes.
trait Write: Send {
    fn run(&mut self, changes: &mut Changes<'_>) -> Result<(), Fault>;
    fn answer(self: Box<Self>, committed: Result<(), Error>);
}

struct Call<F, T> {
    write: F,
    value: Option<T>,
    reply: Reply<T>,
}

impl<F: Fn(&mut Changes<'_>) -> Result<T, Fault> + Send, T: Send> Write for Call<F, T> {
    fn run(&mut self, changes: &mut Changes<'_>) -> Result<(), Fault> {
        self.value = Some((self.write)(changes)?);
        Ok(())
    }

    fn answer(self: Box<Self>, committed: Result<(), Error>) {
        let Self { value, reply, .. } = *self;
        let _ = reply.send(Ok(committed.map(|()| value.expect("it ran before the commit"))));
    }
}

struct Rounds {
    session: Session,
    inbox: Receiver<Task>,
    closures: VecDeque<(Synced, Closure)>,
    writes: Vec<(Survives, Box<dyn Write>)>,
}

impl Rounds {
    fn run(mut self) {
        let (mut is_stopping, mut tended_at) = (false, Instant::now());
        while !is_stopping {
            if self.closures.is_empty() {
                is_stopping = match self.inbox.recv_timeout(TEND_WAL_EVERY) {
                    Ok(task) => self.accept(task),
                    Err(error) => error == RecvTimeoutError::Disconnected,
                };
            }
            // Nobody can wait for a closure once the writer was dropped, so those are not run.
            let answers = self.run_closures(&mut is_stopping);
            self.commit_writes(answers);
            if tended_at.elapsed() >= TEND_WAL_EVERY {
                self.session.tend_wal();
                tended_at = Instant::now();
            }
        }
    }

    /// Says whether to stop.
    fn accept(&mut self, task: Task) -> bool {
        match task {
            Task::Direct(call) => call(&mut self.session),
            Task::Closure(synced, closure) => self.closures.push_back((synced, closure)),
            Task::Write(survives, write) => self.writes.push((survives, write)),
            Task::Stop => return true,
        }
        false
    }

    fn run_closures(&mut self, is_stopping: &mut bool) -> Vec<Answer> {
        let (mut answers, mut start) = (Vec::new(), None::<Instant>);
        loop {
            for task in self.inbox.try_iter().collect::<Vec<_>>() {
                *is_stopping |= self.accept(task);
            }
            if *is_stopping || start.is_some_and(|start| start.elapsed() >= CLOSURES_TIME) {
                return answers;
            }
            let Some((synced, closure)) = self.closures.pop_front() else { return answers };
            start.get_or_insert_with(Instant::now);
            let survives = match synced {
                Synced::Alone => Survives::PowerCut,
                Synced::WithRound => Survives::Crash,
            };
            match self.session.begin(survives) {
                Ok(()) => answers.extend(closure(Ok(&self.session))),
                // Each of the others would wait as long, for the same error.
                Err(fault) => {
                    let error = self.session.explain(fault);
                    for (_, closure) in self.closures.drain(..).chain([(synced, closure)]) {
                        closure(Err(error.clone()));
                    }
                    for (_, write) in self.writes.drain(..) {
                        write.answer(Err(error.clone()));
                    }
                }
            }
            self.session.reset();
        }
    }

    fn commit_writes(&mut self, answers: Vec<Answer>) {
        let committed = loop {
            let needs = self.writes.iter().map(|(survives, _)| *survives);
            let closures_need = (!answers.is_empty()).then_some(Survives::PowerCut);
            let Some(survives) = needs.chain(closures_need).max() else { return };
            let mut culprit = None;
            let tried = catch_unwind(AssertUnwindSafe(|| self.try_writes(survives, &mut culprit)));
            let tried = tried.unwrap_or_else(|_| Err(Error::new("a write panicked").into()));
            self.session.reset();
            match (tried.map_err(|fault| self.session.explain(fault)), culprit) {
                (Err(error), Some(index)) => self.writes.remove(index).1.answer(Err(error)),
                (committed, _) => break committed,
            }
        };
        self.writes.drain(..).for_each(|(_, write)| write.answer(committed.clone()));
        answers.into_iter().for_each(|answer| answer(committed.clone()));
    }

    fn try_writes(&mut self, survives: Survives, culprit: &mut Option<usize>) -> Result<(), Fault> {
        self.session.begin(survives)?;
        if survives == Survives::PowerCut {
            self.session.force_sync()?;
        }
        for (index, (_, write)) in self.writes.iter_mut().enumerate() {
            *culprit = Some(index);
            Changes::make(&self.session.connection, |changes| write.run(changes))?;
        }
        *culprit = None;
        Ok(self.session.commit()?)
    }
}
