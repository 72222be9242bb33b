"""The process of one run. Its parent sends the job down a socket and hears of the progress."""

import gc
import os
import sys

from bylgja.crawl.stopping import Stopper
from bylgja.system.processes import connect_to_parent

_SWITCH_SECONDS = 0.001  # how long a connection may stand idle while the main thread computes
_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # the pages in hand are more than the usual 700


def main() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    stopper = Stopper()
    stopper.listen()
    with connect_to_parent() as parent:

        def tell(message: object) -> None:
            try:
                parent.send(message)
            except OSError:  # the parent was killed, and the kernel is about to kill us
                os._exit(1)

        gc.disable()  # imports make much that lives on, and no garbage
        from bylgja.crawl.run import run_source  # slow, so only once signals are taken care of

        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
        try:
            workspace, job = parent.recv()
        except (EOFError, OSError):
            os._exit(1)
        tell(run_source(workspace, job, stopper, tell))
    # All is stored and closed. Taking the interpreter apart would only keep the parent waiting.
    os._exit(0)
