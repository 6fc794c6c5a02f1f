//! Twilio, Square and HubSpot, which sign the URL that they call.

use axum::Router;
use axum::routing::post_service;
use http::Method;
use test_support::{HttpClient, serve};
use tower_webhook::WebhookLayer;
use tower_webhook::provider::{HubSpot, Square, Twilio};

use crate::fixtures::*;

fn twilio() -> App {
    App::new(WebhookLayer::twilio(SECRET, PUBLIC_URL))
}

#[tokio::test]
async fn they_work_behind_a_proxy_and_in_a_nested_router() {
    for account in ["twilio", "square", "hubspot"].map(Account::of) {
        let route = post_service(Handler::new([])).route_layer(account.layer());
        let address = serve(Router::new().nest("/api", Router::new().route("/in", route))).await;
        let request = account.signer.sample().uri("/api/in?shop=1").at(now()).sign().unwrap();
        let request = request.with_header("x-forwarded-host", "elsewhere.test");
        let client = HttpClient::new();
        let other_query = request.clone().to("/api/in?shop=2");
        assert_eq!(client.send(address, other_query).await.outcome(), MISMATCH, "{}", account.name);
        assert_eq!(client.send(address, request).await.outcome(), HANDLED, "{}", account.name);
    }
}

#[tokio::test]
async fn no_header_can_stand_in_for_the_public_url() {
    let request = signed(Square::at("https://elsewhere.test/hook"), "{}")
        .to("https://elsewhere.test/hook")
        .with_header("host", "elsewhere.test")
        .with_header("x-forwarded-host", "elsewhere.test");
    let app = App::new(WebhookLayer::square(SECRET, PUBLIC_URL));
    assert_eq!(app.send(request).await.outcome(), MISMATCH);
}

#[tokio::test]
async fn the_public_url_may_be_pasted_as_the_console_shows_it() {
    let app = App::new(WebhookLayer::twilio(SECRET, " https://me:pw@example.test/hook?a=1#rc=3\n"));
    let request = signer(Twilio::at(PUBLIC_URL)).sample().uri("/?a=1").sign().unwrap();
    app.accept(request.clone()).await;
    app.accept(request.to("/query-dropped-by-a-proxy")).await;
}

#[tokio::test]
async fn twilio_may_sign_with_or_without_the_port() {
    let request = signed(Twilio::at("https://example.test:443/hook"), "Body=hi");
    twilio().accept(request).await;
    let request = signed(Twilio::at("https://example.test:8443/hook"), "Body=hi");
    assert_eq!(twilio().send(request).await.outcome(), MISMATCH);
}

