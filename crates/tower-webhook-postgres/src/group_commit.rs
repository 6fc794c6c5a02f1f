//! Shares one statement and one commit among all who are waiting. There is no timer: a lone caller
//! goes at once, and batches grow only while the database is busy.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, oneshot};
use tower_webhook::internal::MustFinish;
use uuid::Uuid;

use crate::Error;
use crate::database::{Database, with_deadline};

/// One can prepare a batch while the other waits for the disk.
const FLUSHERS: usize = 2;
const MOST_ROWS: usize = 512;
const MOST_BYTES: usize = 4 * 1024 * 1024;

/// One row of a statement that takes many.
pub(crate) trait Write: Send + Sync + Sized + 'static {
    type Answer: Clone + Send;

    /// Commits the rows, and gives an answer for each, in their order.
    fn commit(
        database: &Database,
        rows: &[&Self],
    ) -> impl Future<Output = Result<Vec<Self::Answer>, Error>> + Send;

    /// Of the rows in a batch that share a key, only the first is sent.
    fn key(&self) -> Option<Uuid> {
        None
    }

    /// What the others are told.
    fn answer_to_repeat(first: &Self::Answer) -> Self::Answer {
        first.clone()
    }

    fn bytes(&self) -> usize {
        0
    }
}

pub(crate) struct GroupCommit<W: Write>(Arc<Shared<W>>);

struct Shared<W: Write> {
    database: Database,
    state: Mutex<State<W>>,
    /// Rows that go singly must leave connections for the batches.
    single: Semaphore,
}

struct State<W: Write> {
    waiting: VecDeque<Waiter<W>>,
    flushers: usize,
}

struct Waiter<W: Write> {
    row: W,
    caller: oneshot::Sender<Result<W::Answer, Error>>,
}

impl<W: Write> GroupCommit<W> {
    pub(crate) fn new(database: &Database) -> Self {
        let state = Mutex::new(State { waiting: VecDeque::new(), flushers: 0 });
        Self(Arc::new(Shared { database: database.clone(), state, single: Semaphore::new(2) }))
    }

    /// Answers after the commit. On an error the row may or may not have been written.
    pub(crate) async fn write(&self, row: W) -> Result<W::Answer, Error> {
        with_deadline(async {
            // With nobody to share a commit with, the way through a task would only add time.
            let alone = self.0.flusher_if(self.0.lock(), |state| state.flushers == 0);
            let Some(flusher) = alone else { return self.wait_for_batch(row).await };
            // It finishes without its caller, or a slow connect would start over for each.
            match MustFinish::new(flusher.write_alone(row)).await {
                (row, Err(error)) if error.is_contention() => self.wait_for_batch(row).await,
                (_, answer) => answer,
            }
        })
        .await
    }

    async fn wait_for_batch(&self, row: W) -> Result<W::Answer, Error> {
        let (caller, answer) = oneshot::channel();
        {
            let mut state = self.0.lock();
            // While the database stalls, the bodies of callers who gave up must not pile up here.
            while state.waiting.pop_front_if(|oldest| oldest.caller.is_closed()).is_some() {}
            state.waiting.push_back(Waiter { row, caller });
            self.0.start_flusher(state);
        }
        answer.await.unwrap_or_else(|_| Err(Error::new("the runtime is shutting down")))
    }
}

impl<W: Write> Shared<W> {
    fn lock(&self) -> MutexGuard<'_, State<W>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn flusher_if(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State<W>>,
        is_wanted: impl Fn(&State<W>) -> bool,
    ) -> Option<Flusher<W>> {
        is_wanted(&state).then(|| {
            state.flushers += 1;
            Flusher { shared: self.clone(), is_counted: true }
        })
    }

    fn start_flusher(self: &Arc<Self>, state: MutexGuard<'_, State<W>>) {
        let is_wanted = |state: &State<W>| state.flushers < FLUSHERS && !state.waiting.is_empty();
        if let Some(flusher) = self.flusher_if(state, is_wanted) {
            tokio::spawn(flusher.run());
        }
    }

    async fn flush(self: &Arc<Self>, batch: Vec<Waiter<W>>) {
        let mut rows = Vec::with_capacity(batch.len());
        let mut firsts = HashMap::with_capacity(batch.len());
        // Each waiter's place among the rows, and whether it is a repeat.
        let places: Vec<_> = (batch.iter())
            .map(|Waiter { row, .. }| {
                let place =
                    row.key().map_or(rows.len(), |key| *firsts.entry(key).or_insert(rows.len()));
                let is_repeat = place < rows.len();
                if !is_repeat {
                    rows.push(row);
                }
                (place, is_repeat)
            })
            .collect();
        let result = W::commit(&self.database, &rows).await;
        for (waiter, (place, is_repeat)) in batch.into_iter().zip(places) {
            let answer = match &result {
                Ok(answers) if is_repeat => Ok(W::answer_to_repeat(&answers[place])),
                Ok(answers) => Ok(answers[place].clone()),
                Err(error) if error.is_about_a_row() => {
                    tokio::spawn(self.clone().write_singly(waiter));
                    continue;
                }
                Err(error) => Err(error.clone()),
            };
            let _ = waiter.caller.send(answer);
        }
    }

    async fn commit_one(&self, row: &W) -> Result<W::Answer, Error> {
        Ok(W::commit(&self.database, &[row]).await?.remove(0))
    }

    /// Keeps a bad or locked row from failing or stalling the others.
    async fn write_singly(self: Arc<Self>, Waiter { row, caller }: Waiter<W>) {
        loop {
            let _turn = self.single.acquire().await;
            if caller.is_closed() {
                return;
            }
            match self.commit_one(&row).await {
                Err(error) if error.is_contention() => {}
                answer => return drop(caller.send(answer)),
            }
        }
    }
}

struct Flusher<W: Write> {
    shared: Arc<Shared<W>>,
    is_counted: bool,
}

impl<W: Write> Flusher<W> {
    async fn run(mut self) {
        while let Some(batch) = self.take_batch() {
            self.shared.flush(batch).await;
        }
    }

    async fn write_alone(self, row: W) -> (W, Result<W::Answer, Error>) {
        let shared = self.shared.clone();
        let answer = shared.commit_one(&row).await;
        // Whoever came meanwhile has only the other flusher, which may be stalled.
        drop(self);
        shared.start_flusher(shared.lock());
        (row, answer)
    }

    /// With nothing to take, it stops counting as a flusher under the same lock, so no row is stranded.
    fn take_batch(&mut self) -> Option<Vec<Waiter<W>>> {
        let mut state = self.shared.lock();
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < MOST_ROWS
            && bytes < MOST_BYTES
            && let Some(waiter) = state.waiting.pop_front()
        {
            // A caller that gave up has already reported a failure.
            if !waiter.caller.is_closed() {
                bytes += waiter.row.bytes();
                batch.push(waiter);
            }
        }
        self.is_counted = !batch.is_empty();
        state.flushers -= usize::from(!self.is_counted);
        self.is_counted.then_some(batch)
    }
}

impl<W: Write> Drop for Flusher<W> {
    fn drop(&mut self) {
        if self.is_counted {
            self.shared.lock().flushers -= 1;
        }
    }
}
