SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA evenkeel;
CREATE SCHEMA evenkeel_segments;
CREATE FUNCTION evenkeel.add_partition(parent regclass, child text, bounds text, layout text) RETURNS regclass
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION evenkeel.commit_batch(name text, holder uuid, batch jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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
CREATE FUNCTION evenkeel.drop_samples(name text) RETURNS boolean
    LANGUAGE plpgsql
    SET lock_timeout TO '200ms'
    AS $$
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
CREATE FUNCTION evenkeel.grant_read(reader regrole) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA evenkeel TO %s', reader);
    EXECUTE format('GRANT SELECT ON ALL TABLES IN SCHEMA evenkeel TO %s', reader);
    EXECUTE format('ALTER DEFAULT PRIVILEGES IN SCHEMA evenkeel GRANT SELECT ON TABLES TO %s', reader);
END $$;
CREATE FUNCTION evenkeel.guard(relation regclass) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    EXECUTE format('CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON %s
                    EXECUTE FUNCTION evenkeel.refuse_change()', relation);
END $$;
CREATE FUNCTION evenkeel.position_before(name text, moment timestamp with time zone) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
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
CREATE FUNCTION evenkeel.prepare_log(name text, since bigint, through bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION evenkeel.project(name text, changes jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION evenkeel.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'DELETE' AND TG_TABLE_NAME LIKE 'samples\_%\_%'
        AND current_setting('evenkeel.dropping_samples', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'the evenkeel log is append-only: % is not allowed', TG_OP
        USING HINT = 'To drop old metric samples, run evenkeel archive.';
END $$;
CREATE FUNCTION evenkeel.segment_size() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$SELECT 10000000::bigint$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE evenkeel.allocations (
    cluster text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    desired integer,
    pending integer NOT NULL,
    starting integer NOT NULL,
    running integer NOT NULL,
    stopping integer NOT NULL,
    busy integer NOT NULL,
    hold text,
    unanswered_since timestamp with time zone
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.05');
CREATE TABLE evenkeel.clusters (
    cluster text NOT NULL COLLATE pg_catalog."C",
    number integer NOT NULL,
    "position" bigint DEFAULT 0 NOT NULL,
    published bigint DEFAULT 0 NOT NULL,
    horizon bigint DEFAULT 0 NOT NULL,
    stream text,
    sequence bigint DEFAULT 0 NOT NULL,
    sequence_time timestamp with time zone,
    writer text,
    term uuid,
    term_start bigint DEFAULT 0 NOT NULL,
    previous_term uuid,
    lease_until timestamp with time zone
)
WITH (fillfactor='10');
ALTER TABLE evenkeel.clusters ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME evenkeel.clusters_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE evenkeel.commands (
    id uuid NOT NULL,
    cluster text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    generation bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    from_count integer NOT NULL,
    to_count integer NOT NULL,
    status text NOT NULL,
    answered_at timestamp with time zone,
    error text
)
WITH (fillfactor='80');
CREATE TABLE evenkeel.cooldowns (
    cluster text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    direction text NOT NULL COLLATE pg_catalog."C",
    started_at timestamp with time zone NOT NULL,
    ends_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone,
    generation bigint NOT NULL
)
WITH (fillfactor='80');
CREATE TABLE evenkeel.records (
    "position" bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    received timestamp with time zone,
    decided timestamp with time zone,
    cluster text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    target text COLLATE pg_catalog."C",
    payload bytea,
    data jsonb
)
PARTITION BY LIST (cluster);
CREATE VIEW evenkeel.decisions AS
 SELECT records."position",
    records.cluster,
    records."time",
    records.target,
    COALESCE((records.data #>> '{command,direction}'::text[]), 'hold'::text) AS action,
    (COALESCE((records.data #>> '{command,from}'::text[]), (records.data #>> '{inputs,desired}'::text[])))::integer AS from_count,
    (COALESCE((records.data #>> '{command,to}'::text[]), (records.data #>> '{inputs,desired}'::text[])))::integer AS to_count,
    COALESCE((records.data #>> '{command,reason,code}'::text[]), (records.data #>> '{reason,code}'::text[])) AS reason,
    COALESCE((records.data #>> '{command,reason,text}'::text[]), (records.data #>> '{reason,text}'::text[])) AS explanation,
    (records.data -> 'inputs'::text) AS inputs,
    COALESCE(((records.data ->> 'shadow'::text))::boolean, false) AS shadow,
    ((records.data ->> 'until'::text))::timestamp with time zone AS until,
    ((records.data #>> '{command,id}'::text[]))::uuid AS command
   FROM evenkeel.records
  WHERE (records.kind = ANY (ARRAY['scaling.commanded'::text, 'scaling.held'::text]));
CREATE TABLE evenkeel.demand (
    cluster text NOT NULL COLLATE pg_catalog."C",
    pool text NOT NULL COLLATE pg_catalog."C",
    class text NOT NULL COLLATE pg_catalog."C",
    tasks bigint NOT NULL,
    waiting bigint NOT NULL,
    unplaceable bigint NOT NULL,
    resources jsonb NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE evenkeel.samples (
    "position" bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    received timestamp with time zone NOT NULL,
    value double precision,
    decided_after integer NOT NULL,
    cluster text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    metric text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    payload bytea NOT NULL
)
PARTITION BY LIST (cluster);
CREATE VIEW evenkeel.events AS
 SELECT samples."position",
    samples.cluster,
    samples."time",
    ('metric'::text COLLATE "C") AS kind,
    samples.target,
    (
        CASE
            WHEN (samples.payload ~~ '\x257b25'::bytea) THEN (convert_from(samples.payload, 'UTF8'::name))::jsonb
            ELSE '{}'::jsonb
        END || jsonb_strip_nulls(jsonb_build_object('name', samples.metric, 'value', samples.value, 'source', NULLIF(samples.source, ''::text)))) AS data,
    samples.received
   FROM evenkeel.samples
UNION ALL
 SELECT records."position",
    records.cluster,
    records."time",
    records.kind,
    records.target,
    COALESCE(records.data, (convert_from(records.payload, 'UTF8'::name))::jsonb) AS data,
    records.received
   FROM evenkeel.records;
CREATE VIEW evenkeel.growth AS
 SELECT c.cluster,
    c."position" AS events,
    size.bytes,
    (pace.events_per_day)::bigint AS events_per_day,
    (((pace.events_per_day * (size.bytes)::numeric) / (GREATEST((c."position" - c.horizon), (100000)::bigint))::numeric))::bigint AS bytes_per_day,
    ( SELECT s.received
           FROM evenkeel.samples s
          WHERE (s.cluster = c.cluster)
          ORDER BY s."position"
         LIMIT 1) AS oldest_sample
   FROM evenkeel.clusters c,
    LATERAL ( SELECT (COALESCE(sum(pg_total_relation_size((pg_class.oid)::regclass)), (0)::numeric))::bigint AS bytes
           FROM pg_class
          WHERE ((pg_class.relkind = 'r'::"char") AND (pg_class.relname ~ (('^(samples|records)_'::text || c.number) || '_'::text)) AND (pg_class.relnamespace = ('evenkeel_segments'::regnamespace)::oid))) size,
    LATERAL ( SELECT evenkeel.position_before(c.cluster, (now() - '1 day'::interval)) AS "position"
         OFFSET 0) day,
    LATERAL ( SELECT COALESCE(( SELECT ((((c."position" - e."position"))::numeric * 86400.0) / GREATEST(EXTRACT(epoch FROM (now() - COALESCE(e.received, e."time"))), (60)::numeric))
                   FROM evenkeel.events e
                  WHERE ((e.cluster = c.cluster) AND (e."position" >= GREATEST(day."position", c.horizon)))
                  ORDER BY e."position"
                 LIMIT 1), (0)::numeric) AS events_per_day
         OFFSET 0) pace;
CREATE TABLE evenkeel.migrations (
    version integer NOT NULL,
    name character varying(255),
    applied_on character varying(255),
    checksum character varying(255)
);
CREATE TABLE evenkeel.nodes (
    cluster text NOT NULL COLLATE pg_catalog."C",
    pool text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL COLLATE pg_catalog."C",
    "group" text NOT NULL,
    state text NOT NULL,
    since timestamp with time zone NOT NULL,
    leaving boolean NOT NULL,
    capacity jsonb NOT NULL,
    used jsonb NOT NULL,
    fullness double precision,
    labels jsonb NOT NULL,
    tasks integer NOT NULL,
    pinned integer NOT NULL
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.05');
CREATE VIEW evenkeel.rejections AS
 SELECT records."position",
    records.cluster,
    records."time",
    (records.data ->> 'subject'::text) AS subject,
    (records.data ->> 'cause'::text) AS cause,
    records.payload
   FROM evenkeel.records
  WHERE (records.kind = 'rejected'::text);
CREATE TABLE evenkeel.settings (
    cluster text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    policy jsonb,
    override jsonb
);
CREATE VIEW evenkeel.shadow_comparison AS
 WITH changes AS (
         SELECT e."position",
            e.cluster,
            e.target,
            e."time",
            (e.kind = 'scaling'::text) AS is_actual,
            ((COALESCE((e.data #>> '{command,to}'::text[]), (e.data #>> '{inputs,desired}'::text[]), (e.data ->> 'count'::text)))::numeric)::integer AS count,
            COALESCE((e.data #>> '{command,reason,text}'::text[]), (e.data #>> '{reason,text}'::text[])) AS explanation
           FROM evenkeel.events e
          WHERE ((e.kind = ANY (ARRAY['scaling'::text, 'scaling.commanded'::text, 'scaling.held'::text])) AND
                CASE e.kind
                    WHEN 'scaling'::text THEN (((e.data ->> 'status'::text) = 'observed'::text) AND ((e.data ->> 'count'::text) ~ '^[0-9.]+$'::text))
                    WHEN 'scaling.held'::text THEN ((e.data #> '{inputs,wanted}'::text[]) = (e.data #> '{inputs,desired}'::text[]))
                    ELSE true
                END AND ((e.cluster, e.target) IN ( SELECT commands.cluster,
                    commands.target
                   FROM evenkeel.commands
                  WHERE (commands.status = 'shadow'::text)
                UNION
                 SELECT settings.cluster,
                    settings.target
                   FROM evenkeel.settings
                  WHERE ((settings.policy ->> 'mode'::text) = 'shadow'::text))))
        ), latest AS (
         SELECT changes."position",
            changes.cluster,
            changes.target,
            changes."time",
            changes.is_actual,
            ((max(ARRAY[changes."position", (changes.count)::bigint]) FILTER (WHERE changes.is_actual) OVER so_far)[2])::integer AS actual,
            ((max(ARRAY[changes."position", (changes.count)::bigint]) FILTER (WHERE (NOT changes.is_actual)) OVER so_far)[2])::integer AS shadow,
            changes.explanation
           FROM changes
          WINDOW so_far AS (PARTITION BY changes.cluster, changes.target ORDER BY changes."position")
        )
 SELECT l."position",
    l.cluster,
    l.target,
    l."time",
        CASE
            WHEN l.is_actual THEN 'platform'::text
            ELSE 'evenkeel'::text
        END AS changed_by,
    l.actual,
    l.shadow,
    (l.shadow - l.actual) AS difference,
    l.explanation
   FROM ( SELECT latest."position",
            latest.cluster,
            latest.target,
            latest."time",
            latest.is_actual,
            latest.actual,
            latest.shadow,
            latest.explanation,
            lag(ARRAY[latest.actual, latest.shadow]) OVER (PARTITION BY latest.cluster, latest.target ORDER BY latest."position") AS before
           FROM latest) l
  WHERE (l.before IS DISTINCT FROM ARRAY[l.actual, l.shadow]);
CREATE TABLE evenkeel.snapshots (
    cluster text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    format integer NOT NULL,
    taken_at timestamp with time zone DEFAULT now() NOT NULL,
    state bytea NOT NULL
);
ALTER TABLE ONLY evenkeel.snapshots ALTER COLUMN state SET STORAGE EXTERNAL;
CREATE VIEW evenkeel.targets AS
 SELECT a.cluster,
    a.target,
    a.desired,
    a.pending,
    a.starting,
    a.running,
    a.stopping,
    a.busy,
    last.action,
    last.reason,
    last.explanation,
    last."time" AS since,
    last.until,
    ((last.inputs ->> 'wanted'::text))::integer AS wanted,
    ((last.inputs ->> 'min'::text))::integer AS min,
    ((last.inputs ->> 'max'::text))::integer AS max,
    s.policy,
        CASE
            WHEN COALESCE((((s.override ->> 'until'::text))::timestamp with time zone > now()), true) THEN s.override
            ELSE NULL::jsonb
        END AS override
   FROM ((evenkeel.allocations a
     LEFT JOIN evenkeel.settings s USING (cluster, target))
     LEFT JOIN LATERAL ( SELECT d."position",
            d.cluster,
            d."time",
            d.target,
            d.action,
            d.from_count,
            d.to_count,
            d.reason,
            d.explanation,
            d.inputs,
            d.shadow,
            d.until,
            d.command
           FROM evenkeel.decisions d
          WHERE ((d.cluster = a.cluster) AND (d.target = a.target))
          ORDER BY d."position" DESC
         LIMIT 1) last ON (true));
CREATE TABLE evenkeel_segments.records_1 (
    "position" bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    received timestamp with time zone,
    decided timestamp with time zone,
    cluster text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    target text COLLATE pg_catalog."C",
    payload bytea,
    data jsonb
)
PARTITION BY RANGE ("position");
CREATE TABLE evenkeel_segments.records_1_0 (
    "position" bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    received timestamp with time zone,
    decided timestamp with time zone,
    cluster text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    target text COLLATE pg_catalog."C",
    payload bytea,
    data jsonb
);
CREATE TABLE evenkeel_segments.samples_1 (
    "position" bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    received timestamp with time zone NOT NULL,
    value double precision,
    decided_after integer NOT NULL,
    cluster text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    metric text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    payload bytea NOT NULL
)
PARTITION BY RANGE ("position");
CREATE TABLE evenkeel_segments.samples_1_0 (
    "position" bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    received timestamp with time zone NOT NULL,
    value double precision,
    decided_after integer NOT NULL,
    cluster text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    metric text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    payload bytea NOT NULL
);
ALTER TABLE ONLY evenkeel.records ATTACH PARTITION evenkeel_segments.records_1 FOR VALUES IN ('default');
ALTER TABLE ONLY evenkeel_segments.records_1 ATTACH PARTITION evenkeel_segments.records_1_0 FOR VALUES FROM ('0') TO ('10000000');
ALTER TABLE ONLY evenkeel.samples ATTACH PARTITION evenkeel_segments.samples_1 FOR VALUES IN ('default');
ALTER TABLE ONLY evenkeel_segments.samples_1 ATTACH PARTITION evenkeel_segments.samples_1_0 FOR VALUES FROM ('0') TO ('10000000');
INSERT INTO evenkeel.allocations VALUES ('default', 'trial', 1, 0, 0, 0, 0, 0, 'shadow', NULL);
INSERT INTO evenkeel.allocations VALUES ('default', 'web', 20, 0, 0, 1, 0, 1, 'override', '2027-01-02 05:00:35.511811+00');
INSERT INTO evenkeel.allocations VALUES ('default', 'drifts', 2, 0, 0, 2, 0, 0, 'steady', '2027-01-02 05:00:35.513947+00');
INSERT INTO evenkeel.allocations VALUES ('default', 'jobs', 1, 0, 0, 1, 0, 0, NULL, NULL);
INSERT INTO evenkeel.allocations VALUES ('default', 'batch', NULL, 0, 0, 0, 0, 0, 'at_max', NULL);
INSERT INTO evenkeel.allocations VALUES ('default', 'batch/small', 4, 0, 0, 1, 0, 0, 'at_max', '2027-01-02 05:00:36.030397+00');
INSERT INTO evenkeel.allocations VALUES ('default', 'workers', 6, 0, 0, 0, 0, 0, 'budget', '2027-01-02 05:00:36.030397+00');
INSERT INTO evenkeel.clusters OVERRIDING SYSTEM VALUE VALUES ('default', 1, 81, 81, 81, 'evenkeel 91c7557d-5ac5-49d1-bfad-760de360b725', 25, '2027-01-02 05:00:36.029627+00', 'vm:20804', '8de7f0fb-d146-4a70-ba6d-0b4b6152071b', 2, '17f657a6-ad48-4177-875b-bcb24073a9f5', NULL);
INSERT INTO evenkeel.commands VALUES ('bbc5dddc-db01-8582-a915-c9145a5ec47f', 'default', 'web', 1798866035409, '2027-01-02 05:00:35.409045+00', 10, 15, 'failed', '2027-01-02 05:00:35.510819+00', 'no room');
INSERT INTO evenkeel.commands VALUES ('18521faa-2ebd-86be-9eff-eab3e53eb4a9', 'default', 'web', 1798866035511, '2027-01-02 05:00:35.511811+00', 10, 20, 'sent', NULL, NULL);
INSERT INTO evenkeel.commands VALUES ('3b8d756f-77da-8f83-8919-dce33de69ef8', 'default', 'drifts', 1798866035513, '2027-01-02 05:00:35.513947+00', 0, 1, 'sent', NULL, NULL);
INSERT INTO evenkeel.commands VALUES ('14948ce2-108c-8eb6-be20-59c1724b88d7', 'default', 'trial', 1798866035512, '2027-01-02 05:00:35.512472+00', 1, 3, 'shadow', NULL, NULL);
INSERT INTO evenkeel.commands VALUES ('d97db286-c183-854b-887b-e95be2812f00', 'default', 'batch/small', 1798866035925, '2027-01-02 05:00:35.925089+00', 2, 1, 'sent', NULL, NULL);
INSERT INTO evenkeel.commands VALUES ('3456df8c-f475-8e53-a345-f7f86957eecc', 'default', 'batch/small', 1798866036030, '2027-01-02 05:00:36.030397+00', 1, 4, 'sent', NULL, NULL);
INSERT INTO evenkeel.commands VALUES ('1d0ac3eb-43f3-80d4-9f6a-453f136f51da', 'default', 'workers', 1798866036030, '2027-01-02 05:00:36.030397+00', 0, 6, 'sent', NULL, NULL);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'web', 'up', '2027-01-02 05:00:35.409045+00', '2027-01-02 05:00:35.509045+00', '2027-01-02 05:00:35.509045+00', 1798866035409);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'drifts', 'up', '2027-01-02 05:00:35.513947+00', '2027-01-02 05:00:40.513947+00', NULL, 1798866035513);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'drifts', 'down', '2027-01-02 05:00:35.513947+00', '2027-01-02 05:01:35.513947+00', NULL, 1798866035513);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'trial', 'up', '2027-01-02 05:00:35.512472+00', '2027-01-02 05:00:40.512472+00', NULL, 1798866035512);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'trial', 'down', '2027-01-02 05:00:35.512472+00', '2027-01-02 05:01:35.512472+00', NULL, 1798866035512);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'web', 'up', '2027-01-02 05:00:35.511811+00', '2027-01-02 05:00:35.611811+00', '2027-01-02 05:00:35.611811+00', 1798866035511);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'workers', 'up', '2027-01-02 05:00:36.030397+00', '2027-01-02 05:00:41.030397+00', NULL, 1798866036030);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'workers', 'down', '2027-01-02 05:00:36.030397+00', '2027-01-02 05:01:36.030397+00', NULL, 1798866036030);
INSERT INTO evenkeel.demand VALUES ('default', 'batch', 'declared', 6, 6, 0, '{"cpu": 12000.0}');
INSERT INTO evenkeel.demand VALUES ('default', 'batch', 'batch', 1, 0, 0, '{"cpu": 3000.0}');
INSERT INTO evenkeel.demand VALUES ('default', 'batch', 'unmanaged', 0, 0, 0, '{}');
INSERT INTO evenkeel.migrations VALUES (1, 'log_and_projections', '2027-01-02T05:00:33.280177951Z', '6555956312603190518');
INSERT INTO evenkeel.nodes VALUES ('default', 'batch', 'n1', 'small', 'ready', '2027-01-02 05:00:35.821658+00', false, '{"cpu": 4000.0}', '{"cpu": 3000.0}', 0.75, '{"zone": "a"}', 1, 1);
INSERT INTO evenkeel.settings VALUES ('default', 'web', '{"up": {"cooldown": "100ms", "debounce": "100ms"}, "max": 50, "down": {}, "mode": "active", "checks": [{"total": {"over": "max", "metric": "load", "window": "1s", "per_task": 4.0}}, {"average": {"metric": "cpu", "target": 50.0}}, {"queue": {"metric": "backlog", "per_task": 10.0}}, {"forecast": {"metric": "load", "per_task": 100.0}}, {"steps": {"rules": [{"add": "10%", "above": 99.0}], "metric": "cpu"}}, {"schedule": {"end": "0 17 * * *", "count": 1, "start": "0 9 * * *", "timezone": "Europe/Paris"}}], "service": "web"}', '{"by": "on-call", "count": 20, "pause": false, "reason": "launch"}');
INSERT INTO evenkeel.settings VALUES ('default', 'drifts', '{"up": {}, "max": 9, "min": 1, "down": {}, "mode": "active", "checks": [], "service": "drifts", "timeout": "100ms"}', NULL);
INSERT INTO evenkeel.settings VALUES ('default', 'trial', '{"up": {}, "max": 9, "min": 3, "down": {}, "mode": "shadow", "checks": [], "service": "trial"}', NULL);
INSERT INTO evenkeel.settings VALUES ('default', 'batch', '{"up": {"cooldown": "0s"}, "down": {"step": 1, "cooldown": "0s", "debounce": "100ms"}, "mode": "active", "pool": "batch", "order": "tightest", "groups": [{"max": 4, "min": 0, "name": "small", "labels": {"zone": "a"}, "reserved": {}, "resources": {"cpu": 4000.0}}], "evaluator": {"script": "throw \"a mistake\""}, "anticipate": "trend"}', NULL);
INSERT INTO evenkeel.settings VALUES ('default', 'workers', '{"up": {}, "max": 99, "down": {}, "mode": "active", "pool": "batch", "checks": [{"queue": {"metric": "backlog", "per_task": 1.0}}], "service": "workers", "resources": {"cpu": 2000.0}}', NULL);
INSERT INTO evenkeel.snapshots VALUES ('default', 81, 1, '2027-01-02 05:00:36.353629+00', '\x28b52ffd0448a470002acca4284e6066713af29b138af693cb361a01088553f1fbfab73016d6dadebb43ee636b469c02c7600ff93f1009d9b25c52ca550b69fb497613f281f24415d7910600e5c856e8c26aa13ca2f302763762b1c9590271027402afa0fc7d3b2c2ddcf93d9fd7bb9cef65917552944fae8e31a7813eae9f6960c03013235fe2119db9721ee91d7374368eec72b06a67d61c4f39fbc1c1b12bad516028bd6565ab5e2693d4aaba0d342bb88091623caa76e6c65e3d2524c402909918f9128f729fa4b3b03fca5a09e2dfa86e8874ec125b304aaa4edada832aad724dbf6abf1d7f94b65641b5a00e0a16d2992be765f1e7fa7a4372e5ace685366097d87a3fb8606662e44b3cf26de6cee7676156a5a6b7bef01d4f6e06c7b2f05dc39c7dc7b3905a7bbb70a5358ad2c691858efbbe175e6ec3ddfac2cb65dcf94167cdacf5e7d26e5d9839ebdbcc60783d7f1786b56565175ecfdf110185148d6acb4a6aad2623020a291ab956398b7229fbb91c8c942b6735ef276e152ef06b3147c215afd6896f33cb88988898889836a031612024abc78898889888983a306130cbb8f37b404e39e92aed651060401393b26361cb52477931c618c3186a8a9c6551edfd04bd530e7bdcd5627f3dbfb7fa893b26f95b736c716459959a14e754e72c7cdaac8971cbc23a5579b64e7536965742df663e6d9ee7ec8194a52bad51600ece393783176267d92e0c534d6331c618e3093545d953b8f3c75d2d7683a71a3babc19eec296c71ae84d8334e9f9c767e2ba1d789daac06e6f416c3ceb25d8d0831d1a865659dad2fcad414adbef309fb95c9b6b4d326cebe7d36d0ce367b3d3ffc4a7395f66590d35b2cac738ba1bc15736db2b03f2813cbd0d126b5f743792be65bd7ae80580610afcf9ec29dc110bbc4d68bbecddcf9b89c183bcb9eb0e7e7a88684019fb95be737b4539a89912ff168a559aa794f02abf6eb4df1861641b9bae6f803d2c136ff548145abf67bc23e296ebfd2d3427ecf4dbf489b853dd72973fded54e7d3c2cbea5db4418a8bd1f5fc1d906bd5656b20939d214798708613202445ab9fb88b02480080d10f6d9bea74c02eb4d25ca5793e413f7349af75de2f8bf4cae1fbb9bc6068fbcfc2db5a8cd4c4929fa0bf9edffb21496a633d9f2d7dcf39da2c6f0b0c92da986f5d3ba010c8cf0baf9f17c22d48127081a6054bc08578dd571d77b5986f5d3b283c9f2d7def15f4abf6ebe5d0ce367b20d030a9c2b1c571d4d7d30290d7fbc4b93af8a3a4a6c839da2c8f860910227cebda01058139a7546d952644c3a4baff297fd3598d0831d1e8baaf3ad99676be75eda048799fd8ff9ba930e5ccb31f5c30b85d25cb92b95be729bfa54244d273e5ac0686aed5f9a77fd772fc4a98fb245da5b5632197178ca76aabb42fbc9cc5292fa4d6de2ecb536befe97deb6a25cc9e921cea73bd2c947eafcd0f864e51cdb21b18563b73634eca42d98eefbbb4b50ba9b5b73be93c879a9d749e430911e93c87ea68583030ac76fe643996e17695d7c41220d271fbbd2d6b620910adcef73c777e6f8058064d0bd6535bb6aebc269600f9779cb2f81a41a261c17abedaf9d859b2e854ce8ea4f31caa8ba93aefb5f965a4549db572188ca93a33eefcb298aa5356bf20d0e7ca59edbbe157dfd90bb1c5d8bd3057ffcee5053364036dc6c491359670630f21a48032648110032c182053859cb02859a44b7fec977ba1cd5a6cb215c41663f7667880c1defada56a4d3d938df73b9f37f3ec4203136c3826c16e3745aa06aa842069b21581430f3794212630c32ac8042a60a3961515eb9fa772e97178ccb2b8e3df6d8c3289e55a99965d825b69eac8eb3e7b9efd466ae2d9471e7bfe280af3affdc4ced80a965b12a2791efc4da7f3dd8e6e668b37c16563b733b997466ceca8f9cde62b1ce2d16e6b75ad74578b54eba9ea78e6afaf14867617fc7b218638c35586a8ab8abc57a28eded3ddfba763704fde52c4e7d2a2d37caa3d6de2e8721b18c18e6f476cafd496a555d0c4395961b15c514981e7eb8a9e2632b22248a294a181142b415b9a9728d5c23d7c835928184c518ea3c87eac2ad8890ad8890ad8890ad881009f3a92d5b57de3522642646bec4a3e883e8a60a0cc96658bc4308364248638c0370f8e9218c96e576f840a60a3961518272f5efb63821c04c8c7c8947a457d0162704f071d3c04d950e8258e3a64a07a18e6ccf1d843e7c100185148d48756eb1cf3813cb8ff48271852e97cb0b66cb2b0b4f6dd9baf2224f8c2e2a535c54a6c0b850416088086acbcaee0b336078591da43225e3ce2f04f40a5d5a56b6ea3f0eb6bc6048a4b06565abde15404e6f31973ab718ed89b3477be2eccd54d026b5d78a4bbaea679d3895130a739f7ef59d653eef13db5c9d55a715a25c1d634e3bfd148a3e3c11c4a85a27135b1578dd579dc926a18510314a6a8a62e4a9894a6a8aa467cd6f8ecb9eacaca599b360944e73f60763c656f55e948eb96fdf642eade97b31c6a8e5dfaba416257b52670af7f6b92a77aedf6653ed8b31462d9eea588c316a7127f33b1f2aef3ff1c5dccf628c514b9d8d535ed4c1ddea628c514bae9cd5bc1863d422e56bfbe63d796c31f6efa5b45dfc6aff9d822ec75c6e16e6b499cbafa5efb93ee34cd57f408e7375ed03aad67e17e67754e7cad537779cea998fb413fbfd628c518bc45673fc91fe7a7ecff5012f14e082c2b605006a00b11083aa278125791ce5784525c4c89778f47abd9c3157ea4f8022a71474a3538222a71484842bdde86479892f473c8c156c0909094d86e082678e11de200aa2c0cb900f308223aec715a7a19dd2113fe2df2acdc4c89778145f6a8608e34012a491ae5072851219229a0a73696ba7d272a3bc263649646648a1a456d5c53044d9265d24c9514b3649645e48b8d2d04e493aa59d1f247a97b69e3e637b1d1b41925ea76df2fd908ee7bb04a3f43a6d93d3113ca93a59ed140c739fa44f7a6f0b0ded94845cdea5ad1e5090f43cbbd560141f25536451070a4ab01cc9410088874d12199b24323649646c92c854588f1cb51487764a3f6c86918e781670c030efb08384d8121e383a7430e3050d7acb003e368b71badab2b2eb42c60b7ad0b86963e706149efc500145091ac0780ded9438176486764a3f72e5ace6f91c711352f0f183f6f61758a9b8b4000a32433b25a22b94c8c4f8caefb8a380c654edccf3ed3519a131799d740293c9036c3176936f33578e059307d2e96c1c53be136b6f7255ae01035b8cfd846568a72444a4e32cccfdc9b53a9f8950c75998fb8f27c618638c0349d1afbeb3e773a353727ab77ed0e794df5b5eb1109dbe65eb0a8b2bbe482f577c4979ff6faa81b94f5642dadc739eeb673c3c3ca93af3ec1618653bbeff91dea5ada76a6524674dda916acbd69517e551b649d7f3d8519b6fa04b7aeefc9f2bbfa51dc9251d37d55cf240f1e2ae167b05497faeb349223313235fe2114824bdd6794f3f67b193e285d105555a6e94f7df54f3b29c7e0a41f1dbaaf77e689ac056dfb97b946dd2f9f4fcea3b7b61689344c6d391edd8f3dcf93d4a7b7bef7216a73c9a0af3ad6b1785a6c27adea5ad9e4d121997b6ca1efb0adb1618f4324a7b7b8f743d7f1763fe819ca8d13408c9c88c888888489224e941058418a394526af512c840983cc9911c0629849821862062c8884c2432128868d374dbb915791986b5aac8e5d9955f78ea8274e540ffe82ff61c74381acb107a4102d9eea77e59a5a7d6efe6b2604d3bc200617ca025f99a44ed48da9f701eeec400a347f660d9d38c68aa0084a41ac38d4d27a61a93e3aa73f38fe2ff9e19e7d8b6df6750657a45fa6a8966dd18fd614d8d3ef3610ec29d4a88995081a27ccbe109d237f131ac158478cb70be763f2e54f3640318e34ce34756ac104e090af4b56c4f8d1eddb3ac999d00f46ee417268fa303da94b6439a041193a5742e6ec1539634f8334b369ef6849a316f113c61f440c67da9291a4fbc7c2bebce867bfef523639053f754a482f68fc80e5b480757d8231262e2289899451a1c8a8255727a39cd330ab8ecdfc3bb4119e35b4a6d057d9b1d03c619a4d1683da35bc8101fa7acd11e6742754fa3180a55d24cde913af70438c9cad945fdf496ea1066cb5e02f2c6f50d2b8ccf1e7c3d46a4ea224a132e90d2a8b6a6fd9a1c0379c3f2953c9690e9cc8d4f3f9427117b0cc53345d5e34178de654b6b32cec130f6aca36ec85899e638c9c4a1f67fdfbd3a39f086d7517d375c2936332e6ca2d4575856ff66c0bc951694ab4edeaae85c241bcfe7baf3f75a4d8cc33de935a4e73f6699fc10192f4bae3f12822243bc926441272d7295927ae144cc18ce0c147f47ca84bf2fc8cc3fdaf12b7ecd6dd910ea176c41e33fb585a71b245fa0a13d804a87b4d1492f613d2583825e08d88740bb61c3bde088d33c5301c9fdae20a046a5f24fd2ee438eed09c083e248480b267b529d04bf18995b2201bf9a2b51e69c66512a78a8ec008b4e6a6e7ea63178c604cb8ece88d58038ab820552f6c0c80e383920659443ee61a533973e71b36a7adc7dcfac99ce098c2f02eac578a348428c172a3e165d3b597a7b4f07f658f53d8f210be88ae607ec6e74c08f619f4b101e47eccb09f33e71c04c4d7f92da98a8536661035fc4a60e62476563f92d581dee77900948c9b6f64d9cac7fe049df6738b5531aa05799c6049190f9775d2e92de24b1cb0eaa4343c786b05e84104427af2374cb0d5b7b2349f9b74f3da4e45a6f7e62fd7386534a7c80fd2c6d010819600f4b5d70e6cfea069d7936d1ea84622dee89a05f72cac4f377ae4a53f2ec4125d3658f1ada3c376776741dc33ce228a6479c22460351c4c690c22fea41d0f3f75356875dad8bd3f251ccaf5bf9a9a401480e8a03be7928fe10ad4c8d2b3d2a9e43730e61a8a188b0a3218d74d5afd8e2ac4ddbdf0e69a9597651f1694b1da48a7821a40a6e96425d76845cf1c54ae12b0dacde30a854c1a09a7409cbbe749e999ec8f452e2fe96bc5b05010000b01e7337');
INSERT INTO evenkeel_segments.records_1_0 VALUES (1, '2027-01-02 05:00:33.376485+00', NULL, NULL, 'default', 'started', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (2, '2027-01-02 05:00:33.378357+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (3, '2027-01-02 05:00:34.206994+00', NULL, NULL, 'default', 'started', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (4, '2027-01-02 05:00:35.200886+00', NULL, '2027-01-02 05:00:35.200989+00', 'default', 'gap', NULL, NULL, '{"cause": "the stream was made anew"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (5, '2027-01-02 05:00:35.298473+00', '2027-01-02 05:00:35.298473+00', '2027-01-02 05:00:35.302264+00', 'default', 'policy', 'web', '\x7b226d6178223a35302c22636865636b73223a5b7b22746f74616c223a7b226d6574726963223a226c6f6164222c227065725f7461736b223a342c2277696e646f77223a223173222c226f766572223a226d6178227d7d2c7b2261766572616765223a7b226d6574726963223a22637075222c22746172676574223a35307d7d2c7b227175657565223a7b226d6574726963223a226261636b6c6f67222c227065725f7461736b223a31307d7d2c7b22666f726563617374223a7b226d6574726963223a226c6f6164222c227065725f7461736b223a3130307d7d2c7b227374657073223a7b226d6574726963223a22637075222c2272756c6573223a5b7b2261626f7665223a39392c22616464223a22313025227d5d7d7d2c7b227363686564756c65223a7b227374617274223a22302039202a202a202a222c22656e64223a2230203137202a202a202a222c2274696d657a6f6e65223a224575726f70652f5061726973222c22636f756e74223a317d7d5d2c227570223a7b226465626f756e6365223a223130306d73222c22636f6f6c646f776e223a223130306d73227d7d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (6, '2027-01-02 05:00:35.302264+00', NULL, NULL, 'default', 'scaling.held', 'web', NULL, '{"until": null, "inputs": {"max": 50, "min": 0, "checks": [{"blind": true, "check": "total", "samples": [], "arithmetic": "load has had no sample"}, {"blind": true, "check": "average", "samples": [], "arithmetic": "cpu has had no sample"}, {"blind": true, "check": "queue", "samples": [], "arithmetic": "backlog has had no sample"}, {"blind": true, "check": "forecast", "samples": [], "arithmetic": "load has had no sample"}, {"blind": true, "check": "steps", "samples": [], "arithmetic": "cpu has had no sample"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "running": 0}, "reason": {"code": "no_count", "text": "the count is unknown: publish {\"status\": \"observed\", \"count\": N} to scaling.web, or task events or an inventory"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (7, '2027-01-02 05:00:35.298986+00', '2027-01-02 05:00:35.298986+00', NULL, 'default', 'scaling', 'web', '\x7b22737461747573223a226f62736572766564222c22636f756e74223a31307d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (8, '2027-01-02 05:00:35.299254+00', '2027-01-02 05:00:35.299254+00', NULL, 'default', 'task', 'web', '\x7b227461736b223a227731222c227374617465223a2272756e6e696e67222c2276657273696f6e223a227631222c2262757379223a747275657d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (14, '2027-01-02 05:00:35.300931+00', '2027-01-02 05:00:35.300931+00', '2027-01-02 05:00:35.308463+00', 'default', 'rejected', NULL, '\x2d31', '{"cause": "-1 is negative at line 1 column 2", "subject": "metric.web.load"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (15, '2027-01-02 05:00:35.308463+00', NULL, NULL, 'default', 'scaling.wanted', 'web', NULL, '{"blind": false, "count": 15}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (16, '2027-01-02 05:00:35.308463+00', NULL, NULL, 'default', 'scaling.held', 'web', NULL, '{"until": "2027-01-02T05:00:35.408463Z", "inputs": {"max": 50, "min": 0, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299971Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 10, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 10 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 15, "desired": 10, "running": 1}, "reason": {"code": "debounce", "text": "wants 15, and scales once it has been above 10 for 100ms, at 2027-01-02T05:00:35Z: load 60 (1s max) ÷ 4 per task = 15"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (17, '2027-01-02 05:00:35.409045+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (18, '2027-01-02 05:00:35.409045+00', NULL, NULL, 'default', 'scaling.commanded', 'web', NULL, '{"inputs": {"max": 50, "min": 0, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299971Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 10, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 10 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 15, "desired": 10, "running": 1}, "shadow": false, "command": {"id": "bbc5dddc-db01-8582-a915-c9145a5ec47f", "to": 15, "from": 10, "time": "2027-01-02T05:00:35.409045Z", "reason": {"code": "demand", "text": "load 60 (1s max) ÷ 4 per task = 15"}, "remove": [], "target": "web", "direction": "up", "generation": 1798866035409}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (19, '2027-01-02 05:00:35.409045+00', NULL, NULL, 'default', 'cooldown.started', 'web', NULL, '{"ends_at": "2027-01-02T05:00:35.509045Z", "direction": "up", "generation": 1798866035409, "started_at": "2027-01-02T05:00:35.409045Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (33, '2027-01-02 05:00:35.512472+00', NULL, NULL, 'default', 'scaling.commanded', 'trial', NULL, '{"inputs": {"max": 9, "min": 3, "checks": [], "wanted": 3, "desired": 1, "running": 0}, "shadow": true, "command": {"id": "14948ce2-108c-8eb6-be20-59c1724b88d7", "to": 3, "from": 1, "time": "2027-01-02T05:00:35.512472Z", "reason": {"code": "bounds", "text": "1 is below the minimum of 3"}, "remove": [], "target": "trial", "direction": "up", "generation": 1798866035512}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (34, '2027-01-02 05:00:35.512472+00', NULL, NULL, 'default', 'cooldown.started', 'trial', NULL, '{"ends_at": "2027-01-02T05:00:40.512472Z", "direction": "up", "generation": 1798866035512, "started_at": "2027-01-02T05:00:35.512472Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (35, '2027-01-02 05:00:35.512472+00', NULL, NULL, 'default', 'cooldown.started', 'trial', NULL, '{"ends_at": "2027-01-02T05:01:35.512472Z", "direction": "down", "generation": 1798866035512, "started_at": "2027-01-02T05:00:35.512472Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (36, '2027-01-02 05:00:35.512472+00', NULL, NULL, 'default', 'scaling.held', 'trial', NULL, '{"until": null, "inputs": {"max": 9, "min": 3, "checks": [], "wanted": 3, "desired": 1, "running": 0}, "reason": {"code": "shadow", "text": "would scale to 3, but the mode is shadow: the policy has no checks"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (37, '2027-01-02 05:00:35.512508+00', '2027-01-02 05:00:35.512508+00', '2027-01-02 05:00:35.513027+00', 'default', 'policy', 'drifts', '\x7b226d696e223a312c226d6178223a392c2274696d656f7574223a223130306d73227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (20, '2027-01-02 05:00:35.409045+00', NULL, NULL, 'default', 'scaling.held', 'web', NULL, '{"until": null, "inputs": {"max": 50, "min": 0, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299971Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 15, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 15 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 15, "desired": 15, "running": 1}, "reason": {"code": "steady", "text": "load 60 (1s max) ÷ 4 per task = 15"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (21, '2027-01-02 05:00:35.509789+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (22, '2027-01-02 05:00:35.509789+00', NULL, NULL, 'default', 'cooldown.ended', 'web', NULL, '{"ends_at": "2027-01-02T05:00:35.509045Z", "direction": "up", "generation": 1798866035409, "started_at": "2027-01-02T05:00:35.409045Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (23, '2027-01-02 05:00:35.510819+00', '2027-01-02 05:00:35.510819+00', '2027-01-02 05:00:35.511295+00', 'default', 'scaling', 'web', '\x7b22737461747573223a226661696c6564222c22636f6d6d616e64223a2262626335646464632d646230312d383538322d613931352d633931343561356563343766222c226572726f72223a226e6f20726f6f6d227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (24, '2027-01-02 05:00:35.511295+00', NULL, NULL, 'default', 'scaling.held', 'web', NULL, '{"until": "2027-01-02T05:00:40.510819Z", "inputs": {"max": 50, "min": 0, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299971Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 10, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 10 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 15, "desired": 10, "running": 1}, "reason": {"code": "backoff", "text": "wants 15, but the last scale-out failed (no room); the retry is at 2027-01-02T05:00:40Z: load 60 (1s max) ÷ 4 per task = 15"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (25, '2027-01-02 05:00:35.511446+00', '2027-01-02 05:00:35.511446+00', '2027-01-02 05:00:35.511811+00', 'default', 'override', 'web', '\x7b22636f756e74223a32302c226279223a226f6e2d63616c6c222c22726561736f6e223a226c61756e6368227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (26, '2027-01-02 05:00:35.511811+00', NULL, NULL, 'default', 'scaling.wanted', 'web', NULL, '{"blind": false, "count": 20}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (27, '2027-01-02 05:00:35.511811+00', NULL, NULL, 'default', 'scaling.commanded', 'web', NULL, '{"inputs": {"max": 20, "min": 20, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299971Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 10, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 10 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 20, "desired": 10, "running": 1}, "shadow": false, "command": {"id": "18521faa-2ebd-86be-9eff-eab3e53eb4a9", "to": 20, "from": 10, "time": "2027-01-02T05:00:35.511811Z", "reason": {"code": "override", "text": "the count is 20, overridden by on-call until lifted (launch)"}, "remove": [], "target": "web", "direction": "up", "generation": 1798866035511}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (28, '2027-01-02 05:00:35.511811+00', NULL, NULL, 'default', 'cooldown.started', 'web', NULL, '{"ends_at": "2027-01-02T05:00:35.611811Z", "direction": "up", "generation": 1798866035511, "started_at": "2027-01-02T05:00:35.511811Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (29, '2027-01-02 05:00:35.511811+00', NULL, NULL, 'default', 'scaling.held', 'web', NULL, '{"until": null, "inputs": {"max": 20, "min": 20, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:00:35.299971Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 20, "samples": [{"time": "2027-01-02T05:00:35.300657Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 20 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:00:35.299612Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 20, "desired": 20, "running": 1}, "reason": {"code": "override", "text": "the count is 20, overridden by on-call until lifted (launch)"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (30, '2027-01-02 05:00:35.511809+00', '2027-01-02 05:00:35.511809+00', NULL, 'default', 'policy', 'trial', '\x7b226d696e223a332c226d6178223a392c226d6f6465223a22736861646f77227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (31, '2027-01-02 05:00:35.512032+00', '2027-01-02 05:00:35.512032+00', '2027-01-02 05:00:35.512472+00', 'default', 'scaling', 'trial', '\x7b22737461747573223a226f62736572766564222c22636f756e74223a317d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (32, '2027-01-02 05:00:35.512472+00', NULL, NULL, 'default', 'scaling.wanted', 'trial', NULL, '{"blind": false, "count": 3}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (38, '2027-01-02 05:00:35.513027+00', NULL, NULL, 'default', 'scaling.held', 'drifts', NULL, '{"until": null, "inputs": {"max": 9, "min": 1, "checks": [], "running": 0}, "reason": {"code": "no_count", "text": "the count is unknown: publish {\"status\": \"observed\", \"count\": N} to scaling.drifts, or task events or an inventory"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (39, '2027-01-02 05:00:35.512975+00', '2027-01-02 05:00:35.512975+00', '2027-01-02 05:00:35.513947+00', 'default', 'inventory', 'drifts', '\x7b227461736b73223a5b5d7d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (40, '2027-01-02 05:00:35.513947+00', NULL, NULL, 'default', 'scaling.wanted', 'drifts', NULL, '{"blind": false, "count": 1}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (41, '2027-01-02 05:00:35.513947+00', NULL, NULL, 'default', 'scaling.commanded', 'drifts', NULL, '{"inputs": {"max": 9, "min": 1, "checks": [], "wanted": 1, "desired": 0, "running": 0}, "shadow": false, "command": {"id": "3b8d756f-77da-8f83-8919-dce33de69ef8", "to": 1, "from": 0, "time": "2027-01-02T05:00:35.513947Z", "reason": {"code": "bounds", "text": "0 is below the minimum of 1"}, "remove": [], "target": "drifts", "direction": "up", "generation": 1798866035513}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (42, '2027-01-02 05:00:35.513947+00', NULL, NULL, 'default', 'cooldown.started', 'drifts', NULL, '{"ends_at": "2027-01-02T05:00:40.513947Z", "direction": "up", "generation": 1798866035513, "started_at": "2027-01-02T05:00:35.513947Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (43, '2027-01-02 05:00:35.513947+00', NULL, NULL, 'default', 'cooldown.started', 'drifts', NULL, '{"ends_at": "2027-01-02T05:01:35.513947Z", "direction": "down", "generation": 1798866035513, "started_at": "2027-01-02T05:00:35.513947Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (44, '2027-01-02 05:00:35.513947+00', NULL, NULL, 'default', 'scaling.held', 'drifts', NULL, '{"until": null, "inputs": {"max": 9, "min": 1, "checks": [], "wanted": 1, "desired": 1, "running": 0}, "reason": {"code": "steady", "text": "the policy has no checks"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (45, '2027-01-02 05:00:35.613317+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (46, '2027-01-02 05:00:35.613317+00', NULL, NULL, 'default', 'cooldown.ended', 'web', NULL, '{"ends_at": "2027-01-02T05:00:35.611811Z", "direction": "up", "generation": 1798866035511, "started_at": "2027-01-02T05:00:35.511811Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (47, '2027-01-02 05:00:35.616621+00', '2027-01-02 05:00:35.616621+00', '2027-01-02 05:00:35.616946+00', 'default', 'task', 'drifts', '\x7b227461736b223a226431222c227374617465223a2272756e6e696e67227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (48, '2027-01-02 05:00:35.61688+00', '2027-01-02 05:00:35.61688+00', '2027-01-02 05:00:35.617147+00', 'default', 'task', 'drifts', '\x7b227461736b223a226432222c227374617465223a2272756e6e696e67227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (49, '2027-01-02 05:00:35.718624+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (50, '2027-01-02 05:00:35.718624+00', NULL, NULL, 'default', 'scaling.followed', 'drifts', NULL, '{"count": 2}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (51, '2027-01-02 05:00:35.718624+00', NULL, NULL, 'default', 'scaling.wanted', 'drifts', NULL, '{"blind": false, "count": 2}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (52, '2027-01-02 05:00:35.821342+00', '2027-01-02 05:00:35.821342+00', '2027-01-02 05:00:35.822278+00', 'default', 'policy', 'batch', '\x7b2267726f757073223a5b7b226e616d65223a22736d616c6c222c227265736f7572636573223a7b22637075223a343030307d2c226d6178223a342c226c6162656c73223a7b227a6f6e65223a2261227d7d5d2c22646f776e223a7b226465626f756e6365223a223130306d73222c22636f6f6c646f776e223a223073222c2273746570223a317d2c227570223a7b22636f6f6c646f776e223a223073227d7d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (53, '2027-01-02 05:00:35.822278+00', NULL, NULL, 'default', 'scaling.held', 'batch/small', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 0, "coming": 0, "reason": "no_count", "wanted": null, "desired": null, "draining": 0}], "blocked": [], "capacity": {}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "running": 0}, "reason": {"code": "no_count", "text": "the count is unknown: publish {\"status\": \"observed\", \"count\": N} to scaling.batch/small, or the nodes to inventory.batch"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (54, '2027-01-02 05:00:35.822278+00', NULL, NULL, 'default', 'scaling.held', 'batch', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 0, "coming": 0, "reason": "no_count", "wanted": null, "desired": null, "draining": 0}], "blocked": [], "capacity": {}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "running": 0}, "reason": {"code": "no_count", "text": "small: the count is unknown: publish {\"status\": \"observed\", \"count\": N} to scaling.batch/small, or the nodes to inventory.batch"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (55, '2027-01-02 05:00:35.821658+00', '2027-01-02 05:00:35.821658+00', NULL, 'default', 'inventory', 'batch', '\x7b227461736b73223a5b7b227461736b223a226a31222c22746172676574223a226a6f6273222c227374617465223a2272756e6e696e67222c226e6f6465223a226e31222c226475726174696f6e223a223168222c227265736f7572636573223a7b22637075223a333030307d7d5d2c226e6f646573223a5b7b226e6f6465223a226e31222c2267726f7570223a22736d616c6c222c227374617465223a227265616479227d2c7b226e6f6465223a226e32222c2267726f7570223a22736d616c6c222c227374617465223a227265616479227d5d7d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (56, '2027-01-02 05:00:35.821895+00', '2027-01-02 05:00:35.821895+00', '2027-01-02 05:00:35.823989+00', 'default', 'scaling', 'batch/small', '\x7b22737461747573223a226f62736572766564222c22636f756e74223a327d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (57, '2027-01-02 05:00:35.823989+00', NULL, NULL, 'default', 'scaling.wanted', 'batch/small', NULL, '{"blind": false, "count": 1}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (58, '2027-01-02 05:00:35.823989+00', NULL, NULL, 'default', 'scaling.held', 'batch/small', NULL, '{"until": "2027-01-02T05:00:35.923989Z", "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": ["n2"], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 2, "coming": 0, "reason": "debounce", "wanted": 1, "desired": 2, "draining": 0}], "blocked": [], "capacity": {"cpu": 8000.0}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "wanted": 1, "desired": 2, "running": 2}, "reason": {"code": "debounce", "text": "wants 1, and scales once it has been below 2 for 100ms, at 2027-01-02T05:00:35Z: the pool can do without 1 node (demand is 1 task: cpu 3000 of 8000)"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (75, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'cooldown.started', 'workers', NULL, '{"ends_at": "2027-01-02T05:01:36.030397Z", "direction": "down", "generation": 1798866036030, "started_at": "2027-01-02T05:00:36.030397Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (59, '2027-01-02 05:00:35.823989+00', NULL, NULL, 'default', 'scaling.held', 'batch', NULL, '{"until": "2027-01-02T05:00:35.923989Z", "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": ["n2"], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 2, "coming": 0, "reason": "debounce", "wanted": 1, "desired": 2, "draining": 0}], "blocked": [], "capacity": {"cpu": 8000.0}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "running": 2}, "reason": {"code": "debounce", "text": "small: wants 1, and scales once it has been below 2 for 100ms, at 2027-01-02T05:00:35Z: the pool can do without 1 node (demand is 1 task: cpu 3000 of 8000)"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (60, '2027-01-02 05:00:35.925089+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (61, '2027-01-02 05:00:35.925089+00', NULL, NULL, 'default', 'scaling.commanded', 'batch/small', NULL, '{"inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": ["n2"], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 2, "coming": 0, "reason": "spare", "wanted": 1, "desired": 2, "draining": 0}], "blocked": [], "capacity": {"cpu": 8000.0}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "wanted": 1, "desired": 2, "running": 2}, "shadow": false, "command": {"id": "d97db286-c183-854b-887b-e95be2812f00", "to": 1, "from": 2, "time": "2027-01-02T05:00:35.925089Z", "reason": {"code": "spare", "text": "the pool can do without 1 node (demand is 1 task: cpu 3000 of 8000)"}, "remove": ["n2"], "target": "batch/small", "expires": "2027-01-02T05:02:35.925089Z", "direction": "down", "generation": 1798866035925}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (62, '2027-01-02 05:00:35.925089+00', NULL, NULL, 'default', 'scaling.held', 'batch/small', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 1, "coming": 0, "reason": "steady", "wanted": 1, "desired": 1, "draining": 0}], "blocked": [], "capacity": {"cpu": 4000.0}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "wanted": 1, "desired": 1, "running": 2}, "reason": {"code": "steady", "text": "demand is 1 task: cpu 3000 of 4000"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (63, '2027-01-02 05:00:35.925089+00', NULL, NULL, 'default', 'scaling.held', 'batch', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 1, "coming": 0, "reason": "steady", "wanted": 1, "desired": 1, "draining": 0}], "blocked": [], "capacity": {"cpu": 4000.0}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "running": 1}, "reason": {"code": "steady", "text": "demand is 1 task: cpu 3000 of 4000"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (64, '2027-01-02 05:00:36.027122+00', '2027-01-02 05:00:36.027122+00', '2027-01-02 05:00:36.028735+00', 'default', 'node', 'batch', '\x7b226e6f6465223a226e32222c227374617465223a22676f6e65227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (65, '2027-01-02 05:00:36.028014+00', '2027-01-02 05:00:36.028014+00', NULL, 'default', 'policy', 'batch', '\x7b2267726f757073223a5b7b226e616d65223a22736d616c6c222c227265736f7572636573223a7b22637075223a343030307d2c226d6178223a342c226c6162656c73223a7b227a6f6e65223a2261227d7d5d2c22646f776e223a7b226465626f756e6365223a223130306d73222c22636f6f6c646f776e223a223073222c2273746570223a317d2c227570223a7b22636f6f6c646f776e223a223073227d2c226576616c7561746f72223a7b22736372697074223a227468726f77205c2261206d697374616b655c22227d2c22616e7469636970617465223a227472656e64227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (66, '2027-01-02 05:00:36.028263+00', '2027-01-02 05:00:36.028263+00', '2027-01-02 05:00:36.029787+00', 'default', 'policy', 'workers', '\x7b226d6178223a39392c22636865636b73223a5b7b227175657565223a7b226d6574726963223a226261636b6c6f67222c227065725f7461736b223a317d7d5d2c22706f6f6c223a226261746368222c227265736f7572636573223a7b22637075223a323030307d7d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (67, '2027-01-02 05:00:36.029787+00', NULL, NULL, 'default', 'scaling.held', 'workers', NULL, '{"until": null, "inputs": {"max": 99, "min": 0, "checks": [{"blind": true, "check": "queue", "samples": [], "arithmetic": "backlog has had no sample"}], "running": 0}, "reason": {"code": "no_count", "text": "the count is unknown: publish {\"status\": \"observed\", \"count\": N} to scaling.workers, or task events or an inventory"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (68, '2027-01-02 05:00:36.029787+00', NULL, NULL, 'default', 'pool.demand', 'batch', NULL, '{"tasks": 1.0, "resources": {"cpu": 3000.0}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (69, '2027-01-02 05:00:36.029299+00', '2027-01-02 05:00:36.029299+00', NULL, 'default', 'scaling', 'workers', '\x7b22737461747573223a226f62736572766564222c22636f756e74223a307d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (71, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'budget.set', 'workers', NULL, '{"count": 6}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (72, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'scaling.wanted', 'workers', NULL, '{"blind": false, "count": 6}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (73, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'scaling.commanded', 'workers', NULL, '{"inputs": {"max": 99, "min": 0, "checks": [{"blind": false, "check": "queue", "count": 50, "samples": [{"time": "2027-01-02T05:00:36.029627Z", "value": 50.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 50 ÷ 1 per task = 50"}], "wanted": 6, "desired": 0, "running": 0}, "shadow": false, "command": {"id": "1d0ac3eb-43f3-80d4-9f6a-453f136f51da", "to": 6, "from": 0, "time": "2027-01-02T05:00:36.030397Z", "reason": {"code": "demand", "text": "backlog 50 ÷ 1 per task = 50; the pool''s budget allows 6"}, "remove": [], "target": "workers", "direction": "up", "generation": 1798866036030}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (74, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'cooldown.started', 'workers', NULL, '{"ends_at": "2027-01-02T05:00:41.030397Z", "direction": "up", "generation": 1798866036030, "started_at": "2027-01-02T05:00:36.030397Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (76, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'scaling.held', 'workers', NULL, '{"until": null, "inputs": {"max": 99, "min": 0, "checks": [{"blind": false, "check": "queue", "count": 50, "samples": [{"time": "2027-01-02T05:00:36.029627Z", "value": 50.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 50 ÷ 1 per task = 50"}], "wanted": 6, "desired": 6, "running": 0}, "reason": {"code": "budget", "text": "the pool is full, and this service''s share is 6: backlog 50 ÷ 1 per task = 50"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (77, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'evaluator.failed', 'batch', NULL, '{"cause": "the script failed: Runtime error: a mistake (line 1, position 1)"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (78, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'scaling.wanted', 'batch/small', NULL, '{"blind": false, "count": 4}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (79, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'scaling.commanded', 'batch/small', NULL, '{"inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [{"group": "small", "nodes": 3, "tasks": [{"task": "", "count": 6, "target": "workers", "requires": {}, "resources": {"cpu": 2000.0}}], "for_utilization": 0}], "demand": [{"class": "declared", "tasks": 6, "waiting": 6, "resources": {"cpu": 12000.0}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 1, "coming": 0, "reason": "shortfall", "wanted": 4, "desired": 1, "draining": 0}], "blocked": [{"task": "", "count": 6, "target": "", "requires": {}, "resources": {"cpu": 2000.0}}], "capacity": {"cpu": 4000.0}, "anticipated": {"cpu": 12000.0}, "unplaceable": [], "evaluator_error": "the script failed: Runtime error: a mistake (line 1, position 1)"}, "checks": [], "wanted": 4, "desired": 1, "running": 1}, "shadow": false, "command": {"id": "3456df8c-f475-8e53-a345-f7f86957eecc", "to": 4, "from": 1, "time": "2027-01-02T05:00:36.030397Z", "reason": {"code": "shortfall", "text": "3 nodes for 6 tasks of workers (cpu 2000); pack decided, as the script failed: Runtime error: a mistake (line 1, position 1)"}, "remove": [], "target": "batch/small", "direction": "up", "generation": 1798866036030}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (80, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'scaling.held', 'batch/small', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 6, "waiting": 6, "resources": {"cpu": 12000.0}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 1, "coming": 3, "reason": "at_max", "wanted": 4, "desired": 4, "draining": 0}], "blocked": [{"task": "", "count": 6, "target": "", "requires": {}, "resources": {"cpu": 2000.0}}], "capacity": {"cpu": 16000.0}, "anticipated": {"cpu": 12000.0}, "unplaceable": [], "evaluator_error": "the script failed: Runtime error: a mistake (line 1, position 1)"}, "checks": [], "wanted": 4, "desired": 4, "running": 1}, "reason": {"code": "at_max", "text": "at the maximum of 4: there is no room for 6 tasks expected (cpu 2000)"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (81, '2027-01-02 05:00:36.030397+00', NULL, NULL, 'default', 'scaling.held', 'batch', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 6, "waiting": 6, "resources": {"cpu": 12000.0}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 1, "coming": 3, "reason": "at_max", "wanted": 4, "desired": 4, "draining": 0}], "blocked": [{"task": "", "count": 6, "target": "", "requires": {}, "resources": {"cpu": 2000.0}}], "capacity": {"cpu": 16000.0}, "anticipated": {"cpu": 12000.0}, "unplaceable": [], "evaluator_error": "the script failed: Runtime error: a mistake (line 1, position 1)"}, "checks": [], "running": 1}, "reason": {"code": "at_max", "text": "small: at the maximum of 4: there is no room for 6 tasks expected (cpu 2000)"}}');
SELECT pg_catalog.setval('evenkeel.clusters_number_seq', 1, true);
ALTER TABLE ONLY evenkeel.allocations
    ADD CONSTRAINT allocations_pkey PRIMARY KEY (cluster, target);
ALTER TABLE ONLY evenkeel.clusters
    ADD CONSTRAINT clusters_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY evenkeel.commands
    ADD CONSTRAINT commands_pkey PRIMARY KEY (cluster, target, generation);
ALTER TABLE ONLY evenkeel.cooldowns
    ADD CONSTRAINT cooldowns_pkey PRIMARY KEY (cluster, target, generation, direction);
ALTER TABLE ONLY evenkeel.demand
    ADD CONSTRAINT demand_pkey PRIMARY KEY (cluster, pool, class);
ALTER TABLE ONLY evenkeel.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY evenkeel.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (cluster, pool, node);
ALTER TABLE ONLY evenkeel.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (cluster, target);
ALTER TABLE ONLY evenkeel.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY (cluster, "position", format);
CREATE INDEX commands_time_idx ON evenkeel.commands USING btree ("time");
CREATE INDEX records_kind_idx ON ONLY evenkeel.records USING btree (kind) WHERE (kind <> ALL (ARRAY['task'::text, 'scaling.wanted'::text]));
CREATE INDEX records_position_idx ON ONLY evenkeel.records USING btree ("position") WITH (fillfactor='100');
CREATE INDEX records_target_idx ON ONLY evenkeel.records USING btree (target);
CREATE INDEX records_target_position_idx ON ONLY evenkeel.records USING btree (target, "position") WHERE (kind = ANY (ARRAY['scaling.commanded'::text, 'scaling.held'::text]));
CREATE INDEX records_time_idx ON ONLY evenkeel.records USING brin ("time");
CREATE INDEX samples_position_idx ON ONLY evenkeel.samples USING btree ("position") WITH (fillfactor='100');
CREATE INDEX samples_target_idx ON ONLY evenkeel.samples USING btree (target);
CREATE INDEX samples_time_idx ON ONLY evenkeel.samples USING brin ("time");
CREATE INDEX records_1_kind_idx ON ONLY evenkeel_segments.records_1 USING btree (kind) WHERE (kind <> ALL (ARRAY['task'::text, 'scaling.wanted'::text]));
CREATE INDEX records_1_0_kind_idx ON evenkeel_segments.records_1_0 USING btree (kind) WHERE (kind <> ALL (ARRAY['task'::text, 'scaling.wanted'::text]));
CREATE INDEX records_1_position_idx ON ONLY evenkeel_segments.records_1 USING btree ("position") WITH (fillfactor='100');
CREATE INDEX records_1_0_position_idx ON evenkeel_segments.records_1_0 USING btree ("position") WITH (fillfactor='100');
CREATE INDEX records_1_target_idx ON ONLY evenkeel_segments.records_1 USING btree (target);
CREATE INDEX records_1_0_target_idx ON evenkeel_segments.records_1_0 USING btree (target);
CREATE INDEX records_1_target_position_idx ON ONLY evenkeel_segments.records_1 USING btree (target, "position") WHERE (kind = ANY (ARRAY['scaling.commanded'::text, 'scaling.held'::text]));
CREATE INDEX records_1_0_target_position_idx ON evenkeel_segments.records_1_0 USING btree (target, "position") WHERE (kind = ANY (ARRAY['scaling.commanded'::text, 'scaling.held'::text]));
CREATE INDEX records_1_time_idx ON ONLY evenkeel_segments.records_1 USING brin ("time");
CREATE INDEX records_1_0_time_idx ON evenkeel_segments.records_1_0 USING brin ("time");
CREATE INDEX samples_1_position_idx ON ONLY evenkeel_segments.samples_1 USING btree ("position") WITH (fillfactor='100');
CREATE INDEX samples_1_0_position_idx ON evenkeel_segments.samples_1_0 USING btree ("position") WITH (fillfactor='100');
CREATE INDEX samples_1_target_idx ON ONLY evenkeel_segments.samples_1 USING btree (target);
CREATE INDEX samples_1_0_target_idx ON evenkeel_segments.samples_1_0 USING btree (target);
CREATE INDEX samples_1_time_idx ON ONLY evenkeel_segments.samples_1 USING brin ("time");
CREATE INDEX samples_1_0_time_idx ON evenkeel_segments.samples_1_0 USING brin ("time");
ALTER INDEX evenkeel_segments.records_1_kind_idx ATTACH PARTITION evenkeel_segments.records_1_0_kind_idx;
ALTER INDEX evenkeel_segments.records_1_position_idx ATTACH PARTITION evenkeel_segments.records_1_0_position_idx;
ALTER INDEX evenkeel_segments.records_1_target_idx ATTACH PARTITION evenkeel_segments.records_1_0_target_idx;
ALTER INDEX evenkeel_segments.records_1_target_position_idx ATTACH PARTITION evenkeel_segments.records_1_0_target_position_idx;
ALTER INDEX evenkeel_segments.records_1_time_idx ATTACH PARTITION evenkeel_segments.records_1_0_time_idx;
ALTER INDEX evenkeel.records_kind_idx ATTACH PARTITION evenkeel_segments.records_1_kind_idx;
ALTER INDEX evenkeel.records_position_idx ATTACH PARTITION evenkeel_segments.records_1_position_idx;
ALTER INDEX evenkeel.records_target_idx ATTACH PARTITION evenkeel_segments.records_1_target_idx;
ALTER INDEX evenkeel.records_target_position_idx ATTACH PARTITION evenkeel_segments.records_1_target_position_idx;
ALTER INDEX evenkeel.records_time_idx ATTACH PARTITION evenkeel_segments.records_1_time_idx;
ALTER INDEX evenkeel_segments.samples_1_position_idx ATTACH PARTITION evenkeel_segments.samples_1_0_position_idx;
ALTER INDEX evenkeel_segments.samples_1_target_idx ATTACH PARTITION evenkeel_segments.samples_1_0_target_idx;
ALTER INDEX evenkeel_segments.samples_1_time_idx ATTACH PARTITION evenkeel_segments.samples_1_0_time_idx;
ALTER INDEX evenkeel.samples_position_idx ATTACH PARTITION evenkeel_segments.samples_1_position_idx;
ALTER INDEX evenkeel.samples_target_idx ATTACH PARTITION evenkeel_segments.samples_1_target_idx;
ALTER INDEX evenkeel.samples_time_idx ATTACH PARTITION evenkeel_segments.samples_1_time_idx;
CREATE TRIGGER append_only INSTEAD OF DELETE OR UPDATE ON evenkeel.events FOR EACH ROW EXECUTE FUNCTION evenkeel.refuse_change();
CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON evenkeel.records FOR EACH STATEMENT EXECUTE FUNCTION evenkeel.refuse_change();
CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON evenkeel.samples FOR EACH STATEMENT EXECUTE FUNCTION evenkeel.refuse_change();
CREATE TRIGGER append_only_statement BEFORE DELETE OR UPDATE ON evenkeel.events FOR EACH STATEMENT EXECUTE FUNCTION evenkeel.refuse_change();
CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON evenkeel_segments.records_1 FOR EACH STATEMENT EXECUTE FUNCTION evenkeel.refuse_change();
CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON evenkeel_segments.records_1_0 FOR EACH STATEMENT EXECUTE FUNCTION evenkeel.refuse_change();
CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON evenkeel_segments.samples_1 FOR EACH STATEMENT EXECUTE FUNCTION evenkeel.refuse_change();
CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON evenkeel_segments.samples_1_0 FOR EACH STATEMENT EXECUTE FUNCTION evenkeel.refuse_change();
