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
    ((pace.events_per_day * (
        CASE
            WHEN ((c."position" - c.horizon) < 100000) THEN (200)::bigint
            ELSE (size.bytes / (c."position" - c.horizon))
        END)::numeric))::bigint AS bytes_per_day,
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
INSERT INTO evenkeel.allocations VALUES ('default', 'web', 20, 0, 0, 1, 0, 1, 'override', '2027-01-02 05:26:35.598521+00');
INSERT INTO evenkeel.allocations VALUES ('default', 'drifts', 2, 0, 0, 2, 0, 0, 'steady', '2027-01-02 05:26:35.599377+00');
INSERT INTO evenkeel.allocations VALUES ('default', 'jobs', 1, 0, 0, 1, 0, 0, NULL, NULL);
INSERT INTO evenkeel.allocations VALUES ('default', 'batch', NULL, 0, 0, 0, 0, 0, 'at_max', NULL);
INSERT INTO evenkeel.allocations VALUES ('default', 'batch/small', 4, 0, 0, 1, 0, 0, 'at_max', '2027-01-02 05:26:36.111199+00');
INSERT INTO evenkeel.allocations VALUES ('default', 'workers', 6, 0, 0, 0, 0, 0, 'budget', '2027-01-02 05:26:36.111199+00');
INSERT INTO evenkeel.clusters OVERRIDING SYSTEM VALUE VALUES ('default', 1, 79, 79, 79, 'evenkeel ffe5dd86-8668-4bc5-a825-ca2e75a7e7eb', 25, '2027-01-02 05:26:36.110812+00', 'vm:26995', 'f0db5fb6-79be-4460-ab9d-664cb0f501ba', 2, 'b274cbb7-4dcb-481a-9cca-9bf28f321cb1', NULL);
INSERT INTO evenkeel.commands VALUES ('3c02b303-8f20-8119-afbb-6a9db5aa4f3a', 'default', 'trial', 1798867595598, '2027-01-02 05:26:35.598521+00', 1, 3, 'shadow', NULL, NULL);
INSERT INTO evenkeel.commands VALUES ('a24af6dd-9581-83da-8c08-4eceebbee0f1', 'default', 'web', 1798867595590, '2027-01-02 05:26:35.590602+00', 10, 15, 'failed', '2027-01-02 05:26:35.597614+00', 'no room');
INSERT INTO evenkeel.commands VALUES ('f0b4d36f-d4a8-8746-b254-9972d7190cef', 'default', 'web', 1798867595598, '2027-01-02 05:26:35.598521+00', 10, 20, 'sent', NULL, NULL);
INSERT INTO evenkeel.commands VALUES ('365bd28a-8daf-8dde-94b3-5aacdc4d0fa6', 'default', 'drifts', 1798867595599, '2027-01-02 05:26:35.599377+00', 0, 1, 'sent', NULL, NULL);
INSERT INTO evenkeel.commands VALUES ('27241b81-f70d-8e55-99a7-675d24c04ce2', 'default', 'batch/small', 1798867596007, '2027-01-02 05:26:36.007075+00', 2, 1, 'sent', NULL, NULL);
INSERT INTO evenkeel.commands VALUES ('4afa4dd4-5f9f-81a4-a949-cfef7b2713c7', 'default', 'batch/small', 1798867596111, '2027-01-02 05:26:36.111199+00', 1, 4, 'sent', NULL, NULL);
INSERT INTO evenkeel.commands VALUES ('3cad9328-27e0-83f3-ba07-8d9a04b0ae01', 'default', 'workers', 1798867596111, '2027-01-02 05:26:36.111199+00', 0, 6, 'sent', NULL, NULL);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'trial', 'up', '2027-01-02 05:26:35.598521+00', '2027-01-02 05:26:40.598521+00', NULL, 1798867595598);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'trial', 'down', '2027-01-02 05:26:35.598521+00', '2027-01-02 05:27:35.598521+00', NULL, 1798867595598);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'web', 'up', '2027-01-02 05:26:35.590602+00', '2027-01-02 05:26:35.690602+00', '2027-01-02 05:26:35.597614+00', 1798867595590);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'drifts', 'up', '2027-01-02 05:26:35.599377+00', '2027-01-02 05:26:40.599377+00', NULL, 1798867595599);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'drifts', 'down', '2027-01-02 05:26:35.599377+00', '2027-01-02 05:27:35.599377+00', NULL, 1798867595599);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'web', 'up', '2027-01-02 05:26:35.598521+00', '2027-01-02 05:26:35.698521+00', '2027-01-02 05:26:35.698521+00', 1798867595598);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'workers', 'up', '2027-01-02 05:26:36.111199+00', '2027-01-02 05:26:41.111199+00', NULL, 1798867596111);
INSERT INTO evenkeel.cooldowns VALUES ('default', 'workers', 'down', '2027-01-02 05:26:36.111199+00', '2027-01-02 05:27:36.111199+00', NULL, 1798867596111);
INSERT INTO evenkeel.demand VALUES ('default', 'batch', 'declared', 6, 6, 0, '{"cpu": 12000.0}');
INSERT INTO evenkeel.demand VALUES ('default', 'batch', 'batch', 1, 0, 0, '{"cpu": 3000.0}');
INSERT INTO evenkeel.demand VALUES ('default', 'batch', 'unmanaged', 0, 0, 0, '{}');
INSERT INTO evenkeel.migrations VALUES (1, 'log_and_projections', '2027-01-02T05:26:33.474223131Z', '13590122079770170972');
INSERT INTO evenkeel.nodes VALUES ('default', 'batch', 'n1', 'small', 'ready', '2027-01-02 05:26:35.905361+00', false, '{"cpu": 4000.0}', '{"cpu": 3000.0}', 0.75, '{"zone": "a"}', 1, 1);
INSERT INTO evenkeel.settings VALUES ('default', 'trial', '{"up": {}, "max": 9, "min": 3, "down": {}, "mode": "shadow", "checks": [], "service": "trial"}', NULL);
INSERT INTO evenkeel.settings VALUES ('default', 'web', '{"up": {"cooldown": "100ms", "debounce": "100ms"}, "max": 50, "down": {}, "mode": "active", "checks": [{"total": {"over": "max", "metric": "load", "window": "1s", "per_task": 4.0}}, {"average": {"metric": "cpu", "target": 50.0}}, {"queue": {"metric": "backlog", "per_task": 10.0}}, {"forecast": {"metric": "load", "per_task": 100.0}}, {"steps": {"rules": [{"add": "10%", "above": 99.0}], "metric": "cpu"}}, {"schedule": {"end": "0 17 * * *", "count": 1, "start": "0 9 * * *", "timezone": "Europe/Paris"}}], "service": "web"}', '{"by": "on-call", "count": 20, "pause": false, "reason": "launch"}');
INSERT INTO evenkeel.settings VALUES ('default', 'drifts', '{"up": {}, "max": 9, "min": 1, "down": {}, "mode": "active", "checks": [], "service": "drifts", "timeout": "100ms"}', NULL);
INSERT INTO evenkeel.settings VALUES ('default', 'batch', '{"up": {"cooldown": "0s"}, "down": {"step": 1, "cooldown": "0s", "debounce": "100ms"}, "mode": "active", "pool": "batch", "order": "tightest", "groups": [{"max": 4, "min": 0, "name": "small", "labels": {"zone": "a"}, "reserved": {}, "resources": {"cpu": 4000.0}}], "evaluator": {"script": "throw \"a mistake\""}, "anticipate": "trend"}', NULL);
INSERT INTO evenkeel.settings VALUES ('default', 'workers', '{"up": {}, "max": 99, "down": {}, "mode": "active", "pool": "batch", "checks": [{"queue": {"metric": "backlog", "per_task": 1.0}}], "service": "workers", "resources": {"cpu": 2000.0}}', NULL);
INSERT INTO evenkeel.snapshots VALUES ('default', 79, 1, '2027-01-02 05:26:36.34992+00', '\x28b52ffd04487c71003acef82851701ed574e06b81fb6d9105238101301ccd1bfe5d6af1163f4442f6de1d751ff699e80ca1e31273504b8bd6b62cdf9672d54cda62923d71b95830078cabb905e826a551adef144d85f42d2cff76740691016002750278022a4c909c3165ca14a2974ffeeebe2a05777e70e7f53ee98341d3d27adac9d631f63671c7f533fb050aad964992459566eb81a377ec55da36b2ce83d94bf3e698ce198f8dcd556d7d12c7e9ac3b3bf532d9ac37f5d1bc7061056c246591bd343776eba89f34c820b55a264916e5d6a6afb0ffe902adf8f7e973998e7de22b0e41595a7b7b31b559af6b68efb7e3b0d6de22b057cc39c1c64ab3f5c0207faf3bd0255bef6ee05803f6892f3881119556cb24c922e768fe767e36e6148a3a2b1cdf31f564702c1bdf37ecdd773c1bebbddd37aab63ed5da36b2d171770f8e9dc7e1668563e765dcf9455fd1bc75e8f372df98bdeb1ccde2d879fe6f1c2debce6fec3cff0784909124b2ac3bebbd9b0c08212349e49bf5eec9a78ca7f360a36cbdbb814f7197308177177b1e28717b833847b3cc87c987c98709831713053fd37acc87c987c98729031305b38c3b3fd8e3d59b9eda5ee600052fb1393b36b26ef51328a594725c2166c857f7d4208fcf7bf530e8755bec3bcf0faa9ee28f85fcbd39be36b29c42d16aa3593a1bbff68a62dcb2d1d254a62ccdd2c653c9e81ccd1ae799ce1a40ddaadafa24dee09e7b328023f6d5fdc611d53526a59452cac40c6547e1cea1d76d311b1cd5d8572dea6447e16ba364c49e6d5af3daf98146b7f4c4dd4dc4692e867d75bf980e5a2411eb4e4b59a12cc50ca9beb386bd93cdbef5db28cece8535d4ce37833a3cbc6af3d4165680d35c6cb4948b9d9c15f38daeb0bf58924f72365a6f179e9c1573aeed67807cd2c3ebb3a3706771c43ef105a573347f3b3e29c6beba1af6fc5edd8838e0b3d7591a6a5ca9d53249b248b5ddba8134044d26be9be370f49de7075daf6aefc027a04ce193ad6f8ec39e1c7cf3d39438a46aef34ecb4e276252d51f27bee1acada2becd95299ebbb467da5283fad7fb2862239883acffff5f8667df626b23083cb10207811a4878321d553fc4902780040c453fba2be1cb0ffa8364f6de08ecfcf5cd3ada55d1834dd7ab80b992051a9ed3f1bbbde62232250787cbef3fc20cf68d61bd3f97ceb83eed55e81419431eb8d39d7f6eb19555cca78b994e152c6d8050725447961c19294104576eeaacfebb698736d3f21adcfb73ef8f279557b07e2d4ce37831bc46006148eaf8d9fc29628a4d73bc5d9bac8431333e45eed1518831924209c6bfbf5f8882d5150b653db4f0c6658f7d7f2779dc574d022893a77d537fbd6cfb9b69f9022ef14fb87238c4127cdb30c8ca8e0f6942c287b9da55afe5b7f84a667ebdd4d1c7db3f4b57fdf705cc9985b9b9edadaf10f13242a8eb29ddac2b1f32e468163bdb7fb82bededb69ef5c5ba0313b6a7aa7d0f5b2717ad7ddfce2e8f5d4abcb89a3bd3437f6a66c9cedb87b9fd77e63bdb7fbb49cf74e332de7bdd38f50ce7ba7ef650513477be9d39563196e4f8144a090a6e3f6ae6b191128a4cdd2073d777e70877cf2c282e958d6b52a900814d2bf63d4c59d10a397154ce7eda58f7d25935e27fd4639ef9d3e89b2b4eb6e7ed90865a9b51e1625cad28c3bbf4ca22c9dd63bb1e7b3f5ee16daf0aaef0c8ef862ece098adffc704890b8d940110c0021f41c1880f6a905971ab40e28c121493c286044d9ffed83bef7fb87bb1e95a115f8c1d94a00715ecacb70d34bdd2b609dfcb9d3f6c3243cbcdb015ee629bef0334ba70020a118d0a0e5af0e8ecc0c51a22c04a504c0a1bf2cad6ff73314112e0a8f3fc9f94f93da75034cbb04f7cc1691d67d0737774a3d9f64fc69d5f0903aeeafc9433350326d6c5a95c44ee28de3ed4c137b7577be5b3d15e9a3b08ad347b403a709a8b494bb9d898ff6e5f07e1f606f974befaa96bd89abec2fe8e65524a296396c40c79dd16d3a9b5b9079d6bfbd9e0f39d77312a4c6db94f60bdb7fb6e30403e91234e735aee70d69bfae438a6b6dc27258ea8bc7624c121a5c70a1324333f5684a4f4d89164e6c7cc8f991f333f2a983029c79cf74edf28a5c78a941e2b527aac48e9b132613b9675ad0a9cf9b1d26a992459247108ed4832ba1926c316129c2869e1081d9ee4b024872154b87041098a4961437cb2f5ffa6242140ab659264d1e8e53325090170ec70604712203563ec480264cc99edf9c3596fea0332e2c001849091241a59cac53edb503cc3288ca8b846972b0a232a181c096a59d6b52a50b6a474e560b2800f3c9675e7d7461828fcb42e66dcf97f7a5e630ed69d9dfa1083232aa3d1c8bab353ef0a00a7b9580e4bb9586d8a33589be20c8e30c646ebed805cd3534f2db5b1decf985b7bd57796edbc537cb3f595a54042d93ac6dea63dfdc13ef1d5f277fd913b30b142646f108a6f4aecdc559fe916314592169a9821295b31922666687adebcc371190daa7b6bf6ae28a7d79cfd4599f14d3d28a763efdb39996bebfaa0945236f9773beb3dc968b014859b0b3d953fd773b4eb164a29651347754c4a299b7810fadf8e91f7a7b8c3decfa494b289a58d51a0ccd86b83320737eb9352ca26d97a7703a594b24991b7ed1c28e4f1c5d8c39ff37ef2edfdf72aba1c7bb957d8db662eef6e7dd0f5d986a63eec719cad6f618fbdf7bf31bf9f3e57b6ceb96354cf76e6a5d8bb504a29032a18906386ab0200308aaa053d26ac90d251e084378a5c609ac45a264916bd5e3f69cc35434ac689aae4e3445572a22af9c0dc949ca882489204331a82081d48720080893478bae0f14011213620696ac47880c0fcb0c40b1a570202030486049524c5fc309ec181cf361a6066801916a1170bf379ed97da729fc09b1a1996d6689cf5a63e398ea77bf3c9d1165eaa916179ed802a695c697aad9d5f744dc7bea2d5e74ce87d5eab7dc6b7732cc468baa5f726d4311dd3f729cae996de1b6d8816cad2557b15c7dcda745abbae7f34aef493e37d5e0bf6f84ccfb4592deed03c21c51a33344b8ab608e053a13449b2e8e55323c35223c35223c35223c362613a5b78496a5c49c7cdb0111098280ae03183942299d9a7f3836605096e8810bb82001cdcc5369f65ddf98951c117238c0dc080128fa44084850d9d041ae0f1d2b8120e0d8bc6957464ebdd0ddc81711101878edadc4f00b403aac42304168d2b090d30c322e52bbfe3afc78bc95e9ae9dfce04c18bc92dad0f984c1ae08bb19b9ca3d97a269834985e69db987247f1f6264fe5982cf0c5d8b5251a5712caf115f65ef3cdd24762ccf115f63e6c4929a594677030f4aaef0ceec0dc94bc765cbfb8d342598aa92783e39996df596e970869cfba56b5c4255fa3974bbe8abcff77ddc4dc1ad058db7b0f74fdacd56aa12ccdb459a29cedb8fb70f43eafd5ec958d7c45eb37b2ac6b55e0903fdd9b4fe7b19f38e744d7f4dcf94357fe5bbf916b3aeebaf96c35f1f2ba2df6f299fede5723c3d26a992459240a4db79676dad399fc8a5c41d489a92df709fcefba8141dad31f21de75ea419e971b98ea3b7f7fba37df8eceabbe33388e35322c39b31d839e3b3f586b730f76dec528f0c5c29c6bfb0d79b1309df7792d5823c3e2f35ad96357e1cb127d5e566b731f819da8f13407c9888c888888489224e951058410a394526af512c840903cca812006298498218628323222138988042222693a9bb845fe198632556f92daad2fbcf7445a3b39cc3c907938f6688ff970634382db4c9465d5975683b63819b320546732d597c64b6d7b37976aed437fb88b01360f02ed054e97a3d40790c152432e43bf4cf9ca31ed21906632ea8a5ff834ced21a619ddd68a47a5dde9f7ef391f2dce6a8656fe483a8a79d67a65da7a8bbe5f10ba94e7c79d7aa100f2f26d8aee7823515e2004bcc251f64194d391d22e8dbde9e2e815490dde62f410836a95f4c971307e079cd8cd87294bc76e900f28217993464fce27d9aa2975ee6d7160a70d81b750a3019c703e7b803f7a5fffe786be4ec4e0b6e800650c48460486f7d04a11d5c599ac86e149f64005bb0107396e4b802b2c951a86ce7a971d7f88480a3c27b6c7996f83db51b2d0d744b1bee43ca46ed3cc62adbf0458da99f05bf8dc63ca74b9601cf64e5c4523fd3251084da72eb453eefe43c624ab5315f9ae528c0779b401a4df14a8e713ed13eb697dcb43e3f920ab945e90fe0496c08e3894cf1c378129e7757c7358b73e18c4e6baa3d3227d391b1777588fddf47ce50ee22713e24df3d42caccd00b9e6cf5212c73bcd900dd521bca5537ffac985c2408e2cff554e06b340d873ba7f792f67fcc72fc41348e2c59f148084a11f2942499bfb448cd9454002708fe6360a0282b2a9985593a33d7d6e361fc622b9c30d3b7d842d9f39245a773281ff7a880e07184b4764b9d61ddcaac07552982dfa6788f4df249dadd40d8ba05e54509c2642490eee4317f09eb0312c85c1c9410c0149e54c7812e5d5a77f1198e54b44236cdddbbe008fd728956091c013c1ce0190f586cd01967068bb32ae0203820bcbb40ef03ad9d60c9113c6d5cf91437efa6ef9d77dd9b9205b9cf4608e5699184b289f19ae2a125f1f89e19f5e131465a0c609fd84e789f65046696c2ff7587414e9334ea35893f712464c8f63b8d1d9bd887af7ac0fc69149ea5ef0a292a22b74f43bce08592988ea2c2d62e244ed62a9c44df6738b5530d94ae0c6a8208f048785d4092de43b16311aa43a96343482f422c446fbaa374cb3d5b7b45069810abde8f3f670592cfa0bfcff125470dc48b8581bb4c7903e258009d1395f4c510a9acad5d48115fc07d04fa85409938f1ce41680aa13d2664ba0ca8a19de7e62c8fae10cc239a627a5c29629c1045d209c9fca22e081afe7e68957857c3e0346214f3972b9f0c693444a561c1791e107fa208b431408fc014a109277308f989eca221a574552eb175a24dbbdf0ea9a8593651f169031db48c786152053745a12ee842aef322a5f09006a6370c50e86350417629ca7de93c333991894b09d16f315d550100008cdc3199');
INSERT INTO evenkeel_segments.records_1_0 VALUES (1, '2027-01-02 05:26:33.562863+00', NULL, NULL, 'default', 'started', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (2, '2027-01-02 05:26:33.566426+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (3, '2027-01-02 05:26:34.395569+00', NULL, NULL, 'default', 'started', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (4, '2027-01-02 05:26:35.39161+00', NULL, '2027-01-02 05:26:35.391687+00', 'default', 'gap', NULL, NULL, '{"cause": "the stream was made anew"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (5, '2027-01-02 05:26:35.487564+00', '2027-01-02 05:26:35.487564+00', NULL, 'default', 'policy', 'web', '\x7b226d6178223a35302c22636865636b73223a5b7b22746f74616c223a7b226d6574726963223a226c6f6164222c227065725f7461736b223a342c2277696e646f77223a223173222c226f766572223a226d6178227d7d2c7b2261766572616765223a7b226d6574726963223a22637075222c22746172676574223a35307d7d2c7b227175657565223a7b226d6574726963223a226261636b6c6f67222c227065725f7461736b223a31307d7d2c7b22666f726563617374223a7b226d6574726963223a226c6f6164222c227065725f7461736b223a3130307d7d2c7b227374657073223a7b226d6574726963223a22637075222c2272756c6573223a5b7b2261626f7665223a39392c22616464223a22313025227d5d7d7d2c7b227363686564756c65223a7b227374617274223a22302039202a202a202a222c22656e64223a2230203137202a202a202a222c2274696d657a6f6e65223a224575726f70652f5061726973222c22636f756e74223a317d7d5d2c227570223a7b226465626f756e6365223a223130306d73222c22636f6f6c646f776e223a223130306d73227d7d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (6, '2027-01-02 05:26:35.487987+00', '2027-01-02 05:26:35.487987+00', NULL, 'default', 'scaling', 'web', '\x7b22737461747573223a226f62736572766564222c22636f756e74223a31307d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (7, '2027-01-02 05:26:35.488142+00', '2027-01-02 05:26:35.488142+00', NULL, 'default', 'task', 'web', '\x7b227461736b223a227731222c227374617465223a2272756e6e696e67222c2276657273696f6e223a227631222c2262757379223a747275657d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (11, '2027-01-02 05:26:35.489132+00', NULL, NULL, 'default', 'scaling.wanted', 'web', NULL, '{"blind": false, "count": 15}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (12, '2027-01-02 05:26:35.489132+00', NULL, NULL, 'default', 'scaling.held', 'web', NULL, '{"until": "2027-01-02T05:26:35.589132Z", "inputs": {"max": 50, "min": 0, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:26:35.488271Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488532Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 10, "samples": [{"time": "2027-01-02T05:26:35.488271Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 10 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 15, "desired": 10, "running": 1}, "reason": {"code": "debounce", "text": "wants 15, and waits until 2027-01-02T05:26:35Z, when it will have wanted above 10 for 100ms: load 60 (1s max) ÷ 4 per task = 15"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (15, '2027-01-02 05:26:35.489038+00', '2027-01-02 05:26:35.489038+00', '2027-01-02 05:26:35.489695+00', 'default', 'rejected', NULL, '\x2d31', '{"cause": "-1 is negative at line 1 column 2", "subject": "metric.web.load"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (16, '2027-01-02 05:26:35.590602+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (17, '2027-01-02 05:26:35.590602+00', NULL, NULL, 'default', 'scaling.commanded', 'web', NULL, '{"inputs": {"max": 50, "min": 0, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:26:35.488864Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488532Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 10, "samples": [{"time": "2027-01-02T05:26:35.488864Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 10 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 15, "desired": 10, "running": 1}, "shadow": false, "command": {"id": "a24af6dd-9581-83da-8c08-4eceebbee0f1", "to": 15, "from": 10, "time": "2027-01-02T05:26:35.590602Z", "reason": {"code": "demand", "text": "load 60 (1s max) ÷ 4 per task = 15"}, "remove": [], "target": "web", "direction": "up", "generation": 1798867595590}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (18, '2027-01-02 05:26:35.590602+00', NULL, NULL, 'default', 'cooldown.started', 'web', NULL, '{"ends_at": "2027-01-02T05:26:35.690602Z", "direction": "up", "generation": 1798867595590, "started_at": "2027-01-02T05:26:35.590602Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (19, '2027-01-02 05:26:35.590602+00', NULL, NULL, 'default', 'scaling.held', 'web', NULL, '{"until": null, "inputs": {"max": 50, "min": 0, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:26:35.488864Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488532Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 15, "samples": [{"time": "2027-01-02T05:26:35.488864Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 15 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 15, "desired": 15, "running": 1}, "reason": {"code": "steady", "text": "load 60 (1s max) ÷ 4 per task = 15"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (20, '2027-01-02 05:26:35.597614+00', '2027-01-02 05:26:35.597614+00', '2027-01-02 05:26:35.597881+00', 'default', 'scaling', 'web', '\x7b22737461747573223a226661696c6564222c22636f6d6d616e64223a2261323461663664642d393538312d383364612d386330382d346563656562626565306631222c226572726f72223a226e6f20726f6f6d227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (21, '2027-01-02 05:26:35.597881+00', NULL, NULL, 'default', 'cooldown.ended', 'web', NULL, '{"ends_at": "2027-01-02T05:26:35.597614Z", "direction": "up", "generation": 1798867595590, "started_at": "2027-01-02T05:26:35.590602Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (22, '2027-01-02 05:26:35.597881+00', NULL, NULL, 'default', 'scaling.held', 'web', NULL, '{"until": "2027-01-02T05:26:40.597614Z", "inputs": {"max": 50, "min": 0, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:26:35.488864Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488532Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 10, "samples": [{"time": "2027-01-02T05:26:35.488864Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 10 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 15, "desired": 10, "running": 1}, "reason": {"code": "backoff", "text": "wants 15, but the last scale-out failed (no room); the retry is at 2027-01-02T05:26:40Z: load 60 (1s max) ÷ 4 per task = 15"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (23, '2027-01-02 05:26:35.597871+00', '2027-01-02 05:26:35.597871+00', NULL, 'default', 'override', 'web', '\x7b22636f756e74223a32302c226279223a226f6e2d63616c6c222c22726561736f6e223a226c61756e6368227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (24, '2027-01-02 05:26:35.598023+00', '2027-01-02 05:26:35.598023+00', NULL, 'default', 'policy', 'trial', '\x7b226d696e223a332c226d6178223a392c226d6f6465223a22736861646f77227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (25, '2027-01-02 05:26:35.598135+00', '2027-01-02 05:26:35.598135+00', '2027-01-02 05:26:35.598521+00', 'default', 'scaling', 'trial', '\x7b22737461747573223a226f62736572766564222c22636f756e74223a317d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (26, '2027-01-02 05:26:35.598521+00', NULL, NULL, 'default', 'scaling.wanted', 'web', NULL, '{"blind": false, "count": 20}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (27, '2027-01-02 05:26:35.598521+00', NULL, NULL, 'default', 'scaling.commanded', 'web', NULL, '{"inputs": {"max": 20, "min": 20, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:26:35.488864Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488532Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 10, "samples": [{"time": "2027-01-02T05:26:35.488864Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 10 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 20, "desired": 10, "running": 1}, "shadow": false, "command": {"id": "f0b4d36f-d4a8-8746-b254-9972d7190cef", "to": 20, "from": 10, "time": "2027-01-02T05:26:35.598521Z", "reason": {"code": "override", "text": "the count is 20, overridden by on-call until lifted (launch)"}, "remove": [], "target": "web", "direction": "up", "generation": 1798867595598}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (28, '2027-01-02 05:26:35.598521+00', NULL, NULL, 'default', 'cooldown.started', 'web', NULL, '{"ends_at": "2027-01-02T05:26:35.698521Z", "direction": "up", "generation": 1798867595598, "started_at": "2027-01-02T05:26:35.598521Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (29, '2027-01-02 05:26:35.598521+00', NULL, NULL, 'default', 'scaling.held', 'web', NULL, '{"until": null, "inputs": {"max": 20, "min": 20, "checks": [{"blind": false, "check": "total", "count": 15, "samples": [{"time": "2027-01-02T05:26:35.488864Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 (1s max) ÷ 4 per task = 15"}, {"blind": false, "check": "average", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 summed over 1 tasks ÷ target 50 = 1"}, {"blind": false, "check": "queue", "count": 1, "samples": [{"time": "2027-01-02T05:26:35.488532Z", "value": 3.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 3 ÷ 10 per task = 1"}, {"blind": false, "check": "forecast", "count": 20, "samples": [{"time": "2027-01-02T05:26:35.488864Z", "value": 60.0, "metric": "load", "sources": 1}], "arithmetic": "load 60 now; over a horizon of 3m at risk 0.01, (expected 60 + margin 0.12) ÷ 100 per task = 1, or up to 20 until a few more samples have come"}, {"blind": false, "check": "steps", "samples": [{"time": "2027-01-02T05:26:35.488336Z", "value": 0.5, "metric": "cpu", "sources": 1}], "arithmetic": "cpu 0.5 matches no rule"}, {"blind": false, "check": "schedule", "samples": [], "arithmetic": "the schedule is off until 2027-01-02T08:00:00Z"}], "wanted": 20, "desired": 20, "running": 1}, "reason": {"code": "override", "text": "the count is 20, overridden by on-call until lifted (launch)"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (30, '2027-01-02 05:26:35.598521+00', NULL, NULL, 'default', 'scaling.wanted', 'trial', NULL, '{"blind": false, "count": 3}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (31, '2027-01-02 05:26:35.598521+00', NULL, NULL, 'default', 'scaling.commanded', 'trial', NULL, '{"inputs": {"max": 9, "min": 3, "checks": [], "wanted": 3, "desired": 1, "running": 0}, "shadow": true, "command": {"id": "3c02b303-8f20-8119-afbb-6a9db5aa4f3a", "to": 3, "from": 1, "time": "2027-01-02T05:26:35.598521Z", "reason": {"code": "bounds", "text": "1 is below the minimum of 3"}, "remove": [], "target": "trial", "direction": "up", "generation": 1798867595598}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (32, '2027-01-02 05:26:35.598521+00', NULL, NULL, 'default', 'cooldown.started', 'trial', NULL, '{"ends_at": "2027-01-02T05:26:40.598521Z", "direction": "up", "generation": 1798867595598, "started_at": "2027-01-02T05:26:35.598521Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (33, '2027-01-02 05:26:35.598521+00', NULL, NULL, 'default', 'cooldown.started', 'trial', NULL, '{"ends_at": "2027-01-02T05:27:35.598521Z", "direction": "down", "generation": 1798867595598, "started_at": "2027-01-02T05:26:35.598521Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (34, '2027-01-02 05:26:35.598521+00', NULL, NULL, 'default', 'scaling.held', 'trial', NULL, '{"until": null, "inputs": {"max": 9, "min": 3, "checks": [], "wanted": 3, "desired": 1, "running": 0}, "reason": {"code": "shadow", "text": "would scale to 3, but the mode is shadow: the policy has no checks"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (35, '2027-01-02 05:26:35.598263+00', '2027-01-02 05:26:35.598263+00', '2027-01-02 05:26:35.599219+00', 'default', 'policy', 'drifts', '\x7b226d696e223a312c226d6178223a392c2274696d656f7574223a223130306d73227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (36, '2027-01-02 05:26:35.599219+00', NULL, NULL, 'default', 'scaling.held', 'drifts', NULL, '{"until": null, "inputs": {"max": 9, "min": 1, "checks": [], "running": 0}, "reason": {"code": "no_count", "text": "the count is unknown: publish {\"status\": \"observed\", \"count\": N} to scaling.drifts, or task events or an inventory"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (37, '2027-01-02 05:26:35.598482+00', '2027-01-02 05:26:35.598482+00', '2027-01-02 05:26:35.599377+00', 'default', 'inventory', 'drifts', '\x7b227461736b73223a5b5d7d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (38, '2027-01-02 05:26:35.599377+00', NULL, NULL, 'default', 'scaling.wanted', 'drifts', NULL, '{"blind": false, "count": 1}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (39, '2027-01-02 05:26:35.599377+00', NULL, NULL, 'default', 'scaling.commanded', 'drifts', NULL, '{"inputs": {"max": 9, "min": 1, "checks": [], "wanted": 1, "desired": 0, "running": 0}, "shadow": false, "command": {"id": "365bd28a-8daf-8dde-94b3-5aacdc4d0fa6", "to": 1, "from": 0, "time": "2027-01-02T05:26:35.599377Z", "reason": {"code": "bounds", "text": "0 is below the minimum of 1"}, "remove": [], "target": "drifts", "direction": "up", "generation": 1798867595599}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (40, '2027-01-02 05:26:35.599377+00', NULL, NULL, 'default', 'cooldown.started', 'drifts', NULL, '{"ends_at": "2027-01-02T05:26:40.599377Z", "direction": "up", "generation": 1798867595599, "started_at": "2027-01-02T05:26:35.599377Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (41, '2027-01-02 05:26:35.599377+00', NULL, NULL, 'default', 'cooldown.started', 'drifts', NULL, '{"ends_at": "2027-01-02T05:27:35.599377Z", "direction": "down", "generation": 1798867595599, "started_at": "2027-01-02T05:26:35.599377Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (42, '2027-01-02 05:26:35.599377+00', NULL, NULL, 'default', 'scaling.held', 'drifts', NULL, '{"until": null, "inputs": {"max": 9, "min": 1, "checks": [], "wanted": 1, "desired": 1, "running": 0}, "reason": {"code": "steady", "text": "the policy has no checks"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (43, '2027-01-02 05:26:35.699839+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (44, '2027-01-02 05:26:35.699839+00', NULL, NULL, 'default', 'cooldown.ended', 'web', NULL, '{"ends_at": "2027-01-02T05:26:35.698521Z", "direction": "up", "generation": 1798867595598, "started_at": "2027-01-02T05:26:35.598521Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (45, '2027-01-02 05:26:35.700719+00', '2027-01-02 05:26:35.700719+00', '2027-01-02 05:26:35.700957+00', 'default', 'task', 'drifts', '\x7b227461736b223a226431222c227374617465223a2272756e6e696e67227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (46, '2027-01-02 05:26:35.701067+00', '2027-01-02 05:26:35.701067+00', '2027-01-02 05:26:35.701226+00', 'default', 'task', 'drifts', '\x7b227461736b223a226432222c227374617465223a2272756e6e696e67227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (47, '2027-01-02 05:26:35.802367+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (48, '2027-01-02 05:26:35.802367+00', NULL, NULL, 'default', 'scaling.followed', 'drifts', NULL, '{"count": 2}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (49, '2027-01-02 05:26:35.802367+00', NULL, NULL, 'default', 'scaling.wanted', 'drifts', NULL, '{"blind": false, "count": 2}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (50, '2027-01-02 05:26:35.905063+00', '2027-01-02 05:26:35.905063+00', '2027-01-02 05:26:35.905804+00', 'default', 'policy', 'batch', '\x7b2267726f757073223a5b7b226e616d65223a22736d616c6c222c227265736f7572636573223a7b22637075223a343030307d2c226d6178223a342c226c6162656c73223a7b227a6f6e65223a2261227d7d5d2c22646f776e223a7b226465626f756e6365223a223130306d73222c22636f6f6c646f776e223a223073222c2273746570223a317d2c227570223a7b22636f6f6c646f776e223a223073227d7d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (51, '2027-01-02 05:26:35.905804+00', NULL, NULL, 'default', 'scaling.held', 'batch/small', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 0, "coming": 0, "reason": "no_count", "wanted": null, "desired": null, "draining": 0}], "blocked": [], "capacity": {}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "running": 0}, "reason": {"code": "no_count", "text": "the count is unknown: publish {\"status\": \"observed\", \"count\": N} to scaling.batch/small, or the nodes to inventory.batch"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (52, '2027-01-02 05:26:35.905804+00', NULL, NULL, 'default', 'scaling.held', 'batch', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 0, "coming": 0, "reason": "no_count", "wanted": null, "desired": null, "draining": 0}], "blocked": [], "capacity": {}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "running": 0}, "reason": {"code": "no_count", "text": "small: the count is unknown: publish {\"status\": \"observed\", \"count\": N} to scaling.batch/small, or the nodes to inventory.batch"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (53, '2027-01-02 05:26:35.905361+00', '2027-01-02 05:26:35.905361+00', '2027-01-02 05:26:35.90668+00', 'default', 'inventory', 'batch', '\x7b227461736b73223a5b7b227461736b223a226a31222c22746172676574223a226a6f6273222c227374617465223a2272756e6e696e67222c226e6f6465223a226e31222c226475726174696f6e223a223168222c227265736f7572636573223a7b22637075223a333030307d7d5d2c226e6f646573223a5b7b226e6f6465223a226e31222c2267726f7570223a22736d616c6c222c227374617465223a227265616479227d2c7b226e6f6465223a226e32222c2267726f7570223a22736d616c6c222c227374617465223a227265616479227d5d7d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (54, '2027-01-02 05:26:35.90668+00', NULL, NULL, 'default', 'scaling.wanted', 'batch/small', NULL, '{"blind": false, "count": 1}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (55, '2027-01-02 05:26:35.90668+00', NULL, NULL, 'default', 'scaling.held', 'batch/small', NULL, '{"until": "2027-01-02T05:26:36.006680Z", "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": ["n2"], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 2, "coming": 0, "reason": "debounce", "wanted": 1, "desired": 2, "draining": 0}], "blocked": [], "capacity": {"cpu": 8000.0}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "wanted": 1, "desired": 2, "running": 2}, "reason": {"code": "debounce", "text": "wants 1, and waits until 2027-01-02T05:26:36Z, when it will have wanted below 2 for 100ms: the pool can do without 1 node (demand is 1 task: cpu 3000 of 8000)"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (56, '2027-01-02 05:26:35.90668+00', NULL, NULL, 'default', 'scaling.held', 'batch', NULL, '{"until": "2027-01-02T05:26:36.006680Z", "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": ["n2"], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 2, "coming": 0, "reason": "debounce", "wanted": 1, "desired": 2, "draining": 0}], "blocked": [], "capacity": {"cpu": 8000.0}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "running": 2}, "reason": {"code": "debounce", "text": "small: wants 1, and waits until 2027-01-02T05:26:36Z, when it will have wanted below 2 for 100ms: the pool can do without 1 node (demand is 1 task: cpu 3000 of 8000)"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (57, '2027-01-02 05:26:35.905556+00', '2027-01-02 05:26:35.905556+00', '2027-01-02 05:26:35.90711+00', 'default', 'scaling', 'batch/small', '\x7b22737461747573223a226f62736572766564222c22636f756e74223a327d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (58, '2027-01-02 05:26:36.007075+00', NULL, NULL, 'default', 'batch', NULL, NULL, '{}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (59, '2027-01-02 05:26:36.007075+00', NULL, NULL, 'default', 'scaling.commanded', 'batch/small', NULL, '{"inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": ["n2"], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 2, "coming": 0, "reason": "spare", "wanted": 1, "desired": 2, "draining": 0}], "blocked": [], "capacity": {"cpu": 8000.0}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "wanted": 1, "desired": 2, "running": 2}, "shadow": false, "command": {"id": "27241b81-f70d-8e55-99a7-675d24c04ce2", "to": 1, "from": 2, "time": "2027-01-02T05:26:36.007075Z", "reason": {"code": "spare", "text": "the pool can do without 1 node (demand is 1 task: cpu 3000 of 8000)"}, "remove": ["n2"], "target": "batch/small", "expires": "2027-01-02T05:28:36.007075Z", "direction": "down", "generation": 1798867596007}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (60, '2027-01-02 05:26:36.007075+00', NULL, NULL, 'default', 'scaling.held', 'batch/small', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 1, "coming": 0, "reason": "steady", "wanted": 1, "desired": 1, "draining": 0}], "blocked": [], "capacity": {"cpu": 4000.0}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "wanted": 1, "desired": 1, "running": 2}, "reason": {"code": "steady", "text": "demand is 1 task: cpu 3000 of 4000"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (61, '2027-01-02 05:26:36.007075+00', NULL, NULL, 'default', 'scaling.held', 'batch', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 1, "coming": 0, "reason": "steady", "wanted": 1, "desired": 1, "draining": 0}], "blocked": [], "capacity": {"cpu": 4000.0}, "anticipated": {}, "unplaceable": [], "evaluator_error": null}, "checks": [], "running": 1}, "reason": {"code": "steady", "text": "demand is 1 task: cpu 3000 of 4000"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (62, '2027-01-02 05:26:36.109275+00', '2027-01-02 05:26:36.109275+00', '2027-01-02 05:26:36.109647+00', 'default', 'node', 'batch', '\x7b226e6f6465223a226e32222c227374617465223a22676f6e65227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (63, '2027-01-02 05:26:36.109717+00', '2027-01-02 05:26:36.109717+00', '2027-01-02 05:26:36.110387+00', 'default', 'policy', 'batch', '\x7b2267726f757073223a5b7b226e616d65223a22736d616c6c222c227265736f7572636573223a7b22637075223a343030307d2c226d6178223a342c226c6162656c73223a7b227a6f6e65223a2261227d7d5d2c22646f776e223a7b226465626f756e6365223a223130306d73222c22636f6f6c646f776e223a223073222c2273746570223a317d2c227570223a7b22636f6f6c646f776e223a223073227d2c226576616c7561746f72223a7b22736372697074223a227468726f77205c2261206d697374616b655c22227d2c22616e7469636970617465223a227472656e64227d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (64, '2027-01-02 05:26:36.110387+00', NULL, NULL, 'default', 'pool.demand', 'batch', NULL, '{"tasks": 1.0, "resources": {"cpu": 3000.0}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (65, '2027-01-02 05:26:36.109947+00', '2027-01-02 05:26:36.109947+00', '2027-01-02 05:26:36.110629+00', 'default', 'policy', 'workers', '\x7b226d6178223a39392c22636865636b73223a5b7b227175657565223a7b226d6574726963223a226261636b6c6f67222c227065725f7461736b223a317d7d5d2c22706f6f6c223a226261746368222c227265736f7572636573223a7b22637075223a323030307d7d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (66, '2027-01-02 05:26:36.110629+00', NULL, NULL, 'default', 'scaling.held', 'workers', NULL, '{"until": null, "inputs": {"max": 99, "min": 0, "checks": [{"blind": true, "check": "queue", "samples": [], "arithmetic": "backlog has had no sample"}], "running": 0}, "reason": {"code": "no_count", "text": "the count is unknown: publish {\"status\": \"observed\", \"count\": N} to scaling.workers, or task events or an inventory"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (67, '2027-01-02 05:26:36.110669+00', '2027-01-02 05:26:36.110669+00', NULL, 'default', 'scaling', 'workers', '\x7b22737461747573223a226f62736572766564222c22636f756e74223a307d', NULL);
INSERT INTO evenkeel_segments.records_1_0 VALUES (69, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'budget.set', 'workers', NULL, '{"count": 6}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (70, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'scaling.wanted', 'workers', NULL, '{"blind": false, "count": 6}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (71, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'scaling.commanded', 'workers', NULL, '{"inputs": {"max": 99, "min": 0, "checks": [{"blind": false, "check": "queue", "count": 50, "samples": [{"time": "2027-01-02T05:26:36.110812Z", "value": 50.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 50 ÷ 1 per task = 50"}], "wanted": 6, "desired": 0, "running": 0}, "shadow": false, "command": {"id": "3cad9328-27e0-83f3-ba07-8d9a04b0ae01", "to": 6, "from": 0, "time": "2027-01-02T05:26:36.111199Z", "reason": {"code": "demand", "text": "backlog 50 ÷ 1 per task = 50; the pool''s budget allows 6"}, "remove": [], "target": "workers", "direction": "up", "generation": 1798867596111}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (72, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'cooldown.started', 'workers', NULL, '{"ends_at": "2027-01-02T05:26:41.111199Z", "direction": "up", "generation": 1798867596111, "started_at": "2027-01-02T05:26:36.111199Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (73, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'cooldown.started', 'workers', NULL, '{"ends_at": "2027-01-02T05:27:36.111199Z", "direction": "down", "generation": 1798867596111, "started_at": "2027-01-02T05:26:36.111199Z"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (74, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'scaling.held', 'workers', NULL, '{"until": null, "inputs": {"max": 99, "min": 0, "checks": [{"blind": false, "check": "queue", "count": 50, "samples": [{"time": "2027-01-02T05:26:36.110812Z", "value": 50.0, "metric": "backlog", "sources": 1}], "arithmetic": "backlog 50 ÷ 1 per task = 50"}], "wanted": 6, "desired": 6, "running": 0}, "reason": {"code": "budget", "text": "the pool is full, and this service''s share is 6: backlog 50 ÷ 1 per task = 50"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (75, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'evaluator.failed', 'batch', NULL, '{"cause": "the script failed: Runtime error: a mistake (line 1, position 1)"}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (76, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'scaling.wanted', 'batch/small', NULL, '{"blind": false, "count": 4}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (77, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'scaling.commanded', 'batch/small', NULL, '{"inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [{"group": "small", "nodes": 3, "tasks": [{"task": "", "count": 6, "target": "workers", "requires": {}, "resources": {"cpu": 2000.0}}], "for_utilization": 0}], "demand": [{"class": "declared", "tasks": 6, "waiting": 6, "resources": {"cpu": 12000.0}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 1, "coming": 0, "reason": "shortfall", "wanted": 4, "desired": 1, "draining": 0}], "blocked": [{"task": "", "count": 6, "target": "", "requires": {}, "resources": {"cpu": 2000.0}}], "capacity": {"cpu": 4000.0}, "anticipated": {"cpu": 12000.0}, "unplaceable": [], "evaluator_error": "the script failed: Runtime error: a mistake (line 1, position 1)"}, "checks": [], "wanted": 4, "desired": 1, "running": 1}, "shadow": false, "command": {"id": "4afa4dd4-5f9f-81a4-a949-cfef7b2713c7", "to": 4, "from": 1, "time": "2027-01-02T05:26:36.111199Z", "reason": {"code": "shortfall", "text": "3 nodes for 6 tasks of workers (cpu 2000); pack decided, as the script failed: Runtime error: a mistake (line 1, position 1)"}, "remove": [], "target": "batch/small", "direction": "up", "generation": 1798867596111}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (78, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'scaling.held', 'batch/small', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 6, "waiting": 6, "resources": {"cpu": 12000.0}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 1, "coming": 3, "reason": "at_max", "wanted": 4, "desired": 4, "draining": 0}], "blocked": [{"task": "", "count": 6, "target": "", "requires": {}, "resources": {"cpu": 2000.0}}], "capacity": {"cpu": 16000.0}, "anticipated": {"cpu": 12000.0}, "unplaceable": [], "evaluator_error": "the script failed: Runtime error: a mistake (line 1, position 1)"}, "checks": [], "wanted": 4, "desired": 4, "running": 1}, "reason": {"code": "at_max", "text": "at the maximum of 4: there is no room for 6 tasks expected (cpu 2000)"}}');
INSERT INTO evenkeel_segments.records_1_0 VALUES (79, '2027-01-02 05:26:36.111199+00', NULL, NULL, 'default', 'scaling.held', 'batch', NULL, '{"until": null, "inputs": {"max": 4, "min": 0, "pool": {"pool": "batch", "spare": [], "stays": [{"why": "pinned", "node": "n1", "task": "j1", "group": "small", "target": "jobs"}], "causes": [], "demand": [{"class": "declared", "tasks": 6, "waiting": 6, "resources": {"cpu": 12000.0}, "unplaceable": 0}, {"class": "batch", "tasks": 1, "waiting": 0, "resources": {"cpu": 3000.0}, "unplaceable": 0}, {"class": "unmanaged", "tasks": 0, "waiting": 0, "resources": {}, "unplaceable": 0}], "groups": [{"group": "small", "ready": 1, "coming": 3, "reason": "at_max", "wanted": 4, "desired": 4, "draining": 0}], "blocked": [{"task": "", "count": 6, "target": "", "requires": {}, "resources": {"cpu": 2000.0}}], "capacity": {"cpu": 16000.0}, "anticipated": {"cpu": 12000.0}, "unplaceable": [], "evaluator_error": "the script failed: Runtime error: a mistake (line 1, position 1)"}, "checks": [], "running": 1}, "reason": {"code": "at_max", "text": "small: at the maximum of 4: there is no room for 6 tasks expected (cpu 2000)"}}');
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
