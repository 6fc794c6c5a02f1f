//! A stream's leader takes all of its writes, and JetStream picks one at random. This evens them out.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::api::{Api, retry_during_election};
use super::names::Stream;
use super::streams::find;
use crate::{Error, try_all_of};

/// The leader that steps down picks its successor, so it can take a few tries.
const MOST_ELECTIONS: usize = 20;
/// A new leader can be unseated by an election that began at the same time.
const TIME_TO_SETTLE: Duration = Duration::from_millis(300);

/// Gives each of the `new` streams to the server of its own that leads the fewest. Those that are
/// `in_use` stay as they are, since an election refuses events for a moment.
pub(super) async fn spread(api: &Api, in_use: &[Stream], new: &[Stream]) -> Result<(), Error> {
    let mut led = HashMap::<_, usize>::new();
    for stream in in_use {
        *led.entry(Servers::of(api, stream).await?.leader).or_default() += 1;
    }
    let mut elections = Vec::new();
    for stream in new {
        // Ties go by name, so that replicas which start together choose alike.
        let load = |server: &String| (led.get(server).copied(), server.clone());
        let chosen = Servers::of(api, stream).await?.all.into_iter().min_by_key(load);
        let chosen = chosen.unwrap_or_default();
        *led.entry(chosen.clone()).or_default() += 1;
        elections.push(elect(api, stream, chosen));
    }
    try_all_of(elections).await.map(drop)
}

async fn elect(api: &Api, stream: &Stream, chosen: String) -> Result<(), Error> {
    let step_down = format!("STREAM.LEADER.STEPDOWN.{}", stream.name);
    let is_led = async || Ok::<_, Error>(Servers::of(api, stream).await?.leader == chosen);
    for _ in 0..MOST_ELECTIONS {
        let was_led = is_led().await?;
        if !was_led && let Err(error) = api.call::<Value>(&step_down, json!({})).await {
            // A user who may not ask gets no answer. Uneven leaders lose nothing.
            if error.code().is_none() {
                break;
            }
        }
        sleep(TIME_TO_SETTLE).await;
        if is_led().await? && was_led {
            break;
        }
    }
    Ok(())
}

/// The names of a stream's servers. Outside a cluster they are empty.
struct Servers {
    leader: String,
    all: Vec<String>,
}

impl Servers {
    async fn of(api: &Api, stream: &Stream) -> Result<Self, Error> {
        let cluster = retry_during_election(|| find(api, stream)).await?["cluster"].take();
        let name = |name: &Value| name.as_str().unwrap_or_default().to_owned();
        let followers = cluster["replicas"].as_array().into_iter().flatten();
        let all = followers.map(|peer| &peer["name"]).chain([&cluster["leader"]]).map(name);
        Ok(Self { leader: name(&cluster["leader"]), all: all.collect() })
    }
}
