-- `failures` is a JSON object: for each destination's key, its failed attempts at this alert.
ALTER TABLE alerts ADD COLUMN failures TEXT COLLATE "C" NOT NULL DEFAULT '{}';
