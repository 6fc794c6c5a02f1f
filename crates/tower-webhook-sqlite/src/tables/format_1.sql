-- Times and durations are in microseconds, and times count from 1970.

-- One row.
CREATE TABLE tower_webhook_state (
    format INTEGER NOT NULL,
    -- The number of the newest job there has ever been.
    last_number INTEGER NOT NULL,
    syncs INTEGER NOT NULL,
    -- Each process empties the WAL when this has grown, since the one that erased may be gone.
    erasures INTEGER NOT NULL,
    -- What a readiness check writes and removes again.
    probe BLOB
);
INSERT INTO tower_webhook_state VALUES (1, 0, 0, 0, NULL);

-- A key is in the inbox (event), claimed by a store (token, until expires_at) or done (until expires_at).
CREATE TABLE tower_webhook_keys (
    key BLOB PRIMARY KEY,
    event INTEGER,
    token BLOB,
    expires_at INTEGER
) WITHOUT ROWID;
CREATE INDEX tower_webhook_keys_by_expiry ON tower_webhook_keys (expires_at) WHERE expires_at IS NOT NULL;

-- What was received. It never changes. Its jobs have the numbers from its own to last_job.
CREATE TABLE tower_webhook_events (
    number INTEGER PRIMARY KEY,
    last_job INTEGER NOT NULL,
    -- The job of which it is a follow-up.
    follows INTEGER,
    key BLOB NOT NULL,
    retention INTEGER NOT NULL,
    provider TEXT NOT NULL,
    id TEXT NOT NULL,
    tenant TEXT,
    group_name TEXT,
    ordering_key TEXT,
    signed_at INTEGER,
    is_late INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    query TEXT,
    headers BLOB NOT NULL,
    -- An LZ4 block if it is shorter than bytes.
    body BLOB NOT NULL
);
CREATE INDEX tower_webhook_events_by_id ON tower_webhook_events (id);
CREATE INDEX tower_webhook_follow_ups ON tower_webhook_events (follows) WHERE follows IS NOT NULL;

-- One event at one endpoint.
CREATE TABLE tower_webhook_jobs (
    number INTEGER PRIMARY KEY,
    event INTEGER NOT NULL,
    endpoint TEXT NOT NULL,
    type TEXT,
    -- A digest of the group's name, or 0.
    group_id INTEGER NOT NULL,
    -- A digest of the ordering key.
    lane BLOB,
    received_at INTEGER NOT NULL,
    occurred_at INTEGER,
    -- queued, done, failed or discarded.
    status TEXT NOT NULL,
    -- While it is queued: behind (its lane's head), ready (once it is due) or running.
    phase TEXT,
    due_at INTEGER NOT NULL,
    is_retry INTEGER NOT NULL DEFAULT 0,
    is_snoozed INTEGER NOT NULL DEFAULT 0,
    -- Its last lease.
    token INTEGER,
    lease_until INTEGER,
    is_started INTEGER NOT NULL DEFAULT 0,
    -- It is done, but its handler has not returned yet.
    is_committed INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    -- How many entries its history has ever had.
    happenings INTEGER NOT NULL DEFAULT 0,
    -- Its last failure since it was queued, until it is done or discarded.
    failed_at INTEGER,
    processed_at INTEGER,
    last_error TEXT
);
CREATE INDEX tower_webhook_jobs_by_status ON tower_webhook_jobs (endpoint, status, received_at);
CREATE INDEX tower_webhook_failing ON tower_webhook_jobs (endpoint, status, received_at)
    WHERE failed_at IS NOT NULL;
CREATE INDEX tower_webhook_ready ON tower_webhook_jobs (endpoint, is_retry, group_id, due_at)
    WHERE phase = 'ready';
CREATE INDEX tower_webhook_running ON tower_webhook_jobs (endpoint, group_id) WHERE phase = 'running';
CREATE INDEX tower_webhook_lanes ON tower_webhook_jobs (lane, phase, coalesce(occurred_at, received_at), failures)
    WHERE lane IS NOT NULL AND phase IS NOT NULL;

-- One row for a group's ready fresh jobs, and one for its ready retries. A row may outlast its jobs.
CREATE TABLE tower_webhook_turns (
    endpoint TEXT NOT NULL,
    group_id INTEGER NOT NULL,
    is_retry INTEGER NOT NULL,
    -- 0 if it is free, -1 if its rate holds it until next_at, or else how many of its jobs were
    -- running when it reached its limit.
    hold INTEGER NOT NULL,
    -- When its next job is due or when it last had its turn, whichever is later.
    next_at INTEGER NOT NULL,
    next_job INTEGER NOT NULL,
    PRIMARY KEY (endpoint, group_id, is_retry)
) WITHOUT ROWID;
CREATE INDEX tower_webhook_turns_in_order ON tower_webhook_turns (endpoint, hold, is_retry, next_at, next_job);

-- The earliest start of a group's next job.
CREATE TABLE tower_webhook_rates (
    endpoint TEXT NOT NULL,
    group_id INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (endpoint, group_id)
) WITHOUT ROWID;
CREATE INDEX tower_webhook_rates_by_expiry ON tower_webhook_rates (expires_at);

CREATE TABLE tower_webhook_marks (
    lane BLOB NOT NULL,
    type TEXT NOT NULL,
    occurred_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (lane, type)
) WITHOUT ROWID;
CREATE INDEX tower_webhook_marks_by_expiry ON tower_webhook_marks (expires_at);

CREATE TABLE tower_webhook_history (
    job INTEGER NOT NULL,
    place INTEGER NOT NULL,
    at INTEGER NOT NULL,
    what TEXT NOT NULL,
    took INTEGER,
    text TEXT,
    PRIMARY KEY (job, place)
) WITHOUT ROWID;

CREATE TABLE tower_webhook_endpoints (
    name TEXT PRIMARY KEY,
    -- How many jobs have each status.
    queued INTEGER NOT NULL DEFAULT 0,
    done INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    discarded INTEGER NOT NULL DEFAULT 0,
    last_received_at INTEGER,
    is_paused INTEGER NOT NULL DEFAULT 0,
    -- What a worker last announced.
    served_at INTEGER,
    is_limited INTEGER NOT NULL DEFAULT 0,
    -- The earliest start of its next job, under a rate.
    next_start INTEGER NOT NULL DEFAULT 0,
    is_retry_next INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

-- How many of the jobs that are kept arrived in each minute.
CREATE TABLE tower_webhook_arrivals (
    endpoint TEXT NOT NULL,
    minute INTEGER NOT NULL,
    jobs INTEGER NOT NULL,
    PRIMARY KEY (endpoint, minute)
) WITHOUT ROWID;

CREATE TABLE tower_webhook_deliveries (
    hour INTEGER NOT NULL,
    endpoint TEXT NOT NULL,
    outcome TEXT NOT NULL,
    -- Empty if it is not known.
    cause TEXT NOT NULL,
    count INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    PRIMARY KEY (endpoint, hour, outcome, cause)
) WITHOUT ROWID;
