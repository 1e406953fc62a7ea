-- Never edit this file once it is released: its checksum is stored. Add a new migration.
-- What lets a question about the end of the log pass over the chunks before it.

-- For evenkeel.landmark_from. The table is still empty in a log that the first version wrote.
CREATE INDEX ON evenkeel.chunks (position) WITH (fillfactor = 100) WHERE kind = 'metric';

CREATE VIEW evenkeel.record_log AS
SELECT position, cluster, time, kind, target, coalesce(data, convert_from(payload, 'UTF8')::jsonb) AS data, received,
       time AS earliest, time AS latest, position AS first_position, position AS last_position
FROM evenkeel.records
UNION ALL
SELECT position, cluster, time, kind, target, text::jsonb, received, earliest, latest, chunk_position, last_position
FROM evenkeel.packed_events WHERE kind <> 'metric';
COMMENT ON VIEW evenkeel.record_log IS 'evenkeel.events without the samples, and with bounds that make a range of positions quick.';
COMMENT ON COLUMN evenkeel.record_log.first_position IS 'No later than position, and less than chunk_span() before it.';
COMMENT ON COLUMN evenkeel.record_log.last_position IS 'No earlier than position. Repeat "position > P" as "last_position > P" to skip older chunks.';

CREATE OR REPLACE VIEW evenkeel.policy_changes AS
SELECT position, cluster, time, target,
       CASE WHEN kind = 'rename' THEN 'rename' WHEN body = 'null' OR body ? 'delete' THEN 'delete' ELSE 'apply' END AS action,
       nullif(body ->> 'by', '') AS author, nullif(body ->> 'revision', '') AS revision,
       nullif(body ->> 'owner', '') AS owner, nullif(body ->> 'reason', '') AS reason,
       CASE WHEN kind = 'policy' AND body <> 'null' AND NOT body ? 'delete'
            THEN body - '{id, time, by, revision, owner, reason, take_over}'::text[] END AS policy,
       CASE WHEN kind = 'rename' THEN body ->> 'to' END AS renamed_to,
       received, earliest, latest, kind, first_position, last_position
FROM evenkeel.record_log,
LATERAL (SELECT CASE WHEN NOT data ? 'specversion' THEN data
                     ELSE coalesce(data -> 'data', convert_from(decode(data ->> 'data_base64', 'base64'), 'UTF8')::jsonb) END AS body) opened
WHERE kind IN ('policy', 'rename');
