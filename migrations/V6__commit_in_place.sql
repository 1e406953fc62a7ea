-- Never edit this file once it is released: its checksum is stored. Add a new migration.

ALTER TABLE evenkeel.clusters ADD format integer NOT NULL DEFAULT 1;
COMMENT ON COLUMN evenkeel.clusters.format IS 'The newest format of log that has been written. A writer that knows only an older one is fenced.';

ALTER TABLE evenkeel.allocations ADD reports_tasks boolean;
COMMENT ON COLUMN evenkeel.allocations.reports_tasks IS 'False where the platform reports only a count, so that the tasks are unknown. NULL in a row that the first version wrote.';

COMMENT ON COLUMN evenkeel.nodes.labels IS 'In order of name, up to 4 KiB of them.';

ALTER TABLE evenkeel.snapshots ADD is_base boolean NOT NULL DEFAULT false;
COMMENT ON COLUMN evenkeel.snapshots.is_base IS 'The state that a new version of the rules started from. verify and rebuild go on from it.';

-- While any transaction stays open, as pg_dump's does, Postgres keeps every version of a row, and a
-- lookup by key walks through them all. So a commit returns the places (ctid) of the rows that it
-- wrote, and the next looks there first. A place is only a hint: the key is still compared, and
-- `|| ''` keeps the planner from using its index for that.

DROP FUNCTION evenkeel.project;
-- `changes` has the rows of each projection that changed, and the keys of those that are gone.
CREATE FUNCTION evenkeel.project(name text, changes jsonb, places jsonb DEFAULT '{}') RETURNS jsonb LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    most_places CONSTANT integer := 16;
    recent tid[];
BEGIN
    IF changes ? 'allocations' THEN
        recent := coalesce(places ->> 'allocations', '{}');
        WITH changed AS (SELECT * FROM jsonb_populate_recordset(NULL::evenkeel.allocations, changes -> 'allocations')),
        found AS (
            UPDATE evenkeel.allocations a
            SET desired = c.desired, pending = c.pending, starting = c.starting, running = c.running, stopping = c.stopping,
                busy = c.busy, hold = c.hold, unanswered_since = c.unanswered_since, reports_tasks = c.reports_tasks
            FROM changed c WHERE a.ctid = ANY (recent) AND a.cluster || '' = name AND a.target || '' = c.target
            RETURNING a.ctid, a.target),
        others AS (
            INSERT INTO evenkeel.allocations
            SELECT name, target, desired, pending, starting, running, stopping, busy, hold, unanswered_since, reports_tasks
            FROM changed WHERE target NOT IN (SELECT target FROM found)
            ON CONFLICT (cluster, target) DO UPDATE
            SET desired = excluded.desired, pending = excluded.pending, starting = excluded.starting,
                running = excluded.running, stopping = excluded.stopping, busy = excluded.busy, hold = excluded.hold,
                unanswered_since = excluded.unanswered_since, reports_tasks = excluded.reports_tasks
            RETURNING ctid)
        SELECT ARRAY(SELECT ctid FROM found UNION ALL SELECT ctid FROM others) || recent INTO recent;
        places := places || jsonb_build_object('allocations', recent[:most_places]::text);
    END IF;
    IF changes ? 'allocations_gone' THEN
        DELETE FROM evenkeel.allocations WHERE cluster = name
        AND target = ANY (ARRAY(SELECT jsonb_array_elements_text(changes -> 'allocations_gone')));
    END IF;
    IF changes ? 'settings' THEN
        INSERT INTO evenkeel.settings AS s
        SELECT name, target, policy, override
        FROM jsonb_populate_recordset(NULL::evenkeel.settings, changes -> 'settings')
        ON CONFLICT (cluster, target) DO UPDATE SET policy = excluded.policy, override = excluded.override
        WHERE (s.policy, s.override) IS DISTINCT FROM (excluded.policy, excluded.override);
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
        recent := coalesce(places ->> 'nodes', '{}');
        WITH changed AS (SELECT * FROM jsonb_populate_recordset(NULL::evenkeel.nodes, changes -> 'nodes')),
        found AS (
            UPDATE evenkeel.nodes n
            SET "group" = c."group", state = c.state, since = c.since, leaving = c.leaving, capacity = c.capacity,
                used = c.used, fullness = c.fullness, labels = c.labels, tasks = c.tasks, pinned = c.pinned
            FROM changed c
            WHERE n.ctid = ANY (recent) AND n.cluster || '' = name AND n.pool || '' = c.pool AND n.node || '' = c.node
            RETURNING n.ctid, n.pool, n.node),
        others AS (
            INSERT INTO evenkeel.nodes
            SELECT name, pool, node, "group", state, since, leaving, capacity, used, fullness, labels, tasks, pinned
            FROM changed WHERE (pool, node) NOT IN (SELECT pool, node FROM found)
            ON CONFLICT (cluster, pool, node) DO UPDATE
            SET "group" = excluded."group", state = excluded.state, since = excluded.since, leaving = excluded.leaving,
                capacity = excluded.capacity, used = excluded.used, fullness = excluded.fullness,
                labels = excluded.labels, tasks = excluded.tasks, pinned = excluded.pinned
            RETURNING ctid)
        SELECT ARRAY(SELECT ctid FROM found UNION ALL SELECT ctid FROM others) || recent INTO recent;
        places := places || jsonb_build_object('nodes', recent[:most_places]::text);
    END IF;
    IF changes ? 'nodes_gone' THEN
        DELETE FROM evenkeel.nodes WHERE cluster || '' = name AND ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM evenkeel.nodes WHERE cluster = name AND pool = gone ->> 0 AND node = gone ->> 1)
            FROM jsonb_array_elements(changes -> 'nodes_gone') gone));
    END IF;
    IF changes ? 'demand' THEN
        recent := coalesce(places ->> 'demand', '{}');
        WITH changed AS (SELECT * FROM jsonb_populate_recordset(NULL::evenkeel.demand, changes -> 'demand')),
        found AS (
            UPDATE evenkeel.demand d
            SET tasks = c.tasks, waiting = c.waiting, unplaceable = c.unplaceable, resources = c.resources
            FROM changed c
            WHERE d.ctid = ANY (recent) AND d.cluster || '' = name AND d.pool || '' = c.pool AND d.class || '' = c.class
            RETURNING d.ctid, d.pool, d.class),
        others AS (
            INSERT INTO evenkeel.demand
            SELECT name, pool, class, tasks, waiting, unplaceable, resources
            FROM changed WHERE (pool, class) NOT IN (SELECT pool, class FROM found)
            ON CONFLICT (cluster, pool, class) DO UPDATE
            SET tasks = excluded.tasks, waiting = excluded.waiting, unplaceable = excluded.unplaceable,
                resources = excluded.resources
            RETURNING ctid)
        SELECT ARRAY(SELECT ctid FROM found UNION ALL SELECT ctid FROM others) || recent INTO recent;
        places := places || jsonb_build_object('demand', recent[:most_places]::text);
    END IF;
    IF changes ? 'demand_gone' THEN
        DELETE FROM evenkeel.demand WHERE cluster = name
        AND pool = ANY (ARRAY(SELECT jsonb_array_elements_text(changes -> 'demand_gone')));
    END IF;
    RETURN places;
