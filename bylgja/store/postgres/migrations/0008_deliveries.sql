-- How far each destination in a config's `deliver` has received its source's events. `name` is
-- never its URL. `batch_end` and `batch_nonce` describe a batch that was begun and not received.
CREATE TABLE deliveries (
    source TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    change_id BIGINT NOT NULL,
    batch_end BIGINT,
    batch_nonce TEXT COLLATE "C",
    delivered_at TEXT COLLATE "C",
    failures BIGINT NOT NULL DEFAULT 0,
    failing_since TEXT COLLATE "C",
    retry_at TEXT COLLATE "C",
    last_error TEXT COLLATE "C",
    PRIMARY KEY (source, name)
);
