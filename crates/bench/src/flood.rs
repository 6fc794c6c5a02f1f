//! Plays GitHub over many connections, with as little work as it can, since it shares our cores.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::apart::Part;
use crate::baseline::Signature;
use crate::bodies::{Bodies, Origin, event_id};
use crate::report::Sample;
use crate::{SECRET, load};

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Flood {
    pub(crate) bodies: Origin,
    pub(crate) connections: usize,
    /// After this many, the ids repeat.
    pub(crate) distinct_events: u64,
    pub(crate) is_forged: bool,
    pub(crate) path: String,
}

impl Flood {
    pub(crate) fn new(bodies: &Bodies, connections: usize) -> Self {
        let bodies = bodies.origin.clone();
        Self { bodies, connections, distinct_events: u64::MAX, is_forged: false, path: "/".into() }
    }

    /// Posts from another process. Gives the rate, and the number of requests in all.
    pub(crate) async fn at(&self, address: SocketAddr) -> (Sample, i64) {
        Part::Flood(self.clone(), address).start().await.0
    }

    pub(crate) async fn send(self, address: SocketAddr) -> (Sample, i64) {
        let (secret, status) = if self.is_forged { ("forged", 401) } else { (SECRET, 200) };
        let signer = Signature::new(secret);
        let signed = |body: &Bytes| (body.clone(), signer.sign(body));
        let bodies: Vec<_> = self.bodies.load().iter().map(signed).collect();
        let idle = Arc::new(Mutex::new(Vec::new()));
        load::run(self.connections, move |n| {
            let n = n % self.distinct_events;
            let (body, signature) = &bodies[n as usize % bodies.len()];
            let (body, idle) = (body.clone(), idle.clone());
            let head = format!(
                "POST {} HTTP/1.1\r\nhost: {address}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\
                 x-github-delivery: {}\r\nx-github-event: push\r\nx-hub-signature-256: {signature}\r\n\r\n",
                self.path,
                body.len(),
                event_id(n),
            );
            async move {
                let kept = idle.lock().unwrap().pop();
                let mut stream = match kept {
                    Some(stream) => stream,
                    None => TcpStream::connect(address).await.unwrap(),
                };
                stream.write_all_buf(&mut Bytes::from(head).chain(body)).await.unwrap();
                assert_eq!(read_status(&mut stream).await, status);
                idle.lock().unwrap().push(stream);
            }
        })
        .await
    }
}

/// Reads one whole reply, which must state its length if it has a body.
async fn read_status(stream: &mut TcpStream) -> u16 {
    let mut bytes = Vec::with_capacity(1024);
    loop {
        assert!(stream.read_buf(&mut bytes).await.unwrap() > 0, "the server hung up");
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut reply = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head) = reply.parse(&bytes).unwrap() else { continue };
        let length = reply.headers.iter().find(|h| h.name.eq_ignore_ascii_case("content-length"));
        let length = length.map_or("0", |header| str::from_utf8(header.value).unwrap());
        if bytes.len() >= head + length.parse::<usize>().unwrap() {
            return reply.code.unwrap();
        }
    }
}
