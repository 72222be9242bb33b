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

-- The last three tables follow from `records`, and `bylgja db check --rebuild` fills them anew.

CREATE TABLE record_counts (
    source TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    records INTEGER NOT NULL,
    PRIMARY KEY (source, kind, name)
) WITHOUT ROWID;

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
