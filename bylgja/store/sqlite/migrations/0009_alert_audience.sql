-- `audience` is a JSON object that names who the alert is for. It holds no URL.
ALTER TABLE alerts ADD COLUMN audience TEXT NOT NULL DEFAULT '{}';
