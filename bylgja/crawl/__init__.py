"""One run of one source. Start reading at `crawl.py`, which drives the other stages."""
