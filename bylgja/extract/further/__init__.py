"""What follows a record's own page: further pages, downloads, the filter and the transform."""
