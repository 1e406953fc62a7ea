-- Never edit this file once it is released: its checksum is stored. Add a new migration.

-- What `evenkeel compare` reads, so that it need not read weeks of the log. `serve` fills these in
-- as the log grows, and starts again from the log's beginning after `evenkeel rebuild`.

CREATE TABLE evenkeel.shadow_progress (
    cluster  text COLLATE "C" PRIMARY KEY,
    position bigint NOT NULL
);
COMMENT ON TABLE evenkeel.shadow_progress IS 'The position of the log up to which shadow_trackers and shadow_points are filled in.';

CREATE TABLE evenkeel.shadow_trackers (
    cluster text COLLATE "C" NOT NULL,
    target  text COLLATE "C" NOT NULL,
    state   jsonb NOT NULL,
    PRIMARY KEY (cluster, target)
) WITH (fillfactor = 50);
COMMENT ON TABLE evenkeel.shadow_trackers IS 'For evenkeel compare: each target''s mode and counts at that position.';

CREATE TABLE evenkeel.shadow_points (
    cluster text COLLATE "C" NOT NULL,
    series  uuid NOT NULL,
    day     integer NOT NULL,
    points  bytea NOT NULL,
    PRIMARY KEY (cluster, series, day)
) WITH (fillfactor = 70);
COMMENT ON TABLE evenkeel.shadow_points IS 'For evenkeel compare: each change in a shadowed target''s two counts, packed by day. evenkeel.shadow_comparison is for people.';
COMMENT ON COLUMN evenkeel.shadow_points.series IS 'As in its tracker''s state. It outlasts a rename.';
COMMENT ON COLUMN evenkeel.shadow_points.day IS 'Counted from 1970, in UTC.';
