use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// A TCP proxy on loopback that can delay and break its connections. It stops when dropped.
///
/// It runs on threads of its own, since tokio's timer is only good to a millisecond.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

/// What can happen to a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetworkFault {
    /// Both ends see it closed.
    Cut,
    /// Nothing passes until the proxy is healed. Then all of it does, even if its sender has left.
    Stall,
    /// Nothing passes ever again, and neither end is told.
    BlackHole,
}

#[derive(Default)]
struct Shared(Mutex<State>);

#[derive(Default)]
struct State {
    links: Vec<Weak<Link>>,
    /// What new connections meet.
    fault: Option<NetworkFault>,
    traps: VecDeque<(Vec<u8>, NetworkFault)>,
    sprung: usize,
    is_stopped: bool,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    fault: Mutex<Option<NetworkFault>>,
    changed: Condvar,
    /// What meets the server's next bytes.
    before_reply: Mutex<Option<NetworkFault>>,
}

impl Proxy {
    /// Forwards to this port on loopback.
    pub fn start(port: u16) -> Self {
        Self::with_delay(port, Duration::ZERO)
    }

    /// Adds `each_way` in each direction, so a round trip takes twice that. Bytes do not queue for it.
    pub fn with_delay(port: u16, each_way: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.lock().is_stopped) {
                // If the server is down, the client sees its connection closed.
                let _ = client.and_then(|client| shared.link(client, port, each_way));
            }
        });
        proxy
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Breaks every connection, and every new one until [`heal`](Self::heal).
    pub fn inject(&self, fault: NetworkFault) {
        let mut state = self.shared.lock();
        state.fault = Some(fault);
        state.links().for_each(|link| link.suffer(fault));
    }

    /// Lets the next request that holds `marker` through, and breaks its connection before the reply.
    /// Each further call catches one more.
    pub fn inject_after(&self, marker: &str, fault: NetworkFault) {
        self.shared.lock().traps.push_back((marker.into(), fault));
    }

    /// How many replies [`inject_after`](Self::inject_after) has caught.
    pub fn replies_caught(&self) -> usize {
        self.shared.lock().sprung
    }

    /// New and stalled connections work again.
    pub fn heal(&self) {
        let mut state = self.shared.lock();
        (state.fault, state.traps) = (None, VecDeque::new());
        for link in state.links() {
            link.before_reply.lock().unwrap().take();
            link.fault.lock().unwrap().take_if(|fault| *fault == NetworkFault::Stall);
            link.changed.notify_all();
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.inject(NetworkFault::Cut);
        self.shared.lock().is_stopped = true;
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

impl State {
    fn links(&self) -> impl Iterator<Item = Arc<Link>> {
        self.links.iter().filter_map(Weak::upgrade)
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn link(self: &Arc<Self>, client: TcpStream, port: u16, delay: Duration) -> io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", port))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (fault, changed, before_reply) = Default::default();
        let link = Arc::new(Link { client, server, fault, changed, before_reply });
        let mut state = self.lock();
        state.fault.inspect(|fault| link.suffer(*fault));
        state.links.retain(|link| link.strong_count() > 0);
        state.links.push(Arc::downgrade(&link));
        for is_request in [true, false] {
            let (shared, link) = (self.clone(), link.clone());
            thread::spawn(move || shared.pump(&link, is_request, delay));
        }
        Ok(())
    }

    fn pump(&self, link: &Link, is_request: bool, delay: Duration) {
        let (mut from, mut to) =
            if is_request { (&link.client, &link.server) } else { (&link.server, &link.client) };
        let mut buffer = vec![0; 64 * 1024];
        let mut read = |forward: &mut dyn FnMut(&[u8]) -> bool| {
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                self.watch(link, is_request, &buffer[..length]);
                if !forward(&buffer[..length]) {
                    return;
                }
            }
        };
        let mut write = |bytes: &[u8]| link.wait_until_open() && to.write_all(bytes).is_ok();
        if delay.is_zero() {
            read(&mut write);
        } else {
            let (line, delayed) = mpsc::sync_channel::<(Instant, Vec<u8>)>(1024);
            thread::scope(|scope| {
                scope.spawn(move || {
                    delayed.into_iter().all(|(due, bytes)| {
                        thread::sleep(due.saturating_duration_since(Instant::now()));
                        write(&bytes)
                    })
                });
                read(&mut move |bytes| line.send((Instant::now() + delay, bytes.into())).is_ok());
            });
        }
        link.wait_until_open();
        let _ = to.shutdown(Shutdown::Write);
    }

    fn watch(&self, link: &Link, is_request: bool, bytes: &[u8]) {
        let mut state = self.lock();
        if is_request {
            let holds = |marker: &[u8]| bytes.windows(marker.len()).any(|window| window == marker);
            if state.traps.front().is_some_and(|(marker, _)| holds(marker)) {
                *link.before_reply.lock().unwrap() = state.traps.pop_front().map(|trap| trap.1);
            }
        } else if let Some(fault) = link.before_reply.lock().unwrap().take() {
            link.suffer(fault);
            state.sprung += 1;
        }
    }
}

impl Link {
    fn suffer(&self, new: NetworkFault) {
        let mut fault = self.fault.lock().unwrap();
        if new == NetworkFault::Cut {
            let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
        }
        if new == NetworkFault::Cut || matches!(*fault, None | Some(NetworkFault::Stall)) {
            *fault = Some(new);
        }
        self.changed.notify_all();
    }

    /// False once it is cut.
    fn wait_until_open(&self) -> bool {
        let is_held = |fault: &mut Option<_>| fault.is_some_and(|fault| fault != NetworkFault::Cut);
        self.changed.wait_while(self.fault.lock().unwrap(), is_held).unwrap().is_none()
    }
}
