CREATE TABLE schedule_marks (
    schedule TEXT COLLATE "C" PRIMARY KEY,
    timing_key TEXT COLLATE "C" NOT NULL,
    at TEXT COLLATE "C" NOT NULL
);

CREATE TABLE schedule_turns (
    schedule TEXT COLLATE "C" NOT NULL,
    source TEXT COLLATE "C" NOT NULL,
    claimed_at TEXT COLLATE "C" NOT NULL,
    lock_name TEXT COLLATE "C" NOT NULL,
    is_restart INTEGER NOT NULL,
    PRIMARY KEY (schedule, source)
);

CREATE TABLE schedule_notes (
    name TEXT COLLATE "C" PRIMARY KEY,
    value TEXT COLLATE "C" NOT NULL
);
