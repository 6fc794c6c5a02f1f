//! What an operator does to jobs.

use rusqlite::Result;
use tower_webhook_inbox::backend::Change;
use tower_webhook_inbox::operator::{self, Action, Happening};

use super::jobs::{Job, Status};
use super::sql::stamp;
use super::{Changes, remove};

/// Gives how many of the jobs it acted on.
pub(crate) fn change(changes: &mut Changes<'_>, change: &Change<'_>) -> Result<u64> {
    if change.action == Action::Erase {
        return remove::erase(changes, change.numbers);
    }
    let mut touched = 0;
    for &number in change.numbers {
        let Some(job) = Job::load(changes, number)? else { continue };
        let status = job.shown_status();
        if change.action.applies_to(status) && change.status.is_none_or(|only| only == status) {
            touched += u64::from(act(changes, job, change)?);
        }
    }
    Ok(touched)
}

fn act(changes: &mut Changes<'_>, mut job: Job, change: &Change<'_>) -> Result<bool> {
    let had_finished = job.processed_at.is_some_and(|at| at <= stamp(change.finished_by));
    match (change.action, job.shown_status()) {
        (Action::Retry, operator::Status::Failed) => {
            changes.requeue(job, Happening::Retried, change.by)?;
        }
        (Action::Retry, _) if job.due_at > changes.now => {
            changes.note(&mut job, Happening::Retried, None, change.by)?;
            changes.retry_at(job, changes.now)?;
        }
        // One whose handler has committed but not returned must not run twice at once.
        (Action::Replay, _) if had_finished && !job.is_running() => {
            changes.requeue(job, Happening::Replayed, change.by)?;
        }
        (Action::Discard, _) => {
            changes.note(&mut job, Happening::Discarded, None, change.by)?;
            changes.save(Job { token: None, ..job }, Status::Discarded)?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}
