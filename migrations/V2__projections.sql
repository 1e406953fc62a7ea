-- Never edit this file once it is released: its checksum is stored. Add a new migration.

-- Projections: `evenkeel rebuild` remakes these from the log ---------------------------------------
-- The low fill factors keep an update on its page, where it needs no new index entry and no vacuum.

CREATE TABLE evenkeel.allocations (
    cluster  text COLLATE "C" NOT NULL,
    target   text COLLATE "C" NOT NULL,
    desired  integer,
    pending  integer NOT NULL,
    starting integer NOT NULL,
    running  integer NOT NULL,
    stopping integer NOT NULL,
    busy     integer NOT NULL,
    hold     text,
    unanswered_since timestamptz,
    PRIMARY KEY (cluster, target)
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.05);
COMMENT ON TABLE evenkeel.allocations IS 'Each target''s counts now.';
COMMENT ON COLUMN evenkeel.allocations.desired IS 'The count that has been ordered. NULL where it is not known.';
COMMENT ON COLUMN evenkeel.allocations.pending IS 'Tasks with no place yet.';
COMMENT ON COLUMN evenkeel.allocations.starting IS 'Tasks, or a group''s nodes, on their way up.';
COMMENT ON COLUMN evenkeel.allocations.running IS 'Running tasks, or a group''s ready nodes.';
COMMENT ON COLUMN evenkeel.allocations.stopping IS 'Tasks on their way down, or a group''s draining nodes.';
COMMENT ON COLUMN evenkeel.allocations.busy IS 'Tasks that say that they are at work.';
COMMENT ON COLUMN evenkeel.allocations.hold IS 'The code of the last hold, unless a command has come since.';
COMMENT ON COLUMN evenkeel.allocations.unanswered_since IS 'The time of the last command, until the platform answers it or reports its count.';

CREATE TABLE evenkeel.settings (
    cluster  text COLLATE "C" NOT NULL,
    target   text COLLATE "C" NOT NULL,
    policy   jsonb,
    override jsonb,
    PRIMARY KEY (cluster, target)
);
COMMENT ON TABLE evenkeel.settings IS 'The policy and override of each target or pool. Target _all holds the cluster''s pause.';
COMMENT ON COLUMN evenkeel.settings.override IS 'min, max, count, pause, by, reason and until. It stays here after it expires.';

CREATE TABLE evenkeel.commands (
    id          uuid NOT NULL,
    cluster     text COLLATE "C" NOT NULL,
    target      text COLLATE "C" NOT NULL,
    generation  bigint NOT NULL,
    time        timestamptz NOT NULL,
    from_count  integer NOT NULL,
    to_count    integer NOT NULL,
    status      text NOT NULL,
    answered_at timestamptz,
    error       text,
    PRIMARY KEY (cluster, target, generation)
) WITH (fillfactor = 80);
CREATE INDEX ON evenkeel.commands (time);
COMMENT ON TABLE evenkeel.commands IS 'Every command, and what came of it.';
COMMENT ON COLUMN evenkeel.commands.id IS 'As in the published command, and in decisions.command.';
COMMENT ON COLUMN evenkeel.commands.generation IS 'It rises with each command of a target.';
COMMENT ON COLUMN evenkeel.commands.status IS 'sent (no answer), applied, failed, observed (the platform reported its count in place of an answer) or shadow (never published).';
COMMENT ON COLUMN evenkeel.commands.answered_at IS 'When the platform answered.';
COMMENT ON COLUMN evenkeel.commands.error IS 'What the platform said of a failure.';

CREATE TABLE evenkeel.cooldowns (
    cluster    text COLLATE "C" NOT NULL,
    target     text COLLATE "C" NOT NULL,
    direction  text COLLATE "C" NOT NULL,
    started_at timestamptz NOT NULL,
    ends_at    timestamptz NOT NULL,
    ended_at   timestamptz,
    generation bigint NOT NULL,
    PRIMARY KEY (cluster, target, generation, direction)
) WITH (fillfactor = 80);
COMMENT ON TABLE evenkeel.cooldowns IS 'Every cooldown, past and present.';
COMMENT ON COLUMN evenkeel.cooldowns.direction IS 'The direction that it holds back: up or down.';
COMMENT ON COLUMN evenkeel.cooldowns.ends_at IS 'When it was due to end.';
COMMENT ON COLUMN evenkeel.cooldowns.ended_at IS 'When it did end: before ends_at if it was cut short. NULL while it lasts.';
COMMENT ON COLUMN evenkeel.cooldowns.generation IS 'Of the command that started it.';

