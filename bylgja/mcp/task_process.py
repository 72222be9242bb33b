"""The process of one slow tool. It does not import the SDK, which takes a second."""

from contextlib import suppress

from bylgja.model.errors import BylgjaError
from bylgja.system.processes import connect_to_parent


def main() -> None:
    connection = connect_to_parent()

    def tell(message: object) -> None:
        with suppress(OSError):  # the call was cancelled, and the run must still be stored
            connection.send(message)

    try:
        task, reports_progress = connection.recv()
        tell(task(on_progress=tell) if reports_progress else task())
    except (BylgjaError, OSError) as error:
        tell(BylgjaError(str(error)))  # not every error survives pickling
