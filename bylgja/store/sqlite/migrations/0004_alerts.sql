-- An alert is stored first. `delivered_at` is set once every destination has it.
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

-- What has been reported and has not recovered yet: a source, or a check of the machine.
CREATE TABLE incidents (
    subject TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    since TEXT NOT NULL,
    told_at TEXT NOT NULL
);

-- Up to `change_id`, the source's changes have been put to its watch rules.
CREATE TABLE watch_cursors (
    source TEXT PRIMARY KEY,
    change_id INTEGER NOT NULL
);
