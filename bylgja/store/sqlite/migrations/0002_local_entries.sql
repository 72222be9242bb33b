-- `queue_entries` now holds every pending run. An entry with a `local_schedule` is run by that
-- schedule's own process, and any other by a worker. The process in charge holds `lock_name`.
ALTER TABLE queue_entries ADD COLUMN local_schedule TEXT;
ALTER TABLE queue_entries ADD COLUMN lock_name TEXT;

UPDATE queue_entries SET lock_name = 'queue:' || source WHERE taken_at IS NOT NULL;

-- A turn takes its options from its schedule when it is restarted, so they are not needed here.
INSERT INTO queue_entries (
    source, batch, work, priority, queued_at, due_at, failures, losses, is_batch_failed,
    taken_at, local_schedule, lock_name
)
SELECT
    source,
    schedule || ' ' || claimed_at,
    json_object(
        'order', json_object('source', source, 'schedule', schedule),
        'terms', json_object(
            'retries', 0, 'retry_delay_seconds', 0, 'ping_url', NULL, 'is_claimed', json('true')
        )
    ),
    'normal', claimed_at, claimed_at, 0, is_restart, 0, claimed_at, schedule, lock_name
FROM schedule_turns
ORDER BY schedule, source;

DROP TABLE schedule_turns;
