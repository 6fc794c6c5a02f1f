//! The list of checks, with the parts that each needs. A check fails by panicking.

mod changing;
mod consumers;
mod counting;
mod erasing;
mod finding;
mod follow_ups;
mod groups;
mod leases;
mod limits;
mod ordering;
mod recovery;
mod stories;
mod storing;
mod transactions;
mod working;

use futures_util::future::LocalBoxFuture;

use super::rig::Rig;
use super::{Part, Storage};

/// What nearly every check uses.
mod prelude {
    pub(super) use std::time::SystemTime;

    pub(super) use tower_webhook::{BoxError, Event};

    pub(super) use crate::Inbox;
    pub(super) use crate::backend::{Backend, Disposition, LeaseRequest, Records};
    pub(super) use crate::operator::{Action, Filter, Status};
    pub(super) use crate::testing::Storage;
    pub(super) use crate::testing::handlers::*;
    pub(super) use crate::testing::rig::*;
}

pub(super) struct Check<S: Storage> {
    pub(super) name: &'static str,
    pub(super) needs: &'static [Part],
    pub(super) run: fn(&Rig<S>) -> LocalBoxFuture<'_, ()>,
}

macro_rules! checks {
    ($($topic:ident { $($check:ident $(: $part:ident $(+ $more:ident)*)?,)* })*) => {
        vec![$($(Check {
            name: concat!(stringify!($topic), "::", stringify!($check)),
            needs: &[$(Part::$part $(, Part::$more)*)?],
            run: |rig| Box::pin($topic::$check(rig)),
        },)*)*]
    };
}

