-- How far each destination in a config's `deliver` has received its source's events. `name` is
-- never its URL. `batch_end` and `batch_nonce` describe a batch that was begun and not received.
CREATE TABLE deliveries (
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    change_id INTEGER NOT NULL,
    batch_end INTEGER,
    batch_nonce TEXT,
    delivered_at TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    failing_since TEXT,
    retry_at TEXT,
    last_error TEXT,
    PRIMARY KEY (source, name)
);
