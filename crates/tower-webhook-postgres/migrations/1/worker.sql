-- Working. Each lease of each event has its own token, so lists of numbers and tokens need no pairing.

-- Leases due events, from _from on, until there are _most of them or _bytes are reached.
CREATE FUNCTION webhook.lease(
    _endpoint text, _state text, _from timestamptz, _most integer, _bytes bigint, _nonce bigint, _lease bigint
) RETURNS TABLE (
    reached timestamptz, token bigint, attempts integer, failures integer,
    newest_of_type timestamptz, newest_of_lane timestamptz,
    number bigint, provider text, id text, type text, tenant text, ordering_key text, query text,
    signed_at timestamptz, occurred_at timestamptz, is_late boolean, headers bytea, body bytea,
    received_at timestamptz, key_expires_at timestamptz
) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    _rows tid[];
    _reached timestamptz;
BEGIN
    SELECT array_agg(ctid), max(run_at) INTO _rows, _reached FROM (
        SELECT ctid, run_at, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before FROM (
            SELECT ctid, run_at, bytes FROM webhook.queue
            WHERE endpoint = _endpoint AND state = _state AND run_at BETWEEN coalesce(_from, '-infinity') AND now()
                AND NOT EXISTS (SELECT FROM webhook.paused WHERE endpoint = _endpoint)
            ORDER BY run_at, number LIMIT _most FOR UPDATE SKIP LOCKED
        ) due
    ) summed WHERE bytes_before < _bytes;
    IF _rows IS NULL THEN
        RETURN;
    END IF;
    -- The rows stay locked until their bodies are sent, so a worker that stops reading must be cut off.
    PERFORM set_config('tcp_user_timeout', least(_lease, 2000000000)::text, true);

    RETURN QUERY
    WITH leased AS (
        UPDATE webhook.queue
        SET state = 'running', run_at = webhook.after(_lease), token = _nonce # number, attempts = attempts + 1
        WHERE ctid = ANY (_rows)
        RETURNING number, token, attempts, failures, lane
    )
    SELECT _reached, q.token, q.attempts, q.failures,
        CASE WHEN q.lane IS NOT NULL THEN
            (SELECT m.occurred_at FROM webhook.marks m WHERE m.lane = q.lane AND m.type = coalesce(e.type, ''))
        END,
        CASE WHEN q.lane IS NOT NULL THEN (SELECT max(m.occurred_at) FROM webhook.marks m WHERE m.lane = q.lane) END,
        e.number, e.provider, e.id, e.type, e.tenant, e.ordering_key, e.query,
        e.signed_at, e.occurred_at, e.is_late, e.headers, e.body, e.received_at, e.key_expires_at
    FROM leased q, LATERAL (SELECT * FROM webhook.events WHERE number = q.number LIMIT 1) e;
END $$;

-- Gives the tokens that still hold their events. A locked row is skipped but not lost: its handler's
-- own transaction has it, and nobody else can take it meanwhile.
CREATE FUNCTION webhook.renew(_numbers bigint[], _tokens bigint[], _lease bigint) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    UPDATE webhook.queue SET run_at = webhook.after(_lease) WHERE number = ANY (ARRAY(
        SELECT number FROM webhook.queue
        WHERE number = ANY (_numbers) AND token = ANY (_tokens) AND state || '' = 'running'
        FOR UPDATE SKIP LOCKED
    ));
    RETURN ARRAY(
        SELECT token FROM webhook.queue
        WHERE number = ANY (_numbers) AND token = ANY (_tokens) AND state || '' = 'running'
    );
END $$;

-- Moves events from the queue to the results, and gives their lanes. NULL stands for any token.
CREATE FUNCTION webhook.archive(_numbers bigint[], _tokens bigint[], _only_done boolean, _is_discarded boolean)
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    _durable text := webhook.commit_durably();
    _ordered bigint[];
    _lanes uuid[];
