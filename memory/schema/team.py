"""The migration for a console that a team shares."""

# Conversations from before it are listed in `unindexed`, until they have been made searchable as new ones are.
SQL = """
ALTER TABLE operators ADD COLUMN role TEXT NOT NULL DEFAULT 'eraser';
ALTER TABLE inbox ADD COLUMN read_at DOUBLE PRECISION;
ALTER TABLE sessions ADD COLUMN called_at DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN dismissed_at DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN dismissed_through BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN wrote_at DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN first_asked_at DOUBLE PRECISION;
ALTER TABLE sessions ADD COLUMN needed_person BIGINT NOT NULL DEFAULT 0;
DROP INDEX sessions_recent;
CREATE INDEX sessions_recent ON sessions (mode, active_at, channel, agent);
CREATE INDEX sessions_held ON sessions (held_by, mode, active_at) WHERE held_by IS NOT NULL;

CREATE TABLE visits (
    session_id BIGINT,
    operator TEXT,
    read_through BIGINT NOT NULL,
    viewing_until DOUBLE PRECISION NOT NULL,
    typing_until DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (session_id, operator)
);
CREATE TABLE notes (
    id {id},
    session_id BIGINT NOT NULL,
    once TEXT NOT NULL,
    author TEXT NOT NULL,
    text TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    UNIQUE (session_id, once)
);
CREATE TABLE saved_replies (name TEXT PRIMARY KEY, text TEXT NOT NULL);

CREATE TABLE names (session_id BIGINT, folded TEXT, name TEXT NOT NULL, PRIMARY KEY (session_id, folded));
CREATE TABLE unindexed (session_id BIGINT PRIMARY KEY);
INSERT INTO unindexed SELECT id FROM sessions WHERE title != '';
{more_search};

CREATE TABLE tally_events (
    id {id},
    day TEXT NOT NULL,
    channel TEXT NOT NULL,
    measure TEXT NOT NULL,
    kind TEXT NOT NULL,
    amount DOUBLE PRECISION NOT NULL
);
CREATE TABLE tallies (
    day TEXT,
    channel TEXT,
    measure TEXT,
    kind TEXT,
    events BIGINT NOT NULL,
    total DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (day, measure, kind, channel)
);
CREATE TABLE downtime (
    process TEXT,
    dependency TEXT,
    since DOUBLE PRECISION,
    ended_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (process, dependency, since)
)
"""
