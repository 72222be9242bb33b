"""The parent of all the simulated machine's processes. It starts commands, and waits for them.

With `--warm` it loads bylgja once, and a process is a fork of it instead of a new Python. The same
code runs in the same tree of processes, without the time that imports take.
"""

import atexit
import ctypes
import fcntl
import gc
import importlib
import os
import pickle
import pkgutil
import runpy
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36
_UNUSED = ("__main__", ".web", ".mcp", ".browser", ".postgres", ".practice", "celery", "worker")
# bylgja imports these only when it needs them.
_LIBRARIES = ("jsonschema", "dotenv", "croniter", "jmespath", "price_parser", "encodings.idna")


class Start(NamedTuple):
    words: list[str]
    environment: dict[str, str]
    has_own_session: bool


def serve(connection: Connection, *, is_warm: bool) -> Start | None:
    """Carry out each batch of commands. This returns in each new process, with what it must run."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # Detached processes become our children.
    while True:
        try:
            commands, environment = connection.recv()
        except EOFError:
            return None
        with ExitStack() as stack:
            outputs = {}
            for words, children in commands:
                output = stack.enter_context(tempfile.TemporaryFile())
                if pid := os.fork():
                    outputs[pid] = output
                    continue
                connection.close()
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
                if not is_warm or children is None:
                    os.execve(words[0], words, environment)
                stack.close()
                return _keep_spares(children) or Start(words, environment, True)
            connection.send(list(outputs))
            codes, seconds = _wait_for_all()
            texts = {pid: os.pread(file.fileno(), 2**24, 0) for pid, file in outputs.items()}
            connection.send(([(codes[pid], text.decode()) for pid, text in texts.items()], seconds))


def _wait_for_all() -> tuple[dict[int, int], float]:
    """Return the exit code of each child, and the CPU seconds of all of them."""
    codes, seconds = {}, 0.0
    with suppress(ChildProcessError):
        while True:
            pid, status, usage = os.wait4(-1, 0)
            codes[pid] = os.waitstatus_to_exitcode(status)
            seconds += usage.ru_utime + usage.ru_stime
    return codes, seconds


def _keep_spares(count: int) -> Start | None:
    """Fork now, while no file or lock is open, the children that `subprocess` will hand out.

    This returns in each spare once it is used, with what it must run, and at once in their parent.
    Any further children are started as usual.
    """
    spares: list[tuple[int, socket.socket]] = []
    for _ in range(count):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if not (pid := os.fork()):
            for each in (ours, *(other for _, other in spares)):
                each.close()
            return _await_use(theirs)
        theirs.close()
        spares.append((pid, ours))
    fork_exec = subprocess._fork_exec

    def use_spare(*arguments):
        words, _, _, kept, _, variables, stdin, _, _, stdout, _, stderr, _, errors = arguments[:14]
        if not spares or words[0] != sys.executable:
            return fork_exec(*arguments)
        files = {place: file for place, file in enumerate((stdin, stdout, stderr)) if file != -1}
        files |= {file: file for file in kept if file != errors}
        pairs = (os.fsdecode(each).split("=", 1) for each in variables or ())
        start = Start(words, dict(pairs) or dict(os.environ), arguments[15])
        pid, channel = spares.pop()
        with channel:
            socket.send_fds(channel, [pickle.dumps((*start, [*files]))], files.values())
        return pid

    subprocess._fork_exec = use_spare
    return None


def _await_use(channel: socket.socket) -> Start:
    with channel:
        message, files, _, _ = socket.recv_fds(channel, 2**16, 16)
    if not message:
        os._exit(0)
    *start, places = pickle.loads(message)
    copies = [fcntl.fcntl(file, fcntl.F_DUPFD, 200) for file in files]  # clear of every place
    for file in files:
        os.close(file)
    for copy, place in zip(copies, places, strict=True):
        os.dup2(copy, place)
        os.close(copy)
    return Start(*start)


def _become(start: Start) -> None:
    """Do what a new Python would do with these arguments."""
    if start.has_own_session:
        os.setsid()
    os.environ.clear()
    os.environ.update(start.environment)
    words = [word for word in start.words[1:] if word != "-P"]
    if words[0] == "-c":
        sys.argv = ["-c", *words[2:]]
        exec(words[1], {"__name__": "__main__"})
    elif words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__")
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")


def _exit_after(start: Start) -> None:
    """Exit as Python does, but without freeing the objects, which would copy all their pages."""
    code = 0
    try:
        _become(start)
    except SystemExit as end:
        code = end.code or 0
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def _load_bylgja() -> None:
    import apprise

    import bylgja

    for module in pkgutil.walk_packages(bylgja.__path__, "bylgja."):
        if not any(part in module.name for part in _UNUSED):
            importlib.import_module(module.name)
    for name in _LIBRARIES:
        importlib.import_module(name)
    apprise.Apprise().add("json://127.0.0.1")  # Its services are loaded on first use.
    gc.freeze()


if __name__ == "__main__":
    if is_warm := "--warm" in sys.argv:
        _load_bylgja()
    if start := serve(Connection(int(sys.argv[1])), is_warm=is_warm):
        _exit_after(start)