CREATE TABLE evenkeel.nodes (
    cluster  text COLLATE "C" NOT NULL,
    pool     text COLLATE "C" NOT NULL,
    node     text COLLATE "C" NOT NULL,
    "group"  text NOT NULL,
    state    text NOT NULL,
    since    timestamptz NOT NULL,
    leaving  boolean NOT NULL,
    capacity jsonb NOT NULL,
    used     jsonb NOT NULL,
    fullness float8,
    labels   jsonb NOT NULL,
    tasks    integer NOT NULL,
    pinned   integer NOT NULL,
    PRIMARY KEY (cluster, pool, node)
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.05);
COMMENT ON TABLE evenkeel.nodes IS 'Each pool''s nodes now, and how full they are.';
COMMENT ON COLUMN evenkeel.nodes.state IS 'starting, ready or draining.';
COMMENT ON COLUMN evenkeel.nodes.since IS 'When it entered that state.';
COMMENT ON COLUMN evenkeel.nodes.leaving IS 'A command or an observed count has taken it out of desired.';
COMMENT ON COLUMN evenkeel.nodes.capacity IS 'By resource, net of reserved.';
COMMENT ON COLUMN evenkeel.nodes.used IS 'By resource, what its live tasks ask for.';
COMMENT ON COLUMN evenkeel.nodes.fullness IS 'The share in use of its fullest resource.';
COMMENT ON COLUMN evenkeel.nodes.pinned IS 'The tasks that keep the node: batch tasks, and those that are not movable.';

CREATE TABLE evenkeel.demand (
    cluster     text COLLATE "C" NOT NULL,
    pool        text COLLATE "C" NOT NULL,
    class       text COLLATE "C" NOT NULL,
    tasks       bigint NOT NULL,
    waiting     bigint NOT NULL,
    unplaceable bigint NOT NULL,
    resources   jsonb NOT NULL,
    PRIMARY KEY (cluster, pool, class)
) WITH (fillfactor = 20);
COMMENT ON TABLE evenkeel.demand IS 'Each pool''s demand now, by class.';
COMMENT ON COLUMN evenkeel.demand.class IS 'declared (by a service''s policy), batch (tasks with a duration) or unmanaged.';
COMMENT ON COLUMN evenkeel.demand.waiting IS 'The tasks that have no node.';
COMMENT ON COLUMN evenkeel.demand.unplaceable IS 'The waiting tasks that no group can hold.';
COMMENT ON COLUMN evenkeel.demand.resources IS 'What all of the class''s tasks ask for.';

CREATE VIEW evenkeel.targets AS
SELECT a.cluster, a.target, a.desired, a.pending, a.starting, a.running, a.stopping, a.busy,
       last.action, last.reason, last.explanation, last.time AS since, last.until,
       (last.inputs ->> 'wanted')::integer AS wanted,
       (last.inputs ->> 'min')::integer AS min, (last.inputs ->> 'max')::integer AS max,
       s.policy,
       CASE WHEN coalesce((s.override ->> 'until')::timestamptz > now(), true) THEN s.override END AS override
FROM evenkeel.allocations a
LEFT JOIN evenkeel.settings s USING (cluster, target)
LEFT JOIN LATERAL (SELECT * FROM evenkeel.decisions d WHERE d.cluster = a.cluster AND d.target = a.target
                   ORDER BY position DESC LIMIT 1) last ON true;
COMMENT ON VIEW evenkeel.targets IS 'Each target''s counts, last decision, policy and override in force.';
COMMENT ON COLUMN evenkeel.targets.since IS 'The time of the last decision. wanted, min, max and the explanation are as of then.';

CREATE VIEW evenkeel.shadow_comparison AS
WITH changes AS (
    SELECT position, cluster, target, time, kind = 'scaling' AS is_actual,
           coalesce(data #>> '{command,to}', data #>> '{inputs,desired}', data ->> 'count')::numeric::integer AS count,
           coalesce(data #>> '{command,reason,text}', data #>> '{reason,text}') AS explanation
    FROM evenkeel.events e
    WHERE kind IN ('scaling', 'scaling.commanded', 'scaling.held')
      AND CASE kind WHEN 'scaling' THEN data ->> 'status' = 'observed' AND data ->> 'count' ~ '^[0-9.]+$'
                    WHEN 'scaling.held' THEN data #> '{inputs,wanted}' = data #> '{inputs,desired}'
                    ELSE true END
      AND (cluster, target) IN (SELECT cluster, target FROM evenkeel.commands WHERE status = 'shadow'
                                UNION SELECT cluster, target FROM evenkeel.settings WHERE policy ->> 'mode' = 'shadow')
), latest AS (
    SELECT position, cluster, target, time, is_actual,
           (max(ARRAY[position, count]) FILTER (WHERE is_actual) OVER so_far)[2]::integer AS actual,
           (max(ARRAY[position, count]) FILTER (WHERE NOT is_actual) OVER so_far)[2]::integer AS shadow,
           explanation
    FROM changes WINDOW so_far AS (PARTITION BY cluster, target ORDER BY position)
)
SELECT position, cluster, target, time, CASE WHEN is_actual THEN 'platform' ELSE 'evenkeel' END AS changed_by,
       actual, shadow, shadow - actual AS difference, explanation
FROM (SELECT *, lag(ARRAY[actual, shadow]) OVER (PARTITION BY cluster, target ORDER BY position) AS before FROM latest) l
WHERE before IS DISTINCT FROM ARRAY[actual, shadow];
COMMENT ON VIEW evenkeel.shadow_comparison IS 'For targets that are or were in shadow mode: a row each time that the platform''s count or evenkeel''s choice changed.';
COMMENT ON COLUMN evenkeel.shadow_comparison.actual IS 'The last observed count: what the old autoscaler set.';
COMMENT ON COLUMN evenkeel.shadow_comparison.shadow IS 'The count that evenkeel last chose, or last agreed with.';
COMMENT ON COLUMN evenkeel.shadow_comparison.difference IS 'Above zero where evenkeel would have run more.';
