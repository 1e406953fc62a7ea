-- Never edit this file once it is released: its checksum is stored. Add a new migration.
-- The reading half of the chunk format. src/store/chunk has the writing half, and a faster reader.

-- A column is a list of LEB128 varints. The first three are 1 for delta coding or 0 for offsets
-- from a base, a unit, and the base in zigzag form. Then 0 and a count repeats the last step, and
-- any other number is one more than a step: a zigzag delta, or an offset, in units.
CREATE FUNCTION evenkeel.unpack(packed bytea) RETURNS bigint[] LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    bytes bytea := packed || '';
    numbers bigint[] := '{}';
    header bigint[] := '{}';
    number bigint := 0;
    shift integer := 0;
    count integer := -3;
    byte integer;
    is_delta boolean;
    is_run boolean := false;
    unit bigint;
    base bigint;
    step bigint;
BEGIN
    FOR at IN 0 .. length(bytes) - 1 LOOP
        byte := get_byte(bytes, at);
        IF byte > 127 THEN
            number := number | ((byte - 128)::bigint << shift);
            shift := shift + 7;
            CONTINUE;
        END IF;
        number := number | (byte::bigint << shift);
        IF count >= 0 AND number > 0 AND NOT is_run THEN
            count := count + 1;
            IF is_delta THEN
                step := (((number - 1) >> 1) # -((number - 1) & 1)) * unit;
                base := base + step;
                numbers[count] := base;
            ELSE
                numbers[count] := base + (number - 1) * unit;
            END IF;
        ELSIF count < 0 THEN
            header := header || number;
            count := count + 1;
            is_delta := header[1] = 1;
            unit := header[2];
            base := (header[3] >> 1) # -(header[3] & 1);
        ELSIF NOT is_run THEN
            is_run := true;
        ELSE
            IF is_delta AND step <> 0 THEN
                FOR repeat IN 1 .. number LOOP
                    numbers[count + repeat] := base + repeat * step;
                END LOOP;
                base := base + number * step;
            ELSE
                numbers := numbers || array_fill(numbers[count], ARRAY[number::integer]);
            END IF;
            count := count + number;
            is_run := false;
        END IF;
        number := 0;
        shift := 0;
    END LOOP;
    RETURN numbers;
END $$;

-- Each form is one exact operation on exact operands, so it gives back the very same float.
CREATE FUNCTION evenkeel.sample_value(digits bigint, scale bigint) RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN scale <= 15 THEN digits::float8 / ('{1,1e1,1e2,1e3,1e4,1e5,1e6,1e7,1e8,1e9,1e10,1e11,1e12,1e13,1e14,1e15}'::float8[])[scale + 1]
                WHEN scale = 16 THEN NULL
                WHEN scale = 17 THEN '-0'::float8
                ELSE digits::float8 * 2::float8 ^ (scale - 1100) END
$$;

CREATE FUNCTION evenkeel.fill_in(templates text[], line text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT format(templates[split_part(line, ' ', 1)::integer], VARIADIC (string_to_array(line, ' '))[2:])
$$;

-- OFFSET 0 makes each column be unpacked once for its chunk, and only if the query uses it.
CREATE VIEW evenkeel.packed_events AS
SELECT c.position + u.positions[n] AS position,
       coalesce(c.earliest + u.times[n] * interval '1 microsecond', c.received + u.arrivals[n] * interval '1 microsecond') AS time,
       c.received + u.arrivals[n] * interval '1 microsecond' AS received,
       evenkeel.sample_value(u.digits[n], u.scales[n]) AS value,
       coalesce(u.batch_ends[n], 0) - 1 AS decided_after,
       c.cluster, c.kind, c.target, c.metric,
       (u.source_names ->> u.sources[n]::integer) COLLATE "C" AS source,
       (u.ceilings ->> u.sources[n]::integer)::float8 AS ceiling,
       evenkeel.fill_in(u.templates, line) AS text,
       c.position AS chunk_position, c.last_position, c.earliest, c.latest
FROM evenkeel.chunks c,
LATERAL (SELECT evenkeel.unpack(c.positions) AS positions, evenkeel.unpack(c.times) AS times,
                evenkeel.unpack(c.arrivals) AS arrivals, evenkeel.unpack(c.batch_ends) AS batch_ends,
                evenkeel.unpack(c.sources) AS sources, evenkeel.unpack(c.digits) AS digits, evenkeel.unpack(c.scales) AS scales,
                (SELECT body::jsonb -> 0 FROM evenkeel.texts t WHERE t.cluster = c.cluster AND t.id = c.series) AS source_names,
                (SELECT body::jsonb -> 1 FROM evenkeel.texts t WHERE t.cluster = c.cluster AND t.id = c.series) AS ceilings,
                ARRAY(SELECT (SELECT body FROM evenkeel.texts t WHERE t.cluster = c.cluster AND t.id = template)
                      FROM unnest(c.templates) template) AS templates,
                -- A chunk that reaches across the horizon is stored whole, and its first samples are hidden.
                CASE WHEN c.kind = 'metric' THEN (
                    SELECT CASE WHEN horizon < c.position THEN 0 ELSE width_bucket(horizon - c.position, evenkeel.unpack(c.positions)) END
                    FROM evenkeel.clusters h WHERE h.cluster = c.cluster) ELSE 0 END AS dropped
         OFFSET 0) u,
LATERAL (SELECT generate_series(1, c.count) AS n, string_to_table(c.lines, E'\n') AS line, u.dropped) e
WHERE n > e.dropped;
COMMENT ON VIEW evenkeel.packed_events IS 'The events in chunks. Conditions on cluster, kind, target, metric and the last four columns, which are the chunk''s, skip whole chunks.';

CREATE FUNCTION evenkeel.sample_data(payload text, metric text, value float8, source text, ceiling float8)
RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN payload LIKE '%{%' THEN payload::jsonb ELSE '{}' END
        || jsonb_strip_nulls(jsonb_build_object('name', metric, 'value', value, 'source', nullif(source, ''), 'ceiling', ceiling))
$$;

-- `earliest` and `latest` bound each event's time, and for packed events they are known without
-- unpacking. Postgres cannot work that out from a condition on `time`.
CREATE VIEW evenkeel.sample_log AS
SELECT position, time, received, value, decided_after, cluster, target, metric, source, payload, ceiling,
       time AS earliest, time AS latest
FROM evenkeel.samples_recent
UNION ALL
SELECT position, time, received, value, decided_after::integer, cluster, target, metric, source,
       convert_to(coalesce(text, ''), 'UTF8'), ceiling, earliest, latest
FROM evenkeel.packed_events WHERE kind = 'metric';
COMMENT ON VIEW evenkeel.sample_log IS 'evenkeel.samples, with each sample''s ceiling and with bounds that make a range of time quick.';
COMMENT ON COLUMN evenkeel.sample_log.ceiling IS 'The most that the source could report, where it said so.';
COMMENT ON COLUMN evenkeel.sample_log.earliest IS 'No later than time. Repeat "time < T" as "earliest < T" to skip later chunks.';
COMMENT ON COLUMN evenkeel.sample_log.latest IS 'No earlier than time. Repeat "time > T" as "latest > T" to skip older chunks.';

-- The first version copies rows into this by name, so it has just the columns that it had then.
CREATE VIEW evenkeel.samples AS
SELECT position, time, received, value, decided_after, cluster, target, metric, source,
       CASE WHEN payload = '' AND ceiling IS NOT NULL THEN convert_to(jsonb_strip_nulls(jsonb_build_object(
           'value', value, 'source', nullif(source, ''), 'ceiling', ceiling, 'time', nullif(time, received)))::text, 'UTF8')
       ELSE payload END AS payload
FROM evenkeel.sample_log;
COMMENT ON VIEW evenkeel.samples IS 'The metric events of the log, in typed columns. Append-only.';
COMMENT ON COLUMN evenkeel.samples.value IS 'NULL where the source was retired.';
COMMENT ON COLUMN evenkeel.samples.decided_after IS 'Where this row ended a batch, the microseconds from received to the batch''s time. Otherwise -1.';
COMMENT ON COLUMN evenkeel.samples.source IS 'Empty where the producer named none.';
COMMENT ON COLUMN evenkeel.samples.payload IS 'The message. Empty where the columns hold all of it.';

CREATE FUNCTION evenkeel.insert_sample() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO evenkeel.samples_recent VALUES (NEW.*);
    RETURN NEW;
END $$;
CREATE TRIGGER append INSTEAD OF INSERT ON evenkeel.samples FOR EACH ROW EXECUTE FUNCTION evenkeel.insert_sample();
CREATE TRIGGER append_only INSTEAD OF UPDATE OR DELETE ON evenkeel.samples
    FOR EACH ROW EXECUTE FUNCTION evenkeel.refuse_change();
CREATE TRIGGER append_only_statement BEFORE UPDATE OR DELETE ON evenkeel.samples
    EXECUTE FUNCTION evenkeel.refuse_change();

CREATE OR REPLACE VIEW evenkeel.events AS
SELECT position, cluster, time, 'metric'::text COLLATE "C" AS kind, target,
       evenkeel.sample_data(convert_from(payload, 'UTF8'), metric, value, source, ceiling) AS data, received, earliest, latest
FROM evenkeel.sample_log
UNION ALL
SELECT position, cluster, time, kind, target, coalesce(data, convert_from(payload, 'UTF8')::jsonb), received, time, time
FROM evenkeel.records
UNION ALL
SELECT position, cluster, time, kind, target, text::jsonb, received, earliest, latest
FROM evenkeel.packed_events WHERE kind <> 'metric';
COMMENT ON COLUMN evenkeel.events.earliest IS 'No later than time. Repeat "time < T" as "earliest < T" to skip later chunks.';
COMMENT ON COLUMN evenkeel.events.latest IS 'No earlier than time. Repeat "time > T" as "latest > T" to skip older chunks.';

-- Decisions --------------------------------------------------------------------------------------
-- Commands are never packed, and neither is a target's last decision.

-- With no WHERE, so that in a union Postgres can still read it in the order of an index.
CREATE VIEW evenkeel.decision_columns AS
SELECT position, cluster, time, target,
       coalesce(data #>> '{command,direction}', 'hold') AS action,
       coalesce(data #>> '{command,from}', data #>> '{inputs,desired}')::integer AS from_count,
       coalesce(data #>> '{command,to}', data #>> '{inputs,desired}')::integer AS to_count,
       coalesce(data #>> '{command,reason,code}', data #>> '{reason,code}') AS reason,
       coalesce(data #>> '{command,reason,text}', data #>> '{reason,text}') AS explanation,
       data -> 'inputs' AS inputs,
       coalesce((data ->> 'shadow')::boolean, false) AS shadow,
       (data ->> 'until')::timestamptz AS until,
       (data #>> '{command,id}')::uuid AS command, time AS earliest, time AS latest, kind
FROM evenkeel.records;

CREATE VIEW evenkeel.recent_decisions AS
SELECT position, cluster, time, target, action, from_count, to_count, reason, explanation, inputs, shadow, until, command
FROM evenkeel.decision_columns WHERE kind IN ('scaling.commanded', 'scaling.held');
COMMENT ON VIEW evenkeel.recent_decisions IS 'The decisions that are not packed: every command, recent holds, and each target''s last decision. It is quick to read in order of position.';

CREATE VIEW evenkeel.packed_holds AS
SELECT position, cluster, time, target, 'hold' AS action,
       (data #>> '{inputs,desired}')::integer AS from_count, (data #>> '{inputs,desired}')::integer AS to_count,
       data #>> '{reason,code}' AS reason, data #>> '{reason,text}' AS explanation, data -> 'inputs' AS inputs,
       false AS shadow, (data ->> 'until')::timestamptz AS until, NULL::uuid AS command,
       chunk_position, last_position, earliest, latest
FROM evenkeel.packed_events, LATERAL (SELECT text::jsonb AS data OFFSET 0) parsed
WHERE kind = 'scaling.held';

CREATE OR REPLACE VIEW evenkeel.decisions AS
SELECT position, cluster, time, target, action, from_count, to_count, reason, explanation, inputs, shadow, until, command,
       earliest, latest
FROM (SELECT * FROM evenkeel.decision_columns
      UNION ALL
      SELECT position, cluster, time, target, action, from_count, to_count, reason, explanation, inputs, shadow, until, command,
             earliest, latest, 'scaling.held'::text COLLATE "C"
      FROM evenkeel.packed_holds) decided
WHERE kind IN ('scaling.commanded', 'scaling.held');
COMMENT ON COLUMN evenkeel.decisions.earliest IS 'As in evenkeel.events, and so is latest.';

-- It reads chunks from the newest back, until none can hold a newer decision than those found.
CREATE FUNCTION evenkeel.newest_decisions(
    name text, of_target text, most bigint, only_commands boolean DEFAULT false,
    after bigint DEFAULT 0, through bigint DEFAULT NULL, since timestamptz DEFAULT NULL, up_to timestamptz DEFAULT NULL)
RETURNS SETOF evenkeel.recent_decisions LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    best evenkeel.recent_decisions[];
    chunk record;
BEGIN
    through := coalesce(through, 9223372036854775807);
    since := coalesce(since, '-infinity');
    up_to := coalesce(up_to, 'infinity');
    best := ARRAY(
        SELECT d FROM evenkeel.recent_decisions d
        WHERE cluster = name AND (of_target IS NULL OR target = of_target) AND position > after AND position <= through
          AND time BETWEEN since AND up_to AND (action <> 'hold' OR NOT only_commands)
        ORDER BY position DESC LIMIT most);
    FOR chunk IN
        SELECT position, last_position, target FROM evenkeel.chunks
        WHERE NOT only_commands AND cluster = name AND kind = 'scaling.held' AND (of_target IS NULL OR target = of_target)
          AND position > greatest(after, (best[most]).position) - evenkeel.chunk_span() AND position <= through
          AND last_position > greatest(after, (best[most]).position) AND latest >= since AND earliest <= up_to
        ORDER BY last_position DESC
    LOOP
        EXIT WHEN chunk.last_position < (best[most]).position;
        best := ARRAY(
            SELECT d FROM (
                SELECT * FROM unnest(best)
                UNION ALL
                SELECT position, cluster, time, target, action, from_count, to_count, reason, explanation, inputs, shadow, until, command
                FROM evenkeel.packed_holds
                WHERE cluster = name AND chunk_position = chunk.position AND time BETWEEN since AND up_to
                  AND position > greatest(after, (best[most]).position) AND position <= through) d
            ORDER BY position DESC LIMIT most);
    END LOOP;
    RETURN QUERY SELECT * FROM unnest(best);
END $$;
COMMENT ON FUNCTION evenkeel.newest_decisions IS 'A cluster''s newest decisions, of one target or with NULL of all, however long the log is.';

CREATE OR REPLACE VIEW evenkeel.targets AS
SELECT a.cluster, a.target, a.desired, a.pending, a.starting, a.running, a.stopping, a.busy,
       last.action, last.reason, last.explanation, last.time AS since, last.until,
       (last.inputs ->> 'wanted')::integer AS wanted,
       (last.inputs ->> 'min')::integer AS min, (last.inputs ->> 'max')::integer AS max,
       s.policy,
       CASE WHEN coalesce((s.override ->> 'until')::timestamptz > now(), true) THEN s.override END AS override
FROM evenkeel.allocations a
LEFT JOIN evenkeel.settings s USING (cluster, target)
LEFT JOIN LATERAL (SELECT * FROM evenkeel.recent_decisions d WHERE d.cluster = a.cluster AND d.target = a.target
                   ORDER BY position DESC LIMIT 1) last ON true;

-- A platform's report may hold any other field, so only its status and count are read.
CREATE OR REPLACE VIEW evenkeel.shadow_comparison AS
WITH shadowed AS (
    SELECT cluster, target FROM evenkeel.commands WHERE status = 'shadow'
    UNION SELECT cluster, target FROM evenkeel.settings WHERE policy ->> 'mode' = 'shadow'
), changes AS NOT MATERIALIZED (
    SELECT e.position, s.cluster, s.target, e.time, e.is_actual, e.count, e.explanation
    FROM shadowed s, LATERAL (
        SELECT position, time, false AS is_actual, to_count AS count, explanation FROM evenkeel.decisions d
        WHERE d.cluster = s.cluster AND d.target = s.target AND (action <> 'hold' OR inputs -> 'wanted' = inputs -> 'desired')
        UNION ALL
        SELECT position, time, true,
               CASE WHEN report ->> 'count' ~ '^\s*\+?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][+-]?[0-9]{1,3})?\s*$'
                    THEN least((report ->> 'count')::numeric, 1e9)::integer END, NULL
        FROM evenkeel.events r, LATERAL (SELECT CASE WHEN data ? 'specversion' THEN data -> 'data' ELSE data END AS report) opened
        WHERE r.cluster = s.cluster AND r.target = s.target AND kind = 'scaling' AND report ->> 'status' = 'observed'
        OFFSET 0) e
    WHERE e.count IS NOT NULL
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

-- Times and sizes --------------------------------------------------------------------------------

-- The first sample at or after a position that is a row, or that starts a chunk.
CREATE FUNCTION evenkeel.landmark_from(name text, place bigint) RETURNS TABLE (landmark bigint, arrival timestamptz)
LANGUAGE sql STABLE AS $$
    (SELECT position, received FROM evenkeel.chunks WHERE cluster = name AND kind = 'metric' AND position >= place ORDER BY position LIMIT 1)
    UNION ALL
    (SELECT position, received FROM evenkeel.samples_recent WHERE cluster = name
     AND position >= greatest(place, (SELECT samples_packed FROM evenkeel.upkeep WHERE cluster = name)) ORDER BY position LIMIT 1)
    ORDER BY 1 LIMIT 1
$$;

-- The last such sample that arrived before a moment, or 0. A binary search, since positions follow arrivals.
CREATE FUNCTION evenkeel.landmark_before(name text, moment timestamptz) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    low bigint := 0;
    high bigint := (SELECT position FROM evenkeel.clusters WHERE cluster = name);
    middle bigint;
BEGIN
    WHILE low < high LOOP
        middle := (low + high + 1) / 2;
        IF (SELECT arrival < moment FROM evenkeel.landmark_from(name, middle))
        THEN low := middle;
        ELSE high := middle - 1;
        END IF;
    END LOOP;
    RETURN low;
END $$;

CREATE OR REPLACE FUNCTION evenkeel.position_before(name text, moment timestamptz) RETURNS bigint LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    low bigint := evenkeel.landmark_before(name, moment);
BEGIN
    RETURN greatest(low, (
        SELECT max(position) FROM evenkeel.packed_events
        WHERE cluster = name AND kind = 'metric' AND received < moment
          AND chunk_position > low - evenkeel.chunk_span() AND chunk_position <= low AND last_position > low));
END $$;

-- No later than position_before, and much quicker, but on the same side of the horizon.
CREATE FUNCTION evenkeel.position_by(name text, moment timestamptz) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN landmark < horizon THEN evenkeel.position_before(name, moment) ELSE landmark END
    FROM evenkeel.clusters, evenkeel.landmark_before(name, moment) landmark WHERE cluster = name
$$;

CREATE FUNCTION evenkeel.log_bytes(name text, tables text) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(sum(pg_total_relation_size(t.oid)), 0)::bigint FROM pg_class t, evenkeel.clusters c
    WHERE c.cluster = name AND relkind = 'r' AND relnamespace = 'evenkeel_segments'::regnamespace
      AND relname ~ ('^(' || tables || ')_' || c.number || '(_|$)')
$$;

CREATE FUNCTION evenkeel.note_size(name text) RETURNS void LANGUAGE sql AS $$
    DELETE FROM evenkeel.sizes WHERE cluster = name AND time < now() - interval '1 day';
    INSERT INTO evenkeel.sizes SELECT name, now(), position, evenkeel.log_bytes(name, 'records|chunks|texts')
    FROM evenkeel.clusters WHERE cluster = name ON CONFLICT DO NOTHING;
$$;

CREATE OR REPLACE VIEW evenkeel.growth AS
SELECT c.cluster, c.position AS events, size.bytes, pace.events_per_day::bigint, daily.bytes::bigint AS bytes_per_day,
       (SELECT arrival FROM evenkeel.landmark_from(c.cluster, 0)) AS oldest_sample,
       u.budget, (greatest(u.budget - size.bytes, 0 * u.budget) / nullif(daily.bytes, 0))::float8 AS days_left
FROM evenkeel.clusters c LEFT JOIN evenkeel.upkeep u USING (cluster),
LATERAL (SELECT evenkeel.log_bytes(c.cluster, 'samples|records|chunks|texts') AS bytes OFFSET 0) size,
LATERAL (SELECT coalesce((
             SELECT (c.position - position) * 86400.0 / greatest(extract(epoch FROM now() - time), 60) FROM (
                 (SELECT position, time FROM evenkeel.sizes s WHERE s.cluster = c.cluster AND time < now() - interval '1 hour' ORDER BY time LIMIT 1)
                 UNION ALL
                 (SELECT position, time FROM evenkeel.records r WHERE r.cluster = c.cluster ORDER BY position LIMIT 1)) start
             ORDER BY position DESC LIMIT 1), 0) AS events_per_day OFFSET 0) pace,
-- The size rises and falls between compactions, so the pace is taken from one low point to another:
-- the lowest of the last three hours, and the lowest before them. A younger log gets an estimate.
LATERAL (SELECT coalesce((
             SELECT greatest(new.bytes - old.bytes, 0) * 86400.0 / extract(epoch FROM new.time - old.time)
             FROM (SELECT * FROM evenkeel.sizes s WHERE s.cluster = c.cluster AND time > now() - interval '3 hours' ORDER BY bytes, time DESC LIMIT 1) new,
                  (SELECT * FROM evenkeel.sizes s WHERE s.cluster = c.cluster AND time < now() - interval '6 hours' ORDER BY bytes, time LIMIT 1) old),
             pace.events_per_day * 20) AS bytes OFFSET 0) daily;
COMMENT ON COLUMN evenkeel.growth.bytes_per_day IS 'Measured over the last day. For the first six hours, 20 bytes an event.';
COMMENT ON COLUMN evenkeel.growth.budget IS 'The bytes that serve --log-budget allows. NULL without it.';
COMMENT ON COLUMN evenkeel.growth.days_left IS 'Until the budget is used up at that pace. NULL with no budget, or where the log does not grow.';

-- What rested on the table `samples` ---------------------------------------------------------------

DO $$
DECLARE
    reader text;
    dependent record;
BEGIN
    FOR reader IN SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                  FROM pg_class, aclexplode(relacl)
                  WHERE oid = 'evenkeel.samples_recent'::regclass AND privilege_type = 'SELECT' AND grantee <> relowner LOOP
        EXECUTE format('GRANT SELECT ON evenkeel.samples, evenkeel.sample_log TO %s', reader);
    END LOOP;
    -- A view follows a table that is renamed, and would then miss the packed samples.
    FOR dependent IN SELECT * FROM users_views LOOP
        BEGIN
            EXECUTE format('CREATE OR REPLACE VIEW %s %s AS %s', dependent.name,
                           'WITH (' || array_to_string(dependent.reloptions, ', ') || ')', dependent.query);
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE WARNING 'the view % now reads only recent samples: its owner must create it again', dependent.name;
        END;
    END LOOP;
END $$;