END $$;

DROP FUNCTION evenkeel.commit_batch;
-- One batch, behind the fence. A small batch brings its rows along, and so takes one round trip; a
-- large one has copied them in already. The position is part of the fence, so that a writer cannot
-- go on over a database that was restored beneath it. It returns the next commit's `places`.
CREATE FUNCTION evenkeel.commit_batch(name text, holder uuid, batch jsonb, knows_format integer DEFAULT 1, places jsonb DEFAULT '{}')
RETURNS jsonb LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    place tid := places ->> 'clusters';
BEGIN
    -- Commands are published, and the stream is purged, on the strength of this commit.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    -- Before the fence, so that waiting for a lock on the log does not hold up the lease.
    IF batch ? 'samples' THEN
        INSERT INTO evenkeel.samples_recent
        SELECT position, time, received, value, decided_after, name, target, metric, source, payload, ceiling
        FROM jsonb_populate_recordset(NULL::evenkeel.samples_recent, batch -> 'samples');
    END IF;
    IF batch ? 'records' THEN
        INSERT INTO evenkeel.records
        SELECT position, time, received, decided, name, kind, target, payload, data
        FROM jsonb_populate_recordset(NULL::evenkeel.records, batch -> 'records');
    END IF;
    FOR attempt IN 1..2 LOOP
        UPDATE evenkeel.clusters
        SET position = (batch ->> 'through')::bigint,
            published = greatest(published, (batch ->> 'published')::bigint),
            stream = batch #>> '{checkpoint,stream}',
            sequence = (batch #>> '{checkpoint,sequence}')::bigint,
            sequence_time = (batch #>> '{checkpoint,time}')::timestamptz
        WHERE ctid = place AND cluster || '' = name
          AND term = holder AND position = (batch ->> 'after')::bigint AND format <= knows_format
        RETURNING ctid INTO place;
        EXIT WHEN FOUND;
        IF attempt = 2 THEN
            RAISE EXCEPTION 'another writer has taken over, a later version has written, or the database was restored'
                USING ERRCODE = 'EK001';
        END IF;
        -- Renewing the lease has moved the row. The lock keeps it where it is found.
        SELECT ctid INTO place FROM evenkeel.clusters WHERE cluster = name FOR NO KEY UPDATE;
    END LOOP;
    RETURN evenkeel.project(name, batch -> 'projections', places) || jsonb_build_object('clusters', place::text);
END $$;
