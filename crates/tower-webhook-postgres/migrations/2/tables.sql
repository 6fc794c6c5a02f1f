INSERT INTO webhook.migrations (version, usable_from) VALUES (2, 2);

-- An event with further consumers has a row in `events` for each, and they share one body.
CREATE TABLE webhook.bodies (
    number bigint PRIMARY KEY,
    body bytea NOT NULL
);
ALTER TABLE webhook.bodies ALTER body SET STORAGE MAIN;
DO $$ BEGIN
    IF EXISTS (
        SELECT FROM pg_catalog.pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)
    ) THEN
        EXECUTE 'ALTER TABLE webhook.bodies ALTER body SET COMPRESSION lz4';
    END IF;
END $$;

ALTER TABLE webhook.events
    -- NULL stands for the tenant.
    ADD group_key text,
    -- A number in `bodies`. The row's own body is then empty.
    ADD shared_body bigint,
    -- The event whose handler queued this one.
    ADD follows bigint;
CREATE INDEX events_by_shared_body ON webhook.events (shared_body) WHERE shared_body IS NOT NULL;
CREATE INDEX events_by_follows ON webhook.events (follows) WHERE follows IS NOT NULL;

-- What running jobs have queued. A row moves to `events` when its job becomes done under that token.
CREATE TABLE webhook.follow_ups (
    LIKE webhook.events INCLUDING STORAGE INCLUDING COMPRESSION,
    token bigint NOT NULL,
    consumers text[] NOT NULL,
    consumer_lanes uuid[] NOT NULL,
    PRIMARY KEY (follows, number)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- The states are now:
--   ready    fresh, and may be leased from run_at on
--   retry    the same, but it was put back; the two take turns
--   behind   waits for another event in its lane
--   running  leased under token until run_at
--   failed   since run_at, until someone acts
ALTER TABLE webhook.queue
    -- A hash of the group, or 0 for none.
    ADD group_id bigint NOT NULL DEFAULT 0,
    -- Its run_at before the lease, so that it can be handed back to its place.
    ADD due_at timestamptz,
    ADD failed_at timestamptz,
    -- Whether it waits as `retry` or as `ready`.
    ADD is_retry boolean NOT NULL DEFAULT false,
    -- Its handler is known to have started under this lease.
    ADD is_started boolean NOT NULL DEFAULT false,
    ADD is_snoozed boolean NOT NULL DEFAULT false,
    -- An array of [seconds since 1970, what happened, milliseconds taken, text].
    ADD history jsonb;
ALTER TABLE webhook.results ADD took integer, ADD history jsonb;

DROP INDEX webhook.queue_by_state, webhook.queue_lane_heads;
UPDATE webhook.queue q SET
    group_id = coalesce(hashtextextended(left(e.tenant, 512), 0) & 4611686018427387903, 0),
    is_retry = q.attempts > (q.state = 'running')::integer,
    state = CASE WHEN q.state IN ('ready', 'suspect') AND q.attempts > 0 THEN 'retry'
        WHEN q.state = 'suspect' THEN 'ready' ELSE q.state END,
    failed_at = CASE WHEN q.state = 'failed' OR q.failures > 0 THEN least(q.run_at, now()) END
FROM webhook.events e
WHERE e.number = q.number AND (e.tenant IS NOT NULL OR q.attempts > 0 OR q.state IN ('suspect', 'failed'));

-- Only a query that names an endpoint can use this. Otherwise, when statistics say that the queue is
-- empty, a lookup by number may be planned as a scan of this whole index.
CREATE INDEX queue_by_state ON webhook.queue (endpoint, state, run_at, number) WHERE endpoint IS NOT NULL;
-- This is what keeps two events of one lane from running at once.
CREATE UNIQUE INDEX queue_lane_heads ON webhook.queue (lane)
    WHERE lane IS NOT NULL AND state IN ('ready', 'retry', 'running');
-- Only a query that says IS TRUE can use this, and such a query cannot use queue_by_state.
CREATE INDEX queue_by_group ON webhook.queue (endpoint, is_retry, group_id, run_at, number)
    WHERE (state IN ('ready', 'retry')) IS TRUE;

-- When the next event of a group may start, where a worker limits the rate. Group -1 is the endpoint.
CREATE TABLE webhook.rates (
    endpoint text COLLATE "C",
    group_id bigint,
    next_at timestamptz NOT NULL,
    PRIMARY KEY (endpoint, group_id)
) WITH (fillfactor = 50);

-- The rows of `results`, by the minute of their arrival. The minute -infinity has the totals. Each
-- connection adds to a part of its own, so that none waits for another. Part 0 gathers the others.
CREATE TABLE webhook.counts (
    endpoint text COLLATE "C",
    minute timestamptz,
    part integer,
    done bigint NOT NULL,
    discarded bigint NOT NULL,
    PRIMARY KEY (endpoint, minute, part)
) WITH (fillfactor = 70);
CREATE INDEX counts_to_gather ON webhook.counts (part) WHERE part <> 0;
INSERT INTO webhook.counts
SELECT endpoint, coalesce(minute, '-infinity'), 0,
    count(*) FILTER (WHERE NOT is_discarded), count(*) FILTER (WHERE is_discarded)
FROM (SELECT endpoint, date_trunc('minute', received_at) AS minute, is_discarded FROM webhook.results) results
GROUP BY endpoint, ROLLUP (minute);

-- How requests ended, refusals included. It holds nothing from a request.
CREATE TABLE webhook.deliveries (
    endpoint text COLLATE "C",
    hour timestamptz,
    outcome text COLLATE "C",
    cause text COLLATE "C",
    count bigint NOT NULL,
    last_at timestamptz NOT NULL,
    PRIMARY KEY (endpoint, hour, outcome, cause)
) WITH (fillfactor = 70);

-- When a worker last said that it serves an endpoint. Readiness checks write the empty name.
CREATE TABLE webhook.served (
    endpoint text COLLATE "C" PRIMARY KEY,
    seen_at timestamptz NOT NULL,
    is_limited boolean NOT NULL
) WITH (fillfactor = 50);

-- Whoever may use the queue may use the new tables.
DO $$
DECLARE
    _grant record;
BEGIN
    FOR _grant IN
        SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
        FROM pg_catalog.pg_class, aclexplode(relacl) WHERE oid = 'webhook.queue'::regclass
    LOOP
        EXECUTE format(
            'GRANT %s ON webhook.bodies, webhook.follow_ups, webhook.rates, webhook.counts, webhook.deliveries, '
            'webhook.served TO %s', _grant.privilege_type, _grant.role);
    END LOOP;
END $$;

-- These are gone, or take other arguments now.
DROP ROUTINE webhook.waiting_state, webhook.requeue, webhook.enqueue, webhook.enqueue_one, webhook.lease,
    webhook.archive, webhook.finish, webhook.reschedule, webhook.recover, webhook.retry, webhook.replay,
    webhook.discard, webhook.prune;

