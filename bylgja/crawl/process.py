"""The entry point of a run's process. It receives its job over a socket, and reports progress."""

import gc
import os
import sys

from bylgja.crawl.stopping import Stopper
from bylgja.system.processes import connect_to_parent

_SWITCH_SECONDS = 0.001  # How long a connection may stand idle while another thread computes.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # The open pages alone exceed the default of 700.


def main() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    stopper = Stopper()
    stopper.listen()
    with connect_to_parent() as parent:

        def report(message: object) -> None:
            try:
                parent.send(message)
            except OSError:  # The parent was killed, and the kernel is about to kill us.
                os._exit(1)

        gc.disable()  # Imports create many lasting objects and no garbage.
        # This import is slow, so it comes after the signal handlers are installed.
        from bylgja.crawl.run import run_source

        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
        try:
            workspace, job = parent.recv()
        except (EOFError, OSError):
            os._exit(1)
        report((job.runner or run_source)(workspace, job, stopper, report))
    # Everything is stored and closed. A normal shutdown would only keep the parent waiting.
    os._exit(0)
