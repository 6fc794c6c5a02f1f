//! For every provider that signs its body: what the signer makes verifies, and no change to what is signed does.

use fastrand::Rng;
use http::Method;
use tower_webhook::{Coverage, Rejection};

use crate::fixtures::*;

const ROUNDS: usize = 6;

/// Bytes of any kind. Senders that sign the URL get JSON: Twilio signs a form's decoded fields and
/// not its bytes, and the others' bodies must show where the query ends. X and Shopify take JSON.
fn body(name: &str, seconds: u64, random: &mut Rng) -> Vec<u8> {
    let mut body = vec![0; random.usize(1..400)];
    random.fill(&mut body);
    if matches!(name, "twilio" | "square" | "hubspot" | "x" | "shopify") {
        body[0] = b'{';
    }
    if name == "shopify" {
        body.push(b'}');
    }
    if name == "linear" {
        body.splice(..0, format!(r#"{{"webhookTimestamp":{seconds}000,"#).into_bytes());
    }
    body
}

fn is_signed(name: &str, header: &str) -> bool {
    ["signature", "hmac", "timestamp"].iter().any(|word| header.contains(word))
        || matches!(header, "webhook-id" | "svix-id")
        || (name, header) == ("twitch", "twitch-eventsub-message-id")
}

/// Changes the meaning of one letter or digit: its case is no part of a hex signature, and the last
/// base64 digit has spare bits, which is why the end is left alone.
fn with_one_changed(text: &str, random: &mut Rng) -> String {
    let places = text[..text.len() - 3].char_indices().filter(|(_, c)| c.is_ascii_alphanumeric());
    let (place, old) = random.choice(places.collect::<Vec<_>>()).unwrap();
    format!("{}{}{}", &text[..place], if old == '1' { '2' } else { '1' }, &text[place + 1..])
}

fn changes(name: &str, request: &Req, random: &mut Rng) -> Vec<Req> {
    let body = request.bytes();
    let mut flipped = body.to_vec();
    flipped[random.usize(..body.len())] ^= 1 << random.u8(..8);
    let bodies = [flipped, body[1..].to_vec(), [&body[..], &[random.u8(..)]].concat()];
    let mut changed: Vec<_> = bodies.map(|body| request.clone().with_body(body)).into();
    for header in request.headers().keys().map(|key| key.as_str()).filter(|h| is_signed(name, h)) {
        let value = with_one_changed(&request.text_of(header), random);
        changed
            .extend([request.clone().with_header(header, value), request.clone().without(header)]);
    }
    if matches!(name, "twilio" | "square" | "hubspot") {
        changed.push(request.clone().to(&request.uri().to_string().replace("n=1", "n=2")));
    }
    if name == "hubspot" {
        let mut put = request.clone();
        *put.method_mut() = Method::PUT;
        changed.push(put);
    }
    changed
}

#[test]
fn what_is_signed_verifies_and_any_change_or_other_key_is_refused() {
    let mut random = Rng::with_seed(20_270_102);
    for name in Account::names().filter(|name| Account::of(name).coverage() == Coverage::Body) {
        for round in 0..ROUNDS {
            let [account, stranger] =
                [(); 2].map(|()| Account::from_seed(name, [(); 32].map(|()| random.u8(1..0xf0))));
            let seconds = random.u64(1_000_000_000..4_000_000_000);
            let (body, time) = (body(name, seconds, &mut random), at(seconds));
            let request =
                account.signer.request(body.clone()).uri("/?n=1").at(time).sign().unwrap();

            let verified = account.verifier.verify(&request.whole(), time);
            assert_eq!(verified.unwrap_or_else(|why| panic!("{name}: {why}")).body(), &body);
            let other_key = stranger.verifier.verify(&request.whole(), time);
            assert_eq!(other_key.err(), Some(Rejection::SignatureMismatch), "{name}");
            for changed in changes(name, &request, &mut random) {
                let refusal = account.verifier.verify(&changed.whole(), time).err();
                let is_not_authentic = matches!(
                    refusal,
                    Some(
                        Rejection::SignatureMismatch
                            | Rejection::MalformedSignature
                            | Rejection::MissingSignature
                    )
                );
                assert!(is_not_authentic, "{name}, round {round}: {refusal:?} for {changed:?}");
            }
        }
    }
}
