-- `records_filtered` counts the items that a config's `filter` or `transform` left out.
ALTER TABLE runs ADD COLUMN records_filtered INTEGER NOT NULL DEFAULT 0;
