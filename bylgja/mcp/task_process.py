"""The child process that runs one slow tool. It avoids the SDK, whose import takes a second."""

from contextlib import suppress

from bylgja.model.errors import BylgjaError
from bylgja.system.processes import connect_to_parent


def main() -> None:
    connection = connect_to_parent()

    def send(message: object) -> None:
        with suppress(OSError):  # a cancelled call's run must still be stored
            connection.send(message)

    try:
        task, reports_progress = connection.recv()
        send(task(on_progress=send) if reports_progress else task())
    except (BylgjaError, OSError) as error:
        send(BylgjaError(str(error)))  # not every error survives pickling
