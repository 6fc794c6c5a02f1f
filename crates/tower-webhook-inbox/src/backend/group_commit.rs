//! Shares one commit among all who are waiting. A lone caller goes at once, and batches grow only
//! while the database is busy.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep, timeout_at};
use tower_webhook::internal::{MustFinish, lock};
use tower_webhook::store::Key;

use crate::Error;

/// One can prepare a batch while the other waits for the disk.
const FLUSHERS: usize = 2;
/// A second commit for fewer rows costs more than it gains, unless the first takes longer than this.
const ROWS_WORTH_A_SECOND_COMMIT: usize = 16;
const LONGEST_WAIT_FOR_THE_FIRST: Duration = Duration::from_millis(5);
const MOST_ROWS: usize = 512;
const MOST_BYTES: usize = 4 * 1024 * 1024;
const DEADLINE: Duration = Duration::from_secs(10);
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(5);

/// One row of a call to the database `D` that takes many.
pub trait Write<D>: Send + Sync + Sized + 'static {
    /// What its caller is told.
    type Answer: Clone + Send;

    /// Commits the rows, and gives an answer for each, in their order.
    fn commit(
        database: &D,
        rows: &[&Self],
    ) -> impl Future<Output = Result<Vec<Self::Answer>, Error>> + Send;

    /// While there are no more callers than this, each commits by itself, at once.
    fn max_unbatched_writes(_: &D) -> usize {
        1
    }

    /// Of the rows in a batch that share a key, only the first is sent.
    fn key(&self) -> Option<Key> {
        None
    }

    /// What the others are told.
    fn answer_to_repeat(first: &Self::Answer) -> Self::Answer {
        first.clone()
    }

    /// Its size, where that is not small.
    fn bytes(&self) -> usize {
        0
    }
}

/// Gathers concurrent writes into batches. A bad or locked row fails or waits alone.
pub struct GroupCommit<D, W: Write<D>>(Arc<Shared<D, W>>);

struct Shared<D, W: Write<D>> {
    database: Arc<D>,
    state: Mutex<State<D, W>>,
    /// Rows that go singly must leave connections for the batches.
    single: Semaphore,
    /// Each caller holds a clone, so that they can be counted.
    callers: Arc<()>,
}

struct State<D, W: Write<D>> {
    waiting: VecDeque<Waiter<D, W>>,
    flushers: usize,
}

impl<D, W: Write<D>> State<D, W> {
    /// Whether those who wait should get a commit, while this many others are under way.
    fn wants_commit(&self, others: usize) -> bool {
        self.waiting.front().is_some_and(|oldest| {
            others == 0
                || self.waiting.len() >= ROWS_WORTH_A_SECOND_COMMIT
                || oldest.overdue_at <= Instant::now()
        })
    }
}

struct Waiter<D, W: Write<D>> {
    row: W,
    overdue_at: Instant,
    caller: oneshot::Sender<Reply<D, W>>,
}

enum Reply<D, W: Write<D>> {
    Answer(Result<W::Answer, Error>),
    /// Some row of its batch was bad or locked.
    TryAlone(W),
}

impl<D: Send + Sync + 'static, W: Write<D>> GroupCommit<D, W> {
    /// Nothing runs until the first write.
    pub fn new(database: Arc<D>) -> Self {
        let state = Mutex::new(State { waiting: VecDeque::new(), flushers: 0 });
        Self(Arc::new(Shared {
            database,
            state,
            single: Semaphore::new(2),
            callers: Arc::default(),
        }))
    }

    /// Answers after the commit.
    ///
    /// # Errors
    ///
    /// If that fails or takes over 10 s. The row may or may not have been written.
    pub async fn write(&self, row: W) -> Result<W::Answer, Error> {
        let deadline = Instant::now() + DEADLINE;
        match timeout_at(deadline, self.write_with_others(row)).await {
            Ok(Reply::Answer(answer)) => answer,
            Ok(Reply::TryAlone(row)) => (timeout_at(deadline, Box::pin(self.write_singly(row)))
                .await)
                .unwrap_or_else(|_| Err(Error::busy("another transaction holds the event's row"))),
            Err(_) => Err(Error::new(format!("the database did not answer within {DEADLINE:?}"))),
        }
    }

    async fn write_with_others(&self, row: W) -> Reply<D, W> {
        // With nobody to share a commit with, the way through a task would only add time.
        let counted = self.0.callers.clone();
        let are_few = Arc::strong_count(&counted) - 1 <= W::max_unbatched_writes(&self.0.database);
        let alone = self.0.flusher_if(lock(&self.0.state), |state| {
            state.flushers == 0 || (are_few && state.waiting.is_empty())
        });
        if let Some(flusher) = alone {
            return MustFinish::new(flusher.write_alone(row)).await;
        }
        let (caller, mut reply) = oneshot::channel();
        let overdue_at = Instant::now() + LONGEST_WAIT_FOR_THE_FIRST;
        {
            let mut state = lock(&self.0.state);
            // While the database stalls, the bodies of callers who gave up must not pile up here.
            while state.waiting.pop_front_if(|oldest| oldest.caller.is_closed()).is_some() {}
            state.waiting.push_back(Waiter { row, overdue_at, caller });
            self.0.start_flusher(state);
        }
        let reply = match timeout_at(overdue_at, &mut reply).await {
            Ok(reply) => reply,
            Err(_) => {
                self.0.start_flusher(lock(&self.0.state));
                reply.await
            }
        };
        reply.unwrap_or_else(|_| Reply::Answer(Err(Error::new("the runtime is shutting down"))))
    }

    async fn write_singly(&self, row: W) -> Result<W::Answer, Error> {
        loop {
            let _turn = self.0.single.acquire().await;
            match self.0.commit_one(&row).await {
                Err(error) if error.is_busy() => sleep(PAUSE_WHEN_BUSY).await,
                answer => return answer,
            }
        }
    }
}

