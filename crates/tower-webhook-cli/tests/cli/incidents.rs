//! The `inbox` commands as someone on call uses them.

use axum::Router;
use http::HeaderName;
use serde_json::{Value, json};
use test_support::{HttpClient, eventually, serve};
use tower_webhook::store::Enqueued;
use tower_webhook::{Event, GitHub, Signer, WebhookLayer};

use crate::inbox::Filled;
use crate::run;

fn event(id: &str, payload: Value) -> Event {
    Event::new("stripe", id, payload.to_string())
}

#[tokio::test]
async fn events_are_found_by_what_they_hold() {
    for filled in Filled::on_each_back_end().await {
        let of_acme = event("evt_1", json!({ "customer": "cus_7" })).with_tenant("acme");
        filled.add("billing", of_acme.with_group("eu").with_ordering_key("sub_7")).await;
        filled.add("billing", event("slow_2", json!({ "error": "100% full" }))).await;
        for filter in ["--contains cus_7", "--tenant acme", "--group eu", "--ordering-key sub_7"] {
            assert_eq!(filled.ids(&format!("list {filter}")).await, ["evt_1"], "{filter}");
        }
        for filter in ["--error 100%", "--status retrying", "--status failing --limit 1"] {
            assert_eq!(filled.ids(&format!("list {filter}")).await, ["slow_2"], "{filter}");
        }
        assert!(filled.ids("list --contains cus%").await.is_empty());

        filled.refuses("list --limit 2", 0, "the newest 2 of 7").await;
        filled.refuses("list --id evt_1 --status failed", 0, "evt_1 exists at billing").await;
        filled.refuses("show ci evt_1", 1, "evt_1 exists at billing").await;
        filled.refuses("list --id cus_7", 0, "--contains").await;
    }
}

#[tokio::test]
async fn failures_are_grouped_and_handled_by_cause() {
    for filled in Filled::on_each_back_end().await {
        filled.run("discard --name billing --yes").await;
        for (id, error) in [
            ("bad_a", "no customer cus_1"),
            ("bad_b", "timed out after 30 ms"),
            ("slow_c", "timed out after 31 ms"),
        ] {
            filled
                .add("billing", event(id, json!({ "error": error })).with_event_type("paid"))
                .await;
        }
        let causes = filled.objects("causes").await;
        let summary =
            |cause: &Value| json!(["cause", "count", "failed", "types"].map(|key| &cause[key]));
        assert_eq!(summary(&causes[0]), json!(["timed out after … ms", 2, 1, ["paid"]]));
        assert_eq!(summary(&causes[1]), json!(["no customer …", 1, 1, ["paid"]]));

        for (verb, cause, result) in [
            ("retry", "timed out after ... ms", "retried 2 events\n"),
            ("discard", "no customer cus_99", "discarded 1 event\n"),
        ] {
            let mut command = filled.command(verb);
            command.args(["--cause", cause, "--yes"]).env("USER", "ann");
            assert_eq!(run(command).await.stdout, result);
        }
        filled.inbox.work().await;
        filled.refuses("causes", 0, "no events are failing").await;

        let history = &filled.objects("show billing bad_b").await[0]["history"];
        assert_eq!([0, 1, 2].map(|n| &history[n]["what"]), ["failed", "retried", "done"]);
        assert_eq!(history[0]["error"], "timed out after 30 ms");
        assert_eq!(history[1]["by"], "ann (command line)");
    }
}

#[tokio::test]
async fn an_event_says_why_it_waits_and_its_ordering_key_can_be_freed() {
    for filled in Filled::on_each_back_end().await {
        for id in ["slow_1", "next"] {
            filled.add("billing", event(id, json!({})).with_ordering_key("sub_1")).await;
        }
        let waits = &filled.objects("show billing next").await[0]["waits"];
        assert!(
            waits.as_array().unwrap().contains(&json!({ "reason": "behind", "behind": "slow_1" }))
        );
        assert!(filled.run("show ci waiting").await.stdout.contains("no worker has served"));
        assert_eq!(filled.run("discard billing slow_1").await.code, 0);
        filled.inbox.work().await;
        assert_eq!(filled.objects("show billing next").await[0]["status"], "done");

        filled.run("pause ci").await;
        let elsewhere = filled.run("retry --id bad_2 --yes").await;
        assert!(elsewhere.code == 0 && !elsewhere.stderr.contains("paused"), "{elsewhere:?}");
        filled.run("pause billing").await;
        filled.refuses("retry billing bad_1", 0, "billing is paused").await;
        filled.refuses("replay billing slow_1", 0, "discarded by someone").await;
    }
}

