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
