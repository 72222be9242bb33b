schedules:
  nightly: {source: scheduled, cron: "0 3 * * *", timezone: UTC}
