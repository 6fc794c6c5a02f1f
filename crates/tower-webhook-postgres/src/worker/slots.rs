//! Limits how many of an endpoint's jobs run at once. A slot goes straight from one job to the next.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};

use super::transaction::Transaction;

/// A transaction that the slot's last job began for the next, in the round trip of its own commit.
pub(super) type Begun = Option<Box<Transaction>>;

pub(super) struct Slots {
    count: usize,
    state: Mutex<State>,
    relieved: Notify,
}

#[derive(Default)]
struct State {
    running: usize,
    line: VecDeque<(Instant, oneshot::Sender<Begun>)>,
    ended: Ended,
    /// The load under which the dispatcher wants to be woken.
    low_load: usize,
}

/// Jobs that have left their slots.
#[derive(Default)]
pub(super) struct Ended {
    pub(super) jobs: usize,
    /// For how long they held them, in all.
    pub(super) held: Duration,
}

impl State {
    fn load(&self) -> usize {
        self.running + self.line.len()
    }
}

/// A place in the line.
pub(super) struct Ticket(oneshot::Receiver<Begun>);

impl Ticket {
    /// `None` if the job is not to start. Otherwise it must [`free`](Slots::free) its slot.
    pub(super) async fn slot(mut self, deadline: Instant) -> Option<Begun> {
        if let Ok(called) = timeout_at(deadline, &mut self.0).await {
            return called.ok();
        }
        self.0.close();
        self.0.try_recv().ok()
    }
}

impl Slots {
    pub(super) fn new(count: usize) -> Self {
        Self { count, state: Mutex::default(), relieved: Notify::new() }
    }

    pub(super) fn line_up(&self, leased_at: Instant) -> Ticket {
        let (call, ticket) = oneshot::channel();
        let mut state = self.lock();
        if state.running < self.count {
            state.running += 1;
            let _ = call.send(None);
        } else {
            state.line.push_back((leased_at, call));
        }
        Ticket(ticket)
    }

    /// Gives the slot to the next in line, or frees it.
    pub(super) fn free(&self, held: Duration, mut begun: Begun) {
        let mut state = self.lock();
        state.ended.jobs += 1;
        state.ended.held += held;
        loop {
            let Some((leased_at, call)) = state.line.pop_front() else {
                state.running -= 1;
                break;
            };
            // In an older transaction, `now()` could be earlier than it was for the job's predecessor.
            match call.send(begun.take_if(|transaction| transaction.is_newer_than(leased_at))) {
                Ok(()) => break,
                Err(unwanted) => begun = begun.or(unwanted),
            }
        }
        if state.load() < state.low_load {
            state.low_load = 0;
            self.relieved.notify_one();
        }
        drop(state);
        Transaction::abandon(begun);
    }

    pub(super) fn has_line(&self) -> bool {
        !self.lock().line.is_empty()
    }

    /// Tells the jobs in line not to start.
    pub(super) fn dismiss_line(&self) {
        self.lock().line.clear();
    }

    /// Waits until fewer jobs than this run or are in line, and gives their number.
    pub(super) async fn load_under(&self, low_load: usize) -> usize {
        loop {
            {
                let mut state = self.lock();
                if state.load() < low_load {
                    return state.load();
                }
                state.low_load = low_load;
            }
            self.relieved.notified().await;
        }
    }

    /// Those since the last call.
    pub(super) fn take_ended(&self) -> Ended {
        mem::take(&mut self.lock().ended)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
