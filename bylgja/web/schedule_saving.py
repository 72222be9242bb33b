"""Saves a schedule that the API or a form sent, and says whose fault a refusal is."""

from collections.abc import Iterator
from contextlib import contextmanager

from werkzeug.exceptions import Conflict

from bylgja.config.schedule.loader import Timetable, load_timetable
from bylgja.config.workspace import Workspace
from bylgja.model.errors import ConfigError, UsageError
from bylgja.model.schedules import Schedule
from bylgja.schedule.edits import add_schedule, change_schedule
from bylgja.web.schedule_keys import Keys, keys_to_write


def create(workspace: Workspace, name: str, sent: Keys) -> Schedule:
    if not (name := name.strip()):
        raise UsageError("name: is empty. Give the schedule a name.")
    _refuse_new_variables(sent, None)
    try:
        with _blaming_the_request(load_timetable(workspace)):
            return add_schedule(workspace, name, keys_to_write(sent))
    except UsageError:
        if name in load_timetable(workspace).paths:
            raise Conflict(f"There is a schedule {name!r} already. Choose another name.") from None
        raise


def update(workspace: Workspace, name: str, sent: Keys) -> Schedule:
    """A broken schedule can be mended."""
    before = load_timetable(workspace)
    now = None if name in before.broken else before.find(name)
    _refuse_new_variables(sent, now)
    if not (keys := keys_to_write(sent, now)):
        return before.find(name)
    with _blaming_the_request(before):
        return change_schedule(workspace, name, keys)


def _refuse_new_variables(sent: Keys, now: Schedule | None) -> None:
    """Or the key would open all of `.env`: a ping takes the values to any host that is named."""
    url = sent.get("ping_url") or ""
    if "${" in url and not (now and now.ping_url == url):
        raise UsageError(
            "pingUrl: a ${NAME} cannot be set over HTTP. Send the URL itself, or write the "
            "variable into the schedule's file."
        )


@contextmanager
def _blaming_the_request(before: Timetable) -> Iterator[None]:
    """A fault that the file did not have is the request's. Unsaved, it has no line."""
    try:
        yield
    except ConfigError as error:
        known = {problem.message for problem in before.errors}
        if new := [problem for problem in error.problems if problem.message not in known]:
            lines = (f"{each.where.split(': ', 1)[-1]}: {each.message}" for each in new)
            raise UsageError("\n".join(lines)) from None
        raise
