use std::time::Duration;

use test_support::TestDatabase;
use tower_webhook::DedupeStore;
use tower_webhook_postgres::operator::{Filter, Status};
use tower_webhook_postgres::{Inbox, Job, Retry};

use crate::{HOUR, NAME, credit, enqueue, event, inbox, succeed};

/// Ids 0 to 29: in turn done, failed and pending, and in turn of the types `even` and `odd`.
async fn mixed() -> (TestDatabase, Inbox) {
    let (database, inbox) = inbox().await;
    for id in 0..30 {
        enqueue(&inbox, [event(id).with_event_type(["even", "odd"][id % 2])]).await;
    }
    let handler = async |job: Job| match job.id().parse::<u32>()? % 3 {
        0 => credit(job).await,
        1 => Err(Retry::never("broken").into()),
        _ => Err(Retry::after(HOUR, "later").into()),
    };
    inbox.worker().handle(NAME, handler).run_until_idle().await.unwrap();
    (database, inbox)
}

async fn ids(inbox: &Inbox, filter: Filter) -> Vec<u32> {
    let (mut ids, mut after) = (Vec::new(), None);
    loop {
        let page = inbox.list(&filter, after, 4).await.unwrap();
        ids.extend(page.entries.iter().map(|entry| entry.id.parse::<u32>().unwrap()));
        let Some(next) = page.next else { break };
        after = Some(next.to_string().parse().unwrap());
    }
    assert_eq!(inbox.count(&filter).await.unwrap(), ids.len() as u64);
    ids
}

#[tokio::test]
async fn finds_a_rare_status_behind_many_other_events() {
    let (_database, inbox) = mixed().await;
    enqueue(&inbox, (30..400).map(|id| event(id).with_event_type("odd"))).await;
    let odd = || Filter::new().event_type("odd");
    assert_eq!(ids(&inbox, odd().status(Status::Failed)).await, [25, 19, 13, 7, 1]);
    assert_eq!(ids(&inbox, odd().status(Status::Done)).await, [27, 21, 15, 9, 3]);
    assert_eq!(ids(&inbox, Filter::new().status(Status::Failed)).await.len(), 10);
    assert_eq!(ids(&inbox, Filter::new().status(Status::Pending)).await.len(), 380);
}

#[tokio::test]
async fn pruning_ends_although_events_keep_finishing() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, (0..3).map(event)).await;
    inbox.worker().handle(NAME, succeed).run_until_idle().await.unwrap();
    assert_eq!(inbox.prune(None, Duration::MAX, drop).await.unwrap(), 0);
    database
        .execute(
            "UPDATE webhook.results SET processed_at = 'infinity' WHERE number > 1;
            CREATE FUNCTION finish_another() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                UPDATE webhook.results SET processed_at = now() WHERE number = OLD.number + 1;
                RETURN NULL;
            END $$;
            CREATE TRIGGER busy AFTER DELETE ON webhook.results FOR EACH ROW EXECUTE FUNCTION finish_another()",
        )
        .await;
    assert_eq!(inbox.prune(None, Duration::ZERO, drop).await.unwrap(), 1);
}

#[tokio::test]
async fn a_late_inline_success_does_not_finish_the_consumer_that_has_inherited_its_key() {
    let (_database, inbox) = inbox().await;
    let event = event(1).with_consumer("audit");
    enqueue(&inbox, [event.clone()]).await;
    inbox.worker().handle(NAME, succeed).run_until_idle().await.unwrap();
    assert_eq!(inbox.prune(Some(NAME), Duration::ZERO, drop).await.unwrap(), 1);
    inbox.store().complete(&event.key(NAME), HOUR).await.unwrap();
    let audit = inbox.worker().handle("audit", succeed);
    assert_eq!(audit.run_until_idle().await.unwrap().done, 1);
}
