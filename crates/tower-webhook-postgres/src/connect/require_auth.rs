//! `require_auth`: hangs up on a server that asks for the wrong kind of login, before the driver
//! can answer it with the password.
//!
//! The server's first message names the method, and the driver lets no other method follow.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::{BoxFuture, FutureExt, TryFutureExt};
use tokio::io::{AsyncRead, AsyncWrite, Empty, ReadBuf};
use tokio_postgres::config::{Host, SslMode, SslNegotiation};
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres::{Client, Config, Connection};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::invalid;
use super::parameters::{Parameters, described};
use crate::Error;

/// Each method, with the code by which a server asks for it. OAuth shares SCRAM's, but the driver
/// would answer only with SCRAM, so it has none here.
const METHODS: [(&str, Option<u32>); 7] = [
    ("none", Some(0)),
    ("password", Some(3)),
    ("md5", Some(5)),
    ("gss", Some(7)),
    ("sspi", Some(9)),
    ("scram-sha-256", Some(10)),
    ("oauth", None),
];

/// Which of [`METHODS`] are allowed.
#[derive(Clone, Copy)]
pub(super) struct Methods([bool; METHODS.len()]);

type TlsOver<S> = <MakeRustlsConnect as MakeTlsConnect<Watched<S>>>::Stream;

impl Methods {
    pub(super) const ALL: Self = Self([true; METHODS.len()]);

    pub(super) fn new(parameters: &Parameters) -> Result<Option<Self>, Error> {
        let words = parameters.list("require_auth");
        let Some(is_negated) = words.first().map(|word| word.starts_with('!')) else {
            return Ok(None);
        };
        let mut allowed = [is_negated; METHODS.len()];
        for word in words {
            let name = if is_negated { word.strip_prefix('!') } else { Some(word) };
            let index =
                METHODS.iter().position(|(known, _)| Some(*known) == name).ok_or_else(|| {
                    let (name, known) = (described("require_auth"), METHODS.map(|(name, _)| name));
                    invalid(format_args!(
                        "{name} takes {}, with `!` on all or none",
                        known.join(", ")
                    ))
                })?;
            allowed[index] = !is_negated;
        }
        Ok(Some(Self(allowed)))
    }

    /// Watches both the socket and the TLS inside it, since the login may come over either.
    pub(super) async fn log_in<S>(
        self,
        config: &Config,
        socket: S,
        mut tls: MakeRustlsConnect,
    ) -> Result<(Client, Connection<Watched<S>, Watched<TlsOver<S>>>), tokio_postgres::Error>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let name = match config.get_hosts() {
            [Host::Tcp(name)] => name,
            _ => "",
        };
        let Ok(tls) = MakeTlsConnect::<Watched<S>>::make_tls_connect(&mut tls, name);
        let state = match (config.get_ssl_mode(), config.get_ssl_negotiation()) {
            (SslMode::Disable, _) => State::Request(self, Vec::new()),
            (_, SslNegotiation::Direct) => State::Done,
            _ => State::TlsAnswer(self),
        };
        config.connect_raw(Watched { stream: socket, state }, WatchedTls(tls, self)).await
    }

    /// Takes the first nine bytes of a message: its type, its length and a request's code.
    fn check(self, [kind, .., a, b, c, d]: [u8; 9]) -> io::Result<()> {
        let code = (kind == b'R').then_some(u32::from_be_bytes([a, b, c, d]));
        let method = METHODS.iter().position(|(_, known)| code.is_some() && *known == code);
        if kind == b'E' || method.is_some_and(|index| self.0[index]) {
            return Ok(());
        }
        let method = method.map_or("unknown", |index| METHODS[index].0);
        let cause = format!("the server's login method is `{method}`, which require_auth forbids");
        Err(io::Error::new(io::ErrorKind::PermissionDenied, cause))
    }
}

pub(super) struct Watched<S> {
    stream: S,
    state: State,
}

/// What the server sends next.
enum State {
    /// One byte, which is `S` if TLS follows.
    TlsAnswer(Methods),
    /// Its request for a login, of which these bytes have come.
    Request(Methods, Vec<u8>),
    Failed(io::Error),
    Done,
}

impl Watched<Empty> {
    pub(super) fn failing(error: io::Error) -> Self {
        Self { stream: tokio::io::empty(), state: State::Failed(error) }
    }
}

impl State {
    fn after(self, bytes: &[u8]) -> io::Result<Self> {
        match (self, bytes) {
            (Self::Failed(error), _) => Err(error),
            (Self::TlsAnswer(_), [b'S', ..]) => Ok(Self::Done),
            (Self::TlsAnswer(methods), [_, rest @ ..]) => {
                Self::Request(methods, vec![]).after(rest)
            }
            (Self::Request(methods, mut seen), _) => {
                seen.extend(bytes);
                match seen.first_chunk() {
                    Some(head) => methods.check(*head).map(|()| Self::Done),
                    None => Ok(Self::Request(methods, seen)),
                }
            }
            (state, _) => Ok(state),
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        let state = std::mem::replace(&mut self.state, State::Done);
        self.state =
            state.after(&buffer.filled()[start..]).inspect_err(|_| buffer.set_filled(start))?;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl<S: TlsStream + Unpin> TlsStream for Watched<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.stream.channel_binding()
    }
}

struct WatchedTls<T>(T, Methods);

impl<S, T: TlsConnect<S, Future: Send + 'static>> TlsConnect<S> for WatchedTls<T> {
    type Stream = Watched<T::Stream>;
    type Error = T::Error;
    type Future = BoxFuture<'static, Result<Self::Stream, T::Error>>;

    fn connect(self, socket: S) -> Self::Future {
        let state = State::Request(self.1, Vec::new());
        self.0.connect(socket).map_ok(|stream| Watched { stream, state }).boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_judged_however_it_is_split() {
        let parameters = crate::connect::url::parse("require_auth=md5").unwrap();
        let methods = Methods::new(&parameters).unwrap().unwrap();
        for (bytes, is_allowed) in
            [(b"NR\0\0\0\x08\0\0\0\x03", false), (b"NR\0\0\0\x0c\0\0\0\x05", true)]
        {
            for size in 1..=bytes.len() {
                let end = bytes.chunks(size).try_fold(State::TlsAnswer(methods), State::after);
                assert_eq!(
                    end.ok().map(|end| matches!(end, State::Done)),
                    is_allowed.then_some(true)
                );
            }
        }
    }
}
