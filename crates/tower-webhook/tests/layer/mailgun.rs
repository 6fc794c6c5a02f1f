//! Mailgun, which signs a time and a token, and nothing of the event.

use serde_json::{Value, json};
use tower_webhook::provider::Mailgun;
use tower_webhook::{Coverage, Tenant, WebhookLayer};

use crate::fixtures::*;
use crate::handshakes::hmac;

const KEY: &str = "signing-key";
const HOUR: u64 = 60 * 60;

fn block(time: u64, token: &str) -> Value {
    let signature = const_hex::encode(hmac(KEY.as_bytes(), format!("{time}{token}").as_bytes()));
    json!({ "timestamp": time.to_string(), "token": token, "signature": signature })
}

fn request(block: Value, id: &str, occurred_at: u64) -> Req {
    let event = json!({ "id": id, "event": "delivered", "timestamp": occurred_at as f64 + 0.25 });
    Req::new(json!({ "signature": block, "event-data": event }).to_string().into())
}

fn layer() -> WebhookLayer {
    WebhookLayer::mailgun(KEY).clock(now)
}

#[tokio::test]
async fn a_token_serves_one_body_and_its_true_retries() {
    let app = App::scripted(layer(), [Act::Reply(500)]);
    let (genuine, forged) =
        (request(block(NOW, "a"), "1", NOW), request(block(NOW, "a"), "2", NOW));
    assert_eq!(app.send(genuine.clone()).await.status, 500);
    assert_eq!(app.send(forged.clone()).await.outcome(), MISMATCH);
    assert_eq!(app.accept(genuine.clone()).await.coverage(), Coverage::Sender);
    assert_eq!(app.send(genuine).await.outcome(), DUPLICATE);
    assert_eq!(app.send(forged).await.outcome(), MISMATCH);
    assert_eq!(app.send(request(block(NOW + 1, "b"), "1", NOW)).await.outcome(), DUPLICATE);
}

#[tokio::test]
async fn respelling_a_block_makes_no_new_token() {
    let app = App::new(layer());
    app.accept(request(block(NOW, "0a"), "1", NOW)).await;
    let edits: [fn(&mut Value); 3] = [
        |block| block["signature"] = block["signature"].as_str().unwrap().to_uppercase().into(),
        |block| block["timestamp"] = NOW.into(),
        |block| (block["timestamp"], block["token"]) = (format!("{NOW}0").into(), "a".into()),
    ];
    for edit in edits {
        let mut block = block(NOW, "0a");
        edit(&mut block);
        assert_eq!(app.send(request(block, "2", NOW)).await.status, 401);
    }
}

#[tokio::test]
async fn an_id_may_come_again_on_another_day() {
    let app = App::new(layer());
    app.accept(request(block(NOW, "a"), "1", NOW - 48 * HOUR)).await;
    app.accept(request(block(NOW, "b"), "1", NOW)).await;
}

#[tokio::test]
async fn the_window_covers_its_retries() {
    let app = App::new(layer());
    app.accept(request(block(NOW - 8 * HOUR, "a"), "1", NOW)).await;
    assert_eq!(app.send(request(block(NOW - 10 * HOUR, "b"), "2", NOW)).await.outcome(), STALE);
}

#[tokio::test]
async fn the_parent_accounts_signature_is_enough() {
    let (app, mut block) = (App::new(layer()), block(NOW, "a"));
    let own = std::mem::replace(&mut block["signature"], "00".repeat(32).into());
    assert_eq!(app.send(request(block.clone(), "1", NOW)).await.outcome(), MISMATCH);
    block["parent-signature"] = own;
    app.accept(request(block, "1", NOW)).await;
}

#[tokio::test]
async fn a_token_serves_one_body_among_tenants_that_share_a_key() {
    let layer = WebhookLayer::per_tenant(Mailgun, |head| async move {
        Ok(Some(Tenant::new(head.uri.path().to_owned(), KEY)))
    });
    let app = App::new(layer.clock(now));
    let to = |tenant: &str, id: &str| request(block(NOW, "a"), id, NOW).to(tenant);
    app.accept(to("/acme", "1")).await;
    assert_eq!(app.send(to("/bolt", "2")).await.outcome(), MISMATCH);
    app.accept(to("/bolt", "1")).await;
}
