-- Operating. Each change gives how many events it touched.

-- Skips from one name to the next, and reads no other row.
CREATE FUNCTION webhook.endpoints() RETURNS SETOF text LANGUAGE sql STABLE ROWS 5 AS $$
    WITH RECURSIVE names AS (
        SELECT min(endpoint) endpoint FROM webhook.events
        UNION ALL
        SELECT (SELECT min(endpoint) FROM webhook.events WHERE endpoint > names.endpoint)
        FROM names WHERE endpoint IS NOT NULL
    )
    SELECT endpoint FROM names WHERE endpoint IS NOT NULL UNION SELECT endpoint FROM webhook.paused
$$;

CREATE FUNCTION webhook.retry(_numbers bigint[]) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _durable text := webhook.commit_durably();
    _requeued record := webhook.requeue(_numbers);
BEGIN
    PERFORM webhook.advance_lanes(_requeued.lanes);
    RETURN cardinality(_requeued.numbers);
END $$;

CREATE FUNCTION webhook.replay(_numbers bigint[]) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _durable text := webhook.commit_durably();
    _lanes uuid[];
BEGIN
    WITH finished AS (
        DELETE FROM webhook.results WHERE number = ANY (_numbers) RETURNING *
    ), queued AS (
        INSERT INTO webhook.queue (number, received_at, run_at, lane, place, bytes, attempts, endpoint, state, last_error)
        SELECT e.number, e.received_at, now(), e.lane, coalesce(e.occurred_at, e.received_at), e.bytes, r.attempts,
            e.endpoint, webhook.waiting_state(e.lane, 0), r.last_error
        FROM finished r, LATERAL (SELECT * FROM webhook.events WHERE number = r.number LIMIT 1) e
        RETURNING lane
    )
    SELECT coalesce(array_agg(lane), '{}') INTO _lanes FROM queued;
    PERFORM webhook.advance_lanes(_lanes);
    RETURN cardinality(_lanes);
END $$;

CREATE FUNCTION webhook.discard(_numbers bigint[]) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _failed bigint[] := ARRAY(
        SELECT number FROM webhook.queue WHERE number = ANY (_numbers) AND state || '' = 'failed' FOR UPDATE
    );
BEGIN
    PERFORM webhook.archive(_failed, NULL, false, true);
    RETURN cardinality(_failed);
END $$;

-- Removes events that finished before _before. Their keys stay until their own expiry. The next batch
-- starts at `reached`, since removed rows stay in the index until they are vacuumed.
CREATE FUNCTION webhook.prune(
    _endpoint text, _is_discarded boolean, _from timestamptz, _before timestamptz, _most integer,
    OUT pruned integer, OUT reached timestamptz
) LANGUAGE plpgsql AS $$
DECLARE
    _numbers bigint[];
    _keys uuid[];
    _expiries timestamptz[];
BEGIN
    -- Large bodies take long to delete, so a batch is limited in bytes too.
    SELECT count(*), array_agg(number), max(received_at) INTO pruned, _numbers, reached FROM (
        SELECT number, received_at, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before FROM (
            SELECT number, received_at FROM webhook.results
            WHERE endpoint = _endpoint AND is_discarded = _is_discarded
                AND received_at >= coalesce(_from, '-infinity') AND received_at < _before AND processed_at < _before
            ORDER BY received_at LIMIT _most FOR UPDATE SKIP LOCKED
        ) old, LATERAL (SELECT bytes FROM webhook.events WHERE number = old.number LIMIT 1) e
    ) summed WHERE bytes_before < 64 * 1024 * 1024;
    DELETE FROM webhook.results WHERE number = ANY (_numbers);
    WITH removed AS (DELETE FROM webhook.events WHERE number = ANY (_numbers) RETURNING key, key_expires_at)
    SELECT array_agg(key), array_agg(key_expires_at) INTO _keys, _expiries FROM removed;
    UPDATE webhook.keys SET event = NULL, expires_at = _expiries[array_position(_keys, key)] WHERE key = ANY (_keys);
END $$;

