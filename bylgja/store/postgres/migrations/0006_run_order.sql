-- Runs are ordered by `id`, because a wrong clock can give them any time.
DROP INDEX runs_by_schedule;
DROP INDEX runs_by_status;
DROP INDEX runs_by_mode;
CREATE INDEX runs_of_source ON runs (source, id);
CREATE INDEX runs_of_schedule ON runs (schedule, id);
CREATE INDEX runs_of_status ON runs (status, source, id);
CREATE INDEX runs_of_mode ON runs (source, mode, id);

-- The source's runs with this `id` or a higher one belong to the incident.
ALTER TABLE incidents ADD COLUMN first_run BIGINT NOT NULL DEFAULT 0;
UPDATE incidents SET first_run = coalesce(
    (SELECT min(id) FROM runs WHERE source = incidents.subject AND started_at >= incidents.since),
    (SELECT max(id) + 1 FROM runs),
    0
);
