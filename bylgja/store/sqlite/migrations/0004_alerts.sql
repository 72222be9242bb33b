-- An alert is stored first. `delivered_at` is set once every destination is in `reached`.
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    at TEXT NOT NULL,
    kind TEXT NOT NULL,
    sources TEXT NOT NULL,
    title TEXT NOT NULL,
    body TEXT NOT NULL,
    reached TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    last_error TEXT,
    delivered_at TEXT
);
CREATE INDEX alerts_by_delivery ON alerts (delivered_at, id);

-- What is bad now: a source, or the disk. `told_at` is null until an alert has gone out.
CREATE TABLE incidents (
    subject TEXT PRIMARY KEY,
    since TEXT NOT NULL,
    told_at TEXT
);

-- Up to `change_id`, the source's changes have been put to its watch rules.
CREATE TABLE watch_cursors (
    source TEXT PRIMARY KEY,
    change_id INTEGER NOT NULL
);

-- Health compares a run with those of its mode, however many others lie between them.
CREATE INDEX runs_by_mode ON runs (source, mode, started_at);
