//! `serve`'s file, its reloads, and its second address.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use http::Request;
use serde_json::Value;
use test_support::{Answer, HttpClient, Process, TestDatabase, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tower_webhook::{Sender, Signer, Stripe};

use super::app::{App, accept};
use super::{Folder, Gateway, SERVE, billing};
use crate::{SECRET, run};

const URL: &str = "http://localhost:3000/";

async fn get(address: SocketAddr, path: &str) -> Answer {
    HttpClient::new().send(address, Request::get(path).body(Default::default()).unwrap()).await
}

fn address_after(log: &str, words: &str) -> Option<SocketAddr> {
    log.split_once(words)?.1.split(['/', '"', '\n']).next()?.parse().ok()
}

#[tokio::test]
async fn a_mistake_names_its_line_and_key_and_quotes_no_secret() {
    let good = billing(URL);
    let with = |line: &str| format!("{good}{line}\n");
    for (text, line, key, cause) in [
        (with("onyl = [\"a\"]"), 6, "onyl", "unknown key"),
        (with("forward.timout = \"1s\""), 6, "timout", "unknown key"),
        (with("secret = \"hunter2\""), 6, "secret", "never written"),
        (with("secret_file = \"hunter2\""), 6, "secret_file", "cannot read"),
        (with("body_limit = \"hunter2\""), 6, "body_limit", "whole number"),
        (with("forward.concurrency = 0"), 6, "concurrency", "above zero"),
        (with("forward.rate = \"fast\""), 6, "rate", "10/s"),
        (with("forward.timeout = \"0s\""), 6, "timeout", "zero"),
        (with("forward.timeout = 20"), 6, "endpoints.billing.forward.timeout", "such as 90s"),
        (with("also.a = { url = 'localhost', rate = 5 }"), 6, "also.a.rate", "10/s"),
        (with("only = []"), 6, "only", "ignored"),
        (with("keep_headers = \"cookie\""), 6, "keep_headers", "credential"),
        (with("keep_headers = 'Host'"), 6, "keep_headers", "never passed on"),
        (with("keep_headers = ['svix-id']"), 6, "keep_headers", "never passed on"),
        (with("endpoint_id = 'ep_1'"), 3, "sender", "takes no `endpoint_id`"),
        (with("verify_token_env = 'WEBHOOK_SECRET'"), 3, "sender", "no `verify_token_env`"),
        (with("public_url = 'https://example.com'"), 3, "sender", "takes no `public_url`"),
        (with("order_by = \"\""), 6, "order_by", "data.object.id"),
        (with("also.billing.url = \"localhost\""), 6, "also.billing", "has the name"),
        (with("order_by = '$.data.id'"), 6, "order_by", "data.object.id"),
        (with("group_by = 'header:cookie'"), 6, "group_by", "credential"),
        (with("only\u{a0}= 'a'"), 6, "", "U+00A0"),
        (with("only = “a”"), 6, "", "U+201C"),
        (with("hunter2"), 6, "", "not valid TOML"),
        (with("sender = \"github\""), 6, "", "duplicate key"),
        (with(&good.replace("billing", "other")), 7, "path", "has this path"),
        (good.replace("WEBHOOK_SECRET", "hunter2"), 4, "secret_env", "not set"),
        (good.replace("WEBHOOK_SECRET", "EMPTY"), 4, "secret_env", "empty"),
        (good.replace("\"WEBHOOK_SECRET\"", "[]"), 1, "billing", "no secret"),
        (good.replace("secret_env", "#"), 1, "billing", "no secret"),
        (good.replace("sender", "#"), 1, "billing", "`sender` or a `scheme`"),
        (good.replace("forward", "#"), 1, "billing", "missing key `forward`"),
        (good.replace("\"stripe\"", "\"strype\""), 3, "sender", "stripe"),
        (good.replace("\"stripe\"", "'twilio'"), 3, "sender", "add `public_url`"),
        (good.replace("/stripe", "/{id}"), 2, "path", "wildcard"),
        (good.replace("http:", "ftp:"), 5, "forward.url", "http://"),
    ] {
        let folder = Folder::with(&text);
        for arguments in [&["serve", "--check"][..], &SERVE] {
            let mut command = folder.command(arguments);
            command.env("EMPTY", "");
            let ran = run(command).await;
            let has_all = [&format!("webhooks.toml, line {line}"), key, cause]
                .iter()
                .all(|part| ran.stderr.contains(part));
            assert!(ran.code == 1 && has_all && !ran.stderr.contains("hunter2"), "{text}{ran:?}");
        }
        assert!(!folder.0.path().join("webhooks.db").exists());
    }
}

#[tokio::test]
async fn the_file_works_as_editors_save_it() {
    let text = billing(URL).replace("\"stripe\"", "' Stripe' # café").replace('\n', " \r\n");
    let marked = format!("\u{feff}{text}");
    let utf_16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin_1 = text.chars().map(|c| c as u8).collect();
    for bytes in [text.into_bytes(), marked.into_bytes(), utf_16, latin_1] {
        let ran = run(Folder::with(bytes).command(&["serve", "--check"])).await;
        assert!(ran.code == 0 && ran.stdout.contains("is valid: 1 endpoint"), "{ran:?}");
    }
}

#[tokio::test]
async fn each_path_has_its_own_sender_and_types() {
    let app = App::running(accept).await;
    let scheme = "name = 'acme'\nheader = 'acme-signature'\nid = 'json:id'";
    let acme = format!(
        "only = 'invoice.*'\n[endpoints.acme]\nsecret_file = 'acme'\nforward.url = '{}'\n[endpoints.acme.scheme]\n{scheme}",
        app.url("/acme")
    );
    let folder = Folder::with(billing(&app.url("/")) + &acme);
    folder.write("acme", "acme-secret\r\n");
    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    assert_eq!(gateway.send("/stripe/", "evt_1", "payout.paid").await.outcome(), (200, "ignored"));
    assert_eq!(gateway.send("/acme", "evt_2", "invoice.paid").await.status, 401);
    assert_eq!(gateway.send("/", "evt_3", "invoice.paid").await.status, 404);

    let signer = Signer::new(toml::from_str::<Sender>(scheme).unwrap(), "acme-secret").unwrap();
    let request = signer.sample().uri("/acme").sign().unwrap();
    assert_eq!(HttpClient::new().send(gateway.address, request).await.outcome(), (200, "stored"));
    assert_eq!(app.received(1).await[0].request.uri(), "/acme");
}

#[tokio::test]
async fn a_reload_drops_no_request_and_a_bad_file_changes_nothing() {
    let app = App::running(accept).await;
    let settings = |path| {
        billing(&app.url(path))
            .replace("secret_env = \"WEBHOOK_SECRET\"", "secret_file = \"secret\"")
    };
    let folder = Folder::with(settings("/old"));
    folder.write("secret", SECRET);
    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    for number in 0..50 {
        gateway.process.signal("HUP");
        assert_eq!(
            gateway.send("/stripe", &format!("evt_{number}"), "a").await.outcome().1,
            "stored"
        );
    }
    assert_eq!(app.received(50).await.len(), 50);

    folder.write("webhooks.toml", settings("/new") + "oops = 1");
    gateway.process.signal("HUP");
    gateway.logs("the old settings stay").await;
    gateway.send("/stripe", "evt_old", "a").await;
    assert_eq!(app.received(51).await[50].request.uri(), "/old");

    let added = billing(&app.url("/new")).replace("billing", "added").replace("/stripe", "/added");
    folder.write("webhooks.toml", settings("/new") + &added);
    folder.write("secret", "whsec_rotated0123456789abcdefghijklmn");
    gateway.process.signal("HUP");
    eventually("the new path works", async || {
        gateway.send("/added", "evt_new", "a").await.status == 200
    })
    .await;
    assert_eq!(app.received(52).await[51].request.uri(), "/new");
    assert_eq!(
        gateway.send("/stripe", "evt_late", "a").await.outcome(),
        (401, "signature-mismatch")
    );
    gateway.stop().await;
}

#[tokio::test]
async fn a_reload_and_a_shutdown_wait_for_a_request_in_each_direction() {
    let (arrived, release) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (arrived.clone(), release.clone());
    let app = test_support::serve(Router::new().fallback(async move || {
        signals.0.notify_one();
        signals.1.notified().await;
    }))
    .await;
    let folder = Folder::with(billing(&app.to_string()));
    let mut gateway = Gateway::start(&mut folder.command(&SERVE)).await;

    let body = r#"{"id": "evt_1"}"#;
    let signed = Signer::new(Stripe, SECRET).unwrap().request(body).sign().unwrap();
    let signature = signed.headers()["stripe-signature"].to_str().unwrap();
    let mut sender = TcpStream::connect(gateway.address).await.unwrap();
    let head = format!(
        "POST /stripe HTTP/1.1\r\nhost: a\r\nstripe-signature: {signature}\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    sender.write_all(head.as_bytes()).await.unwrap();
    gateway.process.signal("HUP");
    gateway.logs("reloaded").await;
    sender.write_all(body.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    sender.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");

    arrived.notified().await;
    gateway.process.signal("HUP");
    eventually("it reloads again", async || {
        gateway.process.stderr().matches("reloaded").count() == 2
    })
    .await;
    gateway.process.signal("TERM");
    eventually("it stops listening", async || TcpStream::connect(gateway.address).await.is_err())
        .await;
    release.notify_one();
    eventually("it exits", async || gateway.process.has_exited()).await;
    let event = &folder.events().await[0];
    assert!(event["status"] == "done" && event["attempts"] == 1, "{event}");
}

#[tokio::test]
async fn mistakes_that_no_check_can_find_are_logged() {
    let app = App::running(accept).await;
    let folder = Folder::with(billing(&app.url("/")) + "order_by = 'data.objet.id'");
    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    gateway.send("/stripe", "evt_1", "a").await;
    gateway.logs("data.objet.id").await;
    gateway.send("/s3cret", "evt_2", "a").await;
    gateway.logs("check the URL at the sender").await;
    assert!(!gateway.process.stderr().contains("s3cret"));
}

#[tokio::test]
async fn a_port_without_a_host_is_refused() {
    for url in ["3000", ":3000/webhooks"] {
        let folder = Folder::new();
        let ran = run(folder.listen("stripe", url)).await;
        assert!(ran.code != 0 && ran.stderr.contains("localhost:3000"), "{ran:?}");
    }
}

#[tokio::test]
async fn the_second_address_has_all_but_the_endpoints_and_logs_can_be_json() {
    let (app, database) = (App::stopped(accept), TestDatabase::new().await);
    let folder = Folder::with(billing(&app.url("/")));
    let mut command = folder.command(&SERVE);
    command.args(["--log-format", "json"]).env("DATABASE_URL", &database.url);
    let process =
        Process::spawn(command.env("WEBHOOK_DASHBOARD_PASSWORD", "a-long-enough-password"));
    eventually("it listens", async || process.stderr().contains("listening on")).await;
    let [address, admin] = ["listening on ", "are on http://"]
        .map(|words| address_after(&process.stderr(), words).unwrap());
    let gateway = Gateway { process, address };

    gateway.send("/stripe", "evt_1", "a").await;
    gateway.logs("the destination is down").await;
    for (path, status) in [("/health", 200), ("/ready", 200), ("/metrics", 200), ("/", 401)] {
        assert_eq!(
            (get(admin, path).await.status, get(address, path).await.status),
            (status, 404),
            "{path}"
        );
    }
    let metrics = get(admin, "/metrics").await.body;
    for line in [
        r#"{endpoint="billing",outcome="stored"} 1"#,
        r#"webhook_destination_up{endpoint="billing"} 0"#,
        "webhook_unknown_paths_total 4",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }

    let name: String = database.value("SELECT current_database()::text").await;
    database
        .execute(&format!("ALTER DATABASE {name} SET default_transaction_read_only = on"))
        .await;
    let others =
        "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    database.execute(&format!("SELECT pg_terminate_backend(pid) {others}")).await;
    eventually("it is not ready", async || get(admin, "/ready").await.status == 503).await;
    assert_eq!(get(admin, "/health").await.status, 200);
    for line in gateway.process.stderr().lines() {
        assert!(
            serde_json::from_str::<Value>(line).is_ok_and(|line| line["message"].is_string()),
            "{line}"
        );
    }
}
