use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use axum::Router;
use test_support::HttpClient;
use tower_webhook::store::async_trait;
use tower_webhook::store::{Enqueued, Queue, StoreError};
use tower_webhook::testing::signed_request;
use tower_webhook::{Event, Receiver, Stripe, WebhookLayer};
use tower_webhook_recovery::{Backfill, BackfillReport, EventTypes};

use crate::mock::{Endpoint, MockStripe, SECRET, StripeEvent, hours_ago};
use crate::{Watcher, api, assert_mentions};

pub(crate) fn everything(stripe: &MockStripe) -> Backfill {
    Backfill::new(api(stripe), EventTypes::all(), hours_ago(36))
}

/// New, duplicate and failed.
pub(crate) fn counts(report: &BackfillReport) -> (u64, u64, u64) {
    assert_eq!(report.found, report.new + report.duplicate + report.ignored + report.failed);
    (report.new, report.duplicate, report.failed)
}

fn ids<'a>(events: impl IntoIterator<Item = &'a StripeEvent>) -> Vec<String> {
    events.into_iter().map(|event| event.id.clone()).collect()
}

async fn deliver(backfill: Backfill) -> Endpoint {
    let endpoint = Endpoint::start().await;
    let report = backfill.run(&endpoint.url, SECRET, |_| {}).await.unwrap();
    assert_eq!(counts(&report), (endpoint.ids().len() as u64, 0, 0));
    endpoint
}

fn only(stripe: &MockStripe, types: &[impl AsRef<str>]) -> Backfill {
    Backfill::new(api(stripe), EventTypes::only(types).unwrap(), hours_ago(36))
}

#[tokio::test]
async fn after_an_outage_each_event_is_handled_exactly_once() {
    let events = StripeEvent::paid(250);
    let (stripe, endpoint) = (MockStripe::start(&events).await, Endpoint::start().await);
    let (live, missed): (Vec<_>, Vec<_>) = (0..250).partition(|number| number % 5 < 2);
    let client = HttpClient::new();
    for &number in &live {
        let request = signed_request(Stripe, SECRET, "/hook", events[number].json());
        assert_eq!(client.send(endpoint.address, request).await.status, 200);
    }

    let mut watcher = Watcher::default();
    let report = everything(&stripe).run(&endpoint.url, SECRET, watcher.watch()).await.unwrap();
    assert_eq!(counts(&report), (150, 100, 0));
    assert_eq!((watcher.ids, watcher.history_days), (ids(&events), None));
    assert_eq!(stripe.server.calls().len(), 3);

    let again = everything(&stripe).run(&endpoint.url, SECRET, |_| {}).await.unwrap();
    assert_eq!(counts(&again), (0, 250, 0));
    assert_eq!(endpoint.ids(), ids(live.iter().chain(&missed).map(|&number| &events[number])));
}

#[tokio::test]
async fn an_inbox_receiver_counts_stored_events_as_new() {
    struct Ids(Mutex<HashSet<String>>);

    #[async_trait]
    impl Queue for Ids {
        async fn enqueue(&self, _: &str, event: &Event) -> Result<Enqueued, StoreError> {
            let is_new = self.0.lock().unwrap().insert(event.id().into());
            Ok(if is_new { Enqueued::Stored } else { Enqueued::Duplicate })
        }
    }

    let queue = Ids(Mutex::new(["evt_1".into()].into()));
    let receiver = Receiver::new("billing", WebhookLayer::stripe(SECRET), queue)
        .filter(|event| event.id() != "evt_3");
    let url =
        format!("http://{}", test_support::serve(Router::new().fallback_service(receiver)).await);
    let backfill = everything(&MockStripe::start(&StripeEvent::paid(4)).await);
    let run = tokio::spawn(async move { backfill.run(&url, SECRET, |_| {}).await });
    let report = run.await.unwrap().unwrap();
    assert_eq!((counts(&report), report.ignored), ((2, 1, 0), 1));
}

#[tokio::test]
async fn an_empty_list_is_a_success() {
    assert!(deliver(everything(&MockStripe::start(&[]).await)).await.ids().is_empty());
}

