use test_support::{Logs, ScriptedInbox};
use tower_webhook::Event;
use tower_webhook::store::Enqueued;
use tower_webhook_inbox::operator::{Action, Filter, Status};

use crate::{Site, assert_shows, mount, passwords, rows};

#[tokio::test]
async fn a_replay_warns_first_and_happens_once_on_any_replica() {
    for mut site in Site::on_each_back_end().await {
        let number = site.add("evt_1", "{}").await;
        site.add("evt_2", "{}").await;
        let event = site.get(&format!("event?number={number}")).await;
        let question = site.follow(&event, "change?action=replay").await;
        assert_shows(&question, "A replay repeats the handler's writes");
        for notice in ["Replayed 1 event at", "The form came twice, and counted once"] {
            assert_shows(&site.submit(&question).await, notice);
            site.inbox.work().await;
        }
        site.address = mount(&site.inbox, passwords()).await;
        let elsewhere = site.submit(&question).await;
        assert_shows(&elsewhere, "Nothing was done");
        assert_shows(&elsewhere, "It was replayed by ann (dashboard)");
        site.inbox.work().await;
        assert_eq!(site.inbox.entry("evt_1").await.attempts, 2);
        assert_eq!(site.inbox.entry("evt_2").await.attempts, 1);
    }
}

#[tokio::test]
async fn a_replay_in_bulk_says_if_it_would_be_the_second() {
    for site in Site::on_each_back_end().await {
        site.add_many("billing", 7, |n| Event::new("stripe", format!("evt_{n}"), "{}")).await;
        let question = site.get("change?action=replay&name=billing").await;
        assert!(!question.body.contains("already"));
        assert_shows(&site.submit(&question).await, "Replayed 7 events");
        site.inbox.work().await;
        let again = site.get("change?action=replay&name=billing").await;
        assert_shows(&again, "Some of these were already replayed by ann (dashboard)");
    }
}

#[tokio::test]
async fn only_a_retry_can_be_asked_for_without_a_filter() {
    let site = Site::new().await;
    site.add("evt_1", "{}").await;
    for action in ["replay", "discard", "erase"] {
        let change = format!("change?action={action}&contains=+&name=");
        assert_eq!(site.post(&change, "as_of=9999999999999999&count=1").await.status, 400);
    }
    assert_eq!(site.status("evt_1").await, Status::Done);
}

#[tokio::test]
async fn a_bulk_change_touches_only_the_events_that_it_counted() {
    for site in Site::on_each_back_end().await {
        let number = site.add("bad_1", "{}").await;
        site.add("bad_2", "{}").await;
        let question = site.get("change?action=discard&name=billing&status=failed").await;
        assert_shows(&question, "Discard 2 events?");
        site.add("bad_3", "{}").await;
        assert_shows(&site.submit(&question).await, "Discarded 2 events");
        assert_eq!(site.status("bad_2").await, Status::Discarded);
        assert_eq!(site.status("bad_3").await, Status::Failed);

        let event = site.get(&format!("event?number={number}")).await;
        site.submit(&site.follow(&event, "change?action=replay").await).await;
        assert_eq!(site.status("bad_1").await, Status::Pending);
    }
}

#[tokio::test]
async fn a_backlog_that_starts_to_fail_after_the_count_is_not_discarded() {
    for site in Site::on_each_back_end().await {
        site.add("slow_1", "{}").await;
        let _ = site.inbox.enqueue("billing", &Event::new("stripe", "slow_2", "{}")).await;
        let question = site.get("change?action=discard&status=failing").await;
        assert_shows(&question, "Discard 1 event?");
        site.inbox.work().await;
        assert_shows(&site.submit(&question).await, "More events fit the filters now");
        assert_eq!(site.status("slow_2").await, Status::Pending);
    }
}

#[tokio::test]
async fn an_event_that_takes_a_counted_ones_place_is_left_alone() {
    for change in ["action=discard&status=failing", "action=erase&status=retrying"] {
        for site in Site::on_each_back_end().await {
            let mended = Filter::new().number(site.add("slow_1", "{}").await).failing();
            site.add("slow_2", "{}").await;
            let _ = site.inbox.enqueue("billing", &Event::new("stripe", "slow_3", "{}")).await;
            let question = site.get(&format!("change?{change}")).await;
            assert_shows(&question, " 2 events?");
            site.inbox.apply(Action::Retry, &mended, drop).await.unwrap();
            site.inbox.work().await;
            assert_shows(&site.submit(&question).await, "ed 1 event at");
            assert_eq!(site.status("slow_3").await, Status::Pending);
        }
    }
}

