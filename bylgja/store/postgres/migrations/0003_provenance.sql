-- `provenance` says, for each field, where on its page and in what form the value was found.
ALTER TABLE records ADD COLUMN provenance TEXT COLLATE "C" NOT NULL DEFAULT '{}';
-- `lost` names the usual fields that the record once had, and no longer has.
ALTER TABLE records ADD COLUMN lost TEXT COLLATE "C" NOT NULL DEFAULT '[]';
-- `validators_url` is the URL at which the page was last read. It is null for a record of 1.0.0.
ALTER TABLE records ADD COLUMN validators_url TEXT COLLATE "C";
-- `read_at` is when the page was last read in full. It is null if the record has no validators.
ALTER TABLE records ADD COLUMN read_at TEXT COLLATE "C";

ALTER TABLE runs ADD COLUMN suspects TEXT COLLATE "C" NOT NULL DEFAULT '[]';

-- The earlier provenance of the changed fields, if it changed too, for `undo` to put back.
ALTER TABLE changes ADD COLUMN old_provenance TEXT COLLATE "C";
-- `undo` finds the events of one run.
CREATE INDEX changes_by_run ON changes (run_id, id);
