//! The connection that all calls share, and its replacement when it fails.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use redis::{Cmd, FromRedisValue};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tower_webhook::internal::lock;

use crate::RedisConfig;
use crate::connection::Connection;
use crate::failure::Failure;

/// However many calls fail, a struggling server sees at most one new connection in this time.
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

type Opened = Result<Arc<Connection>, Failure>;

pub(crate) struct Link {
    pub(crate) config: RedisConfig,
    state: Mutex<State>,
}

struct State {
    /// It serves until its replacement is ready, since a cluster's other nodes may be well.
    connection: Arc<Connection>,
    /// The latest attempt to replace it. The attempt is running for as long as its sender lives.
    attempt: Option<watch::Receiver<Option<Opened>>>,
    next_attempt: Instant,
}

impl Link {
    pub(crate) fn new(config: RedisConfig, connection: Connection) -> Arc<Self> {
        let state =
            State { connection: connection.into(), attempt: None, next_attempt: Instant::now() };
        Arc::new(Self { config, state: Mutex::new(state) })
    }

    /// Runs a command that is safe to repeat: if it fails, once more on a new connection.
    pub(crate) async fn call<T: FromRedisValue>(
        self: &Arc<Self>,
        command: &Cmd,
    ) -> Result<T, Failure> {
        let limit = self.config.timeout;
        let call = async {
            let connection = self.state().connection.clone();
            match timeout(limit / 2, connection.query(command)).await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(error)) if error.code() == Some("OOM") => return Err(error.into()),
                // Silence, a closed socket, and a node that is no longer the primary all end here.
                Ok(Err(_)) | Err(_) => {}
            }
            // Boxed, so that the rare path does not enlarge every call's future.
            Box::pin(async { Ok(self.replace(connection).await?.query(command).await?) }).await
        };
        let reply = timeout(limit, call).await;
        let reply = reply.unwrap_or_else(|_| Err(Failure::new(format!("no answer in {limit:?}"))));
        reply.map_err(|failure| failure.at(self.config.url.server.addr()))
    }

    /// All who wait share one attempt, which is a task so that it outlasts their deadlines.
    async fn replace(self: &Arc<Self>, failed: Arc<Connection>) -> Opened {
        let mut attempt = {
            let mut state = self.state();
            if !Arc::ptr_eq(&state.connection, &failed) {
                return Ok(state.connection.clone());
            }
            state.attempt.take_if(|attempt| attempt.has_changed().is_err());
            let start = || {
                let (done, attempt) = watch::channel(None);
                let link = self.clone();
                tokio::spawn(async move { done.send_replace(Some(link.reconnect(&failed).await)) });
                attempt
            };
            state.attempt.get_or_insert_with(start).clone()
        };
        let opened = attempt.wait_for(Option::is_some).await.ok().and_then(|opened| opened.clone());
        opened.unwrap_or_else(|| Err("the runtime is shutting down".into()))
    }

    async fn reconnect(&self, failed: &Connection) -> Opened {
        let start = self.state().next_attempt;
        sleep_until(start).await;
        let opened = failed.reopen(&self.config).await.map(Arc::new);
        let mut state = self.state();
        state.next_attempt = Instant::now() + RECONNECT_PAUSE;
        if let Ok(connection) = &opened {
            tracing::debug!(address = %self.config.url.server.addr(), "reconnected to Redis");
            state.connection = connection.clone();
        }
        opened
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}
