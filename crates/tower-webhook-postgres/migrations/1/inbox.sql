-- Receiving, and the order within a lane.

-- The state in which an event waits. In a lane, advance_lanes must follow.
CREATE FUNCTION webhook.waiting_state(lane uuid, crashes integer) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN lane IS NOT NULL THEN 'behind' WHEN crashes >= 2 THEN 'suspect' ELSE 'ready' END
$$;

-- Makes the oldest event of each lane its head, unless one is running. Call it once, last, in each
-- transaction that changes a lane. Among equal times, an event that has failed yields to the others.
CREATE FUNCTION webhook.advance_lanes(_lanes uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    _lanes := ARRAY(SELECT DISTINCT lane FROM unnest(_lanes) lane WHERE lane IS NOT NULL);
    IF _lanes = '{}' THEN
        RETURN;
    END IF;
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'ordered webhook events need READ COMMITTED; restart the process if the default was changed';
    END IF;
    -- Without this, an event that arrives just as its lane's last one finishes would be seen by neither.
    PERFORM pg_advisory_xact_lock(2003134056, stripe)
    FROM (SELECT DISTINCT get_byte(uuid_send(lane), 0) stripe FROM unnest(_lanes) lane ORDER BY 1) stripes;

    UPDATE webhook.queue head SET state = 'behind'
    WHERE lane = ANY (_lanes) AND state IN ('ready', 'suspect') AND (place, failures, number) > (
        SELECT place, failures, number FROM webhook.queue
        WHERE lane = head.lane AND state = 'behind' ORDER BY place, failures, number LIMIT 1
    );
    UPDATE webhook.queue
    SET state = webhook.waiting_state(NULL, crashes), run_at = greatest(run_at, now())
    WHERE number = ANY (ARRAY(
        SELECT (
            SELECT number FROM webhook.queue
            WHERE lane = headless AND state = 'behind' ORDER BY place, failures, number LIMIT 1
        )
        FROM unnest(_lanes) headless
        WHERE (
            SELECT true FROM webhook.queue
            WHERE lane = headless AND state IN ('ready', 'suspect', 'running')
        ) IS NULL
    ));
END $$;

-- Queues failed events again.
CREATE FUNCTION webhook.requeue(_numbers bigint[], OUT numbers bigint[], OUT lanes uuid[]) LANGUAGE plpgsql AS $$
BEGIN
    WITH requeued AS (
        UPDATE webhook.queue
        SET state = webhook.waiting_state(lane, 0), run_at = now(), token = NULL, failures = 0, crashes = 0
        WHERE number = ANY (_numbers) AND state || '' = 'failed'
        RETURNING number, lane
    )
    SELECT coalesce(array_agg(number), '{}'), array_agg(lane) INTO numbers, lanes FROM requeued;
END $$;

-- For each event that was not stored, says whether it is a duplicate. If not, it is in flight.
CREATE PROCEDURE webhook.enqueue(
    _keys uuid[], _retentions bigint[], _lanes uuid[], _signed_at timestamptz[], _occurred_at timestamptz[],
    _is_late boolean[], _endpoints text[], _providers text[], _ids text[], _types text[], _tenants text[],
    _ordering_keys text[], _queries text[], _headers bytea[], _bodies bytea, _starts integer[], _lengths integer[],
    INOUT are_duplicates boolean[]
) LANGUAGE plpgsql AS $$
DECLARE
    _durable text := webhook.commit_durably();
    _numbers bigint[];
    _won integer;
    _requeued record;
    _changed_lanes uuid[];
BEGIN
    -- Numbered in order of arrival, and locked in order of key.
    FOR i IN 1 .. cardinality(_keys) LOOP
        _numbers[i] := nextval('webhook.event_numbers');
    END LOOP;
    INSERT INTO webhook.keys AS k (key, event)
    SELECT * FROM (SELECT unnest(_keys) key, unnest(_numbers)) new
    WHERE (SELECT webhook.is_vacant(lease_until, expires_at) FROM webhook.keys WHERE key = new.key) IS NOT FALSE
    ORDER BY key
    ON CONFLICT (key) DO UPDATE SET event = excluded.event, token = NULL, lease_until = NULL, expires_at = NULL
        WHERE webhook.is_vacant(k.lease_until, k.expires_at);
    GET DIAGNOSTICS _won = ROW_COUNT;

    IF _won < cardinality(_keys) THEN
        -- A resend of a failed event queues it again.
        _requeued := webhook.requeue(ARRAY(SELECT event FROM webhook.keys WHERE key = ANY (_keys) AND event IS NOT NULL));
        _changed_lanes := _requeued.lanes;
        -- Those that lost keep no number.
        SELECT array_agg(CASE WHEN k.event = new.number THEN new.number END ORDER BY new.place),
            array_agg(
                CASE WHEN (k.event = new.number OR k.event = ANY (_requeued.numbers)) IS NOT TRUE
                    THEN coalesce(k.is_duplicate, false) END
                ORDER BY new.place
            )
        INTO _numbers, are_duplicates
        FROM unnest(_keys, _numbers) WITH ORDINALITY new (key, number, place)
        LEFT JOIN LATERAL (
            SELECT event, token IS NULL AS is_duplicate FROM webhook.keys WHERE key = new.key LIMIT 1
        ) k ON true;
        IF current_setting('synchronous_standby_names') <> '' THEN
            PERFORM webhook.wait_for_standby(_keys);
        END IF;
    END IF;

    IF _won > 0 THEN
        WITH new AS (
            SELECT unnest(_numbers) number, unnest(_keys) key, unnest(_retentions) retention, unnest(_lanes) lane,
                unnest(_signed_at) signed_at, unnest(_occurred_at) occurred_at, unnest(_is_late) is_late,
                unnest(_endpoints) endpoint, unnest(_providers) provider, unnest(_ids) id, unnest(_types) type,
                unnest(_tenants) tenant, unnest(_ordering_keys) ordering_key, unnest(_queries) query,
                unnest(_headers) headers, unnest(_starts) start, unnest(_lengths) bytes
        ), stored AS (
            INSERT INTO webhook.events
            SELECT number, key, lane, webhook.after(retention), now(), signed_at, occurred_at, bytes, is_late,
                endpoint, provider, id, type, tenant, ordering_key, query, headers, substr(_bodies, start, bytes)
            FROM new WHERE number IS NOT NULL
        )
        INSERT INTO webhook.queue (number, lane, place, bytes, endpoint, state)
        SELECT number, lane, CASE WHEN lane IS NOT NULL THEN coalesce(occurred_at, now()) END,
            bytes, endpoint, webhook.waiting_state(lane, 0)
        FROM new WHERE number IS NOT NULL;
        _changed_lanes := _changed_lanes || array_remove(_lanes, NULL);
    END IF;
    IF _changed_lanes <> '{}' THEN
        PERFORM webhook.advance_lanes(_changed_lanes);
    END IF;
END $$;