#[tokio::test]
async fn an_erasure_leaves_no_trace_and_the_rest_goes_on_in_order() {
    const GONE: &str = "cus_erased";
    for filled in Filled::on_each_back_end().await {
        let theirs = |id| {
            let payload =
                json!({ "customer": GONE, "error": format!("no {GONE}"), "follow_up": "email" });
            let event =
                event(id, payload).with_ordering_key(GONE).with_group(GONE).with_tenant(GONE);
            let event = event.with_query(GONE).with_occurred_at(std::time::SystemTime::now());
            event.with_header(HeaderName::from_static("x-customer"), GONE.parse().unwrap())
        };
        let in_line = |id, payload| event(id, payload).with_ordering_key("shared");
        for event in [
            theirs("evt_done").with_consumer("audit"),
            theirs("bad_discarded"),
            theirs("bad_failed"),
            theirs("slow_retrying"),
            theirs("evt_behind"),
            in_line("slow_head", json!({ "customer": GONE })),
            in_line("second", json!({})),
            in_line("third", json!({})),
        ] {
            filled.add("billing", event).await;
        }
        filled.run("discard billing bad_discarded").await;

        filled.refuses("erase --yes", 1, "say what to erase").await;
        filled.refuses("erase --contains= --yes", 2, "it is empty").await;
        filled.refuses("erase billing ok_1", 1, "pass --yes").await;
        filled.refuses(&format!("erase --contains {GONE}"), 1, "This will erase 8 events").await;
        assert!(filled.inbox.dump_holds(GONE));
        assert_eq!(
            filled.objects(&format!("erase --contains {GONE} --yes")).await,
            [json!({ "erased": 8 })]
        );
        assert!(!filled.inbox.dump_holds(GONE), "{}", filled.inbox.url);

        assert_eq!(
            filled.inbox.enqueue("billing", &theirs("bad_failed")).await,
            Enqueued::Duplicate
        );
        assert!(filled.run("show billing third").await.stdout.contains("it is behind second"));
        filled.add("billing", theirs("evt_new").with_ordering_key(GONE)).await;
        for id in ["second", "third", "evt_new"] {
            assert_eq!(filled.objects(&format!("show billing {id}")).await[0]["status"], "done");
        }
        for stats in filled.objects("stats").await {
            for status in ["pending", "retrying", "running", "done", "failed", "discarded"] {
                let list =
                    format!("list --name {} --status {status}", stats["name"].as_str().unwrap());
                assert_eq!(stats[status], filled.ids(&list).await.len(), "{list}");
            }
        }
    }
}

#[tokio::test]
async fn an_erasure_names_the_unfinished_copies_that_go_too() {
    for filled in Filled::on_each_back_end().await {
        filled.add("billing", event("evt_1", json!({})).with_consumer("audit")).await;
        for line in ["erase --name billing --status done", "erase billing evt_1"] {
            filled.refuses(line, 1, "its unfinished copy at audit (pending) goes too").await;
        }
    }
}

#[tokio::test]
async fn refusals_are_counted_with_their_likely_cause() {
    for filled in Filled::on_each_back_end().await {
        let receiver = filled.inbox.receiver("ci", WebhookLayer::github("right"));
        let address = serve(Router::new().fallback_service(receiver)).await;
        let forged = Signer::new(GitHub, "wrong").unwrap().request("{}").sign().unwrap();
        assert_eq!(HttpClient::new().send(address, forged).await.status, 401);
        eventually("it is counted", async || filled.objects("stats").await[1]["refused"] == 1)
            .await;
        let [refusal] = &filled.objects("refusals --name ci").await[..] else { panic!() };
        assert_eq!(
            (&refusal["status"], &refusal["outcome"]),
            (&json!(401), &json!("signature-mismatch"))
        );
        assert!(refusal["likely_cause"].as_str().unwrap().contains("secret"));
    }
}