pub(super) fn all<S: Storage>() -> Vec<Check<S>> {
    checks! {
        storing {
            an_event_comes_back_whole,
            a_mixed_batch_answers_for_each_event,
            distinct_events_are_never_merged,
            racing_replicas_store_each_event_once,
            keys_are_shared_with_the_store,
            a_key_lasts_for_its_job_and_its_retention: Archive,
            a_number_is_never_used_again: Archive,
            a_readiness_check_leaves_no_trace,
        }
        leases {
            jobs_go_in_order_and_as_many_as_asked_for,
            racing_workers_never_share_a_job,
            only_unpaused_endpoints_with_due_jobs_are_due,
            each_outcome_is_recorded,
            only_failures_use_up_attempts,
            jobs_that_are_handed_back_keep_their_place: Turns,
            retries_go_by_when_they_became_due,
            retries_and_fresh_jobs_take_turns: Turns,
            a_hasty_lease_overlooks_no_job_for_long,
            endpoints_that_no_worker_serves_are_named,
        }
        recovery {
            only_leases_that_ran_out_are_taken_back,
            a_former_holder_changes_nothing,
            a_late_success_counts_until_the_job_is_leased_again,
            only_a_job_that_started_is_blamed,
            an_attempt_that_ends_clears_the_suspicion,
            a_repeat_offender_runs_alone,
            a_live_worker_keeps_its_lease,
        }
        working {
            several_workers_run_each_event_once,
            a_local_event_wakes_the_worker_without_a_poll,
            each_kind_of_failure_is_recorded,
            attempts_run_out_but_not_by_snoozing,
            a_fresh_event_does_not_wait_for_a_flood_of_retries: Turns,
            events_wait_unharmed_while_a_service_is_down,
            a_stuck_endpoint_starves_no_other,
            large_bodies_stay_within_the_memory_budget,
            shutdown_finishes_running_jobs_and_hands_back_the_rest,
            a_job_that_outlasts_the_drain_goes_back,
            a_call_that_outlives_its_handler_ends_in_an_error,
            a_batch_is_split_until_the_bad_event_fails_alone,
            a_worker_prunes_what_has_finished: Archive,
        }
        ordering {
            waiting_events_go_by_their_own_time: Ordering,
            a_running_event_holds_up_its_own_lane_only: Ordering,
            the_head_is_chosen_anew_when_a_job_goes_back: Ordering,
            a_failing_event_holds_its_lane_until_it_has_failed: Ordering,
            a_resent_or_replayed_event_joins_its_lane: Ordering + Archive,
            discarding_the_head_frees_its_lane: Ordering,
            racing_arrivals_neither_overlap_nor_are_stranded: Ordering,
            a_batch_holds_one_event_of_each_lane: Ordering,
            only_a_newer_done_event_of_the_lane_supersedes: Ordering + Archive,
            a_mark_expires_with_its_key: Ordering + Archive,
        }
        groups {
            groups_take_turns_from_one_lease_to_the_next: Groups,
            one_lease_is_shared_between_groups: Groups,
            groups_with_nothing_due_hide_no_other: Groups,
            a_quiet_group_does_not_wait_for_a_noisy_one: Groups,
        }
        limits {
            racing_workers_keep_to_the_concurrency: Limits,
            a_dead_workers_place_is_given_to_another: Limits,
            a_rate_holds_jobs_back_and_says_for_how_long: Limits,
            starts_within_one_lease_are_spaced: Limits,
            workers_finish_everything_within_their_limits: Limits,
        }
        consumers {
            each_has_its_own_retries_pause_and_status,
            a_resend_queues_only_those_that_failed,
            one_that_is_added_later_gets_only_new_events,
            each_has_its_own_order_and_marks: Ordering,
            the_body_stays_until_the_last_is_pruned: Archive,
            a_failed_consumer_is_resent_after_the_first_is_pruned: Archive,
        }
        follow_ups {
            one_is_stored_when_its_job_becomes_done: FollowUps,
            none_is_left_of_an_attempt_that_did_not_succeed: FollowUps,
            a_late_success_has_its_follow_up_or_does_not_count: FollowUps,
            a_former_holder_can_add_none: FollowUps,
            a_known_key_drops_one_but_a_claim_does_not: FollowUps,
            each_tenant_gets_one_and_a_replay_adds_none: FollowUps + Archive,
            a_split_batch_keeps_those_of_the_runs_that_succeeded: FollowUps,
            an_ordered_one_joins_its_lane: FollowUps + Ordering,
        }
        transactions {
            writes_commit_with_done_and_never_without: Transactions,
            a_handler_that_is_stopped_leaves_no_half: Transactions + FollowUps,
            an_attempt_that_was_taken_over_commits_nothing: Transactions,
            a_job_that_outlives_its_handler_can_write_nothing: Transactions,
            a_commit_that_was_lost_is_not_recorded_as_done: Transactions,
            racing_workers_and_split_batches_write_once: Transactions,
            an_erased_job_commits_nothing: Transactions + Erasure + FollowUps,
            operators_do_not_wait_for_a_handlers_transaction: Transactions + Erasure + FollowUps,
        }
        finding {
            lists_go_newest_first_by_name_id_number_and_status: Archive,
            pages_miss_and_repeat_nothing_while_events_arrive,
            each_condition_narrows_a_list: Search + Archive + Ordering,
            a_search_finds_text_literally_wherever_it_is: Search,
            a_rare_event_is_found_behind_many_others: Search,
            failing_events_are_grouped_and_changed_by_cause: Search,
        }
        changing {
            a_retry_queues_failed_events_and_ends_a_wait,
            a_discarded_event_never_runs_and_stays_a_duplicate,
            a_replay_runs_a_finished_event_again: Archive,
            two_replays_that_overlap_count_as_one: Archive,
            an_action_touches_only_what_it_applies_to,
            a_change_can_be_kept_to_the_events_that_were_seen: Search,
            bulk_changes_and_pruning_go_in_batches: Archive,
            pruning_removes_only_what_finished_long_enough_ago: Archive,
        }
        erasing {
            events_in_any_status_go_and_their_keys_stay: Erasure,
            all_consumers_of_an_event_go_with_it: Erasure,
            the_key_stays_for_a_whole_retention_from_then: Erasure,
            a_lane_loses_its_marks_and_moves_on: Erasure + Ordering,
            a_running_job_leaves_no_follow_up: Erasure + FollowUps,
        }
        stories {
            the_history_has_each_attempt_and_who_changed_what: Stories,
            a_first_success_and_a_crash_are_in_the_history: Stories,
            the_oldest_of_a_long_history_goes_first: Stories,
            a_pending_event_says_why_it_waits: Stories,
            an_ordered_event_names_the_one_it_waits_for: Stories + Ordering,
            consumers_and_follow_ups_are_linked: Stories + FollowUps,
        }
        counting {
            each_status_and_the_oldest_wait_are_counted: Archive,
            counts_agree_with_lists_after_any_sequence: Archive,
            arrivals_and_failures_are_counted_by_period: Activity,
            deliveries_add_up_by_hour_outcome_and_cause: Activity,
            a_receivers_refusals_reach_the_operator: Activity,
        }
    }
}
