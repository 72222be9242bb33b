-- What a source's runs leave for its next: failed pages, and the place where a run was cut.
CREATE TABLE leftovers (
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    at TEXT NOT NULL,
    payload TEXT NOT NULL,
    PRIMARY KEY (source, name)
);
