//! Lists, filters, searches and causes.

use std::time::Duration;

use http::{HeaderName, HeaderValue};

use super::prelude::*;
use crate::backend::{Selection, Walk};

pub(super) async fn lists_go_newest_first_by_name_id_number_and_status<S: Storage>(rig: &Rig<S>) {
    let before = rig.moment().await;
    rig.put_one_of_each().await;
    rig.put_at(OTHER, [event("done").with_event_type("push").with_tenant("acme")]).await;
    let (all, own) = (Filter::new, || Filter::new().name(NAME));
    let newest_first = ["done", "pending", "running", "retrying", "failed", "discarded", "done"];
    assert_eq!(rig.list(all()).await, newest_first);
    assert_eq!(rig.list(own()).await, newest_first[1..]);
    assert_eq!(rig.list(all().id("done")).await, ["done", "done"]);
    assert_eq!(rig.list(all().number(rig.entry("failed").await.number)).await, ["failed"]);
    assert_eq!(rig.list(own().status(Status::Pending)).await, ["pending", "retrying"]);
    for status in [Status::Running, Status::Done, Status::Failed, Status::Discarded] {
        assert_eq!(rig.list(own().status(status)).await, [status.as_str()]);
    }
    for nothing in
        [all().name("Billing"), all().id("don%"), all().id("' OR ''='"), all().number(-1)]
    {
        assert_eq!(rig.list(nothing).await, NONE);
    }

    let entry = rig.entry_at(OTHER, "done").await;
    assert_eq!((&*entry.provider, entry.event_type.as_deref()), ("stripe", Some("push")));
    assert_eq!((entry.tenant.as_deref(), entry.processed_at), (Some("acme"), None));
    assert!((before..rig.moment().await).contains(&entry.received_at));
    let done = rig.entry("done").await;
    assert_eq!((done.attempts, done.due_at, done.is_failing), (1, None, false));
    assert!(done.processed_at >= Some(done.received_at));
}

pub(super) async fn pages_miss_and_repeat_nothing_while_events_arrive<S: Storage>(rig: &Rig<S>) {
    // Events in one commit may have one time.
    rig.put((0..7).map(event)).await;
    rig.put((7..12).map(event)).await;
    let (mut seen, mut after) = (Vec::new(), None);
    for late in 100.. {
        let page = rig.inbox.list(&Filter::new(), after, 3).await.unwrap();
        assert!(page.entries.len() <= 3);
        seen.extend(page.entries);
        rig.put([event(late)]).await;
        let Some(next) = page.next else { break };
        after = Some(next.to_string().parse().unwrap());
    }
    assert!(seen.iter().map(|entry| entry.id.parse()).eq((0..12).rev().map(Ok)), "{seen:?}");

    let walk = Walk { is_newest_first: false, after: Some(seen[6].cursor()), limit: 3 };
    let newer = rig.backend.find(&Selection::default(), walk).await.unwrap();
    assert!(newer.iter().map(|entry| &entry.id).eq(["6", "7", "8"]), "{newer:?}");
}

pub(super) async fn each_condition_narrows_a_list<S: Storage>(rig: &Rig<S>) {
    let fail = |delay, error: &str| Disposition::Failed { delay, error: error.into() };
    rig.put_ended(event(1).with_event_type("paid").with_tenant("acme"), Disposition::Done).await;
    let first = rig.moment().await;
    rig.put_ended(event(2).with_event_type("paid").with_group("shop"), fail(None, "100% bad"))
        .await;
    let second = rig.moment().await;
    rig.put_ended(event(3).with_ordering_key("sub_1"), fail(Some(LONG), "1000 bad")).await;
    rig.put_ended(event(4), Disposition::Snoozed(LONG)).await;
    rig.put([event(5).with_event_type("paid.late").with_tenant("acme2")]).await;
    let (all, two) = (Filter::new, rig.entry("2").await);
    for (filter, expected) in [
        (all().event_type("paid"), &["2", "1"][..]),
        (all().failing(), &["3", "2"]),
        (all().failing().status(Status::Pending), &["3"]),
        (all().since(first).until(second), &["2"]),
        (all().since(two.received_at).until(two.received_at), &["2"]),
        (all().since(second), &["5", "4", "3"]),
        (all().processed_until(first), &["1"]),
        (all().processed_until(two.processed_at.unwrap()), &["2", "1"]),
        (all().down_to(&two), &["5", "4", "3", "2"]),
        (all().tenant("acme"), &["1"]),
        (all().group("shop"), &["2"]),
        (all().group("acme"), &["1"]),
        (all().ordering_key("sub_1"), &["3"]),
        (all().error("bad"), &["3", "2"]),
        (all().error("100%"), &["2"]),
        (all().name(NAME).event_type("paid").status(Status::Failed).since(first), &["2"]),
        (all().event_type("paid").name(OTHER), &[]),
    ] {
        assert_eq!(rig.list(filter.clone()).await, expected, "{filter:?}");
    }
    let count = async |selection| rig.backend.count(&selection).await.unwrap();
    let (ids, status) = (vec!["1".into(), "5".into(), "9".into()], Some(Status::Pending));
    assert_eq!(count(Selection { ids, ..Selection::default() }).await, 2);
    assert_eq!(count(Selection { status, is_postponed: true, ..Selection::default() }).await, 2);
}

