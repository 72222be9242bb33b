"""Reads schedules from `schedule.yaml` and from the configs."""
