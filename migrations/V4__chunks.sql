-- Never edit this file once it is released: its checksum is stored. Add a new migration.
-- It changes only the catalog, so its locks are short however large the log is. A writer of the
-- first version goes on working across it, until a later one takes over.

-- Tables -----------------------------------------------------------------------------------------

CREATE TEMPORARY TABLE users_views ON COMMIT DROP AS
SELECT DISTINCT c.oid::regclass::text AS name, c.reloptions, pg_get_viewdef(c.oid) AS query
FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class c ON c.oid = r.ev_class
WHERE d.classid = 'pg_rewrite'::regclass AND d.refobjid = 'evenkeel.samples'::regclass
  AND c.relkind = 'v' AND c.oid NOT IN ('evenkeel.events'::regclass, 'evenkeel.growth'::regclass);

ALTER TABLE evenkeel.samples RENAME TO samples_recent;
ALTER TABLE evenkeel.samples_recent ADD ceiling float8;
COMMENT ON TABLE evenkeel.samples_recent IS 'The metric events that are not yet packed into chunks. Read evenkeel.samples.';
COMMENT ON TABLE evenkeel.records IS 'The other events that are not packed: recent ones, and those that always stay rows. Read evenkeel.events.';

CREATE TABLE evenkeel.chunks (
    position      bigint NOT NULL,
    last_position bigint NOT NULL,
    earliest      timestamptz NOT NULL,
    latest        timestamptz NOT NULL,
    received      timestamptz,
    count         integer NOT NULL,
    series        uuid,
    cluster       text COLLATE "C" NOT NULL,
    kind          text COLLATE "C" NOT NULL,
    target        text COLLATE "C",
    metric        text COLLATE "C",
    positions     bytea NOT NULL,
    times         bytea,
    arrivals      bytea,
    batch_ends    bytea,
    sources       bytea,
    digits        bytea,
    scales        bytea,
    templates     uuid[],
    lines         text
) PARTITION BY LIST (cluster);
CREATE INDEX ON evenkeel.chunks (position) WITH (fillfactor = 100);
CREATE INDEX ON evenkeel.chunks (target, kind);
CREATE INDEX ON evenkeel.chunks (kind) WHERE kind <> 'metric';
CREATE INDEX ON evenkeel.chunks (target, last_position) WHERE kind = 'scaling.held';
SELECT evenkeel.guard('evenkeel.chunks');
COMMENT ON TABLE evenkeel.chunks IS 'Events of one target and kind, packed by column. Read them through evenkeel.events. evenkeel.unpack reads each bytea.';
COMMENT ON COLUMN evenkeel.chunks.position IS 'That of its first event. last_position is less than chunk_span() further on.';
COMMENT ON COLUMN evenkeel.chunks.earliest IS 'With latest, the range of its events'' times.';
COMMENT ON COLUMN evenkeel.chunks.received IS 'When its first event arrived. NULL for what evenkeel itself wrote.';
COMMENT ON COLUMN evenkeel.chunks.series IS 'In evenkeel.texts, a JSON pair of lists: sources, and their ceilings.';
COMMENT ON COLUMN evenkeel.chunks.positions IS 'Counted from position.';
COMMENT ON COLUMN evenkeel.chunks.times IS 'Microseconds from earliest. NULL where each is its arrival.';
COMMENT ON COLUMN evenkeel.chunks.arrivals IS 'Microseconds from received.';
COMMENT ON COLUMN evenkeel.chunks.batch_ends IS 'For an event that ended a batch, one more than the microseconds from its arrival, or else its time, to the batch''s time. Otherwise 0.';
COMMENT ON COLUMN evenkeel.chunks.sources IS 'Places in series, from 0.';
COMMENT ON COLUMN evenkeel.chunks.digits IS 'With scales, the arguments of evenkeel.sample_value.';
COMMENT ON COLUMN evenkeel.chunks.templates IS 'In evenkeel.texts, JSON with %s in place of what varies.';
COMMENT ON COLUMN evenkeel.chunks.lines IS 'For each event, its place in templates, from 1, and then the words that fill it in.';

CREATE TABLE evenkeel.texts (
    id             uuid NOT NULL,
    needed_through bigint,
    cluster        text COLLATE "C" NOT NULL,
    body           text NOT NULL,
    PRIMARY KEY (cluster, id)
) PARTITION BY LIST (cluster);
CREATE INDEX ON evenkeel.texts (needed_through) WHERE needed_through IS NOT NULL;
SELECT evenkeel.guard('evenkeel.texts');
COMMENT ON TABLE evenkeel.texts IS 'What chunks have in common, stored once under its digest.';
COMMENT ON COLUMN evenkeel.texts.needed_through IS 'It is dropped with the samples up to this position. NULL where other events use it.';

