//! Whether a destination can be connected to, and the probes that find out when it is back.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tower_webhook::internal::{Causes, Throttle};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_EVERY: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(super) struct Reachability {
    name: Arc<str>,
    state: watch::Sender<State>,
    gauge: metrics::Gauge,
    /// One that serves old connections and refuses new ones goes down and up all the time.
    log: Arc<Throttle>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Up,
    /// It counts the trials that have failed since it was up.
    Down(u32),
    /// Its port is open again, and the next events will show whether that is enough.
    OnTrial(u32),
}

impl Reachability {
    pub(super) fn new(name: &str) -> Self {
        let gauge = metrics::gauge!("webhook_destination_up", "endpoint" => name.to_owned());
        Self { name: name.into(), state: watch::Sender::new(State::Up), gauge, log: Arc::default() }
    }

    /// Completes unless it is down.
    pub(super) fn worth_trying(&self) -> impl Future<Output = ()> + use<> {
        let mut state = self.state.subscribe();
        async move { drop(state.wait_for(|state| !matches!(state, State::Down(_))).await) }
    }

    pub(super) fn could_not_connect(&self, error: &reqwest::Error) {
        let old = self.change(|state| match state {
            State::Up => State::Down(0),
            State::OnTrial(failures) => State::Down(failures.saturating_add(1)),
            down => down,
        });
        if old == State::Up && self.log.admit().is_some() {
            let (endpoint, error) = (&*self.name, Causes(error));
            tracing::warn!(endpoint, %error, "the destination is down; its events wait, and use no attempts");
        }
    }

    pub(super) fn answered(&self) {
        if self.change(|_| State::Up) != State::Up && self.log.admit().is_some() {
            tracing::warn!(endpoint = &*self.name, "the destination is back");
        }
    }

    /// Whenever it is down, opens a connection now and then. No request is sent.
    pub(super) async fn probe(&self, url: &Url) -> ! {
        let (host, port) = (url.host_str(), url.port_or_known_default());
        let address = format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default());
        let mut changes = self.state.subscribe();
        self.gauge.set(1);
        loop {
            let state = *changes.borrow_and_update();
            let State::Down(failures) = state else {
                let _ = changes.changed().await;
                continue;
            };
            // An open port can still be of no use, as with a bad certificate.
            sleep(PROBE_EVERY.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_PAUSE))
                .await;
            let next = match timeout(CONNECT_TIMEOUT, TcpStream::connect(&address)).await {
                Ok(Ok(_)) => State::OnTrial(failures),
                _ => State::Down(0),
            };
            self.change(|now| if now == state { next } else { now });
        }
    }

    /// Gives the old state.
    fn change(&self, next: impl FnOnce(State) -> State) -> State {
        let mut old = State::Up;
        self.state.send_if_modified(|state| {
            (old, *state) = (*state, next(*state));
            if *state != old {
                self.gauge.set(u8::from(*state == State::Up));
            }
            *state != old
        });
        old
    }
}
