"""What the dashboard and the API can do besides showing data: add, review, repair and alert."""