CREATE TABLE evenkeel.upkeep (
    cluster        text COLLATE "C" PRIMARY KEY,
    samples_packed bigint NOT NULL DEFAULT 0,
    records_packed bigint NOT NULL DEFAULT 0,
    reclaimed      bigint NOT NULL DEFAULT 0,
    budget         bigint
);
COMMENT ON TABLE evenkeel.upkeep IS 'The positions that compaction has reached, and the room that serve --log-budget allows.';
COMMENT ON COLUMN evenkeel.upkeep.reclaimed IS 'The segments up to here have given their room back.';

CREATE TABLE evenkeel.sizes (
    cluster  text COLLATE "C" NOT NULL,
    time     timestamptz NOT NULL,
    position bigint NOT NULL,
    bytes    bigint NOT NULL,
    PRIMARY KEY (cluster, time)
);
COMMENT ON TABLE evenkeel.sizes IS 'The size of the log after each compaction of the last day, without its recent samples.';

-- Writing ----------------------------------------------------------------------------------------

CREATE FUNCTION evenkeel.chunk_span() RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT 2000000::bigint';

-- Only the functions below set this, and only for as long as they run.
CREATE OR REPLACE FUNCTION evenkeel.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('evenkeel.upkeep', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'the evenkeel log is append-only: % is not allowed', TG_OP
        USING HINT = 'To drop old metric samples, run evenkeel archive.';
END $$;

-- Under a publication, Postgres deletes only from a table that has a replica identity.
CREATE OR REPLACE FUNCTION evenkeel.add_partition(parent regclass, child text, bounds text, layout text)
RETURNS regclass LANGUAGE plpgsql AS $$
DECLARE
    relation text := format('evenkeel_segments.%I', child);
BEGIN
    IF to_regclass(relation) IS NULL THEN
        EXECUTE format('CREATE TABLE %s (LIKE %s) %s', relation, parent, layout);
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', relation);
        EXECUTE format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES %s', parent, relation, bounds);
        PERFORM evenkeel.guard(relation::regclass);
    END IF;
    RETURN relation::regclass;
END $$;

DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN SELECT relid FROM unnest('{evenkeel.samples_recent, evenkeel.records, evenkeel.chunks}'::regclass[]) root,
                                      pg_partition_tree(root) LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', relation);
    END LOOP;
END $$;

-- Makes the segments for positions `since` to `through`, and returns the last that they can hold.
CREATE OR REPLACE FUNCTION evenkeel.prepare_log(name text, since bigint, through bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    size bigint := evenkeel.segment_size();
    id integer := (SELECT number FROM evenkeel.clusters WHERE cluster = name);
    log text;
    parent regclass;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('evenkeel.partitions'), id);
    FOR log, parent IN VALUES ('samples', 'evenkeel.samples_recent'::regclass), ('records', 'evenkeel.records') LOOP
        parent := evenkeel.add_partition(parent, log || '_' || id, format('IN (%L)', name), 'PARTITION BY RANGE (position)');
        FOR segment IN since / size .. through / size LOOP
            PERFORM evenkeel.add_partition(parent, concat_ws('_', log, id, segment),
                format('FROM (%s) TO (%s)', segment * size, (segment + 1) * size), '');
        END LOOP;
    END LOOP;
    RETURN (through / size + 1) * size - 1;
END $$;

CREATE FUNCTION evenkeel.prepare_chunks(name text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    id integer := (SELECT number FROM evenkeel.clusters WHERE cluster = name);
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('evenkeel.partitions'), id);
    PERFORM evenkeel.add_partition('evenkeel.chunks', 'chunks_' || id, format('IN (%L)', name), ''),
            evenkeel.add_partition('evenkeel.texts', 'texts_' || id, format('IN (%L)', name), '');
    INSERT INTO evenkeel.upkeep (cluster) SELECT name WHERE NOT EXISTS (SELECT FROM evenkeel.upkeep WHERE cluster = name);
END $$;

-- `through` is the last position that uses the texts, or NULL to keep them for ever. It is rounded
-- up to a segment's end, so that a text in steady use is seldom written again.
CREATE FUNCTION evenkeel.keep_texts(name text, ids uuid[], bodies text[], through bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    needed bigint := (through / evenkeel.segment_size() + 1) * evenkeel.segment_size() - 1;
BEGIN
    PERFORM set_config('evenkeel.upkeep', 'on', true);
    UPDATE evenkeel.texts SET needed_through = needed
    WHERE cluster = name AND id = ANY (ids) AND needed_through IS NOT NULL AND (needed IS NULL OR needed_through < needed);
    INSERT INTO evenkeel.texts SELECT id, needed, name, body FROM unnest(ids, bodies) new (id, body) ON CONFLICT DO NOTHING;
    PERFORM set_config('evenkeel.upkeep', 'off', true);
END $$;

-- Removes the rows that this transaction has just packed: those in a range but for `kept`.
CREATE FUNCTION evenkeel.replace_rows(name text, of_samples boolean, after bigint, through bigint, kept bigint[], packed bigint)
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    removed bigint;
BEGIN
    PERFORM set_config('evenkeel.upkeep', 'on', true);
    IF of_samples THEN
        UPDATE evenkeel.upkeep SET samples_packed = through WHERE cluster = name;
        DELETE FROM evenkeel.samples_recent WHERE cluster = name AND position > after AND position <= through;
    ELSE
        UPDATE evenkeel.upkeep SET records_packed = through WHERE cluster = name;
        DELETE FROM evenkeel.records WHERE cluster = name AND position > after AND position <= through AND position <> ALL (kept);
    END IF;
    GET DIAGNOSTICS removed = ROW_COUNT;
    IF removed <> packed THEN
        RAISE EXCEPTION 'the log changed while it was being packed: % rows were packed, and it has %', packed, removed;
    END IF;
    PERFORM set_config('evenkeel.upkeep', 'off', true);
END $$;

-- Drops some of the samples up to the horizon. False when none is left.
CREATE OR REPLACE FUNCTION evenkeel.drop_samples(name text) RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '200ms' SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    size bigint := evenkeel.segment_size();
    head evenkeel.clusters := (SELECT c FROM evenkeel.clusters c WHERE cluster = name);
    oldest bigint;
    segment text;
    more boolean := true;
BEGIN
    -- Compaction holds this row, so the two take turns.
    PERFORM FROM evenkeel.upkeep WHERE cluster = name FOR UPDATE;
    PERFORM set_config('evenkeel.upkeep', 'on', true);
    oldest := (SELECT min(position) FROM evenkeel.samples_recent WHERE cluster = name);
    segment := format('evenkeel_segments.samples_%s_%s', head.number, oldest / size);
    IF oldest IS NULL OR oldest > head.horizon THEN
        DELETE FROM evenkeel.chunks WHERE cluster = name AND ctid = ANY (ARRAY(
            SELECT ctid FROM evenkeel.chunks WHERE cluster = name AND kind = 'metric'
            AND position <= head.horizon AND last_position <= head.horizon ORDER BY position DESC LIMIT 100000));
        more := FOUND;
        DELETE FROM evenkeel.texts WHERE cluster = name AND needed_through <= head.horizon AND NOT more;
    ELSIF (oldest / size + 1) * size - 1 <= head.horizon THEN
        EXECUTE format('DROP TABLE %s', segment);
    ELSE
        EXECUTE format('DELETE FROM %s WHERE position <= %s', segment, head.horizon);
    END IF;
    PERFORM set_config('evenkeel.upkeep', 'off', true);
    RETURN more;
END $$;

CREATE VIEW evenkeel.segments AS
SELECT c.cluster, t.oid::regclass AS relation, t.relname ~ '^samples' AS of_samples, t.reltuples AS rows,
       (split_part(t.relname, '_', 3)::bigint + 1) * evenkeel.segment_size() - 1 AS last_position
FROM evenkeel.clusters c,
LATERAL (SELECT oid, relname, reltuples FROM pg_class
         WHERE relkind = 'r' AND relnamespace = 'evenkeel_segments'::regnamespace
           AND relname ~ ('^(samples|records)_' || c.number || '_[0-9]+$') OFFSET 0) t;
COMMENT ON VIEW evenkeel.segments IS 'The partitions that hold each cluster''s unpacked rows.';

-- Whether a table takes much more room than its rows, at about 60 bytes of index each, would need.
CREATE FUNCTION evenkeel.is_sparse(relation regclass) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    needed bigint;
BEGIN
    EXECUTE format('SELECT coalesce(sum(pg_column_size(t) + 60), 0) FROM %s t', relation) INTO needed;
    RETURN pg_total_relation_size(relation) > 1.3 * needed + 160 * 1024;
END $$;

-- A table of no pages has no row that even the oldest open transaction could see. Dropping it locks
-- its parent, so this hardly waits: the writer would queue behind it.
CREATE FUNCTION evenkeel.drop_if_empty(segment regclass) RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '10ms' AS $$
BEGIN
    IF pg_relation_size(segment) > 0 THEN
        RETURN false;
    END IF;
    EXECUTE format('DROP TABLE %s', segment);
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;
