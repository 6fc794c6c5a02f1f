-- Leasing. Each lease has a token of its own, so lists of numbers and tokens need no pairing.
-- Fresh events and retries are looked at apart, and what is kept for each is in arrays of two.

-- Those of the endpoints that have a due event, looking no further back than the given times.
CREATE OR REPLACE FUNCTION webhook.due(_endpoints text[], _fresh_from timestamptz[], _retries_from timestamptz[])
RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT name FROM unnest(_endpoints, _fresh_from, _retries_from) asked (name, fresh_from, retries_from)
        WHERE (SELECT true FROM webhook.paused WHERE endpoint = name) IS NULL AND EXISTS (
            SELECT FROM (VALUES ('ready', fresh_from), ('retry', retries_from)) kinds (state, since), LATERAL (
                SELECT FROM webhook.queue
                WHERE endpoint = name AND state = kinds.state AND run_at BETWEEN coalesce(since, '-infinity') AND now()
                ORDER BY run_at DESC LIMIT 1
            ) newest OFFSET 0
        )
    );
END $$;

-- The groups from _high down to _low that have a due event and are not at a limit. Each takes one
-- step in the index. Downwards, because a group's newest entry is the least likely to be dead.
CREATE OR REPLACE FUNCTION webhook.waiting_groups(
    _endpoint text, _is_retry boolean, _from timestamptz, _high bigint, _low bigint, _most integer,
    _full bigint[], _start_by timestamptz
) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE walk (id) AS (
            SELECT _high + 1
            UNION ALL
            SELECT (
                SELECT group_id FROM webhook.queue
                WHERE endpoint = _endpoint AND is_retry = _is_retry AND (state IN ('ready', 'retry')) IS TRUE
                    AND group_id < walk.id AND group_id >= _low AND run_at BETWEEN _from AND now()
                ORDER BY group_id DESC, run_at DESC LIMIT 1
            ) FROM walk WHERE id IS NOT NULL
        )
        SELECT id FROM walk
        WHERE id <= _high AND id <> ALL (_full) AND (_start_by IS NULL OR (
            SELECT next_at <= _start_by FROM webhook.rates WHERE endpoint = _endpoint AND group_id = id
        ) IS NOT FALSE)
        LIMIT _most
    );
END $$;

-- Books a start for one event of each listed group, and gives its time. NULL if that would be too late.
CREATE OR REPLACE FUNCTION webhook.book_starts(
    _endpoint text, _groups bigint[], _interval interval, _group_interval interval, _now timestamptz, _start_by timestamptz
) RETURNS timestamptz[] LANGUAGE plpgsql AS $$
DECLARE
    _starts timestamptz[] := '{}';
    _start timestamptz;
    _group bigint;
BEGIN
    FOREACH _group IN ARRAY _groups LOOP
        SELECT greatest(_now, max(next_at)) INTO _start FROM webhook.rates
        WHERE endpoint = _endpoint AND group_id = ANY (ARRAY[
            CASE WHEN _interval IS NOT NULL THEN -1 END, CASE WHEN _group_interval IS NOT NULL THEN _group END
        ]);
        IF _start > _start_by THEN
            _start := NULL;
        ELSE
            INSERT INTO webhook.rates
            SELECT _endpoint, id, _start + gap FROM (VALUES (-1, _interval), (_group, _group_interval)) rates (id, gap)
            WHERE gap IS NOT NULL
            ON CONFLICT (endpoint, group_id) DO UPDATE SET next_at = excluded.next_at;
        END IF;
        _starts := array_append(_starts, _start);
    END LOOP;
    RETURN _starts;
END $$;

