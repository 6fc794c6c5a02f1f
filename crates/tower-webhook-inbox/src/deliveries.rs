//! Counts how requests ended, so that operators can see refusals. Junk costs no write of its own.

use std::collections::HashMap;
use std::sync::Mutex;

use tower_webhook::Outcome;
use tower_webhook::internal::lock;

use crate::operator::Deliveries;

type Counts = HashMap<(Outcome, Option<&'static str>), u64>;

/// The counts that are not yet written, by endpoint.
#[derive(Default)]
pub(crate) struct DeliveryCounts(Mutex<HashMap<String, Counts>>);

impl DeliveryCounts {
    /// Says whether this is the first since they were last taken.
    pub(crate) fn add(&self, name: &str, outcome: Outcome, cause: Option<&'static str>) -> bool {
        let mut endpoints = lock(&self.0);
        let is_first = endpoints.is_empty();
        let counts = match endpoints.get_mut(name) {
            Some(counts) => counts,
            None => endpoints.entry(name.into()).or_default(),
        };
        *counts.entry((outcome, cause)).or_default() += 1;
        is_first
    }

    pub(crate) fn take(&self) -> Vec<Deliveries> {
        let mut rows = Vec::new();
        for (name, counts) in std::mem::take(&mut *lock(&self.0)) {
            rows.extend(counts.into_iter().map(|((outcome, cause), count)| Deliveries {
                name: name.clone(),
                outcome: outcome.as_str().into(),
                cause: cause.map(String::from),
                count,
                ..Deliveries::default()
            }));
        }
        // So that replicas lock the rows in one order.
        rows.sort_by(|a, b| (&a.name, &a.outcome, &a.cause).cmp(&(&b.name, &b.outcome, &b.cause)));
        rows
    }
}
