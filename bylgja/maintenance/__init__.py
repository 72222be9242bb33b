"""Database maintenance: the work behind `bylgja db`."""
