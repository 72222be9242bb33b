from tests.schedule.conftest import _host_in_utc, box

__all__ = ["_host_in_utc", "box"]
