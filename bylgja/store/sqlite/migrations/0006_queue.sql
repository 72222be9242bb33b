-- The runs that wait for a worker. The one that has taken an entry holds the lock `queue:SOURCE`.
CREATE TABLE queue_entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    batch TEXT NOT NULL,
    work TEXT NOT NULL,
    priority TEXT NOT NULL,
    org TEXT,
    queued_at TEXT NOT NULL,
    due_at TEXT NOT NULL,
    failures INTEGER NOT NULL,
    losses INTEGER NOT NULL,
    is_batch_failed INTEGER NOT NULL,
    worker TEXT,
    taken_at TEXT
);

-- The org with the lowest `turn` is the one whose last start at that priority is longest ago.
CREATE TABLE queue_turns (
    priority TEXT NOT NULL,
    org TEXT NOT NULL,
    turn INTEGER NOT NULL,
    PRIMARY KEY (priority, org)
);
