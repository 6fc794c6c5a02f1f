//! The gateway, from the sender's socket to the app's. It needs Debian's `nginx`, `webhook` and `curl`.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use axum::Router;
use bytes::Bytes;
use serde_json::json;
use tempfile::TempDir;
use test_support::{HttpClient, Process, eventually, free_port};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tower_webhook::{GitHub, Signer};

use crate::bodies::{Bodies, event_id};
use crate::flood::Flood;
use crate::report::{Sample, contender, percentile};
use crate::{Bench, SECRET};

const CONNECTIONS: usize = 64;
const IDLE_EVENTS: u64 = 100;
/// Where `webhook` serves its hook.
const PATH: &str = "/hooks/bench";

#[derive(Clone, Copy, PartialEq)]
enum Hop {
    Sqlite,
    Postgres,
    /// Runs curl for each request. It stores nothing, and here it verifies nothing either.
    Webhook,
    /// Neither verifies nor stores, so it is the limit.
    Nginx,
    /// The sender posts to the app itself.
    Direct,
}

const HOPS: [(&str, Hop); 4] = [
    ("serve, on SQLite", Hop::Sqlite),
    ("serve, on Postgres", Hop::Postgres),
    ("webhook, running curl", Hop::Webhook),
    ("nginx, a plain proxy", Hop::Nginx),
];

pub(crate) async fn run(bench: &Bench) {
    let bodies = &bench.bodies(8);
    let throughput = |(name, hop)| contender(name, move || throughput(bench, hop, bodies));
    let title = format!("sender to app, {}, {CONNECTIONS} connections", bodies.label);
    bench.report.compare(&title, "events per second", HOPS.map(throughput)).await;

    let latency = |(name, hop)| contender(name, move || latency(bench, hop, bodies));
    let hops = HOPS.into_iter().chain([("no hop", Hop::Direct)]);
    bench.report.compare("sender to app when idle, median", "ms", hops.map(latency)).await;

    if bench.report.only.or(bench.report.profile).is_none_or(|text| "memory".contains(text)) {
        for (name, hop) in &HOPS[..2] {
            let route = Route::start(bench, *hop).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            let idle = route.megabytes("VmRSS:");
            route.flood(bodies, 256).await;
            let figures =
                [("idle MB", idle), ("peak MB at 256 connections", route.megabytes("VmHWM:"))];
            bench.report.state(&format!("memory of {name}"), &figures);
        }
    }
}

async fn throughput(bench: &Bench, hop: Hop, bodies: &Bodies) -> Sample {
    Route::start(bench, hop).await.flood(bodies, CONNECTIONS).await.into()
}

async fn latency(bench: &Bench, hop: Hop, bodies: &Bodies) -> Sample {
    let mut route = Route::start(bench, hop).await;
    let (client, signer) = (HttpClient::new(), Signer::new(GitHub, SECRET).unwrap());
    let mut times = Vec::new();
    for n in 0..IDLE_EVENTS {
        tokio::time::sleep(Duration::from_millis(10)).await;
        let request = signer.request(bodies.get(n)).id(event_id(n)).uri(PATH).sign().unwrap();
        let start = Instant::now();
        assert_eq!(client.send(route.address, request).await.status, 200);
        let arrivals = route.arrivals.wait_for(|arrivals| arrivals.events > n).await.unwrap();
        times.push(arrivals.last.unwrap() - start);
    }
    Sample::with_p99(percentile(&mut times, 50).as_secs_f64() * 1e3, &mut times)
}

/// A hop, and the app behind it.
struct Route {
    address: SocketAddr,
    arrivals: watch::Receiver<Arrivals>,
    process: Option<Process>,
    _app: JoinSet<()>,
    _folder: TempDir,
}

/// What the app has had.
#[derive(Clone, Copy, Default)]
struct Arrivals {
    events: u64,
    bytes: usize,
    first: Option<Instant>,
    last: Option<Instant>,
}