BEGIN
    WITH finished AS (
        DELETE FROM webhook.queue
        WHERE number = ANY (_numbers) AND (_tokens IS NULL OR token = ANY (_tokens)) AND (is_done OR NOT _only_done)
        RETURNING number, received_at, attempts, endpoint, last_error, lane
    ), recorded AS (
        INSERT INTO webhook.results
        SELECT number, received_at, now(), attempts, _is_discarded, endpoint, last_error FROM finished
    )
    SELECT array_agg(number), array_agg(lane) INTO _ordered, _lanes FROM finished WHERE lane IS NOT NULL;

    IF _lanes IS NOT NULL AND NOT _is_discarded THEN
        -- Whole days, so that most updates change no indexed column.
        INSERT INTO webhook.marks AS m (lane, type, occurred_at, expires_at)
        SELECT q.lane, coalesce(e.type, ''), max(e.occurred_at),
            date_trunc('day', now() + max(e.key_expires_at - e.received_at)) + interval '1 day'
        FROM unnest(_ordered, _lanes) q (number, lane),
            LATERAL (SELECT * FROM webhook.events WHERE number = q.number LIMIT 1) e
        WHERE e.occurred_at IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2
        ON CONFLICT (lane, type) DO UPDATE SET
            occurred_at = greatest(m.occurred_at, excluded.occurred_at),
            expires_at = greatest(m.expires_at, excluded.expires_at);
    END IF;
    RETURN _lanes;
END $$;

-- Success wins even after the lease ran out, unless the event was leased again.
CREATE FUNCTION webhook.finish(_numbers bigint[], _tokens bigint[], _only_done boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _lanes uuid[] := webhook.archive(_numbers, _tokens, _only_done, false);
BEGIN
    IF _lanes IS NOT NULL THEN
        PERFORM webhook.advance_lanes(_lanes);
    END IF;
END $$;

-- Ends attempts that did not succeed. Without a delay an event has failed for good. Without an error
-- it never started, and the attempt does not count.
CREATE FUNCTION webhook.reschedule(_numbers bigint[], _tokens bigint[], _delays bigint[], _errors text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _lanes uuid[];
BEGIN
    WITH ended AS (
        UPDATE webhook.queue q SET (token, state, run_at, attempts, failures, crashes, last_error) = (
            SELECT NULL::bigint,
                CASE WHEN delay IS NULL THEN 'failed' ELSE webhook.waiting_state(q.lane, q.crashes * (error IS NULL)::int) END,
                webhook.after(coalesce(delay, 0)),
                q.attempts - (error IS NULL)::int,
                q.failures + (error IS NOT NULL)::int,
                q.crashes * (error IS NULL)::int,
                coalesce(error, q.last_error)
            FROM array_position(_tokens, q.token) i, LATERAL (SELECT _delays[i] delay, _errors[i] error) verdict
        )
        WHERE number = ANY (_numbers) AND token = ANY (_tokens) AND state || '' = 'running' AND NOT is_done
        RETURNING lane
    )
    SELECT array_agg(lane) INTO _lanes FROM ended;
    -- What a handler committed as done stays done, whatever it returned.
    PERFORM webhook.advance_lanes(_lanes || webhook.archive(_numbers, _tokens, true, false));
END $$;

-- Takes back leases that ran out. Gives how many, and whether a suspect is due.
CREATE FUNCTION webhook.recover(_endpoint text, _most integer, OUT recovered integer, OUT has_suspect boolean)
LANGUAGE plpgsql AS $$
DECLARE
    _numbers bigint[];
    _lanes uuid[];
BEGIN
    _numbers := ARRAY(
        SELECT number FROM webhook.queue
        WHERE endpoint = _endpoint AND state = 'running' AND run_at < now()
        LIMIT _most FOR UPDATE SKIP LOCKED
    );
    recovered := cardinality(_numbers);
    IF recovered > 0 THEN
        -- From its second lost lease on an event runs alone, so the fourth is its own doing.
        WITH lost AS (
            UPDATE webhook.queue SET crashes = crashes + 1, run_at = now(),
                state = CASE WHEN crashes + 1 >= 4 THEN 'failed' ELSE webhook.waiting_state(lane, crashes + 1) END,
                last_error = 'the worker stopped, or lost its lease, while it held this event'
            WHERE number = ANY (_numbers) AND NOT is_done
            RETURNING lane
        )
        SELECT array_agg(lane) INTO _lanes FROM lost;
        PERFORM webhook.advance_lanes(_lanes || webhook.archive(_numbers, NULL, true, false));
    END IF;
    has_suspect := EXISTS (SELECT FROM webhook.queue WHERE endpoint = _endpoint AND state = 'suspect' AND run_at <= now())
        AND NOT EXISTS (SELECT FROM webhook.paused WHERE endpoint = _endpoint);
END $$;

