//! One bounded set of connections, shared so that nobody can use it up.
//!
//! Receiving and leases go first, and a few open connections are always left for them. Of the rest,
//! whoever holds more must leave more, so that one endpoint's slow handlers do not stall another's.
//! When the server refuses a connection, the pool makes do with those that it has.

use std::collections::{HashMap, VecDeque};
use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::error::SqlState;
use tower_webhook::internal::lock;

use super::error::has_code;
use crate::Error;

pub(crate) const MOST_FOR_INTAKE: usize = 8;
const MOST_FOR_OPERATORS: usize = 4;
/// Idle connections beyond this number are closed after that time.
const KEPT_IDLE: usize = 4;
const LONGEST_IDLE: Duration = Duration::from_secs(10);
/// How long the pool keeps to a limit that the server has shown it, and how much of that it leaves
/// for other clients, such as an operator's `psql`.
const HEED_LIMIT_FOR: Duration = Duration::from_secs(10);
const LEFT_FOR_OTHERS: usize = 2;
const LONGEST_CONNECT: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_secs(1);

/// Makes a pool's connections.
pub(crate) trait Source: Send + Sync + 'static {
    type Connection: Send + Sync + 'static;
    /// How many connections handlers must leave: two for intake, and one for an operator.
    const RESERVE: usize;

    fn connect(&self) -> impl Future<Output = Result<Self::Connection, Error>> + Send;
    fn is_closed(connection: &Self::Connection) -> bool;
    fn close(&self, connection: Self::Connection);
}

/// Who wants a connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum User {
    /// Receiving, claims, leases and results: short calls that must never wait for a handler.
    Intake,
    Operator,
    /// The transactions of this endpoint's jobs.
    Handler(Arc<str>),
}

pub(crate) struct Pool<S: Source> {
    source: S,
    most: usize,
    state: Mutex<State<S>>,
}

struct State<S: Source> {
    /// The most recently used is last.
    idle: Vec<Open<S>>,
    held: HashMap<User, usize>,
    connecting: usize,
    waiting: VecDeque<(User, Waiter<S>)>,
    /// A lower bound than the pool's own, and until when it holds.
    limit: Option<(usize, Instant)>,
    /// Connections opened before this are not used again.
    distrusted_at: Option<Instant>,
}

struct Open<S: Source> {
    connection: S::Connection,
    opened_at: Instant,
    /// By the wall clock, which goes on while a process is frozen.
    used_at: SystemTime,
}

impl<S: Source> Open<S> {
    fn idle_for(&self) -> Duration {
        self.used_at.elapsed().unwrap_or_default()
    }
}

impl<S: Source> Pool<S> {
    pub(crate) fn new(source: S, most: usize) -> Arc<Self> {
        let state = State {
            idle: Vec::new(),
            held: HashMap::new(),
            connecting: 0,
            waiting: VecDeque::new(),
            limit: None,
            distrusted_at: None,
        };
        let pool = Arc::new(Self { source, most, state: Mutex::new(state) });
        tokio::spawn(Self::keep_trimming(Arc::downgrade(&pool)));
        pool
    }

    /// Waits for as long as it takes. It fails only if no connection is open and none can be made.
    pub(crate) async fn get(self: &Arc<Self>, user: User) -> Result<Checkout<S>, Error> {
        let (waiter, checkout) = oneshot::channel();
        self.update(|state| state.waiting.push_back((user, waiter)));
        checkout.await.unwrap_or_else(|_| Err(Error::new("the runtime is shutting down")))
    }

    /// After a failover, the other connections are as useless as the one that failed. It has no effect
    /// more than once a second, so that a lasting fault does not cost a connection for each call.
    pub(crate) fn distrust(self: &Arc<Self>) {
        self.update(|state| {
            if state.distrusted_at.is_none_or(|time| time.elapsed() >= TICK) {
                state.distrusted_at = Some(Instant::now());
            }
        });
    }

    /// Makes a change, and then serves whoever can be served.
    fn update(self: &Arc<Self>, change: impl FnOnce(&mut State<S>)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let capacity = state.capacity(self.most);
        let distrusted_at = state.distrusted_at;
        let is_useless = |open: &mut Open<S>| {
            S::is_closed(&open.connection)
                || distrusted_at.is_some_and(|time| open.opened_at < time)
        };
        let mut closing: Vec<_> = state.idle.extract_if(.., is_useless).collect();
        let surplus = state.open().saturating_sub(capacity).min(state.idle.len());
        closing.extend(state.idle.drain(..surplus));

        let (granted, wanted) = state.serve(capacity);
        let missing = wanted.min(capacity).saturating_sub(state.open() + state.connecting);
        state.connecting += missing;
        drop(state);

        closing.into_iter().for_each(|open| self.source.close(open.connection));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            // In tasks of their own, or a slow connect would start over for each caller that gives up.
            (0..missing).for_each(|_| drop(runtime.spawn(self.clone().connect())));
        }
        for (user, waiter, open) in granted {
            let checkout =
                Checkout { pool: self.clone(), user, open: Some(open), is_reusable: true };
            let _ = waiter.send(Ok(checkout));
        }
    }

    async fn connect(self: Arc<Self>) {
        let late = |_| Err(Error::new("cannot connect to Postgres: it did not answer"));
        let connected = timeout(LONGEST_CONNECT, self.source.connect()).await.unwrap_or_else(late);
        self.update(|state| {
            state.connecting -= 1;
            let (open, now) = (state.open(), Instant::now());
            match connected {
                Ok(connection) => {
                    state.idle.push(Open { connection, opened_at: now, used_at: SystemTime::now() });
                }
                Err(error) if has_code(&error, &SqlState::TOO_MANY_CONNECTIONS) && open + state.connecting > 0 => {
                    // Those that are under way may still succeed, and the next refusal corrects this.
                    let open = open + state.connecting;
                    let limit = open.saturating_sub(LEFT_FOR_OTHERS).max(open.min(KEPT_IDLE));
                    if state.limit.is_none() {
                        tracing::warn!(%error, "making do with fewer connections; lower max_connections");
                    }
                    state.limit = Some((limit, now + HEED_LIMIT_FOR));
                }
                Err(_) if open > 0 => state.limit = Some((open, now + TICK)),
                Err(error) => {
                    state.waiting.drain(..).for_each(|(_, waiter)| drop(waiter.send(Err(error.clone()))));
                }
            }
        });
    }

    async fn keep_trimming(pool: Weak<Self>) {
        loop {
            sleep(TICK).await;
            let Some(pool) = pool.upgrade() else { return };
            pool.update(|state| {
                let surplus = state.idle.len().saturating_sub(KEPT_IDLE);
                let is_stale = |open: &mut Open<S>| open.idle_for() >= LONGEST_IDLE;
                for open in state.idle.extract_if(..surplus, is_stale) {
                    pool.source.close(open.connection);
                }
            });
        }
    }
}