impl Route {
    async fn start(bench: &Bench, hop: Hop) -> Self {
        let (count, arrivals) = watch::channel(Arrivals::default());
        let receive = async move |body: Bytes| {
            count.send_modify(|arrivals| {
                arrivals.events += 1;
                arrivals.bytes += body.len();
                arrivals.last = Some(Instant::now());
                arrivals.first = arrivals.first.or(arrivals.last);
            });
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let app = listener.local_addr().unwrap();
        let server =
            async { axum::serve(listener, Router::new().fallback(receive)).await.unwrap() };

        let folder = TempDir::new().unwrap();
        let address = if hop == Hop::Direct { app } else { ([127, 0, 0, 1], free_port()).into() };
        let write =
            |name: &str, text: String| std::fs::write(folder.path().join(name), text).unwrap();
        write("webhooks.toml", gateway_settings(app));
        write("hooks.json", hooks(app));
        write("nginx.conf", nginx_settings(address, app));
        let command = match hop {
            Hop::Sqlite => Some(gateway(address, "sqlite:webhooks.db")),
            Hop::Postgres => Some(gateway(address, &bench.database().await.url)),
            Hop::Webhook => {
                let mut command = Command::new("webhook");
                command.args(["-hooks", "hooks.json", "-ip", "127.0.0.1", "-port"]);
                command.arg(address.port().to_string());
                Some(command)
            }
            Hop::Nginx => {
                let mut command = Command::new("/usr/sbin/nginx");
                command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
                Some(command)
            }
            Hop::Direct => None,
        };
        let process = command.map(|mut command| Process::spawn(command.current_dir(&folder)));
        let route = Self {
            address,
            arrivals,
            process,
            _app: [server].into_iter().collect(),
            _folder: folder,
        };
        // The gateway opens its port before its database.
        let has_started = |process: &Process| {
            !matches!(hop, Hop::Sqlite | Hop::Postgres) || process.stderr().contains("listening on")
        };
        let is_ready =
            async || TcpStream::connect(address).is_ok() && route.process.iter().all(has_started);
        eventually("the hop listens", is_ready).await;
        route
    }

    /// Events per second, from the app's first until its last, so a backlog counts against the rate.
    async fn flood(&self, bodies: &Bodies, connections: usize) -> f64 {
        let flood = Flood { path: PATH.into(), ..Flood::new(bodies, connections) };
        let sent = flood.at(self.address).await.1 as u64;
        eventually("the app has every event", async || self.arrivals.borrow().events >= sent).await;
        let Arrivals { events, bytes, first, last } = *self.arrivals.borrow();
        assert_eq!((events, bytes), (sent, (0..sent).map(|n| bodies.get(n).len()).sum()));
        sent as f64 / (last.unwrap() - first.unwrap()).as_secs_f64()
    }

    fn megabytes(&self, figure: &str) -> f64 {
        let id = self.process.as_ref().unwrap().id();
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let kibibytes = status.lines().find_map(|line| line.strip_circumfix(figure, "kB"));
        kibibytes.unwrap().trim().parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}

/// At its defaults, signing what it forwards.
fn gateway(address: SocketAddr, database_url: &str) -> Command {
    let program = std::env::current_exe().unwrap().with_file_name("tower-webhook");
    assert!(program.exists(), "first run `cargo build --release -p tower-webhook-cli`");
    let mut command = Command::new(program);
    command.args(["serve", "--addr", &address.to_string(), "--admin-addr", "127.0.0.1:0"]);
    command.args(["--database-url", database_url]);
    command.env("WEBHOOK_SECRET", SECRET).env("WEBHOOK_FORWARD_SECRET", SECRET);
    command
}

fn gateway_settings(app: SocketAddr) -> String {
    format!(
        "[endpoints.bench]
        path = '{PATH}'
        sender = 'github'
        secret_env = 'WEBHOOK_SECRET'
        forward.url = '{app}'"
    )
}

/// It answers once curl has, since it would otherwise start processes without any limit.
fn hooks(app: SocketAddr) -> String {
    let app = app.to_string();
    let texts = ["-sf", "--noproxy", "*", &app, "--data-binary"];
    let mut arguments = Vec::from(texts.map(|text| json!({ "source": "string", "name": text })));
    arguments.push(json!({ "source": "raw-request-body" }));
    let hook = json!({
        "id": "bench",
        "execute-command": "/usr/bin/curl",
        "include-command-output-in-response": true,
        "pass-arguments-to-command": arguments,
    });
    json!([hook]).to_string()
}

/// One process, so that it ends with its `Process`. It keeps its connections and buffers in memory.
fn nginx_settings(address: SocketAddr, app: SocketAddr) -> String {
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|use_| format!("{use_}_temp_path .;"));
    format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; client_body_buffer_size 1m; keepalive_requests 1000000; {}
            upstream app {{ server {app}; keepalive {CONNECTIONS}; keepalive_requests 1000000; }}
            server {{
                listen {address};
                location / {{ proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection \"\"; }}
            }}
        }}",
        folders.join(" ")
    )
}
