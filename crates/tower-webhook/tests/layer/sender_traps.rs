//! Where a built-in sender differs from what one would guess.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use tower_webhook::WebhookLayer;

use crate::fixtures::*;
use crate::handshakes::hmac;

fn base64_hmac(key: &str, text: &str) -> String {
    BASE64.encode(hmac(key.as_bytes(), text.as_bytes()))
}

fn hex_hmac(key: &str, text: &str) -> String {
    const_hex::encode(hmac(key.as_bytes(), text.as_bytes()))
}

/// The SHA-1 and SHA-512 signatures were made with `openssl dgst -hmac key`.
#[tokio::test]
async fn senders_without_an_sdk_are_checked_as_their_docs_or_code_sign() {
    const SHA1: &str = "c9963b837183dc667106461b3de91d0885f539b3";
    const SHA512: &str = "55fabdaa182c70ee206b1214d44e350c994779dfc34241b286dc6d3f12a2cd70f6b9e57f19d661a86d8486048744ba18c0fe8f821783075f9089b585e5edd729";
    let (hex, base64) = (hex_hmac("key", "{}"), base64_hmac("key", "{}"));
    for (layer, header, signature) in [
        (WebhookLayer::bitbucket("key"), "X-Hub-Signature", format!("sha256={hex}")),
        (WebhookLayer::cal_com("key"), "X-Cal-Signature-256", hex.clone()),
        (WebhookLayer::dropbox("key"), "X-Dropbox-Signature", hex.clone()),
        (WebhookLayer::forgejo("key"), "X-Forgejo-Signature", hex.clone()),
        (WebhookLayer::gitea("key"), "X-Gitea-Signature", hex.clone()),
        (WebhookLayer::intercom("key"), "X-Hub-Signature", format!("sha1={SHA1}")),
        (WebhookLayer::mollie("key"), "X-Mollie-Signature", format!("sha256={hex}")),
        (
            WebhookLayer::pagerduty("key"),
            "X-PagerDuty-Signature",
            format!("v1={},v1={hex}", "0".repeat(64)),
        ),
        (WebhookLayer::paystack("key"), "X-Paystack-Signature", SHA512.into()),
        (WebhookLayer::sentry("key"), "Sentry-Hook-Signature", hex.clone()),
        (WebhookLayer::typeform("key"), "Typeform-Signature", format!("sha256={base64}")),
        (WebhookLayer::vercel("key"), "X-Vercel-Signature", SHA1.into()),
        (WebhookLayer::x("key"), "X-Twitter-Webhooks-Signature", format!("sha256={base64}")),
        (WebhookLayer::xero("key"), "X-Xero-Signature", base64.clone()),
        // These keys look like base64, and are used as text.
        (
            WebhookLayer::docusign("a2V5cw=="),
            "X-DocuSign-Signature-1",
            base64_hmac("a2V5cw==", "{}"),
        ),
        (WebhookLayer::xero("a2V5cw=="), "X-Xero-Signature", base64_hmac("a2V5cw==", "{}")),
        (
            WebhookLayer::woocommerce("a&amp;lt;&#039;&gt;"),
            "X-WC-Webhook-Signature",
            base64_hmac("a&lt;'>", "{}"),
        ),
        (WebhookLayer::woocommerce("a&b<"), "X-WC-Webhook-Signature", base64_hmac("a&b<", "{}")),
    ] {
        App::new(layer).accept(Req::new("{}".into()).with_header(header, signature)).await;
    }
}

