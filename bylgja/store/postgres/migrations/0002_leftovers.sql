CREATE TABLE leftovers (
    source TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    at TEXT COLLATE "C" NOT NULL,
    payload TEXT COLLATE "C" NOT NULL
);
CREATE UNIQUE INDEX leftovers_by_name ON leftovers (bylgja_digest(source, name));
CREATE INDEX leftovers_by_source ON leftovers (source);
