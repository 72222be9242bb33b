from bylgja.config.schedule.times import WEEKDAYS, parse_cron

__all__ = ["WEEKDAYS", "parse_cron"]
