-- Never edit this file once it is released: its checksum is stored. Add a new migration.

ALTER TABLE evenkeel.settings ADD planned jsonb, ADD author text, ADD revision text, ADD owner text, ADD changed_at timestamptz;
COMMENT ON COLUMN evenkeel.settings.planned IS 'The overrides that were given a start, each with its from. One may stay here after it is over.';
COMMENT ON COLUMN evenkeel.settings.author IS 'Who last changed the policy or its owner. Applying it again unchanged leaves this, revision and changed_at alone.';
COMMENT ON COLUMN evenkeel.settings.revision IS 'What that change came from, such as a commit.';
COMMENT ON COLUMN evenkeel.settings.owner IS 'The set that the policy belongs to, within which apply --prune deletes.';
COMMENT ON COLUMN evenkeel.settings.changed_at IS 'When that change was made. NULL where it said nothing of who made it.';

CREATE OR REPLACE VIEW evenkeel.targets AS
SELECT a.cluster, a.target, a.desired, a.pending, a.starting, a.running, a.stopping, a.busy,
       last.action, last.reason, last.explanation, last.time AS since, last.until,
       (last.inputs ->> 'wanted')::integer AS wanted,
       (last.inputs ->> 'min')::integer AS min, (last.inputs ->> 'max')::integer AS max,
       s.policy,
       CASE WHEN coalesce((s.override ->> 'until')::timestamptz > now(), true) THEN s.override END AS override,
       s.author, s.revision, s.owner, s.changed_at
FROM evenkeel.allocations a
LEFT JOIN evenkeel.settings s USING (cluster, target)
LEFT JOIN LATERAL (SELECT * FROM evenkeel.recent_decisions d WHERE d.cluster = a.cluster AND d.target = a.target
                   ORDER BY position DESC LIMIT 1) last ON true;

CREATE VIEW evenkeel.policy_changes AS
SELECT position, cluster, time, target,
       CASE WHEN kind = 'rename' THEN 'rename' WHEN body = 'null' OR body ? 'delete' THEN 'delete' ELSE 'apply' END AS action,
       nullif(body ->> 'by', '') AS author, nullif(body ->> 'revision', '') AS revision,
       nullif(body ->> 'owner', '') AS owner, nullif(body ->> 'reason', '') AS reason,
       CASE WHEN kind = 'policy' AND body <> 'null' AND NOT body ? 'delete'
            THEN body - '{id, time, by, revision, owner, reason, take_over}'::text[] END AS policy,
       CASE WHEN kind = 'rename' THEN body ->> 'to' END AS renamed_to,
       received, earliest, latest, kind
FROM evenkeel.events,
LATERAL (SELECT CASE WHEN NOT data ? 'specversion' THEN data
                     ELSE coalesce(data -> 'data', convert_from(decode(data ->> 'data_base64', 'base64'), 'UTF8')::jsonb) END AS body) opened
WHERE kind IN ('policy', 'rename');
COMMENT ON VIEW evenkeel.policy_changes IS 'Each time that a policy was applied, deleted or renamed, and by whom.';
COMMENT ON COLUMN evenkeel.policy_changes.action IS 'apply, delete or rename.';
COMMENT ON COLUMN evenkeel.policy_changes.kind IS 'policy or rename, as in evenkeel.events. A condition on it is quicker than one on action.';
COMMENT ON COLUMN evenkeel.policy_changes.policy IS 'As it was published. NULL but for an apply.';
COMMENT ON COLUMN evenkeel.policy_changes.renamed_to IS 'The new name. target has the old one.';

-- As before, with the new columns of `settings`.
CREATE OR REPLACE FUNCTION evenkeel.project(name text, changes jsonb, places jsonb DEFAULT '{}') RETURNS jsonb LANGUAGE plpgsql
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
        SELECT name, target, policy, override, planned, author, revision, owner, changed_at
        FROM jsonb_populate_recordset(NULL::evenkeel.settings, changes -> 'settings')
        ON CONFLICT (cluster, target) DO UPDATE
        SET policy = excluded.policy, override = excluded.override, planned = excluded.planned, author = excluded.author,
            revision = excluded.revision, owner = excluded.owner, changed_at = excluded.changed_at
        WHERE s IS DISTINCT FROM excluded;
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