#[tokio::test]
async fn the_json_is_posted_as_stripe_wrote_it_even_from_the_disk() {
    let mut events = StripeEvent::paid(120);
    let odd = "\"z\": 1.10,\n  \"a\": [18446744073709551617, 1E400, -0], \"s\": \"\\u00e9\\/é\",";
    let extra = format!(r#"{odd}"padding":"{}","#, "x".repeat(40_000)).leak();
    events.iter_mut().for_each(|event| event.extra = extra);
    let handled = deliver(everything(&MockStripe::start(&events).await)).await.handled();
    assert!(
        handled.iter().map(|event| event.body()).eq(events
            .iter()
            .map(StripeEvent::json)
            .collect::<Vec<_>>()
            .iter())
    );
}

#[tokio::test]
async fn any_number_of_types_arrive_in_order() {
    let events = StripeEvent::many(300, |number| format!("kind.t{}", number % 30));
    let stripe = MockStripe::start(&events).await;
    for (count, sent_to_stripe) in [(1, 1), (20, 20), (21, 0)] {
        let types: Vec<_> = (0..count).map(|number| format!(" kind.t{number}\n")).collect();
        let wanted = events.iter().enumerate().filter(|(number, _)| number % 30 < count);
        assert_eq!(deliver(only(&stripe, &types)).await.ids(), ids(wanted.map(|(_, event)| event)));
        assert_eq!(stripe.server.calls().last().unwrap().params("type").len(), sent_to_stripe);
    }
}

#[tokio::test]
async fn wildcards_work_alone_and_with_names_that_they_overlap() {
    let types = ["invoice.paid", "customer.created", "charge.failed", "customer.source.updated"];
    let stripe = MockStripe::start(&StripeEvent::many(4, |number| types[number].into())).await;
    assert_eq!(deliver(only(&stripe, &["customer.*"])).await.ids(), ["evt_1", "evt_3"]);
    let mixed = only(&stripe, &["customer.*", "customer.created", "invoice.paid"]);
    assert_eq!(deliver(mixed).await.ids(), ["evt_0", "evt_1", "evt_3"]);
}

#[tokio::test]
async fn thin_events_are_paged_by_url() {
    let events = StripeEvent::many(230, |_| "v2.core.account.updated".into());
    let stripe = MockStripe::start(&events).await;
    for types in ["v2.core.account.updated", "v2.*"] {
        assert_eq!(deliver(only(&stripe, &[types])).await.ids(), ids(&events));
    }
}

#[tokio::test]
async fn since_and_until_bound_the_list() {
    let mut events = StripeEvent::paid(4);
    for (event, hours) in events.iter_mut().zip([40, 30, 20, 10]) {
        event.created = hours_ago(hours);
    }
    let stripe = MockStripe::start(&events).await;
    let backfill = Backfill::new(api(&stripe), EventTypes::all(), events[1].created);
    assert_eq!(deliver(backfill.until(events[2].created)).await.ids(), ["evt_1", "evt_2"]);
}

#[tokio::test]
async fn a_dry_run_lists_and_says_when_it_reaches_past_stripes_history() {
    let stripe = MockStripe::start(&StripeEvent::paid(2)).await;
    for (days, warning) in [(29, None), (31, Some(30))] {
        let mut watcher = Watcher::default();
        let backfill = Backfill::new(api(&stripe), EventTypes::all(), hours_ago(days * 24));
        let report = backfill.dry_run(watcher.watch()).await.unwrap();
        assert_eq!((report.found, report.new, report.failed), (2, 0, 0));
        assert_eq!((watcher.ids, watcher.history_days), (ids(&StripeEvent::paid(2)), warning));
    }
}

#[tokio::test]
async fn a_connected_accounts_events_always_name_it() {
    let mut events = StripeEvent::paid(4);
    let extras = [r#""data":{"account":null},"#, r#""account": null,"#, r#""account":"acct_1","#];
    for (event, extra) in events.iter_mut().zip(extras) {
        (event.account, event.extra) = (Some("acct_1"), extra);
    }
    let backfill = everything(&MockStripe::start(&events).await).account("acct_1\n");
    let handled = deliver(backfill).await.handled();
    assert_eq!(handled.len(), 3);
    for event in handled {
        assert_eq!(Stripe::account(&event).as_deref(), Some("acct_1"));
        assert_eq!(event.event_type(), Some("invoice.paid"));
        assert_eq!(str::from_utf8(event.body()).unwrap().matches("acct_1").count(), 1);
    }
}

#[tokio::test]
async fn unusable_settings_are_refused_before_any_request() {
    assert_mentions(EventTypes::only([""; 0]).unwrap_err(), "at least one");
    assert_mentions(EventTypes::only(["a b"]).unwrap_err(), "not an event type");
    assert_mentions(EventTypes::only(["v2.*", "invoice.paid"]).unwrap_err(), "each kind by itself");

    let (stripe, endpoint) = (MockStripe::start(&[]).await, Endpoint::start().await);
    let tomorrow = hours_ago(0) + Duration::from_hours(24);
    for (backfill, url, secret, cause) in [
        (everything(&stripe).until(hours_ago(40)), &*endpoint.url, SECRET, "before `since`"),
        (Backfill::new(api(&stripe), EventTypes::all(), tomorrow), &endpoint.url, SECRET, "future"),
        (everything(&stripe).account(r#"acct_"}"#), &endpoint.url, SECRET, "`acct_`"),
        (everything(&stripe), "localhost:3000/hook", SECRET, "http://"),
        (everything(&stripe), &endpoint.url, "sk_live_1", "signing secret"),
    ] {
        assert_mentions(backfill.run(url, secret, |_| {}).await.unwrap_err(), cause);
    }
    assert!(stripe.server.calls().is_empty());
}
