"""The stage between a record's own page and the pipeline: further requests, filter, transform."""
