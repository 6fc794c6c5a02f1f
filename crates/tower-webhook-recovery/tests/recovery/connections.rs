//! Connections that die, as they do while a serverless process is frozen.

use std::error::Error;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tower_webhook::{BoxError, Confirmer, Event};
use tower_webhook_recovery::{StripeApi, StripeConfirmer};

use crate::mock::{LIVE_KEY, StripeEvent};

/// Closes so many connections unanswered. On each later one it answers once, and then falls silent.
async fn stripe_that_drops(dropped: usize) -> StripeConfirmer {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut silent = Vec::new();
        for number in 0..usize::MAX {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            if number >= dropped {
                let id = head.split(['/', ' ']).find(|word| word.starts_with("evt_")).unwrap();
                let body = format!(r#"{{"id":"{id}"}}"#);
                let reply =
                    format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
                stream.write_all(reply.as_bytes()).await.unwrap();
                silent.push(stream);
            }
        }
    });
    StripeConfirmer::new(StripeApi::with_api_base(LIVE_KEY, &base).unwrap())
}

async fn confirm(confirmer: &StripeConfirmer, event: &StripeEvent) -> Result<bool, BoxError> {
    let event = Event::new("stripe", &event.id, event.json());
    tokio::time::timeout(Duration::from_secs(30), confirmer.confirm(&event)).await?
}

#[tokio::test]
async fn a_lookup_never_waits_on_a_connection_that_died_in_silence() {
    let confirmer = stripe_that_drops(0).await;
    for event in StripeEvent::paid(3) {
        assert!(confirm(&confirmer, &event).await.unwrap());
    }
}

#[tokio::test]
async fn a_lookup_whose_connection_breaks_is_repeated_once() {
    let event = &StripeEvent::paid(1)[0];
    assert!(confirm(&stripe_that_drops(1).await, event).await.unwrap());
    let error = confirm(&stripe_that_drops(2).await, event).await.unwrap_err();
    crate::assert_mentions(error, "no answer from");
}

#[tokio::test]
async fn the_networks_error_is_the_source_and_holds_no_secret() {
    let base = format!("http://127.0.0.1:{}", test_support::free_port());
    let confirmer = StripeConfirmer::new(StripeApi::with_api_base(LIVE_KEY, &base).unwrap());
    let error = confirm(&confirmer, &StripeEvent::paid(1)[0]).await.unwrap_err();
    let mut causes = std::iter::successors(Some(&*error as &dyn Error), |&cause| cause.source());
    let kind = causes.find_map(|cause| cause.downcast_ref().map(io::Error::kind));
    assert_eq!(kind, Some(io::ErrorKind::ConnectionRefused));
    let shown = format!("{error:?}");
    assert!(!shown.contains(LIVE_KEY) && !shown.contains("evt_"), "{shown}");
}
