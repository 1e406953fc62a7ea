-- Never edit this file once it is released: its checksum is stored. Add a new migration.

-- Writing ----------------------------------------------------------------------------------------

-- `changes` has the rows of each projection that changed, and the keys of those that are gone.
CREATE FUNCTION evenkeel.project(name text, changes jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF changes ? 'allocations' THEN
        INSERT INTO evenkeel.allocations
        SELECT name, target, desired, pending, starting, running, stopping, busy, hold, unanswered_since
        FROM jsonb_populate_recordset(NULL::evenkeel.allocations, changes -> 'allocations')
        ON CONFLICT (cluster, target) DO UPDATE
        SET desired = excluded.desired, pending = excluded.pending, starting = excluded.starting,
            running = excluded.running, stopping = excluded.stopping, busy = excluded.busy, hold = excluded.hold,
            unanswered_since = excluded.unanswered_since;
    END IF;
    IF changes ? 'allocations_gone' THEN
        DELETE FROM evenkeel.allocations WHERE cluster = name
        AND target = ANY (ARRAY(SELECT jsonb_array_elements_text(changes -> 'allocations_gone')));
    END IF;
    IF changes ? 'settings' THEN
        INSERT INTO evenkeel.settings
        SELECT name, target, policy, override
        FROM jsonb_populate_recordset(NULL::evenkeel.settings, changes -> 'settings')
        ON CONFLICT (cluster, target) DO UPDATE SET policy = excluded.policy, override = excluded.override;
    END IF;
    IF changes ? 'settings_gone' THEN
        DELETE FROM evenkeel.settings WHERE cluster = name
        AND target = ANY (ARRAY(SELECT jsonb_array_elements_text(changes -> 'settings_gone')));
    END IF;
    IF changes ? 'commands' THEN
        INSERT INTO evenkeel.commands
        SELECT id, name, target, generation, time, from_count, to_count, status, answered_at, error
        FROM jsonb_populate_recordset(NULL::evenkeel.commands, changes -> 'commands')
        ON CONFLICT (cluster, target, generation) DO UPDATE
        SET status = excluded.status, answered_at = excluded.answered_at, error = excluded.error;
    END IF;
    IF changes ? 'cooldowns' THEN
        INSERT INTO evenkeel.cooldowns
        SELECT name, target, direction, started_at, ends_at, ended_at, generation
        FROM jsonb_populate_recordset(NULL::evenkeel.cooldowns, changes -> 'cooldowns')
        ON CONFLICT (cluster, target, generation, direction) DO UPDATE SET ended_at = excluded.ended_at;
    END IF;
    IF changes ? 'nodes' THEN
        INSERT INTO evenkeel.nodes
        SELECT name, pool, node, "group", state, since, leaving, capacity, used, fullness, labels, tasks, pinned
        FROM jsonb_populate_recordset(NULL::evenkeel.nodes, changes -> 'nodes')
        ON CONFLICT (cluster, pool, node) DO UPDATE
        SET "group" = excluded."group", state = excluded.state, since = excluded.since, leaving = excluded.leaving,
            capacity = excluded.capacity, used = excluded.used, fullness = excluded.fullness,
            labels = excluded.labels, tasks = excluded.tasks, pinned = excluded.pinned;
    END IF;
    IF changes ? 'nodes_gone' THEN
        DELETE FROM evenkeel.nodes WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM evenkeel.nodes WHERE cluster = name AND pool = gone ->> 0 AND node = gone ->> 1)
            FROM jsonb_array_elements(changes -> 'nodes_gone') gone));
    END IF;
    IF changes ? 'demand' THEN
        INSERT INTO evenkeel.demand
        SELECT name, pool, class, tasks, waiting, unplaceable, resources
        FROM jsonb_populate_recordset(NULL::evenkeel.demand, changes -> 'demand')
        ON CONFLICT (cluster, pool, class) DO UPDATE
        SET tasks = excluded.tasks, waiting = excluded.waiting, unplaceable = excluded.unplaceable,
            resources = excluded.resources;
    END IF;
    IF changes ? 'demand_gone' THEN
        DELETE FROM evenkeel.demand WHERE cluster = name
        AND pool = ANY (ARRAY(SELECT jsonb_array_elements_text(changes -> 'demand_gone')));
    END IF;
END $$;

-- One batch, behind the fence. A small batch brings its rows along, and so takes one round trip; a
-- large one has copied them in already. The position is part of the fence, so that a writer cannot
-- go on over a database that was restored beneath it.
CREATE FUNCTION evenkeel.commit_batch(name text, holder uuid, batch jsonb) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    -- Commands are published, and the stream is purged, on the strength of this commit.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    UPDATE evenkeel.clusters
    SET position = (batch ->> 'through')::bigint,
        published = greatest(published, (batch ->> 'published')::bigint),
        stream = batch #>> '{checkpoint,stream}',
        sequence = (batch #>> '{checkpoint,sequence}')::bigint,
        sequence_time = (batch #>> '{checkpoint,time}')::timestamptz
    WHERE cluster = name AND term = holder AND position = (batch ->> 'after')::bigint;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'another writer has taken over, or the database was restored' USING ERRCODE = 'EK001';
    END IF;
    IF batch ? 'samples' THEN
        INSERT INTO evenkeel.samples
        SELECT position, time, received, value, decided_after, name, target, metric, source, payload
        FROM jsonb_populate_recordset(NULL::evenkeel.samples, batch -> 'samples');
    END IF;
    IF batch ? 'records' THEN
        INSERT INTO evenkeel.records
        SELECT position, time, received, decided, name, kind, target, payload, data
        FROM jsonb_populate_recordset(NULL::evenkeel.records, batch -> 'records');
    END IF;
    PERFORM evenkeel.project(name, batch -> 'projections');
END $$;

-- Access -----------------------------------------------------------------------------------------

CREATE FUNCTION evenkeel.grant_read(reader regrole) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA evenkeel TO %s', reader);
    EXECUTE format('GRANT SELECT ON ALL TABLES IN SCHEMA evenkeel TO %s', reader);
    EXECUTE format('ALTER DEFAULT PRIVILEGES IN SCHEMA evenkeel GRANT SELECT ON TABLES TO %s', reader);
END $$;
COMMENT ON FUNCTION evenkeel.grant_read IS 'Lets a role read everything and change nothing. Call it as the role that serve uses.';

DO $$
BEGIN
    BEGIN
        CREATE ROLE evenkeel_reader NOLOGIN;
    EXCEPTION WHEN duplicate_object OR unique_violation OR insufficient_privilege THEN
        NULL; -- Another database has made it, or an administrator must.
    END;
    PERFORM evenkeel.grant_read(oid::regrole) FROM pg_roles WHERE rolname = 'evenkeel_reader';
END $$;
