"""The process of one run. Its parent sends the job down a socket and hears of the progress."""

from bylgja.crawl.stopping import Stopper
from bylgja.model.processes import connect_to_parent


def main() -> None:
    stopper = Stopper()
    stopper.listen()
    with connect_to_parent() as parent:
        from bylgja.crawl.run import run_source  # slow, so only once signals are taken care of

        workspace, job = parent.recv()
        parent.send(run_source(workspace, job, stopper, parent.send))
    stopper.ignore()
