schedules:
  prices: {source: shop, every: 1h, timezone: UTC}
  late: {source: gone, every: 1d, timezone: UTC}
