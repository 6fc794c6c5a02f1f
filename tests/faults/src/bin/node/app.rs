//! The application. Each of its three endpoints writes one row to the ledger for each event:
//!
//! - `ledger` takes events one at a time and in order, and asks for a follow-up;
//! - `audit` is a second consumer of the same events, in batches;
//! - `email` takes the follow-ups, in batches.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{post, post_service};
use tokio::net::TcpListener;
use tower_webhook::{
    BoxError, DedupeStore, Event, Receiver, Stripe, VerifiedEvent, WebhookLayer, shutdown_signal,
};
use tower_webhook_inbox::backend::{Backend, Capability};
use tower_webhook_inbox::{Inbox, Worker};

use crate::broken::Broken;
use crate::script::Run;
use crate::short_lease::ShortLease;
use crate::{Options, Role};

pub(crate) const LEDGER: &str = "ledger";
pub(crate) const EMAIL: &str = "email";
const AUDIT: &str = "audit";
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// What differs from one back end to the next: how it is opened, and how a handler writes.
pub(crate) trait Database: Send + Sync + 'static {
    type Backend: Backend<Job: AsRef<Event> + Send, Batch: Send>;

    async fn inbox(&self) -> Result<Inbox<Self::Backend>, BoxError>;

    async fn store(&self) -> Result<Arc<dyn DedupeStore>, BoxError>;

    fn credit_inline(&self, event: VerifiedEvent, run: Run) -> impl Handled;

    fn credit(&self, job: <Self::Backend as Backend>::Job, run: Run) -> impl Handled;

    fn record(endpoint: &'static str, batch: <Self::Backend as Backend>::Batch) -> impl Handled;
}

pub(crate) trait Handled: Future<Output = Result<(), BoxError>> + Send {}

impl<F: Future<Output = Result<(), BoxError>> + Send> Handled for F {}

pub(crate) async fn run(database: impl Database, options: &Options) -> Result<(), BoxError> {
    let database = Arc::new(database);
    if options.role == Role::Inline {
        return serve(inline(database, options).await?, options).await;
    }
    let inbox = database.inbox().await?;
    let work = async {
        let working = worker(database, &inbox, options).run(shutdown_signal());
        eprintln!("working");
        working.await;
        Ok(())
    };
    let receive = serve(receivers(&inbox, options), options);
    match options.role {
        Role::Worker => work.await,
        Role::Both => tokio::try_join!(work, receive).map(drop),
        _ => receive.await,
    }
}

async fn serve(app: Router, options: &Options) -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    eprintln!("listening on {}", listener.local_addr()?);
    if options.axum {
        return Ok(axum::serve(listener, app.into_make_service()).await?);
    }
    tower_webhook::serve(listener, app).await;
    Ok(())
}

fn layer(options: &Options) -> WebhookLayer {
    let secrets: Vec<_> = [&options.secret].into_iter().chain(&options.broken).cloned().collect();
    WebhookLayer::stripe(secrets)
        // Some replicas' clocks are an hour off.
        .tolerance(Duration::from_secs(2 * 3600))
        .store_timeout(STORE_TIMEOUT)
        .handler_timeout(Duration::from_millis(options.handler_timeout_millis))
}

async fn inline(database: Arc<impl Database>, options: &Options) -> Result<Router, BoxError> {
    let store = ShortLease(database.store().await?, Duration::from_millis(options.lease_millis));
    let store: Arc<dyn DedupeStore> =
        if options.broken.is_some() { Arc::new(Broken(store)) } else { Arc::new(store) };
    let handle = move |event: VerifiedEvent| async move {
        let run = Run::start(&event);
        match database.credit_inline(event, run).await {
            Ok(()) => StatusCode::OK,
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    };
    let route = post(handle).route_layer(layer(options).store(LEDGER, store));
    Ok(Router::new().route("/stripe", route))
}

fn receivers(inbox: &Inbox<impl Backend>, options: &Options) -> Router {
    let stripe = match options.broken {
        Some(_) => Receiver::new(LEDGER, layer(options), Broken(inbox.clone())),
        None => inbox.receiver(LEDGER, layer(options)),
    };
    let stripe = match inbox.has(Capability::Ordering) {
        true => stripe.order_by(Stripe::object_id).group_by(|event| event.field("account")),
        false => stripe,
    };
    // With every limit at its default.
    let github = inbox.receiver("github", WebhookLayer::github(options.secret.clone()));
    Router::new()
        .route("/stripe", post_service(stripe.also(AUDIT)))
        .route("/github", post_service(github))
}

fn worker<D: Database>(
    database: Arc<D>,
    inbox: &Inbox<D::Backend>,
    options: &Options,
) -> Worker<D::Backend> {
    let impatient = || {
        inbox
            .worker()
            .lease(Duration::from_millis(options.lease_millis))
            .handler_timeout(Duration::from_millis(options.handler_timeout_millis))
            .backoff(|failures| Duration::from_millis(50) * failures.min(20))
            .max_attempts(1000)
            .poll_interval(Duration::from_millis(50))
    };
    let broken = options.broken.is_some().then(|| inbox.clone());
    let mut ledger = impatient().handle(LEDGER, move |job| {
        let (database, broken) = (database.clone(), broken.clone());
        async move {
            let run = Run::start(job.as_ref());
            if let Some((inbox, follow_up)) = broken.zip(run.follow_up()) {
                // This one stays even if the attempt fails.
                let _ = inbox.enqueue(EMAIL, &follow_up).await?;
            }
            database.credit(job, run).await
        }
    });
    if let Some(millis) = options.drain_millis {
        ledger = ledger.shutdown_timeout(Duration::from_millis(millis));
    }
    if let Some(events) = options.group_concurrency {
        ledger = ledger.group_concurrency(events);
    }
    if let Some(events) = options.group_rate {
        ledger = ledger.group_rate(events, Duration::from_secs(1));
    }
    [AUDIT, EMAIL].into_iter().fold(ledger, |worker, name| {
        let batches = impatient().concurrency(2);
        worker.merge(batches.handle_batch(name, 32, move |batch| D::record(name, batch)))
    })
}
