"""The Celery worker: takes a waiting run and carries it out."""
