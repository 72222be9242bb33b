"""When a schedule is due, and the cron file that wakes it."""
