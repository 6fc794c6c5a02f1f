-- An operator's changes. Each gives how many events it touched, and takes only those with _status if that is set.

-- Skips from one name to the next, and reads no other row.
CREATE OR REPLACE FUNCTION webhook.endpoints() RETURNS SETOF text LANGUAGE sql STABLE ROWS 5 AS $$
    WITH RECURSIVE names (endpoint) AS (
        SELECT '' COLLATE "C"
        UNION ALL
        SELECT least(
            (SELECT min(endpoint) FROM webhook.events WHERE endpoint > names.endpoint),
            (SELECT min(endpoint) FROM webhook.deliveries WHERE endpoint > names.endpoint),
            (SELECT min(endpoint) FROM webhook.paused WHERE endpoint > names.endpoint)
        ) FROM names WHERE endpoint IS NOT NULL
    )
    SELECT endpoint FROM names WHERE endpoint <> ''
$$;

-- Queues failed events again.
CREATE OR REPLACE FUNCTION webhook.requeue(_numbers bigint[], _why text, _by text, OUT numbers bigint[], OUT lanes uuid[])
LANGUAGE plpgsql AS $$
BEGIN
    WITH requeued AS (
        UPDATE webhook.queue
        SET state = webhook.waiting_state(lane, true), is_retry = true, run_at = now(), token = NULL, failures = 0,
            crashes = 0, history = webhook.noted(history, _why, NULL, _by)
        WHERE number = ANY (_numbers) AND state || '' = 'failed'
        RETURNING number, lane
    )
    SELECT coalesce(array_agg(number), '{}'), array_agg(lane) INTO numbers, lanes FROM requeued;
END $$;