type Waiter<S> = oneshot::Sender<Result<Checkout<S>, Error>>;
type Grant<S> = (User, Waiter<S>, Open<S>);

impl<S: Source> State<S> {
    fn open(&self) -> usize {
        self.idle.len() + self.held.values().sum::<usize>()
    }

    fn held_by(&self, user: &User) -> usize {
        self.held.get(user).copied().unwrap_or(0)
    }

    fn capacity(&mut self, most: usize) -> usize {
        self.limit.take_if(|(_, until)| *until <= Instant::now());
        self.limit.map_or(most, |(limit, _)| limit.min(most))
    }

    /// Hands out idle connections. Also gives how many open ones the remaining waiters need.
    fn serve(&mut self, capacity: usize) -> (Vec<Grant<S>>, usize) {
        let (open, mut granted, mut wanted) = (self.open(), Vec::new(), 0);
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|(_, waiter)| !waiter.is_closed());
        waiting.make_contiguous().sort_by_key(|(user, _)| *user != User::Intake);
        // Those who wait only for a new connection count as if they had it, until the end of this call.
        let mut expecting = Vec::new();
        for (user, waiter) in waiting {
            let Some(needed) = self.needed_for(&user, capacity) else {
                self.waiting.push_back((user, waiter));
                continue;
            };
            *self.held.entry(user.clone()).or_default() += 1;
            if let Some(connection) = self.idle.pop_if(|_| needed <= open) {
                granted.push((user, waiter, connection));
            } else {
                wanted = wanted.max(needed).max(self.held.values().sum());
                expecting.push(user.clone());
                self.waiting.push_back((user, waiter));
            }
        }
        expecting.iter().for_each(|user| self.release(user));
        (granted, wanted)
    }

    /// How many connections must be open for the user to take one more. `None` if it may not.
    fn needed_for(&self, user: &User, capacity: usize) -> Option<usize> {
        let own = self.held_by(user);
        let slow = self.held.values().sum::<usize>() - self.held_by(&User::Intake);
        let reserve = S::RESERVE.min(capacity / 2);
        let for_newcomers = own.div_ceil(4);
        match user {
            User::Intake => (own < MOST_FOR_INTAKE).then_some(1),
            User::Operator => {
                let reserve = if reserve > 1 { reserve - 1 } else { reserve };
                let fits =
                    own < MOST_FOR_OPERATORS && slow + 1 + reserve + for_newcomers <= capacity;
                // A lone operator's query opens no spare connections.
                fits.then_some(slow + 1 + reserve.min(slow))
            }
            // What is left must be open already, since the server may refuse to open it later.
            User::Handler(_) => (slow + 1 + reserve + for_newcomers <= capacity)
                .then_some(slow + 1 + reserve + for_newcomers.min(1)),
        }
    }

    fn release(&mut self, user: &User) {
        match self.held.get_mut(user) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.held.remove(user)),
        }
    }
}

/// A connection from a pool.
pub(crate) struct Checkout<S: Source> {
    pool: Arc<Pool<S>>,
    user: User,
    open: Option<Open<S>>,
    /// Clear this while it is in use. One that returned to the pool in a transaction would swallow
    /// the next borrower's writes.
    pub(crate) is_reusable: bool,
}

impl<S: Source> Checkout<S> {
    /// For how long it lay in the pool.
    pub(crate) fn idle_for(&self) -> Duration {
        self.open.as_ref().map_or(Duration::ZERO, Open::idle_for)
    }
}

impl<S: Source> Deref for Checkout<S> {
    type Target = S::Connection;

    fn deref(&self) -> &S::Connection {
        &self.open.as_ref().expect("present until it is dropped").connection
    }
}

impl<S: Source> Drop for Checkout<S> {
    fn drop(&mut self) {
        let mut open = self.open.take();
        if let Some(open) = open.take_if(|_| !self.is_reusable) {
            self.pool.source.close(open.connection);
        }
        self.pool.update(|state| {
            state.release(&self.user);
            state.idle.extend(open.map(|open| Open { used_at: SystemTime::now(), ..open }));
        });
    }
}
