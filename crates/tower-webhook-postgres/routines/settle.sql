-- How attempts end.

-- The history with one more entry. It keeps the last thirty, which is the inbox's LONGEST_HISTORY.
CREATE OR REPLACE FUNCTION webhook.noted(history jsonb, what text, took integer, note text, at timestamptz = now())
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN jsonb_array_length(history) >= 30 THEN history - 0 ELSE coalesce(history, '[]') END
        || jsonb_build_array(jsonb_build_array(extract(epoch FROM at), what, took, note))
$$;

-- Adds rows of `results` to the counts, or with a negative sign takes them away.
CREATE OR REPLACE FUNCTION webhook.count_results(
    _endpoints text[], _received_at timestamptz[], _is_discarded boolean[], _sign integer
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO webhook.counts AS c
    SELECT endpoint, coalesce(minute, '-infinity'), pg_backend_pid(),
        _sign * count(*) FILTER (WHERE NOT is_discarded), _sign * count(*) FILTER (WHERE is_discarded)
    FROM (
        SELECT unnest(_endpoints) endpoint, date_trunc('minute', unnest(_received_at)) AS minute, unnest(_is_discarded) is_discarded
    ) results
    GROUP BY endpoint, ROLLUP (minute)
    ON CONFLICT (endpoint, minute, part) DO UPDATE SET done = c.done + excluded.done, discarded = c.discarded + excluded.discarded;
END $$;

-- Moves events from the queue to the results, and gives their tokens and the lanes that changed.
-- With _tokens, only those that were committed under one of them, or that succeeded under one of _succeeded.
CREATE OR REPLACE FUNCTION webhook.archive(
    _numbers bigint[], _tokens bigint[] = NULL, _succeeded bigint[] = NULL, _took integer[] = NULL,
    _is_discarded boolean = false, OUT tokens bigint[], OUT lanes uuid[]
) LANGUAGE plpgsql AS $$
DECLARE
    _durable text := webhook.commit_durably();
    _finished bigint[];
    _ordered bigint[];
    _endpoints text[];
    _received_at timestamptz[];
BEGIN
    WITH finished AS (
        DELETE FROM webhook.queue
        WHERE number = ANY (_numbers)
            AND (_tokens IS NULL OR CASE WHEN is_done THEN token = ANY (_tokens) ELSE token = ANY (_succeeded) END)
        RETURNING number, received_at, attempts, endpoint, last_error, lane, history, token, is_done
    ), recorded AS (
        INSERT INTO webhook.results
        SELECT number, received_at, now(), attempts, _is_discarded, endpoint, last_error,
            _took[array_position(_numbers, number)], history
        FROM finished
    )
    SELECT array_agg(number), array_agg(endpoint), array_agg(received_at),
        array_agg(token) FILTER (WHERE is_done OR _tokens IS NOT NULL),
        array_agg(number) FILTER (WHERE lane IS NOT NULL), array_agg(lane) FILTER (WHERE lane IS NOT NULL)
    INTO _finished, _endpoints, _received_at, tokens, _ordered, lanes FROM finished;
    IF _finished IS NULL THEN
        RETURN;
    END IF;
    PERFORM webhook.count_results(_endpoints, _received_at, array_fill(_is_discarded, ARRAY[cardinality(_finished)]), 1);

    IF lanes IS NOT NULL AND NOT _is_discarded THEN
        -- A long retention is rounded up to a whole day, so that most updates change no indexed column.
        INSERT INTO webhook.marks AS m (lane, type, occurred_at, expires_at)
        SELECT q.lane, coalesce(e.type, ''), max(e.occurred_at),
            least(date_trunc('day', now() + max(retention)) + interval '1 day', now() + 2 * max(retention))
        FROM unnest(_ordered, lanes) q (number, lane), LATERAL (
            SELECT type, occurred_at, key_expires_at - received_at AS retention
            FROM webhook.events WHERE number = q.number LIMIT 1
        ) e
        WHERE e.occurred_at IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2
        ON CONFLICT (lane, type) DO UPDATE SET
            occurred_at = greatest(m.occurred_at, excluded.occurred_at),
            expires_at = greatest(m.expires_at, excluded.expires_at);
    END IF;
    IF EXISTS (SELECT FROM webhook.follow_ups WHERE follows = ANY (_finished)) THEN
        lanes := lanes || webhook.release_follow_ups(_finished, tokens);
    END IF;
END $$;

-- Puts back the events of attempts that did not succeed, and gives their lanes. With an error an attempt
-- has failed, for good if it has no delay. Without one it was snoozed, or with no delay handed back.
CREATE OR REPLACE FUNCTION webhook.put_back(
    _numbers bigint[], _tokens bigint[], _took integer[], _delays bigint[], _errors text[]
) RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    _lanes uuid[];
    _put_back bigint[];
BEGIN
    -- It was its lane's head, so it stays that until advance_lanes finds a better one.
    WITH ended AS (
        UPDATE webhook.queue q
        SET (token, state, is_retry, run_at, attempts, failures, crashes, is_snoozed, failed_at, last_error, history) = (
            SELECT NULL::bigint,
                CASE WHEN has_failed AND delay IS NULL THEN 'failed' ELSE webhook.waiting_state(NULL, q.is_retry OR has_run) END,
                q.is_retry OR has_run,
                CASE WHEN has_run THEN webhook.after(coalesce(delay, 0)) ELSE coalesce(q.due_at, now()) END,
                q.attempts - (NOT has_failed)::integer,
                q.failures + has_failed::integer,
                q.crashes * (NOT has_run)::integer,
                CASE WHEN has_run THEN NOT has_failed ELSE q.is_snoozed END,
                CASE WHEN has_failed THEN now() ELSE q.failed_at END,
                coalesce(error, q.last_error),
                CASE WHEN has_failed THEN webhook.noted(q.history, 'failed', _took[i], error) ELSE q.history END
            FROM array_position(_tokens, q.token) i,
                LATERAL (SELECT _delays[i] delay, _errors[i] error OFFSET 0) verdict,
                LATERAL (SELECT error IS NOT NULL has_failed, error IS NOT NULL OR delay IS NOT NULL has_run) kind
        )
        WHERE number = ANY (_numbers) AND token = ANY (_tokens) AND state || '' = 'running' AND NOT is_done
        RETURNING number, lane
    )
    SELECT array_agg(number), array_agg(lane) FILTER (WHERE lane IS NOT NULL) INTO _put_back, _lanes FROM ended;
    DELETE FROM webhook.follow_ups WHERE follows = ANY (_put_back);

    -- What a handler committed stays done, whatever it returned, and keeps its error.
    UPDATE webhook.queue q SET (last_error, history) = (
        SELECT _errors[i], webhook.noted(q.history, 'failed', _took[i], _errors[i]) FROM array_position(_tokens, q.token) i
    )
    WHERE number = ANY (_numbers) AND is_done AND _errors[array_position(_tokens, token)] IS NOT NULL;
    RETURN _lanes;
END $$;

-- Gives the tokens of the attempts whose events are now done. The attempts that did not succeed come
-- first in the arrays, and have an entry in _delays and _errors. Success wins even after the lease ran
-- out, unless the event was leased again.
CREATE OR REPLACE FUNCTION webhook.settle(
    _numbers bigint[], _tokens bigint[], _took integer[], _succeeded bigint[], _delays bigint[], _errors text[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _unsuccessful integer := cardinality(_delays);
    _lanes uuid[];
    _archived record;
BEGIN
    IF _unsuccessful > 0 THEN
        _lanes := webhook.put_back(_numbers[:_unsuccessful], _tokens[:_unsuccessful], _took, _delays, _errors);
    END IF;
    _archived := webhook.archive(_numbers, _tokens, _succeeded, _took);
    _lanes := _lanes || _archived.lanes;
    IF _lanes IS NOT NULL THEN
        PERFORM webhook.advance_lanes(_lanes);
    END IF;
    RETURN coalesce(_archived.tokens, '{}');
END $$;

-- Takes back leases that ran out, and gives the endpoint of each. Beyond its first lost lease, an event
-- is blamed only if its handler had started.
CREATE OR REPLACE FUNCTION webhook.recover(_endpoints text[], _most integer, _most_crashes integer, _error text)
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    _names text[];
    _committed bigint[];
    _lost bigint[];
    _lanes uuid[];
BEGIN
    SELECT array_agg(endpoint), array_agg(number) FILTER (WHERE is_done), array_agg(number) FILTER (WHERE NOT is_done),
        array_agg(lane)
    INTO _names, _committed, _lost, _lanes FROM (
        SELECT expired.* FROM unnest(_endpoints) name, LATERAL (
            SELECT endpoint, number, is_done, lane FROM webhook.queue
            WHERE endpoint = name AND state = 'running' AND run_at < now()
            LIMIT _most FOR UPDATE SKIP LOCKED
        ) expired LIMIT _most
    ) batch;
    IF _names IS NULL THEN
        RETURN '{}';
    END IF;
    UPDATE webhook.queue SET
        crashes = greatest(crashes + is_started::integer, 1), run_at = now(), is_retry = true, is_snoozed = false,
        state = CASE WHEN greatest(crashes + is_started::integer, 1) >= _most_crashes THEN 'failed' ELSE 'retry' END,
        failed_at = CASE WHEN is_started THEN now() ELSE failed_at END,
        last_error = CASE WHEN is_started THEN _error ELSE last_error END,
        history = CASE WHEN is_started THEN webhook.noted(history, 'crashed', NULL, _error) ELSE history END
    WHERE number = ANY (_lost);
    PERFORM webhook.advance_lanes(_lanes || (webhook.archive(_committed)).lanes);
    RETURN _names;
END $$;

