-- Never edit this file once it is released: its checksum is stored. Add a new migration.

CREATE SCHEMA evenkeel_segments;
COMMENT ON SCHEMA evenkeel IS 'The evenkeel autoscaler: its log, and what is projected from it.';
COMMENT ON SCHEMA evenkeel_segments IS 'The partitions of the log. Read them through evenkeel.events.';

-- Clusters and their writers ---------------------------------------------------------------------

CREATE TABLE evenkeel.clusters (
    cluster       text COLLATE "C" PRIMARY KEY,
    number        integer GENERATED ALWAYS AS IDENTITY,
    position      bigint NOT NULL DEFAULT 0,
    published     bigint NOT NULL DEFAULT 0,
    horizon       bigint NOT NULL DEFAULT 0,
    stream        text,
    sequence      bigint NOT NULL DEFAULT 0,
    sequence_time timestamptz,
    writer        text,
    term          uuid,
    term_start    bigint NOT NULL DEFAULT 0,
    previous_term uuid,
    lease_until   timestamptz
) WITH (fillfactor = 10);
COMMENT ON TABLE evenkeel.clusters IS 'Each cluster''s lease and checkpoint.';
COMMENT ON COLUMN evenkeel.clusters.number IS 'Names the cluster''s partitions.';
COMMENT ON COLUMN evenkeel.clusters.position IS 'The last committed position of the log.';
COMMENT ON COLUMN evenkeel.clusters.published IS 'NATS has every command up to this position.';
COMMENT ON COLUMN evenkeel.clusters.horizon IS 'Metric samples up to this position have been dropped.';
COMMENT ON COLUMN evenkeel.clusters.stream IS 'The identity of the NATS stream that the checkpoint is in.';
COMMENT ON COLUMN evenkeel.clusters.sequence IS 'The checkpoint: the last message of that stream that is committed.';
COMMENT ON COLUMN evenkeel.clusters.sequence_time IS 'When NATS stored that message. It gives away a stream that was rolled back.';
COMMENT ON COLUMN evenkeel.clusters.writer IS 'The host and process that last took the lease.';
COMMENT ON COLUMN evenkeel.clusters.term IS 'The fence: only a commit that names this term is taken.';
COMMENT ON COLUMN evenkeel.clusters.term_start IS 'The position at which the term began.';
COMMENT ON COLUMN evenkeel.clusters.previous_term IS 'With term_start, it tells a standby whether it still follows the same history.';
COMMENT ON COLUMN evenkeel.clusters.lease_until IS 'A standby may take over after this. NULL after a clean stop.';

-- The log ----------------------------------------------------------------------------------------
-- Samples have a narrow table of their own, since they are most of the log and all that may be
-- dropped. Both tables are partitioned by cluster and then by position, so that no index holds the
-- cluster and the indexes being written stay small. `position` is kept unique by the fence and not
-- by its index: with a unique index, a frozen writer's uncommitted rows would block its successor.

CREATE TABLE evenkeel.samples (
    position      bigint NOT NULL,
    time          timestamptz NOT NULL,
    received      timestamptz NOT NULL,
    value         float8,
    decided_after integer NOT NULL,
    cluster       text COLLATE "C" NOT NULL,
    target        text COLLATE "C" NOT NULL,
    metric        text COLLATE "C" NOT NULL,
    source        text COLLATE "C" NOT NULL,
    payload       bytea NOT NULL
) PARTITION BY LIST (cluster);
CREATE INDEX ON evenkeel.samples (position) WITH (fillfactor = 100);
-- Equal keys share one index entry, so this takes a fifth of the room of (target, position).
CREATE INDEX ON evenkeel.samples (target);
CREATE INDEX ON evenkeel.samples USING brin (time);
COMMENT ON TABLE evenkeel.samples IS 'The metric events of the log, in typed columns. Append-only.';
COMMENT ON COLUMN evenkeel.samples.value IS 'NULL where the source was retired.';
COMMENT ON COLUMN evenkeel.samples.decided_after IS 'Where this row ended a batch, the microseconds from received to the batch''s time. Otherwise -1.';
COMMENT ON COLUMN evenkeel.samples.source IS 'Empty where the producer named none.';
COMMENT ON COLUMN evenkeel.samples.payload IS 'The message as it came. Empty where the columns hold all of it.';