pub(super) async fn a_search_finds_text_literally_wherever_it_is<S: Storage>(rig: &Rig<S>) {
    let body = |id: &'static str, body: &'static [u8]| Event::new("app", id, body);
    let (header, value) = (HeaderName::from_static("x-shop"), HeaderValue::from_static("cus_1"));
    rig.put([
        body("json", br#"{"customer":"cus_1","name":"Zo\u00eb"}"#).with_consumer(OTHER),
        body("form", b"email=a%40b.test&note=100%25"),
        body("binary", b"\0\xff\xfe cus_1 \0"),
        body("near", b"cusX1 CUS_1"),
        body("query", b"").with_query("customer=cus_1"),
        body("header", b"").with_header(header, value),
    ])
    .await;
    for (text, expected) in [
        ("cus_1", &["header", "query", "binary", "json"][..]),
        ("Zoë", &["json"]),
        ("a@b.test", &["form"]),
        ("cus%1", &[]),
        ("' OR ''='", &[]),
    ] {
        assert_eq!(rig.list(Filter::new().name(NAME).contains(text)).await, expected, "{text}");
    }
    assert_eq!(rig.list(Filter::new().name(OTHER).contains("cus_1")).await, ["json"]);
}

pub(super) async fn a_rare_event_is_found_behind_many_others<S: Storage>(rig: &Rig<S>) {
    rig.put_ended(Event::new("app", "rare", "needle").with_tenant("acme"), failure(None)).await;
    rig.put((0..1100).map(event)).await;
    let all = Filter::new;
    for filter in [all().status(Status::Failed), all().contains("needle"), all().tenant("acme")] {
        assert_eq!(rig.inbox.get(&filter).await.unwrap().unwrap().0.id, "rare");
        assert_eq!(rig.list(filter).await, ["rare"]);
    }
}

pub(super) async fn failing_events_are_grouped_and_changed_by_cause<S: Storage>(rig: &Rig<S>) {
    let fail = |delay, error: &str| Disposition::Failed { delay, error: error.into() };
    rig.put_ended(event("mended"), fail(Some(Duration::ZERO), "timed out")).await;
    rig.finish_in_turn(NAME).await;
    rig.put_ended(event(1).with_event_type("paid"), fail(None, "no customer cus_1")).await;
    rig.put_ended(event(2), fail(None, "timed out")).await;
    rig.put_ended(event(3).with_event_type("sent"), fail(Some(LONG), "no customer cus_22")).await;

    let causes = rig.inbox.causes(&Filter::new()).await.unwrap();
    let counts: Vec<_> = causes.iter().map(|c| (&*c.cause, c.count, c.failed)).collect();
    assert_eq!(counts, [("no customer …", 2, 1), ("timed out", 1, 1)]);
    let oldest = rig.entry("1").await;
    assert!((oldest.received_at..=oldest.processed_at.unwrap()).contains(&causes[0].since));
    assert!(causes[0].event_types.iter().eq(["paid", "sent"]));
    assert_eq!(rig.apply(Action::Retry, Filter::new().cause(&causes[0].cause)).await, 2);
    assert_eq!(rig.apply(Action::Discard, Filter::new().cause("timed out")).await, 1);
    assert_eq!(sorted(rig.finish_in_turn(NAME).await), ["1", "3"]);
    assert_eq!(rig.inbox.causes(&Filter::new()).await.unwrap(), []);
}
