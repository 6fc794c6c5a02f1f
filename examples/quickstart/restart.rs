//! An app is stopped while its handler runs. The event is credited after the restart, and only once.

use std::future::pending;
use std::path::Path;

use axum::Router;
use axum::routing::post_service;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tower_webhook::{BoxError, Outcome, Signer, Stripe, WebhookLayer};
use tower_webhook_sqlite::{Inbox, Job};

use crate::SECRET;

/// What happened, what the sender was told, and how many credits the ledger then had.
type Step = (&'static str, String, u32);

/// The INSERT commits together with "done", so it happens exactly once.
async fn credit(job: Job) -> Result<(), BoxError> {
    let id = job.id().to_owned();
    job.commit(move |tx| tx.execute("INSERT INTO ledger VALUES (?1)", [id])).await?;
    Ok(())
}

pub(crate) fn demonstrate() -> Result<Vec<Step>, BoxError> {
    let directory = tempfile::tempdir()?;
    let file = directory.path().join("webhooks.db");
    // Each run has a runtime of its own, and all of its tasks end with that. Only the file stays.
    let mut steps = Runtime::new()?.block_on(first_run(&file))?;
    steps.extend(Runtime::new()?.block_on(second_run(&file))?);
    Ok(steps)
}

async fn first_run(file: &Path) -> Result<Vec<Step>, BoxError> {
    let (inbox, url) = start(file).await?;
    let delivered = ("delivered", deliver(&url).await?, credits(&inbox).await?);

    // This handler hangs, and the app is stopped under it.
    let (started, mut starts) = mpsc::unbounded_channel();
    let worker = inbox.worker().shutdown_timeout(std::time::Duration::from_millis(1));
    let hang = move |_| {
        let _ = started.send(());
        pending()
    };
    worker.handle("billing", hang).run(starts.recv()).await;
    Ok(vec![delivered, ("stopped in its handler", "-".into(), credits(&inbox).await?)])
}

async fn second_run(file: &Path) -> Result<Vec<Step>, BoxError> {
    let (inbox, url) = start(file).await?;
    inbox.worker().handle("billing", credit).run_until_idle().await?;
    let restarted = ("restarted", "-".into(), credits(&inbox).await?);

    let answer = deliver(&url).await?;
    inbox.worker().handle("billing", credit).run_until_idle().await?;
    Ok(vec![restarted, ("delivered again", answer, credits(&inbox).await?)])
}

/// Opens the inbox, and serves its receiver at the URL that it gives.
async fn start(file: &Path) -> Result<(Inbox, String), BoxError> {
    let inbox = Inbox::connect(file).await?;
    inbox.write(|tx| tx.execute_batch("CREATE TABLE IF NOT EXISTS ledger (event TEXT)")).await?;
    let receiver = inbox.receiver("billing", WebhookLayer::stripe(SECRET));
    let app = Router::new().route("/stripe", post_service(receiver));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/stripe", listener.local_addr()?);
    tokio::spawn(async { axum::serve(listener, app).await });
    Ok((inbox, url))
}

/// Plays Stripe.
async fn deliver(url: &str) -> Result<String, BoxError> {
    let request = Signer::new(Stripe, SECRET)?.sample().id("evt_5").uri(url).sign()?;
    let reply = Client::builder(TokioExecutor::new()).build_http().request(request).await?;
    Ok(format!("{:<8}{}", reply.status().as_u16(), reply.headers()[Outcome::HEADER].to_str()?))
}

async fn credits(inbox: &Inbox) -> Result<u32, BoxError> {
    Ok(inbox.read(|db| db.query_row("SELECT count(*) FROM ledger", [], |row| row.get(0))).await?)
}

#[test]
fn the_event_survives_and_is_credited_once() {
    let steps = demonstrate().unwrap();
    let steps: Vec<_> =
        steps.iter().map(|(_, answer, credits)| (answer.as_str(), *credits)).collect();
    assert_eq!(steps, [("200     stored", 0), ("-", 0), ("-", 1), ("200     duplicate", 1)]);
}
