-- Deduplication. Batches come sorted by key and without repeats, so they lock rows in one order.
-- Here and below, `state || ''` keeps the planner on the primary key and off the indexes of states.

-- What a sender was told must survive a crash, whatever the server's default is.
CREATE OR REPLACE FUNCTION webhook.commit_durably() RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END
$$;

-- For what no sender is told of, and a crash may therefore forget. A later commit flushes it too.
CREATE OR REPLACE FUNCTION webhook.commit_quickly() RETURNS text LANGUAGE sql AS $$
    SELECT set_config('synchronous_commit', 'off', true)
$$;

-- A commit whose wait for the standby was cut short is visible, yet a failover would lose it. So
-- "duplicate" must wait for the standby too, and only a transaction that wrote does. A lock is a write.
CREATE OR REPLACE FUNCTION webhook.wait_for_standby(_keys uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM webhook.commit_durably() FROM webhook.keys WHERE key = ANY (_keys) LIMIT 1 FOR KEY SHARE;
END $$;

CREATE OR REPLACE FUNCTION webhook.after(millis bigint) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT now() + millis * interval '1 millisecond'
$$;

CREATE OR REPLACE FUNCTION webhook.is_vacant(lease_until timestamptz, expires_at timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT coalesce(lease_until, expires_at, 'infinity') <= now()
$$;

-- For each key that was not acquired, says whether it is done. What a sender waits for is a procedure,
-- since CALL needs no plan of its own.
CREATE OR REPLACE PROCEDURE webhook.claim_keys(
    _keys uuid[], _tokens uuid[], _leases bigint[], _retentions bigint[], INOUT are_done boolean[]
) LANGUAGE plpgsql AS $$
DECLARE
    _acquired integer;
    _quick text;
BEGIN
    -- The expiry is set now, so that completing changes no indexed column.
    INSERT INTO webhook.keys AS k (key, token, lease_until, expires_at)
    SELECT new.key, new.token, webhook.after(new.lease), webhook.after(new.lease + new.retention)
    FROM (SELECT unnest(_keys) key, unnest(_tokens) token, unnest(_leases) lease, unnest(_retentions) retention) new
    -- Looking first spares duplicates a write, and a wait for the row's lock.
    WHERE (SELECT webhook.is_vacant(lease_until, expires_at) FROM webhook.keys WHERE key = new.key) IS NOT FALSE
    ON CONFLICT (key) DO UPDATE
        SET token = excluded.token, lease_until = excluded.lease_until, expires_at = excluded.expires_at
        WHERE webhook.is_vacant(k.lease_until, k.expires_at);
    GET DIAGNOSTICS _acquired = ROW_COUNT;

    -- A new statement sees the rows that a racing claim committed. A row that is gone again is not done.
    IF _acquired < cardinality(_keys) THEN
        are_done := ARRAY(
            SELECT CASE WHEN k.token IS DISTINCT FROM new.token THEN coalesce(k.is_done, false) END
            FROM unnest(_keys, _tokens) WITH ORDINALITY new (key, token, place)
            LEFT JOIN LATERAL (
                SELECT token, token IS NULL AS is_done FROM webhook.keys WHERE key = new.key LIMIT 1
            ) k ON true
            ORDER BY new.place
        );
        IF current_setting('synchronous_standby_names') <> '' THEN
            PERFORM webhook.wait_for_standby(_keys);
            RETURN;
        END IF;
    END IF;
    _quick := webhook.commit_quickly();
END $$;

CREATE OR REPLACE PROCEDURE webhook.complete_keys(_keys uuid[], _retentions bigint[]) LANGUAGE plpgsql AS $$
DECLARE
    _durable text := webhook.commit_durably();
    _completed integer;
    _events bigint[];
BEGIN
    UPDATE webhook.keys
    SET token = NULL, lease_until = NULL,
        expires_at = greatest(expires_at, webhook.after(_retentions[array_position(_keys, key)]))
    WHERE key = ANY (_keys) AND event IS NULL;
    GET DIAGNOSTICS _completed = ROW_COUNT;
    IF _completed = cardinality(_keys) THEN
        RETURN;
    END IF;

    -- Some leases ran out, and their keys were removed, or taken over by an inbox.
    WITH completed AS (
        INSERT INTO webhook.keys AS k (key, expires_at)
        SELECT unnest(_keys), webhook.after(unnest(_retentions))
        ON CONFLICT (key) DO UPDATE SET token = NULL, lease_until = NULL,
            expires_at = CASE WHEN k.event IS NULL THEN greatest(k.expires_at, excluded.expires_at) END
        RETURNING event
    )
    SELECT array_agg(event) INTO _events FROM completed WHERE event IS NOT NULL;
    IF _events IS NOT NULL THEN
        -- Once an event is pruned its key is a further consumer's, whose work was not the handler's.
        _events := ARRAY(
            SELECT number FROM webhook.events WHERE number = ANY (_events) AND coalesce(shared_body, number) = number
        );
        PERFORM webhook.advance_lanes((webhook.archive(_events)).lanes);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION webhook.release_keys(_keys uuid[], _tokens uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- No token is used for two keys, so the lists need no pairing.
    DELETE FROM webhook.keys WHERE key = ANY (_keys) AND token = ANY (_tokens);
END $$;

-- Gives where the next batch starts, if there may be more to remove.
CREATE OR REPLACE FUNCTION webhook.expire_keys(_from timestamptz, _most integer) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    _start timestamptz := coalesce(_from, '-infinity');
    _reached timestamptz;
BEGIN
    WITH expired_keys AS (
        DELETE FROM webhook.keys WHERE key = ANY (ARRAY(
            SELECT key FROM webhook.keys WHERE expires_at BETWEEN _start AND now()
            ORDER BY expires_at LIMIT _most FOR UPDATE SKIP LOCKED
        )) RETURNING expires_at
    ), expired_marks AS (
        DELETE FROM webhook.marks WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM webhook.marks WHERE expires_at BETWEEN _start AND now()
            ORDER BY expires_at LIMIT _most FOR UPDATE SKIP LOCKED
        )) RETURNING expires_at
    )
    SELECT least(
        (SELECT max(expires_at) FROM expired_keys HAVING count(*) = _most),
        (SELECT max(expires_at) FROM expired_marks HAVING count(*) = _most)
    ) INTO _reached;
    RETURN _reached;
END $$;