-- Locks the next events of one kind: one of each group from _turn on, then a second of each, and so on.
-- `oldest` is when the oldest became due, and `has_groups` says that no limit held all of them back.
CREATE OR REPLACE FUNCTION webhook.choose(
    _endpoint text, _is_retry boolean, _from timestamptz, _turn bigint, _most integer, _bytes bigint,
    _running bigint[], _group_concurrency bigint, _start_by timestamptz,
    OUT oldest timestamptz, OUT has_groups boolean, OUT rows tid[], OUT numbers bigint[], OUT groups bigint[],
    OUT places bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    _due bigint[];
    _groups bigint[];
    _full bigint[] := '{}';
    -- Each group costs a step, so in a lease of 512 each gives three events. More would slow a round of turns.
    _most_groups integer := least(_most, 171);
    _share integer := _most;
    _few integer := least(_most, 32);
BEGIN
    SELECT min(run_at), array_agg(group_id) INTO oldest, _due FROM (
        SELECT run_at, group_id FROM webhook.queue
        WHERE endpoint = _endpoint AND state = webhook.waiting_state(NULL, _is_retry)
            AND run_at BETWEEN coalesce(_from, '-infinity') AND now()
        ORDER BY run_at, number LIMIT _few + 1
    ) due;
    IF oldest IS NULL THEN
        RETURN;
    ELSIF cardinality(_due) <= _few AND _group_concurrency IS NULL AND _start_by IS NULL THEN
        -- There is room for all.
        _groups := ARRAY(SELECT id FROM unnest(_due) WITH ORDINALITY due (id, place) GROUP BY id ORDER BY min(place));
    ELSE
        IF _group_concurrency IS NOT NULL THEN
            _full := ARRAY(SELECT id FROM unnest(_running) id GROUP BY id HAVING count(*) >= _group_concurrency);
        END IF;
        _turn := coalesce(_turn, _due[1]);
        _groups := webhook.waiting_groups(_endpoint, _is_retry, oldest, _turn, 0, _most_groups, _full, _start_by);
        IF cardinality(_groups) < _most_groups THEN
            _groups := _groups || webhook.waiting_groups(
                _endpoint, _is_retry, oldest, 1::bigint << 62, _turn + 1, _most_groups - cardinality(_groups), _full, _start_by
            );
        END IF;
        _share := ceil(_most::float8 / greatest(cardinality(_groups), 1));
    END IF;
    has_groups := _groups <> '{}';

    SELECT array_agg(ctid), array_agg(number), array_agg(id), array_agg(place) INTO rows, numbers, groups, places FROM (
        SELECT *, sum(bytes) OVER (ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before FROM (
            SELECT * FROM unnest(_groups) WITH ORDINALITY turns (id, place), LATERAL (
                SELECT *, row_number() OVER () AS round FROM (
                    SELECT ctid, number, bytes FROM webhook.queue
                    WHERE endpoint = _endpoint AND is_retry = _is_retry AND (state IN ('ready', 'retry')) IS TRUE
                        AND group_id = turns.id AND run_at BETWEEN oldest AND now()
                    ORDER BY run_at, number
                    LIMIT least(_share, _group_concurrency - cardinality(array_positions(_running, turns.id)))
                    FOR UPDATE SKIP LOCKED
                ) locked
            ) own
            ORDER BY round, place LIMIT _most
        ) taken
    ) summed WHERE bytes_before < _bytes;
END $$;

-- Leases up to _most due events, or until _bytes are reached. The first row says which kind they are,
-- where the next lease of that kind goes on, their order, and how long each must wait. Then come the events.
CREATE OR REPLACE FUNCTION webhook.lease(
    _endpoint text, _most integer, _bytes bigint, _nonce bigint, _lease bigint,
    _retries_first boolean = false, _from timestamptz[] = NULL, _turns bigint[] = NULL,
    _concurrency bigint = NULL, _group_concurrency bigint = NULL,
    _interval_seconds float8 = NULL, _group_interval_seconds float8 = NULL, _horizon bigint = 0
) RETURNS TABLE (
    are_retries boolean, oldest timestamptz, turn bigint, numbers bigint[], waits float8[], look_again_in float8,
    number bigint, attempts integer, failures integer, crashes integer, mark_types text[], mark_times timestamptz[],
    provider text, id text, type text, tenant text, group_key text, ordering_key text, query text,
    signed_at timestamptz, occurred_at timestamptz, received_at timestamptz, key_expires_at timestamptz,
    is_late boolean, headers bytea, body bytea
) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    _has_rate boolean := coalesce(_interval_seconds, _group_interval_seconds) IS NOT NULL;
    _running bigint[];
    _start_by timestamptz;
    _chosen record;
    _rows tid[];
    _booked_at timestamptz;
    _starts timestamptz[];
BEGIN
    IF EXISTS (SELECT FROM webhook.paused WHERE endpoint = _endpoint) THEN
        RETURN;
    END IF;
    IF _has_rate OR coalesce(_concurrency, _group_concurrency) IS NOT NULL THEN
        -- Workers lease in turn, so that each sees what the others took.
        PERFORM pg_advisory_xact_lock(2003134057, hashtext(_endpoint));
        _running := ARRAY(
            SELECT group_id FROM webhook.queue WHERE endpoint = _endpoint AND state = 'running' AND run_at > now()
        );
        _most := least(_most, _concurrency - cardinality(_running));
        _start_by := CASE WHEN _has_rate THEN clock_timestamp() + _horizon * interval '1 millisecond' END;
    END IF;
    IF _most <= 0 THEN
        RETURN;
    END IF;

    FOREACH are_retries IN ARRAY ARRAY[_retries_first, NOT _retries_first] LOOP
        _chosen := webhook.choose(
            _endpoint, are_retries, _from[are_retries::integer + 1], _turns[are_retries::integer + 1], _most, _bytes,
            _running, _group_concurrency, _start_by
        );
        CONTINUE WHEN _chosen.oldest IS NULL;
        IF _has_rate AND _chosen.rows IS NOT NULL THEN
            -- All starts count from one moment, after the choosing, so that a slow query refuses none.
            _booked_at := clock_timestamp();
            _start_by := _booked_at + _horizon * interval '1 millisecond';
            _starts := webhook.book_starts(
                _endpoint, _chosen.groups, _interval_seconds * interval '1 second',
                _group_interval_seconds * interval '1 second', _booked_at, _start_by
            );
        END IF;
        SELECT array_agg(tid), array_agg(number), _chosen.groups[array_position(_chosen.places, max(place))] - 1,
            array_agg(extract(epoch FROM start - _booked_at)) FILTER (WHERE _has_rate)
        INTO _rows, numbers, turn, waits
        FROM (
            SELECT unnest(_chosen.rows) tid, unnest(_chosen.numbers) number, unnest(_chosen.places) place, unnest(_starts) start
        ) chosen WHERE start IS NOT NULL OR NOT _has_rate;
        oldest := _chosen.oldest;
        EXIT WHEN _rows IS NOT NULL;

        -- Something is due, but another worker is leasing it just now, or a rate holds it back.
        look_again_in := least(look_again_in, CASE WHEN _has_rate THEN (
            SELECT extract(epoch FROM min(next_at) - _start_by) FROM webhook.rates
            WHERE endpoint = _endpoint AND next_at > _start_by
        ) END, CASE WHEN _chosen.has_groups AND _chosen.rows IS NULL THEN 0.01 END);
    END LOOP;
    RETURN NEXT;
    IF _rows IS NULL THEN
        RETURN;
    END IF;
    -- The rows stay locked until their bodies are sent, so a worker that stops reading must be cut off.
    PERFORM set_config('tcp_user_timeout', least(_lease, 2000000000)::text, true);

    RETURN QUERY
    WITH leased AS (
        UPDATE webhook.queue SET state = 'running', due_at = run_at, run_at = webhook.after(_lease),
            token = _nonce # number, attempts = attempts + 1, is_started = false
        WHERE ctid = ANY (_rows)
        RETURNING number, attempts, failures, crashes, lane
    )
    SELECT NULL::boolean, NULL::timestamptz, NULL::bigint, NULL::bigint[], NULL::float8[], NULL::float8,
        q.number, q.attempts, q.failures, q.crashes,
        CASE WHEN q.lane IS NOT NULL THEN ARRAY(SELECT m.type FROM webhook.marks m WHERE m.lane = q.lane ORDER BY m.type) END,
        CASE WHEN q.lane IS NOT NULL THEN ARRAY(SELECT m.occurred_at FROM webhook.marks m WHERE m.lane = q.lane ORDER BY m.type) END,
        e.provider, e.id, e.type, e.tenant, e.group_key, e.ordering_key, e.query,
        e.signed_at, e.occurred_at, e.received_at, e.key_expires_at, e.is_late, e.headers,
        CASE WHEN e.shared_body IS NULL THEN e.body ELSE (SELECT b.body FROM webhook.bodies b WHERE b.number = e.shared_body) END
    FROM leased q, LATERAL (SELECT * FROM webhook.events WHERE number = q.number LIMIT 1) e;
END $$;

-- Gives the tokens that still hold their events. A locked row is skipped but not lost: its handler's
-- own transaction has it, and nobody else can take it meanwhile.
CREATE OR REPLACE FUNCTION webhook.renew(_numbers bigint[], _tokens bigint[], _lease bigint) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    UPDATE webhook.queue SET run_at = webhook.after(_lease) WHERE number = ANY (ARRAY(
        SELECT number FROM webhook.queue
        WHERE number = ANY (_numbers) AND token = ANY (_tokens) AND state || '' = 'running'
        -- Not FOR UPDATE, which would also skip a job that is just queuing a follow-up.
        FOR NO KEY UPDATE SKIP LOCKED
    ));
    RETURN ARRAY(
        SELECT token FROM webhook.queue
        WHERE number = ANY (_numbers) AND token = ANY (_tokens) AND state || '' = 'running'
    );
END $$;

-- Gives new tokens to the events that may now start, and lists those events. Under its old token, an
-- earlier run can no longer commit. The second condition makes the call safe to repeat.
CREATE OR REPLACE FUNCTION webhook.start(_numbers bigint[], _tokens bigint[], _nonce bigint) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    _started bigint[];
BEGIN
    WITH started AS (
        UPDATE webhook.queue SET is_started = true, token = _nonce # number
        WHERE number = ANY (_numbers) AND (token = ANY (_tokens) OR token = _nonce # number)
            AND state || '' = 'running' AND NOT is_done
        RETURNING number
    )
    SELECT coalesce(array_agg(number), '{}') INTO _started FROM started;
    RETURN _started;
END $$;