CREATE TABLE evenkeel.records (
    position bigint NOT NULL,
    time     timestamptz NOT NULL,
    received timestamptz,
    decided  timestamptz,
    cluster  text COLLATE "C" NOT NULL,
    kind     text COLLATE "C" NOT NULL,
    target   text COLLATE "C",
    payload  bytea,
    data     jsonb
) PARTITION BY LIST (cluster);
CREATE INDEX ON evenkeel.records (position) WITH (fillfactor = 100);
CREATE INDEX ON evenkeel.records (target);
CREATE INDEX ON evenkeel.records (kind) WHERE kind NOT IN ('task', 'scaling.wanted');
CREATE INDEX ON evenkeel.records (target, position) WHERE kind IN ('scaling.commanded', 'scaling.held');
CREATE INDEX ON evenkeel.records USING brin (time);
COMMENT ON TABLE evenkeel.records IS 'Every event of the log but the metric samples. Append-only.';
COMMENT ON COLUMN evenkeel.records.decided IS 'Where this row ended a batch, the batch''s time.';
COMMENT ON COLUMN evenkeel.records.payload IS 'An input or a rejected message, as it came.';
COMMENT ON COLUMN evenkeel.records.data IS 'What evenkeel itself wrote: a decision, a cause.';

CREATE VIEW evenkeel.events AS
SELECT position, cluster, time, 'metric'::text COLLATE "C" AS kind, target,
       CASE WHEN payload LIKE '%{%' THEN convert_from(payload, 'UTF8')::jsonb ELSE '{}' END
           || jsonb_strip_nulls(jsonb_build_object('name', metric, 'value', value, 'source', nullif(source, '')))
           AS data,
       received
FROM evenkeel.samples
UNION ALL
SELECT position, cluster, time, kind, target, coalesce(data, convert_from(payload, 'UTF8')::jsonb), received
FROM evenkeel.records;
COMMENT ON VIEW evenkeel.events IS 'The log: every input and every decision. Append-only.';
COMMENT ON COLUMN evenkeel.events.position IS 'Within a cluster, it rises in commit order.';
COMMENT ON COLUMN evenkeel.events.cluster IS 'The --cluster of the writer.';
COMMENT ON COLUMN evenkeel.events.time IS 'When an input was true, or when a decision was made.';
COMMENT ON COLUMN evenkeel.events.kind IS 'Inputs: metric, task, node, inventory, scaling, policy, override, rejected. Decisions: scaling.commanded, scaling.held, scaling.wanted, cooldown.started, cooldown.ended and others. The writer''s own: batch, started, gap.';
COMMENT ON COLUMN evenkeel.events.target IS 'The service, node group or pool. NULL for the cluster as a whole.';
COMMENT ON COLUMN evenkeel.events.data IS 'An input''s payload, or the decision. A metric has name, value and source.';
COMMENT ON COLUMN evenkeel.events.received IS 'When NATS stored an input.';

