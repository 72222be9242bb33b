"""`bylgja test`: saves a few of a source's pages, and replays them through a real crawl."""
