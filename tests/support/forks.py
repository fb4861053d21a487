"""Real processes that need not import the libraries again, which is most of the life of a short one.

A server imports them once, and opens no database. Each process is forked from it, runs a module as `python -m`
would, and ends as any Python does. A test of what is imported, or of a setting that Python reads as it starts,
needs `subprocess` instead.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import shlex
import signal
import socket
import struct
import subprocess
import sys
from functools import cache

LIBRARIES = (
    "psycopg",
    "pydantic",
    "rich.console",
    "rich.table",
    "ruamel.yaml",
    "sqlalchemy.dialects.postgresql.psycopg",
    "sqlalchemy.dialects.sqlite",
    "sqlmodel",
    "transitions",
    "typer",
)
_NUMBER = struct.Struct("i")


class Forked(subprocess.Popen):
    """`Popen` for `[sys.executable, "-m", module, ...]`, with the modules in `imported` loaded beforehand."""

    def __init__(self, command, *, imported=LIBRARIES, server=None, **options):
        assert list(command[:2]) == [sys.executable, "-m"]
        self._server = server or _server(imported)
        super().__init__(command, **options)

    def _execute_child(
        self, args, executable, preexec_fn, close_fds, pass_fds, cwd, env, info, flags, shell, *rest
    ):
        assert not (executable or preexec_fn or pass_fds or shell)
        stdin, _, _, stdout, _, stderr = pipes = rest[:6]
        streams = [own if given == -1 else given for own, given in enumerate([stdin, stdout, stderr])]
        request = [list(map(str, args)), os.path.realpath(cwd or "."), dict(os.environ if env is None else env)]
        self._line, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._server, [b"."], [theirs.fileno(), *streams])
        self._close_pipe_fds(*pipes)
        self._line.sendall(json.dumps(request).encode() + b"\n")
        self.pid = self._receive()

    def _receive(self):
        return _NUMBER.unpack(self._line.recv(_NUMBER.size, socket.MSG_WAITALL))[0]

    def _ending(self, timeout):
        if self.returncode is None and select.select([self._line], [], [], timeout)[0]:
            with self._line:
                self.returncode = self._receive()
        return self.returncode

    def poll(self):
        return self._ending(0)

    def wait(self, timeout=None):
        if self._ending(timeout and max(timeout, 0)) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode


def write_script(path, module):
    """Writes a program for a shell to call, which forks `module` and passes on its exit status, but no signal.

    Returns the `pass_fds` that the shell needs.
    """
    server = _server(LIBRARIES).fileno()
    program = f"""
import runpy, socket, sys
command = [sys.executable, "-m", {module!r}, *sys.argv[1:]]
sys.exit(runpy.run_path({__file__!r})["Forked"](command, server=socket.socket(fileno={server})).wait())
"""
    # An installed script does not import from the current folder.
    path.write_text(f'#!/bin/sh\nPYTHONSAFEPATH=1 exec {shlex.join([sys.executable, "-c", program])} "$@"\n')
    path.chmod(0o755)
    return [server]


@cache
def _server(imported):
    """The socket on which it takes requests. It ends when that closes, however this process ends."""
    ours, theirs = socket.socketpair()
    with theirs:
        # Python sets its streams up for the kind of file that they are at its start, and most will be pipes.
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, *imported],
            stdin=theirs,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    atexit.register(lambda: (ours.close(), server.wait()))
    with server.stdout:
        assert ours.recv(1), server.stdout.read().decode()
    return ours


def _serve(imported):
    """Returns only in a new process, with its request."""
    gc.disable()
    for name in imported:
        importlib.import_module(name)
    # Or each process would copy every page that its collector walks.
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        requests.sendall(b".")
        while True:
            _, files, _, _ = socket.recv_fds(requests, 1, 4)
            if not files:
                sys.exit()
            if os.fork() == 0:
                break
            for file in files:
                os.close(file)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return _fork_and_watch(*files)


def _fork_and_watch(line, *streams):
    """Only a parent learns how a process ended, so each has one that does nothing else."""
    with socket.socket(fileno=line) as line, line.makefile() as reader:
        request = json.loads(reader.readline())
        if pid := os.fork():
            try:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                for stream in streams:
                    os.close(stream)
                line.sendall(_NUMBER.pack(pid))
                line.sendall(_NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
            finally:
                os._exit(0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    return request


def _become(command, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if not environment.get("PYTHONSAFEPATH"):
        sys.path.insert(0, folder)
    sys.orig_argv, sys.argv = command, command[2:]
    runpy.run_module(command[2], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _become(*_serve(sys.argv[1:]))
