"""The process of one run. Its parent sends the work down a socket and hears of the progress."""

import sys
from multiprocessing.connection import Connection

from bylgja.crawl.stopping import Stopper
from bylgja.model.processes import die_with_parent


def main() -> None:
    _source_name, descriptor, parent_pid = sys.argv[1:]  # the name is there for `ps`
    die_with_parent(int(parent_pid))
    stopper = Stopper()
    stopper.listen()

    from bylgja.crawl.run import run_source

    with Connection(int(descriptor)) as parent:
        workspace, source, order, run = parent.recv()
        parent.send(run_source(workspace, source, order, run, stopper, parent.send))
    stopper.ignore()
