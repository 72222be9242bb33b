-- Up to `at`, each occurrence of the schedule has been claimed or given up.
CREATE TABLE schedule_marks (
    schedule TEXT PRIMARY KEY,
    timing_key TEXT NOT NULL,
    at TEXT NOT NULL
);

-- The runs that claimed occurrences still owe. The claiming process holds the lock `lock_name`.
CREATE TABLE schedule_turns (
    schedule TEXT NOT NULL,
    source TEXT NOT NULL,
    claimed_at TEXT NOT NULL,
    lock_name TEXT NOT NULL,
    is_restart INTEGER NOT NULL,
    PRIMARY KEY (schedule, source)
);

-- What the watchdog and install-cron remember, such as the time of the last pruning.
CREATE TABLE schedule_notes (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
