"""The broker, through which waiting runs reach the workers."""
