-- Follow-ups. They are kept aside while their job runs, and stored when it leaves the queue as done.
-- So it does not matter whose transaction completes the job, and that one never locks a key.

-- Says whether the lease still holds a job that is not done. The first endpoint is the event's own.
CREATE OR REPLACE FUNCTION webhook.follow_up(
    _job bigint, _token bigint, _key uuid, _retention bigint, _endpoints text[], _lanes uuid[],
    _signed_at timestamptz, _occurred_at timestamptz, _is_late boolean, _provider text, _id text, _type text,
    _tenant text, _ordering_key text, _query text, _headers bytea, _body bytea, _group text
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- The handler can outlive a crash of the server, and its job would then be done without this.
    PERFORM webhook.commit_durably();
    INSERT INTO webhook.follow_ups
    SELECT nextval('webhook.event_numbers'), _key, _lanes[1], webhook.after(_retention), now(), _signed_at,
        _occurred_at, length(_body), _is_late, _endpoints[1], _provider, _id, _type, _tenant, _ordering_key, _query,
        _headers, _body, _group, NULL, _job, _token, _endpoints[2:], _lanes[2:]
    FROM (
        SELECT FROM webhook.queue
        WHERE number = _job AND token = _token AND state || '' = 'running' AND NOT is_done FOR KEY SHARE
    ) held;
    RETURN FOUND;
END $$;

-- Stores the jobs' follow-ups that were made under these tokens, drops the rest, and gives the lanes.
CREATE OR REPLACE FUNCTION webhook.release_follow_ups(_jobs bigint[], _tokens bigint[]) RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    _stored record;
    _lanes uuid[];
BEGIN
    -- A number that is taken would fail this call each time, and the recovery of other leases with it.
    -- So the numbers that follow-ups wait under only keep their order, and they get new ones here.
    PERFORM webhook.repair_sequence();
    WITH kept AS (
        DELETE FROM webhook.follow_ups WHERE follows = ANY (_jobs) RETURNING *
    ), firsts AS (
        SELECT DISTINCT ON (key) * FROM kept WHERE token = ANY (_tokens) ORDER BY key, number
    ), numbered AS (
        SELECT nextval('webhook.event_numbers') new_number, * FROM (SELECT * FROM firsts ORDER BY number) ordered
    ), won AS (
        INSERT INTO webhook.keys AS k (key, event) SELECT key, new_number FROM numbered ORDER BY key
        -- A store's claim gives way, since nobody would send a follow-up again.
        ON CONFLICT (key) DO UPDATE SET event = excluded.event, token = NULL, lease_until = NULL, expires_at = NULL
            WHERE k.token IS NOT NULL OR webhook.is_vacant(k.lease_until, k.expires_at)
        RETURNING event
    ), new AS (
        -- IS TRUE makes it a hash lookup. A join would be planned for a few rows, and take quadratic time.
        SELECT *, consumers <> '{}' AS is_shared FROM numbered WHERE (new_number IN (SELECT event FROM won)) IS TRUE
    ), shared AS (
        INSERT INTO webhook.bodies SELECT new_number, body FROM new WHERE is_shared
    ), stored AS (
        INSERT INTO webhook.events
        SELECT new_number, key, lane, now() + (key_expires_at - received_at), now(), signed_at, occurred_at, bytes,
            is_late, endpoint, provider, id, type, tenant, ordering_key, query, headers,
            CASE WHEN is_shared THEN '' ELSE body END, group_key, CASE WHEN is_shared THEN new_number END, follows
        FROM new
    )
    SELECT ARRAY(SELECT event FROM won) numbers,
        array_agg(new_number) copied, array_agg(copy.endpoint) consumers, array_agg(copy.lane) lanes
    INTO _stored FROM new, unnest(consumers, consumer_lanes) copy (endpoint, lane);

    _lanes := webhook.queue_events(_stored.numbers);
    IF _stored.copied IS NOT NULL THEN
        _lanes := _lanes || webhook.add_consumers(_stored.copied, _stored.consumers, _stored.lanes);
    END IF;
    RETURN _lanes;
END $$;