#[tokio::test]
async fn times_are_read_as_each_sender_writes_them() {
    let (utc, pacific, naive) =
        ("2027-01-15T08:00:00Z", "2027-01-15T00:00:00-08:00", "2027-01-15T08:00:00.000000");
    let millis = NOW * 1000;
    for (layer, headers) in [
        (
            WebhookLayer::zendesk("key"),
            vec![
                ("X-Zendesk-Webhook-Signature", base64_hmac("key", &format!("{utc}{{}}"))),
                ("X-Zendesk-Webhook-Signature-Timestamp", utc.into()),
            ],
        ),
        (
            WebhookLayer::box_com("key"),
            vec![
                ("Box-Signature-Primary", base64_hmac("other", "")),
                ("Box-Signature-Secondary", base64_hmac("key", &format!("{{}}{pacific}"))),
                ("Box-Delivery-Timestamp", pacific.into()),
            ],
        ),
        (
            WebhookLayer::orb("key"),
            vec![
                ("X-Orb-Signature", format!("v1={}", hex_hmac("key", &format!("v1:{naive}:{{}}")))),
                ("X-Orb-Timestamp", naive.into()),
            ],
        ),
        (
            WebhookLayer::workos("key"),
            vec![(
                "WorkOS-Signature",
                format!("t={millis}, v1={}", hex_hmac("key", &format!("{millis}.{{}}"))),
            )],
        ),
    ] {
        let request = headers
            .iter()
            .fold(Req::new("{}".into()), |request, (name, value)| request.with_header(name, value));
        assert_eq!(App::new(layer.clock(now)).accept(request).await.signed_at(), Some(now()));
    }
}

#[tokio::test]
async fn a_retry_may_keep_its_time_where_the_sdk_allows_that() {
    for (name, minutes) in
        [("customer-io", 6 * 24 * 60), ("elevenlabs", 29), ("sanity", 29), ("webflow", 29)]
    {
        let account = Account::of(name);
        let request = account.signer.sample().at(at(NOW - minutes * 60)).sign().unwrap();
        let app = App::new(account.layer());
        app.accept(request.clone()).await;
        assert_eq!(app.send(request).await.outcome(), DUPLICATE, "{name}");
    }
}

#[tokio::test]
async fn any_of_several_signature_headers_is_enough() {
    let docusign = Req::new("{}".into())
        .with_header("x-docusign-signature-1", base64_hmac("other", "{}"))
        .with_header("x-docusign-signature-100", base64_hmac("key", "{}"));
    App::new(WebhookLayer::docusign("key")).accept(docusign).await;

    let mut mollie = Req::new("{}".into());
    for key in ["other", "key"] {
        let value = format!("sha256={}", hex_hmac(key, "{}")).parse().unwrap();
        mollie.headers_mut().append("x-mollie-signature", value);
    }
    App::new(WebhookLayer::mollie("key")).accept(mollie).await;
}

