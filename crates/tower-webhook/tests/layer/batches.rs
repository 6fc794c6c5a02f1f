use tower_webhook::auth::{Batch, Field};
use tower_webhook::provider::{HubSpot, SendGrid};
use tower_webhook::scheme::Scheme;
use tower_webhook::store::{Enqueued, Queue};
use tower_webhook::{Event, Sender};

use crate::fixtures::*;

async fn batch(sender: &'static str, body: &'static str) -> Event {
    let account = Account::of(sender);
    Event::clone(&*App::new(account.layer()).accept(account.sign(body)).await)
}

async fn which_are_new(queue: &TestQueue, elements: Vec<Event>) -> Vec<bool> {
    let mut are_new = Vec::new();
    for element in elements {
        are_new.push(queue.enqueue("mail", &element).await.unwrap() == Enqueued::Stored);
    }
    are_new
}

#[tokio::test]
async fn an_element_has_its_own_bytes_id_type_and_time() {
    let body = "[{\"sg_event_id\":\"a\"},\r\n{\"event\": \"open\",\"sg_event_id\":\"b\",\"timestamp\":5}]\r\n";
    let batch = batch("sendgrid", body).await.with_tenant("acme").with_late(true);
    let [_, open] = &SendGrid::elements(&batch).unwrap()[..] else { panic!("not two") };
    assert_eq!(open.body(), r#"{"event": "open","sg_event_id":"b","timestamp":5}"#);
    assert_eq!(
        (open.id(), open.event_type(), open.occurred_at()),
        ("b", Some("open"), Some(at(5)))
    );
    assert_eq!((open.provider(), open.signed_at()), ("sendgrid", Some(now())));
    assert_eq!((open.tenant(), open.is_late()), (Some("acme"), true));
}

#[tokio::test]
async fn an_element_that_comes_again_in_another_batch_is_known() {
    let queue = TestQueue::default();
    for (body, expected) in [
        (r#"[{"sg_event_id":"a"},{"sg_event_id":"b"}]"#, [true, true]),
        (r#"[{"sg_event_id":"b"},{"sg_event_id":"c"}]"#, [false, true]),
        // Without ids, equal elements may be two events. Only their whole batch can repeat.
        (r#"[{"event":"open"},{"event":"open"}]"#, [true, true]),
        (r#"[{"event":"open"},{"event":"open"}]"#, [false, false]),
    ] {
        let elements = SendGrid::elements(&batch("sendgrid", body).await).unwrap();
        assert_eq!(which_are_new(&queue, elements).await, expected, "{body}");
    }
}

#[tokio::test]
async fn hubspot_elements_that_only_share_an_id_are_not_merged() {
    let body = r#"[
        {"eventId":1,"objectId":7,"subscriptionType":"contact.creation","occurredAt":5000,"attemptNumber":0},
        {"eventId":1,"objectId":8,"subscriptionType":"contact.creation","occurredAt":5000,"attemptNumber":0},
        {"attemptNumber":1,"eventId":1,"objectId":7,"subscriptionType":"contact.creation","occurredAt":5000}
    ]"#;
    let elements = HubSpot::elements(&batch("hubspot", body).await).unwrap();
    let first = &elements[0];
    assert_eq!((first.id(), first.event_type()), ("1", Some("contact.creation")));
    assert_eq!(first.occurred_at(), Some(at(5)));
    assert_eq!(which_are_new(&TestQueue::default(), elements).await, [true, true, false]);
}

#[tokio::test]
async fn elements_without_ids_stay_apart_where_their_requests_share_an_id() {
    let scheme = Scheme::new("acme", "acme-signature").id(Field::json("number"));
    let sender = Sender::from(scheme.id_scope(Field::json("account")).batch(Batch::at("events")));
    let queue = TestQueue::default();
    for (account, is_new) in [("a", true), ("b", true), ("a", false)] {
        let body = format!(r#"{{"number":1,"account":"{account}","events":[{{}}]}}"#);
        let elements = sender.elements(&Event::new("acme", "1", body)).unwrap();
        assert_eq!(which_are_new(&queue, elements).await, [is_new], "{account}");
    }
}

#[test]
fn only_an_array_has_elements() {
    let of = |body| SendGrid::elements(&Event::new("sendgrid", "1", body)).map(|all| all.len());
    assert_eq!(of("[]").unwrap(), 0);
    assert!(of("{}").is_err() && of("[{}").is_err());
}