#[tokio::test]
async fn one_cause_is_retried_and_another_discarded() {
    for site in Site::on_each_back_end().await {
        let failing = |id, error| Event::new("stripe", id, format!(r#"{{"error":"{error}"}}"#));
        site.add_many("billing", 9, |n| match n % 3 {
            0 => failing(format!("bad_{n}"), format!("no customer cus_{n}")),
            1 => failing(format!("bad_{n}"), format!("ledger & bank timed out after {n} ms")),
            _ => failing(format!("slow_{n}"), format!("ledger & bank timed out after {n} ms")),
        })
        .await;
        let causes = site.follow(&site.get("").await, "causes?").await;
        assert_shows(&causes, "9 events failing");
        assert_shows(&causes, "3 failed, 3 retrying");
        assert_eq!(rows(&site.follow(&causes, "events?").await), 6);

        let causes = site.submit(&site.follow(&causes, "change?action=retry").await).await;
        assert_shows(&causes, "Retried 6 events");
        site.inbox.work().await;
        let causes = site.get("causes").await;
        assert_shows(&causes, "no customer …");
        let causes = site.submit(&site.follow(&causes, "change?action=discard").await).await;
        assert_shows(&causes, "Nothing is failing");
        let stats = &site.inbox.stats().await.unwrap()[0];
        assert_eq!((stats.done, stats.discarded), (6, 3));
    }
}

#[tokio::test]
async fn a_retry_on_a_paused_endpoint_says_that_nothing_will_run() {
    for site in Site::on_each_back_end().await {
        let number = site.add("bad_1", "{}").await;
        site.add("bad_2", "{}").await;
        site.post("pause", "name=ci").await;
        assert!(!site.get("change?action=retry").await.body.contains("is paused"));
        site.post("pause", "name=billing").await;
        for form in [format!("event?number={number}"), "change?action=retry".into()] {
            let next = site.submit(&site.get(&form).await).await;
            assert_shows(&next, "The endpoint billing is paused");
        }
        let event = site.get(&format!("event?number={number}")).await;
        assert_shows(&event, "It waits because its endpoint is paused");
        site.post("resume", "name=billing").await;
        site.inbox.work().await;
        assert_eq!(site.status("bad_1").await, Status::Done);
    }
}

#[tokio::test]
async fn an_event_that_waits_for_its_next_attempt_can_run_now() {
    for site in Site::on_each_back_end().await {
        let number = site.add("slow_1", "{}").await;
        assert_shows(&site.get("events?status=pending").await, "Retry all");
        site.submit(&site.get(&format!("event?number={number}")).await).await;
        site.inbox.work().await;
        assert_eq!(site.status("slow_1").await, Status::Done);
    }
}

#[tokio::test]
async fn discarding_a_waiting_event_frees_its_ordering_key() {
    for site in Site::on_each_back_end().await {
        let ordered = |id| Event::new("stripe", id, "{}").with_ordering_key("sub_1");
        let head = site.inbox.add(ordered("slow_1")).await;
        let stuck =
            site.get(&format!("event?number={}", site.inbox.add(ordered("evt_2")).await)).await;
        assert_shows(&stuck, "it is behind slow_1, which has the same ordering key");
        let head = site.follow(&stuck, &format!("event?number={head}")).await;
        assert_shows(&head, "an attempt failed, and the next is not due yet");
        site.submit(&site.follow(&head, "change?action=discard").await).await;
        site.inbox.work().await;
        assert_eq!(site.status("evt_2").await, Status::Done);
    }
}

#[tokio::test]
async fn an_erasure_asks_first_and_is_logged_without_its_text() {
    for site in Site::on_each_back_end().await {
        let logs = Logs::capture();
        site.add("evt_1", r#"{"customer":"cus_gone"}"#).await;
        site.add("bad_2", r#"{"customer":"cus_gone","error":"no cus_gone"}"#).await;
        let kept = site.add("evt_3", r#"{"customer":"cus_kept"}"#).await;
        let question = site.get("change?action=erase&name=billing&contains=cus_gone").await;
        assert_shows(&question, "Erase 2 events?");
        assert!(site.inbox.dump_holds("cus_gone"));
        assert_shows(&site.submit(&question).await, "Erased 2 events");
        assert!(!site.inbox.dump_holds("cus_gone") && site.inbox.dump_holds("cus_kept"));

        let logged = logs.text();
        let line = logged.lines().find(|line| line.contains("an operator changed")).unwrap();
        assert!(line.contains("name=billing&contains=*") && line.contains("ann"), "{line}");
        assert!(!line.contains("cus_gone"), "{line}");

        let event = site.get(&format!("event?number={kept}")).await;
        let list = site.submit(&site.follow(&event, "change?action=erase").await).await;
        assert_shows(&list, "No events yet");
        let resent = Event::new("stripe", "bad_2", "{}");
        assert_eq!(site.inbox.enqueue("billing", &resent).await, Enqueued::Duplicate);
    }
}

#[tokio::test]
async fn an_erasure_shows_the_unfinished_copies_that_go_too() {
    for site in Site::on_each_back_end().await {
        site.inbox.add(Event::new("stripe", "evt_1", "{}").with_consumer("audit")).await;
        let question = site.get("change?action=erase&name=billing&status=done").await;
        assert_shows(&question, "The unfinished copy of evt_1 at audit (pending) goes too");
    }
}

#[tokio::test]
async fn large_events_are_searched_and_erased_a_few_at_a_time() {
    for inbox in ScriptedInbox::on_each_back_end().await {
        for id in ["1", "2", "3"] {
            let _ = inbox.enqueue("ci", &Event::new("github", id, vec![b'x'; 17 << 20])).await;
        }
        assert_eq!(inbox.count(&Filter::new().contains("x")).await.unwrap(), 3);
        let (all, mut steps) = (Filter::new(), Vec::new());
        inbox.apply(Action::Erase, &all, |so_far| steps.push(so_far)).await.unwrap();
        assert_eq!(steps, [2, 3]);
    }
}

#[tokio::test]
async fn an_operator_is_safe_from_an_empty_text_and_can_be_read_only() {
    let inbox = ScriptedInbox::sqlite().await;
    inbox.add(Event::new("stripe", "bad_1", "{}")).await;
    for nothing in [Filter::new().contains(""), Filter::new().error("")] {
        assert_eq!(inbox.apply(Action::Erase, &nothing, drop).await.unwrap(), 0);
    }
    let looking = inbox.read_only();
    assert!(looking.apply(Action::Erase, &Filter::new(), drop).await.is_err());
    assert!(looking.pause("billing").await.is_err() && looking.resume("billing").await.is_err());
    assert!(looking.prune(None, Default::default(), drop).await.is_err());
    assert_eq!(looking.count(&Filter::new()).await.unwrap(), 1);
}
