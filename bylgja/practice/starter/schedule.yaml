# What to crawl, and when. After an edit, run: sudo "$(command -v bylgja)" install-cron
# `bylgja schedule list` shows the next runs; docs/schedules.md has every key.

defaults:
  timezone: UTC
  # user: scraper              # the user to crawl as; default: the owner of this folder
  # mailto: ops@example.org    # where cron mails the output of a failed run

verticals:
  dmc:
    full_crawl: "0 3 * * 0"      # Sundays at 03:00
    incremental: "0 3 * * 1-6"   # other days: only new, changed or stale records

schedules:
  prices:
    source: shop
    frequency: daily
    at: "09:00"
    timezone: Asia/Tokyo
    retries: 2

  new-jobs:
    source: jobs
    frequency: hourly
    at: "00:20"
    incremental: true