#[tokio::test]
async fn twilio_signs_a_forms_fields_a_json_digest_or_a_query() {
    let (app, signer) = (twilio(), signer(Twilio::at(PUBLIC_URL)));
    let form = signer.request("To=%2B1&Body=a+b").sign().unwrap();
    app.accept(form.clone().with_body("Body=a%20b&To=%2B1")).await;
    for changed in ["To=%2B2&Body=a+b", "To=%2B1&Body=a+b&X=1", "To=%2B1", &"a=b&".repeat(20_000)] {
        assert_eq!(app.send(form.clone().with_body(changed.to_owned())).await.outcome(), MISMATCH);
    }

    let json = signer.request(r#"{"a":1}"#).sign().unwrap();
    assert!(json.uri().query().unwrap().starts_with("bodySHA256="));
    app.accept(json.clone()).await;
    for changed in [r#"{"a":2}"#, ""] {
        assert_eq!(app.send(json.clone().with_body(changed)).await.outcome(), MISMATCH);
    }

    let get = signer.request("").method(Method::GET).uri("/?Digits=1").sign().unwrap();
    assert_eq!(app.accept(get.clone()).await.query(), Some("Digits=1"));
    assert_eq!(app.send(get.with_body(r#"{"a":1}"#)).await.outcome(), MISMATCH);
}

#[tokio::test]
async fn respelling_hubspots_query_does_not_make_a_new_event() {
    let app = App::new(WebhookLayer::hubspot(SECRET, PUBLIC_URL).clock(now));
    let request =
        signer(HubSpot::at(PUBLIC_URL)).sample().uri("/?to=a@b").at(now()).sign().unwrap();
    app.accept(request.clone()).await;
    assert_eq!(app.send(request.to("/?to=a%40b")).await.outcome(), DUPLICATE);
}

#[tokio::test]
async fn bytes_cannot_move_between_a_signed_query_and_the_body() {
    let senders: [tower_webhook::Sender; 2] =
        [Square::at(PUBLIC_URL).into(), HubSpot::at(PUBLIC_URL).into()];
    for sender in senders {
        let app = App::new(
            WebhookLayer::new(tower_webhook::Verifier::new(sender.clone(), SECRET).unwrap())
                .clock(now),
        );
        let request = signer(sender).request("[{},{}]").uri("/?t=ab").at(now()).sign().unwrap();
        for (uri, body) in [("/?t=a", "b[{},{}]"), ("/?t=ab[", "{},{}]"), ("/?t=ab[{},", "{}]")] {
            let moved = request.clone().map(|_| body.into()).to(uri);
            assert_eq!(app.send(moved).await.outcome(), (401, "signature-mismatch"), "{uri}");
        }
        app.accept(request).await;
    }
}

#[tokio::test]
async fn twilios_query_may_differ_only_in_escapes_that_change_no_meaning() {
    let (app, signer) = (twilio(), signer(Twilio::at(PUBLIC_URL)));
    let get = |query: &str| {
        signer.request("").method(Method::GET).uri(format!("/?{query}")).sign().unwrap()
    };
    let plain = "Body=that's&From=sip:desk@pbx.test";
    let escaped = "Body=that%27s&From=sip%3Adesk%40pbx.test";
    let mixed = "Body=that's&From=sip%3Adesk%40pbx.test";
    for signed in [plain, escaped, mixed] {
        for arrived in [plain, escaped, mixed, "Body=that%27s&From=sip%3adesk@pbx.test"] {
            app.accept(get(signed).to(&format!("/?{arrived}"))).await;
        }
    }
    for (one, other) in
        [("a=1&b=2", "a=1%26b=2"), ("a=b=c", "a%3Db=c"), ("To=+1", "To=%2B1"), ("a=%27", "a=%2527")]
    {
        for (signed, arrived) in [(one, other), (other, one)] {
            let changed = get(signed).to(&format!("/?{arrived}"));
            assert_eq!(app.send(changed).await.outcome(), MISMATCH, "{arrived}");
        }
    }
}

#[tokio::test]
async fn twilios_signed_text_cannot_be_cut_where_twilio_does_not_cut_it() {
    let (app, signer) = (twilio(), signer(Twilio::at(PUBLIC_URL)));
    let form = signer.request("AccountSid=AC1").uri("/?order=123").sign().unwrap();
    let get = signer.request("").method(Method::GET).uri("/?a=1&Digits=2").sign().unwrap();
    let json = signer.request("{}").sign().unwrap();
    let digest = json.uri().query().unwrap();
    let text = format!("Body=%26{digest}%26&To=1");
    let message = signer.request(text).uri("/?a=1").sign().unwrap();
    for (genuine, uri, body) in [
        (&form, "/?order=12", "3=&AccountSid=AC1"),
        (&form, "/?order=12", "3AccountSid=AC1"),
        (&form, "/", "%3Forder=%3D123AccountSidAC1"),
        (&get, "/?a=1&", "Digits=%3D2"),
        (&message, format!("/?a=1Body&{digest}&To1").as_str(), "{}"),
    ] {
        let cut = genuine.clone().with_body(body).to(uri);
        assert_eq!(app.send(cut).await.outcome(), MISMATCH, "{uri}");
    }
    let custom = signer.request("AccountSid=AC1&SipHeader_X-Id=1&_a=2&b[0].c=3").sign().unwrap();
    for genuine in [form, get, json, message, custom] {
        app.accept(genuine).await;
    }
}
