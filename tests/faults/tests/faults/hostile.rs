//! A receiver with its default limits, under a memory cap, and under load that nobody signed.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use test_support::{HttpClient, Process, TestDatabase};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{Mutex, watch};
use tower_webhook::GitHub;
use tower_webhook::testing::signed_request;

use crate::harness::SECRET;
use crate::harness::node::{self, Role};
use crate::is_long;

const MB: usize = 1_000_000;
const BUDGET: usize = 256 << 20;
const LARGE: usize = 25 * MB;
/// The kernel refuses the process more memory than this.
const CAP: usize = 1000 * MB;
static FILLER: [u8; MB] = [b'x'; MB];

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn axum_keeps_delivering_within_the_budget() {
    withstand(&["--axum"], &[0, 1000]).await;
}

/// An upload that stalls later has grown its connection's read buffer, which is the server's to limit.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn so_does_our_server_wherever_uploads_stall() {
    withstand(&[], &[0, 1000, 64_000, 128_000, 900_000, MB]).await;
}

async fn withstand(arguments: &[&str], stall_after: &[usize]) {
    // Two at once would use up this process's file descriptors.
    static TURN: Mutex<()> = Mutex::const_new(());
    let _turn = TURN.lock().await;
    let (stalled, forged, junk) =
        if is_long() { (2000, 200, 1_000_000) } else { (200, 20, 10_000) };
    let database = TestDatabase::new().await;
    let mut command = node::command(Role::Receiver, &database.url, &[&format!("--data={CAP}")]);
    let mut receiver = Process::spawn(command.args(arguments));
    let (address, start) = (receiver.address().await, Instant::now());

    let (stop, stopped) = watch::channel(false);
    let genuine = tokio::spawn(keep_delivering(address, stopped));
    let stalls = stall_after.iter().cycle().take(stalled).map(|bytes| upload(address, *bytes));
    let stalls = join_all(stalls).await;
    let forgeries = join_all((0..forged).map(async |_| {
        let mut reply = String::new();
        let _ = BufReader::new(upload(address, LARGE).await).read_line(&mut reply).await;
        assert!(!reply.contains(" 200"), "a forgery was accepted");
    }));
    tokio::join!(forgeries, join_all((0..4).map(|_| send_junk(address, junk / 4))));
    stop.send_replace(true);
    let Ok((delivered, slowest)) = genuine.await else {
        panic!("a genuine delivery failed; the receiver's log is:\n{}", receiver.stderr());
    };

    let (peak, log) = (peak_rss(&receiver), receiver.stderr());
    println!(
        "{} stalled uploads, {forged} forged bodies and {junk} junk requests in {:.0?}: peak RSS {} MB, \
         {delivered} genuine deliveries (the slowest took {slowest:.0?}), {} lines of log",
        stalls.len(),
        start.elapsed(),
        peak / MB,
        log.lines().count(),
    );
    assert!(peak <= BUDGET + 100 * MB, "peak RSS was {} MB", peak / MB);
    assert_eq!(database.count("webhook.events").await, delivered);
    // Five lines every ten seconds, for each of the eight kinds of refusal that this can cause.
    let most_lines = 2 + 5 * 8 * (1 + start.elapsed().as_secs() as usize / 10);
    assert!(log.lines().count() <= most_lines && log.lines().all(|line| line.len() < 400), "{log}");
    node::kill(receiver).await;
}

async fn keep_delivering(to: SocketAddr, stopped: watch::Receiver<bool>) -> (i64, Duration) {
    let (mut delivered, mut slowest) = (0, Duration::ZERO);
    while !*stopped.borrow() {
        let (request, start) =
            (signed_request(GitHub, SECRET, "/github", &FILLER[..20_000]), Instant::now());
        // On a new connection, as a sender's is.
        let answer = HttpClient::new().send(to, request).await;
        assert_eq!(answer.outcome(), (200, "stored"), "after {:?}", start.elapsed());
        (delivered, slowest) = (delivered + 1, slowest.max(start.elapsed()));
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    (delivered, slowest)
}

fn head(signature: &str, length: usize) -> String {
    format!(
        "POST /github HTTP/1.1\r\nhost: localhost\r\nx-github-delivery: forged\r\n{signature}\
         content-length: {length}\r\n\r\n"
    )
}

fn wrong_signature() -> String {
    format!("x-hub-signature-256: sha256={}\r\n", "0".repeat(64))
}

/// Announces a large body and sends this much of it, unless it is refused first.
async fn upload(to: SocketAddr, bytes: usize) -> TcpStream {
    let mut stream = TcpStream::connect(to).await.unwrap();
    stream.write_all(head(&wrong_signature(), LARGE).as_bytes()).await.unwrap();
    for sent in (0..bytes).step_by(MB) {
        if stream.write_all(&FILLER[..MB.min(bytes - sent)]).await.is_err() {
            break;
        }
    }
    stream
}

/// Requests with a missing, a malformed and a wrong signature, pipelined on one connection.
async fn send_junk(to: SocketAddr, requests: usize) {
    let signatures = ["", "x-hub-signature-256: junk\r\n", &wrong_signature()];
    let (replies, mut stream) = TcpStream::connect(to).await.unwrap().into_split();
    let send = async {
        for signature in signatures.iter().cycle().take(requests) {
            stream.write_all(head(signature, 0).as_bytes()).await.unwrap();
        }
    };
    let read = async {
        let (mut lines, mut answered) = (BufReader::new(replies).lines(), 0);
        while answered < requests {
            if let Some((_, status)) =
                lines.next_line().await.unwrap().unwrap().split_once("HTTP/1.1 ")
            {
                assert_eq!(status, "401 Unauthorized");
                answered += 1;
            }
        }
    };
    tokio::join!(send, read);
}

fn peak_rss(process: &Process) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_circumfix("VmHWM:", "kB"));
    1024 * kibibytes.expect("it is still running").trim().parse::<usize>().unwrap()
}
