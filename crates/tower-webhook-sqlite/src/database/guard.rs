//! Keeps a user's closure inside its transaction, and its statements within their time.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use tower_webhook::BoxError;
use tower_webhook::internal::lock;

/// How many of SQLite's instructions run between two looks at the time. Each prepared statement has a
/// count of its own, which goes on from run to run. So a short statement that is kept reaches this, and
/// the authorizer stops one that is prepared anew each time.
const STEPS: i32 = 1000;
const ROLLED_BACK: &str = "SQLite rolled the transaction back, and the closure ignored that error";
/// These would outlast the closure, and change how everything else is stored.
const RESERVED_PRAGMAS: [&str; 9] = [
    "busy_timeout",
    "fullfsync",
    "ignore_check_constraints",
    "journal_mode",
    "locking_mode",
    "query_only",
    "secure_delete",
    "synchronous",
    "wal_autocheckpoint",
];

/// Set once nobody waits for a call any more.
#[derive(Clone, Default)]
pub(super) struct Cancellation(Arc<AtomicBool>);

/// The caller holds it while it waits.
#[derive(Default)]
pub(super) struct CancelOnDrop(pub(super) Cancellation);

impl Cancellation {
    pub(super) fn is_cancelled(&self) -> bool {
        self.0.load(SeqCst)
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, SeqCst);
    }
}

/// Stops a reader's statements once its current call is cancelled. Like [`Guard`], it is installed once.
#[derive(Clone, Default)]
pub(super) struct ReadGuard(Arc<Mutex<Cancellation>>);

impl ReadGuard {
    pub(super) fn install(&self, connection: &mut Connection) -> rusqlite::Result<()> {
        let guard = self.clone();
        connection.authorizer(Some(move |_: AuthContext<'_>| deny_if(guard.stops())))?;
        let guard = self.clone();
        connection.progress_handler(STEPS, Some(move || guard.stops()))
    }

    pub(super) fn watch(&self, cancellation: Cancellation) {
        *lock(&self.0) = cancellation;
    }

    fn stops(&self) -> bool {
        lock(&self.0).is_cancelled()
    }
}

/// `Some` only while a user's closure runs. The hooks stay installed, since setting an authorizer
/// makes SQLite prepare every statement again.
#[derive(Clone, Default)]
pub(super) struct Guard(Arc<Mutex<Option<Watch>>>);

struct Watch {
    cancellation: Cancellation,
    start: Instant,
    time_limit: Duration,
    /// The first rule that the closure broke.
    offence: Option<String>,
    /// SQLite has ended the transaction, as `INSERT OR ROLLBACK` or a full disk makes it.
    is_rolled_back: bool,
}

impl Guard {
    pub(super) fn install(&self, connection: &mut Connection) -> rusqlite::Result<()> {
        let guard = self.clone();
        connection.authorizer(Some(move |context: AuthContext<'_>| {
            deny_if(guard.stops(|watch| forbidden(context.action).or_else(|| watch.overdue())))
        }))?;
        let guard = self.clone();
        connection.rollback_hook(Some(move || {
            lock(&guard.0).iter_mut().for_each(|watch| watch.is_rolled_back = true);
        }))?;
        // After that, each further statement would commit by itself.
        let guard = self.clone();
        connection.commit_hook(Some(move || guard.is_watching()))?;
        let guard = self.clone();
        connection.progress_handler(STEPS, Some(move || guard.stops(Watch::overdue)))
    }

    pub(super) fn is_watching(&self) -> bool {
        lock(&self.0).is_some()
    }

    /// A closure that broke a rule has failed, even if it ignored the error that it got for that.
    pub(super) fn watch<T>(
        &self,
        connection: &Connection,
        cancellation: &Cancellation,
        time_limit: Duration,
        closure: impl FnOnce(&Connection) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let (cancellation, start) = (cancellation.clone(), Instant::now());
        *lock(&self.0) =
            Some(Watch { cancellation, start, time_limit, offence: None, is_rolled_back: false });
        let result = closure(connection);
        match lock(&self.0).take() {
            Some(Watch { offence: Some(offence), .. }) => Err(offence.into()),
            Some(Watch { is_rolled_back: true, .. }) if result.is_ok() => Err(ROLLED_BACK.into()),
            _ => result,
        }
    }

    /// After a closure has panicked.
    pub(super) fn stand_down(&self) {
        *lock(&self.0) = None;
    }

    fn stops(&self, offence: impl FnOnce(&Watch) -> Option<String>) -> bool {
        let Some(watch) = &mut *lock(&self.0) else { return false };
        offence(watch).map(|offence| watch.offence.get_or_insert(offence)).is_some()
    }
}

impl Watch {
    fn overdue(&self) -> Option<String> {
        (self.cancellation.is_cancelled() || self.start.elapsed() > self.time_limit).then(|| {
            format!(
                "the closure was stopped after {:.1?}, since nothing else can write while it runs",
                self.start.elapsed()
            )
        })
    }
}

fn deny_if(is_denied: bool) -> Authorization {
    if is_denied { Authorization::Deny } else { Authorization::Allow }
}

fn forbidden(action: AuthAction<'_>) -> Option<String> {
    match action {
        AuthAction::Transaction { .. } => Some(
            "the closure is already in a transaction, and may not BEGIN, COMMIT or ROLLBACK; \
             return Ok to commit and an error to roll back, or use a SAVEPOINT"
                .into(),
        ),
        AuthAction::Attach { .. } => Some(
            "the closure may not ATTACH a database, which would not commit with this one".into(),
        ),
        AuthAction::Pragma { pragma_name, pragma_value: Some(_) } => {
            (RESERVED_PRAGMAS.iter()).find(|name| name.eq_ignore_ascii_case(pragma_name)).map(
                |name| format!("the closure may not set PRAGMA {name}, which the inbox relies on"),
            )
        }
        _ => None,
    }
}