#[tokio::test]
async fn giteas_form_is_signed_as_its_json_and_may_hold_nothing_else() {
    let form = |body: &'static str| {
        Req::new(body.into())
            .with_header("x-gitea-signature", hex_hmac("key", r#"{"action":"opened"}"#))
            .with_header("x-gitea-event", "issues")
    };
    let app = App::new(WebhookLayer::gitea("key"));
    assert!(
        app.accept(form("payload=%7B%22action%22%3A%22opened%22%7D"))
            .await
            .is_type("issues.opened")
    );
    let longer = form("payload=%7B%22action%22%3A%22opened%22%7D&payload=%7B%7D");
    assert_eq!(app.send(longer).await.outcome(), MISMATCH);
}

#[tokio::test]
async fn what_changes_on_a_retry_makes_no_new_event() {
    for (name, body, first, second) in [
        ("notion", r#"{"id":"n","attempt_number":@}"#, "1", "2"),
        ("mux", r#"{"id":"m","attempts":[@]}"#, "", "{}"),
        ("intercom", r#"{"data":{},"id":"notif_1","delivery_attempts":@}"#, "1", "2"),
        (
            "docusign",
            r#"{"retryCount":@,"generatedDateTime":"2027-01-15T08:00:00.1234567Z"}"#,
            "0",
            "10",
        ),
        (
            "line",
            r#"{"events":[{"webhookEventId":"1","deliveryContext":{"isRedelivery":@}}]}"#,
            "false",
            "true",
        ),
        ("gocardless", r#"{"events":[{"id":"EV1"}],"meta":{"webhook_id":"@"}}"#, "WB1", "WB2"),
        (
            "xero",
            r#"{"events":[{"tenantId":"t","resourceId":"r","eventType":"UPDATE","eventDateUtc":"1"}],"entropy":"@"}"#,
            "A",
            "B",
        ),
    ] {
        let account = Account::of(name);
        let app = App::new(account.layer());
        app.accept(account.sign(body.replace('@', first))).await;
        assert_eq!(
            app.send(account.sign(body.replace('@', second))).await.outcome(),
            DUPLICATE,
            "{name}"
        );
    }
}

#[tokio::test]
async fn what_only_looks_like_an_id_merges_nothing() {
    for (name, body, shared_header) in [
        ("woocommerce", r#"{"id":7,"status":"@"}"#, "x-wc-webhook-delivery-id"),
        ("woocommerce", r#"{"action":"woocommerce_add_to_cart"}"#, "x-wc-webhook-delivery-id"),
        ("postmark", r#"{"MessageID":"m","RecordType":"Delivery","Recipient":"@"}"#, "user-agent"),
        ("replicate", r#"{"id":"prediction","status":"@"}"#, "user-agent"),
        ("zendesk", r#"{"id":"35436"}"#, "x-zendesk-webhook-id"),
        ("telegram", r#"{"update_id":1,"message":{"text":"@"}}"#, "user-agent"),
        ("jira", r#"{"timestamp":1,"issue":{"self":"@"}}"#, "x-atlassian-webhook-identifier"),
        ("line", r#"{"destination":"@","events":[{"webhookEventId":"1"}]}"#, "user-agent"),
        ("notion", r#"{"id":"n","subscription_id":"@"}"#, "user-agent"),
    ] {
        let account = Account::of(name);
        let app = App::new(account.layer());
        for word in ["one", "two"] {
            let request = account.sign(body.replace('@', word)).with_header(shared_header, "same");
            assert_eq!(app.send(request).await.outcome(), HANDLED, "{name}");
        }
    }
    let gitlab = Account::of("gitlab-token");
    let app = App::new(gitlab.layer());
    for _ in 0..2 {
        app.accept(gitlab.sign("{}").without("idempotency-key")).await;
    }
}

#[tokio::test]
async fn batches_split_into_elements() {
    for (name, id, event_type) in [
        ("gocardless", "evt_", "payments.confirmed"),
        ("line", "evt_", "message"),
        ("microsoft-graph", "signed:", "updated"),
        ("okta", "evt_", "user.session.start"),
        ("xero", "t.evt_", "INVOICE.UPDATE"),
    ] {
        let account = Account::of(name);
        let request =
            App::new(account.layer()).accept(account.signer.sample().sign().unwrap()).await;
        let [element] = &account.sender.elements(&request).unwrap()[..] else { panic!("{name}") };
        assert!(element.id().starts_with(id), "{element:?}");
        assert_eq!(
            (element.event_type(), element.coverage()),
            (Some(event_type), request.coverage())
        );
    }
}

#[tokio::test]
async fn what_else_shopify_signs_with_the_secret_is_no_event() {
    let app = App::new(WebhookLayer::shopify("hush"));
    let request = |body: &'static str| {
        Req::new(body.into()).with_header("x-shopify-hmac-sha256", base64_hmac("hush", body))
    };
    for other in [
        "code=0907a61c0c8d55e99db179b68161bc00&shop=some-shop.myshopify.com&timestamp=1337178173",
        r#"{"id":1}=&shop=a.myshopify.com&timestamp=1"#,
        r#" {"id":1,"a":"=shop=a.myshopify.comtimestamp=1z="}"#,
        r#"[1,"=shop=a.myshopify.comtimestamp=1z="]"#,
        "<order/>=&shop=a.myshopify.com&timestamp=1",
        "eyJhbGciOiJIUzI1NiJ9.e30",
    ] {
        assert_eq!(app.send(request(other)).await.outcome(), MISMATCH, "{other}");
    }
    for event in [r#"{"note":"a=1&shop=b"}"#, "<?xml version=\"1.0\"?>\n<order>\n</order>\n"] {
        app.accept(request(event)).await;
    }
}
