//! Reading: exact bytes, limits, deadlines and the memory budget.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http::Request;
use http_body::{Body, Frame, SizeHint};
use http_body_util::StreamBody;
use serde_json::{Value, json};
use test_support::HttpClient;
use tokio::io::AsyncWriteExt;
use tokio::sync::oneshot;
use tower_webhook::{GitHub, Stripe, WebhookLayer};

use crate::fixtures::*;

const KIB: usize = 1024;

fn streamed(
    request: Req,
    frames: impl Stream<Item = Bytes> + Send,
) -> Request<impl Body<Data = Bytes> + Send> {
    request.map(|_| StreamBody::new(frames.map(|data| Ok::<_, Infallible>(Frame::data(data)))))
}

/// A genuine upload whose last byte comes when the sender is dropped.
fn stalled(bytes: usize) -> (Request<impl Body<Data = Bytes> + Send>, oneshot::Sender<()>) {
    let request = github_of(bytes);
    let mut start = request.bytes();
    let last = start.split_off(bytes - 1);
    let (resume, resumed) = oneshot::channel();
    (streamed(request, stream::iter([start]).chain(resumed.map(|_| last).into_stream())), resume)
}

#[tokio::test]
async fn odd_bodies_reach_the_handler_byte_for_byte() {
    let deep = format!(r#"{{"a":{}{},"id":"deep"}}"#, "[".repeat(1_000_000), "]".repeat(1_000_000));
    let bodies: [Bytes; 7] = [
        r#"{"a": "\u2028"}"#.into(),
        r#"{"a":"\u0000","b":"\ud800"}"#.into(),
        r#"{"id":"evt_drift","type":"never.seen","request":"req_1"}"#.into(),
        Bytes::new(),
        Bytes::from_static(b"\xff\xfe\0"),
        "[".repeat(1_000_000).into(),
        deep.into(),
    ];
    for framework in FRAMEWORKS {
        let app = App::new(stripe_layer());
        let server = app.serve(framework).await;
        for body in &bodies {
            let answer = HttpClient::new().send(server.address, signed(Stripe, body.clone())).await;
            assert_eq!((answer.outcome(), &*answer.body), (HANDLED, Handler::REPLY));
            assert!(app.handler.last().body() == body);
        }
        let deep = app.handler.last();
        assert_eq!((deep.id(), deep.event_type()), ("deep", None));
        assert!(deep.json::<Value>().is_err());
    }
}

#[tokio::test]
async fn a_body_of_one_frame_is_not_copied() {
    let request = github_of(8 * KIB);
    let sent = request.bytes();
    let event = App::new(WebhookLayer::github(SECRET)).accept(request).await;
    assert_eq!(event.body().as_ptr(), sent.as_ptr());
}

#[tokio::test]
async fn a_chunked_body_is_joined() {
    for framework in FRAMEWORKS {
        let app = App::new(stripe_layer());
        let request = stripe("evt_1");
        let mut upload = Upload::start(&app.serve(framework).await, &request, None).await;
        for chunk in request.bytes().chunks(7).chain([&[][..]]) {
            upload.write_chunk(chunk).await;
        }
        upload.expect(HANDLED).await;
        assert_eq!(app.handler.last().body(), &request.bytes());
    }
}

#[tokio::test]
async fn a_form_is_verified_raw_and_then_unwrapped() {
    let app = App::new(WebhookLayer::github(SECRET));
    let form = "payload=%7B%22a%22%3A%22b+c%22%7D";
    let event = app.accept(signed(GitHub, form)).await;
    assert_eq!(event.body(), form);
    assert_eq!(event.json::<Value>().unwrap(), json!({ "a": "b c" }));

    // The content type is not signed, so it must not change how a body is read.
    let relabelled = signed(GitHub, r#"{"a":"&payload=1&"}"#)
        .with_header("content-type", "application/x-www-form-urlencoded");
    assert_eq!(app.accept(relabelled).await.field("a").unwrap(), "&payload=1&");
}

#[tokio::test]
async fn the_limit_is_the_providers_and_exact() {
    for (name, limit) in [("github", 25 * MIB), ("shopify", 5 * MIB)] {
        let account = Account::of(name);
        let app = App::new(account.layer());
        let of_length = |bytes: usize| account.sign(format!("{{{}}}", " ".repeat(bytes - 2)));
        app.accept(of_length(limit)).await;
        assert_eq!(app.send(of_length(limit + 1)).await.outcome(), TOO_LARGE);
    }
}

#[tokio::test]
async fn headers_alone_are_enough_to_refuse() {
    for framework in FRAMEWORKS {
        let server = App::new(stripe_layer()).serve(framework).await;
        Upload::start(&server, &Req::default(), Some(10)).await.expect(MISSING).await;
        Upload::start(&server, &stripe("evt_1"), Some(5 * MIB + 1)).await.expect(TOO_LARGE).await;
    }
}

#[tokio::test]
async fn a_stalled_or_broken_body_gets_a_503() {
    for framework in FRAMEWORKS {
        let impatient = App::new(stripe_layer().read_timeout(Duration::from_millis(50)));
        let server = impatient.serve(framework).await;
        let mut stalled = Upload::start(&server, &stripe("evt_1"), Some(100)).await;
        stalled.write(b"{").await;
        stalled.expect((503, "read-timeout")).await;

        let server = App::new(stripe_layer()).serve(framework).await;
        let mut broken = Upload::start(&server, &stripe("evt_1"), Some(100)).await;
        broken.write(b"{").await;
        broken.writer.shutdown().await.unwrap();
        broken.expect((503, "bad-body")).await;
    }
}

#[tokio::test]
async fn an_endless_body_ends_at_the_limit() {
    for framework in FRAMEWORKS {
        let server = App::new(stripe_layer().body_limit(4 * KIB)).serve(framework).await;
        let mut upload = Upload::start(&server, &stripe("evt_1"), None).await;
        // No last chunk follows, so only counting can end this.
        for _ in 0..5 {
            upload.write_chunk(&[b'x'; KIB]).await;
        }
        upload.expect(TOO_LARGE).await;
    }
    let endless = streamed(stripe("evt_1"), stream::repeat(vec![0; KIB].into()));
    assert_eq!(App::new(stripe_layer()).send(endless).await.outcome(), TOO_LARGE);
}

#[tokio::test]
async fn endless_empty_frames_end_at_the_deadline() {
    let app = App::new(stripe_layer().read_timeout(Duration::from_millis(20)));
    let endless = streamed(stripe("evt_1"), stream::repeat(Bytes::new()));
    assert_eq!(app.send(endless).await.outcome(), (503, "read-timeout"));
}

#[tokio::test]
async fn a_body_that_ends_short_of_what_its_server_promised_is_refused() {
    struct CutShort(Option<Bytes>);

    impl Body for CutShort {
        type Data = Bytes;
        type Error = Infallible;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
            Poll::Ready(self.0.take().map(|data| Ok(Frame::data(data))))
        }

        fn size_hint(&self) -> SizeHint {
            SizeHint::with_exact(1 + self.0.as_ref().map_or(0, Bytes::len) as u64)
        }
    }

    let (app, request) = (App::new(stripe_layer()), stripe("evt_1"));
    let body = CutShort(Some(request.bytes()));
    assert_eq!(app.send(request.map(|_| body)).await.outcome().1, "bad-body");
    app.accept(stripe("evt_1")).await;
}

#[tokio::test]
async fn a_claimed_length_takes_nothing_from_the_budget() {
    let app = App::new(WebhookLayer::github(SECRET).memory_budget(64 * KIB));
    let (mut request, resume) = stalled(10);
    request.headers_mut().insert("content-length", (20 * MIB).into());
    let mut waiting = app.send(request);
    assert!((&mut waiting).now_or_never().is_none());
    app.accept(github_of(60 * KIB)).await;
    drop(resume);
    assert_eq!(waiting.await.outcome(), HANDLED);
}

#[tokio::test]
async fn the_largest_stalled_upload_makes_way_for_a_smaller_event() {
    let app = App::new(WebhookLayer::github(SECRET).memory_budget(100 * KIB));
    let [largest, other] = [70 * KIB, 29 * KIB].map(|bytes| {
        let (request, resume) = stalled(bytes);
        let mut answer = app.send(request);
        assert!((&mut answer).now_or_never().is_none());
        async move {
            drop(resume);
            answer.await
        }
    });
    assert_eq!(app.send(github_of(80 * KIB)).await.outcome(), UNAVAILABLE);
    app.accept(github_of(8 * KIB)).await;
    assert_eq!(largest.await.outcome(), UNAVAILABLE);
    assert_eq!(other.await.outcome(), HANDLED);
    // Nothing is left on the books.
    app.accept(github_of(100 * KIB)).await;
}

#[tokio::test]
async fn stalled_sockets_do_not_lock_out_a_small_event() {
    for framework in FRAMEWORKS {
        let app = App::new(WebhookLayer::github(SECRET).memory_budget(32 * KIB));
        let server = app.serve(framework).await;
        let mut uploads = Vec::new();
        for _ in 0..8 {
            let mut upload = Upload::start(&server, &github_of(1), Some(MIB)).await;
            upload.write(&[b'x'; 4 * KIB]).await;
            uploads.push(upload);
        }
        server.holds(8).await;
        assert_eq!(HttpClient::new().send(server.address, github_of(KIB)).await.outcome(), HANDLED);
    }
}

#[tokio::test]
async fn bodies_in_handlers_hold_the_budget_but_leave_room_for_small_ones() {
    let app = App::scripted(WebhookLayer::github(SECRET).memory_budget(8 * MIB), [Act::Wait(200)]);
    // Its sender hangs up, and its bytes still count.
    assert!(app.send(github_of(7 * MIB)).now_or_never().is_none());
    assert_eq!(app.send(github_of(MIB / 2)).await.outcome(), UNAVAILABLE);
    app.accept(github_of(8 * KIB)).await;
    app.handler.go_on();
    app.layer.drained().await;
    app.accept(github_of(7 * MIB)).await;
}