CREATE OR REPLACE FUNCTION webhook.retry(_numbers bigint[], _status text, _by text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _durable text := webhook.commit_durably();
    _hastened integer;
    _requeued record;
BEGIN
    UPDATE webhook.queue SET run_at = now(), is_snoozed = false, history = webhook.noted(history, 'retried', NULL, _by)
    WHERE number = ANY (_numbers) AND state || '' IN ('ready', 'retry', 'behind') AND run_at > now()
        AND coalesce(_status, 'pending') = 'pending';
    GET DIAGNOSTICS _hastened = ROW_COUNT;
    _requeued := webhook.requeue(CASE WHEN coalesce(_status, 'failed') = 'failed' THEN _numbers END, 'retried', _by);
    PERFORM webhook.advance_lanes(_requeued.lanes);
    RETURN _hastened + cardinality(_requeued.numbers);
END $$;

CREATE OR REPLACE FUNCTION webhook.discard(_numbers bigint[], _status text, _by text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _discarded bigint[];
BEGIN
    WITH discarded AS (
        UPDATE webhook.queue SET history = webhook.noted(history, 'discarded', NULL, _by)
        WHERE number = ANY (_numbers) AND state || '' <> 'running'
            AND (_status IS NULL OR _status = CASE state WHEN 'failed' THEN 'failed' ELSE 'pending' END)
        RETURNING number
    )
    SELECT coalesce(array_agg(number), '{}') INTO _discarded FROM discarded;
    PERFORM webhook.advance_lanes((webhook.archive(_discarded, _is_discarded => true)).lanes);
    RETURN cardinality(_discarded);
END $$;

-- Deletes rows of `results`, takes them out of the counts, and gives them.
CREATE OR REPLACE FUNCTION webhook.remove_results(_numbers bigint[], _status text = NULL, _finished_by timestamptz = 'infinity')
RETURNS webhook.results[] LANGUAGE plpgsql AS $$
DECLARE
    _removed webhook.results[];
BEGIN
    WITH removed AS (
        DELETE FROM webhook.results r
        WHERE number = ANY (_numbers) AND (_status IS NULL OR _status = CASE WHEN is_discarded THEN 'discarded' ELSE 'done' END)
            AND processed_at <= _finished_by
        RETURNING r
    )
    SELECT coalesce(array_agg(r), '{}') INTO _removed FROM removed;
    PERFORM webhook.count_results(array_agg(endpoint), array_agg(received_at), array_agg(is_discarded), -1)
    FROM unnest(_removed);
    RETURN _removed;
END $$;

CREATE OR REPLACE FUNCTION webhook.replay(_numbers bigint[], _status text, _by text, _finished_by timestamptz)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _durable text := webhook.commit_durably();
    _finished webhook.results[] := webhook.remove_results(_numbers, _status, _finished_by);
    _lanes uuid[];
BEGIN
    WITH queued AS (
        INSERT INTO webhook.queue (
            number, received_at, lane, place, bytes, attempts, endpoint, state, is_retry, group_id, last_error, history
        )
        SELECT e.number, e.received_at, e.lane, coalesce(e.occurred_at, e.received_at), e.bytes, r.attempts, e.endpoint,
            webhook.waiting_state(e.lane, true), true, webhook.group_id(e.group_key, e.tenant), r.last_error,
            webhook.noted(webhook.whole_history(r), 'replayed', NULL, _by)
        FROM unnest(_finished) r, LATERAL (SELECT * FROM webhook.events WHERE number = r.number LIMIT 1) e
        RETURNING lane
    )
    SELECT array_agg(lane) INTO _lanes FROM queued;
    PERFORM webhook.advance_lanes(_lanes);
    RETURN cardinality(_finished);
END $$;

-- The attempt that succeeded is not in the stored history, which spares most events from having one.
CREATE OR REPLACE FUNCTION webhook.whole_history(r webhook.results) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN r.is_discarded THEN r.history ELSE webhook.noted(r.history, 'done', r.took, NULL, r.processed_at) END
$$;

-- Deletes rows of `events`, and the bodies that no other row shares. A key passes to another of its
-- event's consumers, or starts to expire. Gives the lanes.
CREATE OR REPLACE FUNCTION webhook.remove_events(_numbers bigint[], _restarts_retention boolean)
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    _keys uuid[];
    _expiries timestamptz[];
    _bodies bigint[];
    _lanes uuid[];
BEGIN
    WITH removed AS (DELETE FROM webhook.events WHERE number = ANY (_numbers) RETURNING key, key_expires_at, received_at, shared_body, lane)
    SELECT array_agg(key), array_agg(shared_body), coalesce(array_agg(lane), '{}'),
        array_agg(CASE WHEN _restarts_retention THEN now() + (key_expires_at - received_at) ELSE key_expires_at END)
    INTO _keys, _bodies, _lanes, _expiries FROM removed;
    -- Of two who remove an event's last consumers, the second then sees that none is left.
    PERFORM FROM webhook.bodies WHERE number = ANY (_bodies) ORDER BY number FOR UPDATE;
    DELETE FROM webhook.bodies b WHERE number = ANY (_bodies)
        AND (SELECT true FROM webhook.events WHERE shared_body = b.number LIMIT 1) IS NULL;
    UPDATE webhook.keys k SET (event, expires_at) = (
        SELECT heir.number, CASE WHEN heir.number IS NULL THEN _expiries[i] END
        FROM array_position(_keys, k.key) i
        LEFT JOIN LATERAL (SELECT number FROM webhook.events WHERE shared_body = _bodies[i] LIMIT 1) heir ON true
    )
    WHERE key = ANY (_keys) AND event = ANY (_numbers);
    RETURN _lanes;
END $$;

CREATE OR REPLACE FUNCTION webhook.erase(_numbers bigint[]) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    _durable text := webhook.commit_durably();
    _asked integer := (SELECT count(*) FROM webhook.events WHERE number = ANY (_numbers));
    _all bigint[] := webhook.with_consumers(_numbers);
    _moved_lanes uuid[];
    _lanes uuid[];
    _unfinished integer;
    _finished integer;
BEGIN
    -- What a committed job has queued must still be stored.
    PERFORM FROM webhook.queue WHERE number = ANY (_all) ORDER BY number FOR UPDATE;
    _moved_lanes := (webhook.archive(ARRAY(SELECT number FROM webhook.queue WHERE number = ANY (_all) AND is_done))).lanes;
    DELETE FROM webhook.queue WHERE number = ANY (_all);
    GET DIAGNOSTICS _unfinished = ROW_COUNT;
    DELETE FROM webhook.follow_ups WHERE follows = ANY (_all);
    _finished := cardinality(webhook.remove_results(_all));
    _lanes := webhook.remove_events(_all, true);
    IF cardinality(_lanes) <> _unfinished + _finished THEN
        RAISE 'an event was replayed while it was being erased' USING ERRCODE = 'serialization_failure';
    END IF;
    DELETE FROM webhook.marks WHERE lane = ANY (_lanes);
    PERFORM webhook.advance_lanes(_lanes || _moved_lanes);
    RETURN _asked;
END $$;

