use crate::{Ran, cli, file, run};

const BODY: &str = r#"{"id":"evt_1","type":"invoice.paid"}"#;

async fn sign(provider: &str, extra: &[&str]) -> Ran {
    let body = file(BODY);
    let mut command =
        cli(&["sign", provider, "--body", body.to_str().unwrap(), "--now", "1700000000"]);
    command.args(extra);
    run(command).await
}

async fn verify(provider: &str, headers: &str, body: &str, extra: &[&str]) -> Ran {
    let body = file(body);
    let mut command = cli(&["verify", provider, "--body", body.to_str().unwrap()]);
    command.args(headers.lines().flat_map(|line| ["--header", line])).args(extra);
    run(command).await
}

#[tokio::test]
async fn verify_accepts_what_sign_prints_and_explains_the_rest() {
    let headers = sign("stripe", &[]).await.stdout;
    let newline = format!("{BODY}\n");
    for (provider, body, now, code, advice) in [
        ("stripe", BODY, "1700000000", 0, "valid"),
        ("stripe", BODY, "1700000412", 1, "412 s old"),
        ("stripe", &newline, "1700000000", 1, "newline"),
        ("stripe", "{}", "1700000000", 1, "test and live"),
        ("github", BODY, "1700000000", 1, "`stripe`"),
    ] {
        let ran = verify(provider, &headers, body, &["--now", now]).await;
        assert!(ran.code == code && ran.stdout.contains(advice), "{advice}: {ran:?}");
    }
}

#[tokio::test]
async fn signed_urls_go_through_both() {
    let signed = sign("twilio", &["--url", "https://example.test/sms?to=1"]).await;
    let url = signed.stderr.trim().strip_prefix("send it to ").unwrap();
    assert_eq!(verify("twilio", &signed.stdout, BODY, &["--url", url]).await.code, 0);
    let ran =
        verify("twilio", &signed.stdout, BODY, &["--url", &url.replace("https", "http")]).await;
    assert!(ran.code == 1 && ran.stdout.contains("https"), "{ran:?}");
    assert!(verify("twilio", &signed.stdout, BODY, &[]).await.stderr.contains("--url"));
}

#[tokio::test]
async fn another_senders_option_is_refused_but_its_variable_is_not() {
    for provider in ["stripe", "notion"] {
        let ran = sign(provider, &["--endpoint-id", "ep_1"]).await;
        assert!(ran.code == 1 && ran.stderr.contains("takes no --endpoint-id"), "{ran:?}");
    }
    let body = file(BODY);
    let mut command = cli(&["sign", "stripe", "--body", body.to_str().unwrap()]);
    command.env("WEBHOOK_VERIFY_TOKEN", "for-meta");
    assert_eq!(run(command).await.code, 0);
}
