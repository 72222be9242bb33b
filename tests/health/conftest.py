from tests.health.support import no_swallowed_errors, station  # noqa: F401