impl<D: Send + Sync + 'static, W: Write<D>> Shared<D, W> {
    fn flusher_if(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State<D, W>>,
        is_wanted: impl Fn(&State<D, W>) -> bool,
    ) -> Option<Flusher<D, W>> {
        is_wanted(&state).then(|| {
            state.flushers += 1;
            Flusher { shared: self.clone(), is_counted: true }
        })
    }

    fn start_flusher(self: &Arc<Self>, state: MutexGuard<'_, State<D, W>>) {
        let is_wanted =
            |state: &State<D, W>| state.flushers < FLUSHERS && state.wants_commit(state.flushers);
        if let Some(flusher) = self.flusher_if(state, is_wanted) {
            tokio::spawn(flusher.run());
        }
    }

    async fn flush(&self, batch: Vec<Waiter<D, W>>) {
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
        for (Waiter { row, caller, .. }, (place, is_repeat)) in batch.into_iter().zip(places) {
            let _ = caller.send(match &result {
                Ok(answers) if is_repeat => Reply::Answer(Ok(W::answer_to_repeat(&answers[place]))),
                Ok(answers) => Reply::Answer(Ok(answers[place].clone())),
                Err(error) if error.is_busy() || error.is_permanent() => Reply::TryAlone(row),
                Err(error) => Reply::Answer(Err(error.clone())),
            });
        }
    }

    async fn commit_one(&self, row: &W) -> Result<W::Answer, Error> {
        Ok(W::commit(&self.database, &[row]).await?.remove(0))
    }
}

struct Flusher<D, W: Write<D>> {
    shared: Arc<Shared<D, W>>,
    is_counted: bool,
}

impl<D: Send + Sync + 'static, W: Write<D>> Flusher<D, W> {
    async fn run(mut self) {
        while let Some(batch) = self.take_batch() {
            self.shared.flush(batch).await;
        }
    }

    async fn write_alone(self, row: W) -> Reply<D, W> {
        let shared = self.shared.clone();
        let answer = shared.commit_one(&row).await;
        // Whoever came meanwhile has only the other flusher, which may be stalled.
        drop(self);
        shared.start_flusher(lock(&shared.state));
        match answer {
            Err(error) if error.is_busy() => Reply::TryAlone(row),
            answer => Reply::Answer(answer),
        }
    }

    /// With nothing worth taking, it stops counting as a flusher under the same lock, so no row is stranded.
    fn take_batch(&mut self) -> Option<Vec<Waiter<D, W>>> {
        let mut state = lock(&self.shared.state);
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let is_wanted = state.wants_commit(state.flushers - 1);
        while is_wanted
            && batch.len() < MOST_ROWS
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

impl<D, W: Write<D>> Drop for Flusher<D, W> {
    fn drop(&mut self) {
        if self.is_counted {
            lock(&self.shared.state).flushers -= 1;
        }
    }
}

impl<D, W: Write<D>> fmt::Debug for GroupCommit<D, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupCommit").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    /// The size of each commit. One that holds a row which says so never ends.
    type Commits = Mutex<Vec<usize>>;

    struct Row {
        stalls: bool,
    }

    impl Write<Commits> for Row {
        type Answer = ();

        async fn commit(commits: &Commits, rows: &[&Self]) -> Result<Vec<()>, Error> {
            lock(commits).push(rows.len());
            let stalls = rows.iter().any(|row| row.stalls);
            sleep(if stalls { Duration::from_hours(1) } else { Duration::from_millis(1) }).await;
            Ok(vec![(); rows.len()])
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_few_rows_wait_for_the_commit_before_them_unless_it_stalls() {
        for stalls in [false, true] {
            let commits = Arc::new(Commits::default());
            let group = &GroupCommit::new(commits.clone());
            let write = |n: u64| async move {
                sleep(Duration::from_millis(n / 3)).await;
                group.write(Row { stalls: stalls && n == 0 }).await.is_ok()
            };
            let count = if stalls { 6 } else { 3 };
            let are_written = join_all((0..count).map(write)).await;
            assert_eq!((are_written[0], are_written[1..].contains(&false)), (!stalls, false));
            assert_eq!(*lock(&commits), [1, count as usize - 1]);
        }
    }
}
