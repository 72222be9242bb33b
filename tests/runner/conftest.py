from tests.queue.conftest import bench, desk, redis, start_worker
from tests.schedule.conftest import _host_in_utc, box

__all__ = ["_host_in_utc", "bench", "box", "desk", "redis", "start_worker"]
