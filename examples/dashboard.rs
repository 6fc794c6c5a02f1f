//! The dashboard, over a made-up day of traffic. Failed events succeed when you retry them.
//!
//! ```sh
//! cargo run --example dashboard
//! ```

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Router;
use axum::http::HeaderName;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tower::ServiceExt;
use tower_webhook::{BoxError, Event, GitHub, Signer, WebhookLayer, shutdown_signal};
use tower_webhook_dashboard::{Access, Dashboard};
use tower_webhook_sqlite::{Inbox, Job, Retry, Worker, rusqlite};

/// Moves the events to when they happened, which a real inbox never needs.
const BACKDATE: &str = "
    UPDATE tower_webhook_history
    SET at = at - (SELECT received_at - occurred_at FROM tower_webhook_jobs WHERE number = job);
    UPDATE tower_webhook_jobs SET received_at = occurred_at,
        failed_at = failed_at - received_at + occurred_at,
        processed_at = processed_at - received_at + occurred_at;
    DELETE FROM tower_webhook_arrivals;
    INSERT INTO tower_webhook_arrivals
    SELECT endpoint, received_at - received_at % 60000000, count(*) FROM tower_webhook_jobs GROUP BY 1, 2";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("webhooks.db");
    let inbox = fill(&file).await?;
    let worker = tokio::spawn(worker(&inbox).run(shutdown_signal()));

    let (password, to_look) = (token(16), token(16));
    let access = Access::password(&password)?.or(Access::password(&to_look)?.read_only());
    let app = Router::new().nest_service("/admin/webhooks", Dashboard::new(inbox, access));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    println!("open http://{}/admin/webhooks with any user name", listener.local_addr()?);
    println!("password: {password}\nread-only password: {to_look}");
    println!("for the command line: export DATABASE_URL=sqlite:{}", file.display());
    tower_webhook::serve(listener, app).with_graceful_shutdown(shutdown_signal()).await;
    Ok(worker.await?)
}

async fn fill(file: &Path) -> Result<Inbox, BoxError> {
    let inbox = Inbox::connect(file).await?;
    // Ten minutes at a time, busiest in the afternoon.
    for minutes_ago in (10..=24 * 60).rev().step_by(10) {
        let time = SystemTime::now() - Duration::from_mins(minutes_ago);
        let hour = time.duration_since(UNIX_EPOCH)?.as_secs() / 3600 % 24;
        let busyness = 13 - hour.abs_diff(14).min(12);
        let mut arrivals = JoinSet::new();
        for _ in 0..fastrand::u64(busyness..=3 * busyness) {
            let time = time + Duration::from_secs(fastrand::u64(..600));
            let (inbox, (name, event)) = (inbox.clone(), made_up_event(time));
            arrivals.spawn(async move { inbox.enqueue(name, &event).await });
        }
        arrivals.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
        if minutes_ago == 40 {
            worker(&inbox).run_until_idle().await?;
            inbox.pause("orders").await?;
            // Even on a quiet night, one order waits.
            let _ = inbox.enqueue("orders", &shopify_event().with_occurred_at(time)).await?;
        }
    }
    worker(&inbox).run_until_idle().await?;
    rusqlite::Connection::open(file)?.execute_batch(BACKDATE)?;

    // Someone has changed the secret at GitHub, and not here.
    let receiver = inbox.receiver("ci", WebhookLayer::github("the old secret"));
    for _ in 0..7 {
        let request = Signer::new(GitHub, "the new secret")?.request("{}").sign()?;
        receiver.clone().oneshot(request).await?;
    }
    Ok(inbox)
}

fn worker(inbox: &Inbox) -> Worker {
    inbox.worker().handle("billing", on_job).handle("ci", on_job).handle("orders", on_job)
}

async fn on_job(job: Job) -> Result<(), BoxError> {
    if job.attempt() > 1 {
        return Ok(());
    }
    let hours_ago = job.occurred_at().ok_or("no time")?.elapsed()?.as_secs() / 3600;
    let customer = job.field("data.object.customer").unwrap_or_default();
    let error = match (job.event_type(), hours_ago, fastrand::u8(..100)) {
        (Some("invoice.paid"), 4..=5, ..70) => {
            Retry::never("cannot reach the ledger at ledger.internal:8443: connection refused")
        }
        (Some("charge.refunded"), _, ..3) => Retry::never(format!("no account for {customer}")),
        (Some("push"), 0, ..70) => Retry::after(Duration::from_mins(20), "no build runner is free"),
        _ => return Ok(()),
    };
    Err(error.into())
}

fn made_up_event(time: SystemTime) -> (&'static str, Event) {
    let (name, event) = match fastrand::u8(..10) {
        ..6 => ("billing", stripe_event(time)),
        6..8 => ("ci", github_event()),
        _ => ("orders", shopify_event()),
    };
    (name, event.with_occurred_at(time))
}

fn stripe_event(time: SystemTime) -> Event {
    let (event_type, prefix) = match fastrand::u8(..10) {
        ..5 => ("invoice.paid", "in"),
        5..8 => ("payment_intent.succeeded", "pi"),
        _ => ("charge.refunded", "ch"),
    };
    let id = format!("evt_{}", token(24));
    let customer = format!("cus_Qk{}Tz9", fastrand::u32(100..300));
    let body = json!({
        "id": id,
        "type": event_type,
        "created": time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        "livemode": false,
        "data": { "object": {
            "id": format!("{prefix}_{}", token(24)),
            "customer": customer,
            "amount": fastrand::u32(5..300) * 100,
            "currency": "eur",
        } },
    });
    event("stripe", id, event_type, body).with_ordering_key(customer)
}

fn github_event() -> Event {
    let event_type = if fastrand::bool() { "push" } else { "pull_request" };
    let body = json!({ "ref": "refs/heads/main", "repository": { "full_name": "example/shop" } });
    event("github", uuid(), event_type, body)
}

fn shopify_event() -> Event {
    let total = format!("{}.00", fastrand::u32(5..300));
    let body = json!({ "id": fastrand::u64(1 << 59..1 << 60), "total_price": total });
    event("shopify", uuid(), "orders/create", body)
}

fn event(provider: &'static str, id: String, event_type: &str, body: Value) -> Event {
    let json = axum::http::HeaderValue::from_static("application/json");
    Event::new(provider, id, body.to_string())
        .with_event_type(event_type)
        .with_header(HeaderName::from_static("content-type"), json)
}

fn token(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

fn uuid() -> String {
    let digits = |length| (0..length).map(|_| fastrand::digit(16)).collect::<String>();
    [8, 4, 4, 4, 12].map(digits).join("-")
}

#[tokio::test]
async fn the_day_has_failures_and_a_paused_endpoint() {
    let folder = tempfile::tempdir().unwrap();
    fastrand::seed(1);
    let inbox = fill(&folder.path().join("webhooks.db")).await.unwrap();
    let stats = inbox.stats().await.unwrap();
    assert!(stats[0].failed > 0 && stats[1].done > 0 && stats[2].is_paused, "{stats:?}");
    assert!(stats[2].oldest_waiting > Some(Duration::from_mins(5)), "{stats:?}");
}
