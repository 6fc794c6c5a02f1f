-- Version 1 of the schema `webhook`. Run it in one transaction.

-- Checked first, because IF NOT EXISTS demands the right to create schemas even when there is one.
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'webhook') THEN
        CREATE SCHEMA webhook;
    END IF;
END $$;

CREATE TABLE webhook.migrations (
    version integer PRIMARY KEY,
    -- Code that knows at least this version can still use the schema.
    usable_from integer NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO webhook.migrations (version, usable_from) VALUES (1, 1);

-- What layers and inboxes both deduplicate by. A key is in one of three states:
--   claimed by a layer  token and lease_until are set
--   in the inbox        event is set, and the key does not expire until that event is pruned
--   done                neither
CREATE TABLE webhook.keys (
    key uuid PRIMARY KEY,
    expires_at timestamptz,
    token uuid,
    lease_until timestamptz,
    event bigint
) WITH (fillfactor = 85);
CREATE INDEX keys_by_expiry ON webhook.keys (expires_at) WHERE expires_at IS NOT NULL;

-- Events as they were received. Rows are never updated.
CREATE TABLE webhook.events (
    number bigint PRIMARY KEY,
    key uuid NOT NULL,
    lane uuid,
    key_expires_at timestamptz NOT NULL,
    received_at timestamptz NOT NULL,
    signed_at timestamptz,
    occurred_at timestamptz,
    bytes integer NOT NULL,
    is_late boolean NOT NULL,
    endpoint text COLLATE "C" NOT NULL,
    provider text NOT NULL,
    id text COLLATE "C" NOT NULL,
    type text COLLATE "C",
    tenant text,
    ordering_key text,
    query text,
    -- One line for each, as `name: value`.
    headers bytea NOT NULL,
    body bytea NOT NULL
);
CREATE SEQUENCE webhook.event_numbers OWNED BY webhook.events.number;
CREATE INDEX events_by_time ON webhook.events (endpoint, received_at, number);
CREATE INDEX events_by_type ON webhook.events (endpoint, type, received_at, number);
CREATE INDEX events_by_id ON webhook.events (id);

-- A compressed body usually fits in its row, which saves writing it to a second table.
ALTER TABLE webhook.events
    ALTER endpoint SET STORAGE PLAIN, ALTER provider SET STORAGE PLAIN,
    ALTER id SET STORAGE PLAIN, ALTER type SET STORAGE PLAIN,
    ALTER tenant SET STORAGE MAIN, ALTER ordering_key SET STORAGE MAIN, ALTER query SET STORAGE MAIN,
    ALTER headers SET STORAGE MAIN, ALTER body SET STORAGE MAIN;
DO $$ BEGIN
    IF EXISTS (
        SELECT FROM pg_catalog.pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)
    ) THEN
        EXECUTE 'ALTER TABLE webhook.events ALTER body SET COMPRESSION lz4, ALTER headers SET COMPRESSION lz4';
    END IF;
END $$;

-- Unfinished events only, so that claiming does not slow down as history grows. The states:
--   ready    may be leased from run_at on
--   suspect  the same, but workers died while they held it, so it must run alone
--   behind   waits for another event in its lane
--   running  leased under token until run_at
--   failed   since run_at, until someone acts
CREATE TABLE webhook.queue (
    number bigint PRIMARY KEY,
    received_at timestamptz NOT NULL DEFAULT now(),
    run_at timestamptz NOT NULL DEFAULT now(),
    token bigint,
    -- A digest of the endpoint and the ordering key, and this event's place among those that share it.
    lane uuid,
    place timestamptz,
    bytes integer NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    -- These two start again when an event is queued again.
    failures integer NOT NULL DEFAULT 0,
    crashes integer NOT NULL DEFAULT 0,
    -- A running event that its handler has committed. It is no state, so that setting it writes to no index.
    is_done boolean NOT NULL DEFAULT false,
    endpoint text COLLATE "C" NOT NULL,
    state text COLLATE "C" NOT NULL DEFAULT 'ready',
    last_error text
) WITH (
    fillfactor = 50,
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0
);
CREATE INDEX queue_by_state ON webhook.queue (endpoint, state, run_at, number);
-- This is what keeps two events of one lane from running at once.
CREATE UNIQUE INDEX queue_lane_heads ON webhook.queue (lane)
    WHERE lane IS NOT NULL AND state IN ('ready', 'suspect', 'running');
CREATE INDEX queue_lanes ON webhook.queue (lane, place, failures, number) WHERE state = 'behind';

-- Finished events. Each event has a row either here or in the queue.
CREATE TABLE webhook.results (
    number bigint PRIMARY KEY,
    received_at timestamptz NOT NULL,
    processed_at timestamptz NOT NULL,
    attempts integer NOT NULL,
    is_discarded boolean NOT NULL,
    endpoint text COLLATE "C" NOT NULL,
    last_error text
);
CREATE INDEX results_by_time ON webhook.results (endpoint, is_discarded, received_at, number);

-- The newest done event of each lane and type. It outlives pruning, as keys do.
CREATE TABLE webhook.marks (
    lane uuid NOT NULL,
    occurred_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    type text COLLATE "C" NOT NULL,
    PRIMARY KEY (lane, type)
) WITH (fillfactor = 70);
CREATE INDEX marks_by_expiry ON webhook.marks (expires_at);

CREATE TABLE webhook.paused (
    endpoint text COLLATE "C" PRIMARY KEY
);