CREATE VIEW evenkeel.decisions AS
SELECT position, cluster, time, target,
       coalesce(data #>> '{command,direction}', 'hold') AS action,
       coalesce(data #>> '{command,from}', data #>> '{inputs,desired}')::integer AS from_count,
       coalesce(data #>> '{command,to}', data #>> '{inputs,desired}')::integer AS to_count,
       coalesce(data #>> '{command,reason,code}', data #>> '{reason,code}') AS reason,
       coalesce(data #>> '{command,reason,text}', data #>> '{reason,text}') AS explanation,
       data -> 'inputs' AS inputs,
       coalesce((data ->> 'shadow')::boolean, false) AS shadow,
       (data ->> 'until')::timestamptz AS until,
       (data #>> '{command,id}')::uuid AS command
FROM evenkeel.records
WHERE kind IN ('scaling.commanded', 'scaling.held');
COMMENT ON VIEW evenkeel.decisions IS 'Every command, and every change in why a target holds.';
COMMENT ON COLUMN evenkeel.decisions.action IS 'up, down or hold.';
COMMENT ON COLUMN evenkeel.decisions.from_count IS 'desired before the decision. NULL where it was not known.';
COMMENT ON COLUMN evenkeel.decisions.to_count IS 'The count commanded. For a hold, the same as from_count.';
COMMENT ON COLUMN evenkeel.decisions.reason IS 'A code, such as demand, cooldown or no_data.';
COMMENT ON COLUMN evenkeel.decisions.explanation IS 'The reason in words, with its arithmetic.';
COMMENT ON COLUMN evenkeel.decisions.inputs IS 'All that it rested on: the counts, the bounds, and each check''s samples and count.';
COMMENT ON COLUMN evenkeel.decisions.shadow IS 'Logged in shadow mode, and not published.';
COMMENT ON COLUMN evenkeel.decisions.until IS 'When the rule that holds it ends, if it ends by itself.';
COMMENT ON COLUMN evenkeel.decisions.command IS 'The id in evenkeel.commands.';

CREATE VIEW evenkeel.rejections AS
SELECT position, cluster, time, data ->> 'subject' AS subject, data ->> 'cause' AS cause, payload
FROM evenkeel.records
WHERE kind = 'rejected';
COMMENT ON VIEW evenkeel.rejections IS 'Messages that changed nothing, and why. A flood of them is summarised.';
COMMENT ON COLUMN evenkeel.rejections.subject IS 'Without the evenkeel.<cluster>. prefix.';
COMMENT ON COLUMN evenkeel.rejections.cause IS 'What was wrong with it.';
COMMENT ON COLUMN evenkeel.rejections.payload IS 'Its bytes. Read them with encode(payload, ''escape'').';

CREATE FUNCTION evenkeel.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND TG_TABLE_NAME LIKE 'samples\_%\_%'
        AND current_setting('evenkeel.dropping_samples', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'the evenkeel log is append-only: % is not allowed', TG_OP
        USING HINT = 'To drop old metric samples, run evenkeel archive.';
END $$;

-- A statement trigger covers only the table that the statement names, so each partition needs one.
CREATE FUNCTION evenkeel.guard(relation regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON %s
                    EXECUTE FUNCTION evenkeel.refuse_change()', relation);
END $$;
SELECT evenkeel.guard('evenkeel.samples'), evenkeel.guard('evenkeel.records');
CREATE TRIGGER append_only INSTEAD OF UPDATE OR DELETE ON evenkeel.events
    FOR EACH ROW EXECUTE FUNCTION evenkeel.refuse_change();
CREATE TRIGGER append_only_statement BEFORE UPDATE OR DELETE ON evenkeel.events
    EXECUTE FUNCTION evenkeel.refuse_change();

-- Creating a table and then attaching it blocks no reader or writer, unlike PARTITION OF.
CREATE FUNCTION evenkeel.add_partition(parent regclass, child text, bounds text, layout text)
RETURNS regclass LANGUAGE plpgsql AS $$
DECLARE
    relation text := format('evenkeel_segments.%I', child);
BEGIN
    IF to_regclass(relation) IS NULL THEN
        EXECUTE format('CREATE TABLE %s (LIKE %s) %s', relation, parent, layout);
        EXECUTE format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES %s', parent, relation, bounds);
        PERFORM evenkeel.guard(relation::regclass);
    END IF;
    RETURN relation::regclass;
END $$;

CREATE FUNCTION evenkeel.segment_size() RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT 10000000::bigint';

-- Makes the segments for positions `since` to `through`, and returns the last that they can hold.
CREATE FUNCTION evenkeel.prepare_log(name text, since bigint, through bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    size bigint := evenkeel.segment_size();
    id integer := (SELECT number FROM evenkeel.clusters WHERE cluster = name);
    log text;
    parent regclass;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('evenkeel.partitions'), id);
    FOREACH log IN ARRAY ARRAY['samples', 'records'] LOOP
        parent := evenkeel.add_partition(('evenkeel.' || log)::regclass, log || '_' || id,
                                         format('IN (%L)', name), 'PARTITION BY RANGE (position)');
        FOR segment IN since / size .. through / size LOOP
            PERFORM evenkeel.add_partition(parent, concat_ws('_', log, id, segment),
                format('FROM (%s) TO (%s)', segment * size, (segment + 1) * size), '');
        END LOOP;
    END LOOP;
    RETURN (through / size + 1) * size - 1;
END $$;

-- Drops the samples up to the horizon in the oldest segment that has any. False when none is left.
CREATE FUNCTION evenkeel.drop_samples(name text) RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '200ms' AS $$
DECLARE
    size bigint := evenkeel.segment_size();
    head evenkeel.clusters := (SELECT c FROM evenkeel.clusters c WHERE cluster = name);
    oldest bigint := (SELECT min(position) FROM evenkeel.samples WHERE cluster = name);
    segment text := format('evenkeel_segments.samples_%s_%s', head.number, oldest / size);
BEGIN
    IF oldest IS NULL OR oldest > head.horizon THEN
        RETURN false;
    ELSIF (oldest / size + 1) * size - 1 <= head.horizon THEN
        EXECUTE format('DROP TABLE %s', segment);
    ELSE
        PERFORM set_config('evenkeel.dropping_samples', 'on', true);
        EXECUTE format('DELETE FROM %s WHERE position <= %s', segment, head.horizon);
        PERFORM set_config('evenkeel.dropping_samples', 'off', true);
    END IF;
    RETURN true;
END $$;

-- A binary search, since positions follow arrival times.
CREATE FUNCTION evenkeel.position_before(name text, moment timestamptz) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    low bigint := 0;
    high bigint := (SELECT position FROM evenkeel.clusters WHERE cluster = name);
    middle bigint;
BEGIN
    WHILE low < high LOOP
        middle := (low + high + 1) / 2;
        IF (SELECT received < moment FROM evenkeel.samples
            WHERE cluster = name AND position >= middle ORDER BY position LIMIT 1)
        THEN low := middle;
        ELSE high := middle - 1;
        END IF;
    END LOOP;
    RETURN low;
END $$;
COMMENT ON FUNCTION evenkeel.position_before IS 'The position of a cluster''s last sample that arrived before a moment, or 0.';

CREATE VIEW evenkeel.growth AS
SELECT c.cluster, c.position AS events, size.bytes, pace.events_per_day::bigint,
       -- A young log is mostly empty pages, so it gets the usual size of an event.
       (pace.events_per_day * CASE WHEN c.position - c.horizon < 100000 THEN 200
                                   ELSE size.bytes / (c.position - c.horizon) END)::bigint AS bytes_per_day,
       (SELECT received FROM evenkeel.samples s WHERE s.cluster = c.cluster ORDER BY position LIMIT 1) AS oldest_sample
FROM evenkeel.clusters c,
LATERAL (SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint AS bytes FROM pg_class
         WHERE relkind = 'r' AND relname ~ ('^(samples|records)_' || c.number || '_')
           AND relnamespace = 'evenkeel_segments'::regnamespace) size,
LATERAL (SELECT evenkeel.position_before(c.cluster, now() - interval '1 day') AS position OFFSET 0) day,
LATERAL (SELECT coalesce((
             SELECT (c.position - e.position) * 86400.0
                    / greatest(extract(epoch FROM now() - coalesce(e.received, e.time)), 60)
             FROM evenkeel.events e WHERE e.cluster = c.cluster AND e.position >= greatest(day.position, c.horizon)
             ORDER BY e.position LIMIT 1), 0) AS events_per_day OFFSET 0) pace;
COMMENT ON VIEW evenkeel.growth IS 'The size of each cluster''s log, and how fast it grows.';
COMMENT ON COLUMN evenkeel.growth.events IS 'All that were ever logged, dropped samples included.';
COMMENT ON COLUMN evenkeel.growth.bytes IS 'On disk, with indexes.';
COMMENT ON COLUMN evenkeel.growth.events_per_day IS 'At the pace of the last day.';
COMMENT ON COLUMN evenkeel.growth.bytes_per_day IS 'An estimate from that pace and the mean size of an event.';

CREATE TABLE evenkeel.snapshots (
    cluster  text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    format   integer NOT NULL,
    taken_at timestamptz NOT NULL DEFAULT now(),
    state    bytea NOT NULL,
    PRIMARY KEY (cluster, position, format)
);
ALTER TABLE evenkeel.snapshots ALTER state SET STORAGE EXTERNAL;
COMMENT ON TABLE evenkeel.snapshots IS 'The state at a position, so that start-up need not read the whole log. All are disposable but the one at the cluster''s horizon, which stands in for the dropped samples.';
