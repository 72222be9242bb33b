-- Times are ISO 8601 text in UTC at a fixed width, so they sort as text.

CREATE TABLE records (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    url TEXT NOT NULL,
    first_seen_at TEXT NOT NULL,
    changed_at TEXT NOT NULL,
    removed_at TEXT,
    vertical TEXT,
    crawled_at TEXT,
    filled TEXT NOT NULL,
    from_detail TEXT NOT NULL,
    key_spec TEXT NOT NULL,
    has_page INTEGER NOT NULL,
    is_public INTEGER NOT NULL,
    etag TEXT,
    last_modified TEXT,
    signal TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    times_unlisted INTEGER NOT NULL,
    -- Last, so that the other columns are read without its overflow pages.
    data TEXT NOT NULL
);
CREATE UNIQUE INDEX records_by_key ON records (source, key);
CREATE INDEX records_by_source ON records (source);
CREATE INDEX records_by_url ON records (source, url);
CREATE INDEX records_by_first_seen_at ON records (source, first_seen_at);
CREATE INDEX records_by_crawled_at ON records (source, crawled_at);
CREATE INDEX records_by_changed_at ON records (source, changed_at);
CREATE INDEX records_by_removed_at ON records (source, removed_at);

CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    at TEXT NOT NULL,
    run_id TEXT NOT NULL,
    record_id INTEGER NOT NULL REFERENCES records (id),
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    url TEXT NOT NULL,
    kind TEXT NOT NULL,
    fields TEXT NOT NULL
);
CREATE INDEX changes_by_record ON changes (record_id);
CREATE INDEX changes_by_source ON changes (source);
CREATE INDEX changes_by_time ON changes (at);

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE,
    vertical TEXT,
    source TEXT NOT NULL,
    mode TEXT NOT NULL,
    schedule TEXT,
    started_at TEXT NOT NULL,
    finished_at TEXT,
    status TEXT NOT NULL,
    stopped_by TEXT,
    cause TEXT,
    detail TEXT,
    next_step TEXT,
    complete INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    records_processed INTEGER NOT NULL,
    records_added INTEGER NOT NULL,
    records_updated INTEGER NOT NULL,
    records_changed INTEGER NOT NULL,
    records_skipped INTEGER NOT NULL,
    records_removed INTEGER NOT NULL,
    records_held INTEGER NOT NULL,
    error_count INTEGER NOT NULL,
    max_items INTEGER,
    timeout_seconds REAL NOT NULL,
    accepted INTEGER NOT NULL,
    coverage TEXT NOT NULL,
    uniform_fields TEXT NOT NULL,
    warnings TEXT NOT NULL,
    errors TEXT NOT NULL
);
CREATE INDEX runs_by_time ON runs (started_at);
CREATE INDEX runs_by_source ON runs (source, started_at);
CREATE INDEX runs_by_schedule ON runs (schedule, started_at);
CREATE INDEX runs_by_status ON runs (status, source, started_at);
-- Health compares a run with those of its mode, however many others lie between them.
CREATE INDEX runs_by_mode ON runs (source, mode, started_at);

CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    vertical TEXT,
    view_name TEXT
);

-- `position` is null for a field that the source's config does not have, or no longer.
-- `slot` says where the full-text index keeps its words; fields of one name share it.
CREATE TABLE source_fields (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    position INTEGER,
    slot INTEGER NOT NULL,
    UNIQUE (source, name)
);

-- The next three tables follow from `records`, and `bylgja db check --rebuild` fills them anew.

CREATE TABLE record_counts (
    source TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    records INTEGER NOT NULL,
    PRIMARY KEY (source, kind, name)
) WITHOUT ROWID;

-- A row for each single value of each field; with an empty `term` if the field has none.
CREATE TABLE record_terms (
    field_id INTEGER NOT NULL,
    term BLOB NOT NULL,
    record_id INTEGER NOT NULL,
    PRIMARY KEY (field_id, term, record_id)
) WITHOUT ROWID;

CREATE VIRTUAL TABLE record_words USING fts5 (
    c0, c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12, c13, c14, c15,
    c16, c17, c18, c19, c20, c21, c22, c23, c24, c25, c26, c27, c28, c29, c30, c31,
    content = '', columnsize = 0, detail = column, tokenize = ascii
);

-- What a source's runs leave for its next: failed pages, and the place where a run was cut.
CREATE TABLE leftovers (
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    at TEXT NOT NULL,
    payload TEXT NOT NULL,
    PRIMARY KEY (source, name)
);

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

-- The URL library. `url` is canonical, `domain` is its host without `www.`, and `meta` is JSON.
CREATE TABLE library_urls (
    id INTEGER PRIMARY KEY,
    url TEXT NOT NULL UNIQUE,
    domain TEXT NOT NULL,
    meta TEXT NOT NULL,
    added_at TEXT NOT NULL,
    last_at TEXT,
    last_run_id TEXT,
    last_source TEXT,
    last_result TEXT,
    last_message TEXT
);
CREATE INDEX library_urls_by_domain ON library_urls (domain);

-- The tags that users gave. A `domain:` tag is not stored here.
CREATE TABLE library_tags (
    url_id INTEGER NOT NULL,
    tag TEXT NOT NULL,
    PRIMARY KEY (url_id, tag)
);
CREATE INDEX library_tags_by_tag ON library_tags (tag, url_id);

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
