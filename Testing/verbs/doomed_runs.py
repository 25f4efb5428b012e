"""Runs the command line in forked processes that are killed, or whose disk fills, and reports how each ended.

It reads one JSON request per line. Forking spares each run the import of torch.
"""

import importlib
import json
import os
import resource
import signal
import sys
import tempfile

import torch

import SimpleBADLib
from SimpleBADLib.cli import main
from SimpleBADLib.core.method_kinds import METHOD_KINDS, method_class

DISK_EVENTS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod", "os.utime"}


def run(arguments, kill_at, largest_file, report):
    """Counts the changes to the disk, and dies just before the one numbered `kill_at`."""
    changes, sockets = [], []

    def watch(event, details):
        if event.startswith("socket.") and event != "socket.gethostname":
            sockets.append(event)
            raise RuntimeError("This run may not use the network.")
        if event in DISK_EVENTS or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            changes.append(event)
            if len(changes) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    torch.set_num_threads(2)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.addaudithook(watch)
    status = main([*arguments, "--progress", "none"])
    os.write(report, json.dumps({"changes": len(changes), "sockets": sockets}).encode())
    return status


def outcome_of(request):
    (errors, errors_end), (report, report_end) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.dup2(errors_end, 1)
        os.dup2(errors_end, 2)
        try:
            os._exit(run(**request, report=report_end))
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(99)
    os.close(errors_end)
    os.close(report_end)
    with os.fdopen(errors) as text, os.fdopen(report) as counts:
        outcome = {"text": text.read()} | json.loads(counts.read() or "{}")
    return outcome | {"status": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}


if __name__ == "__main__":
    for verb in ("train", "detect", "evaluate"):
        getattr(SimpleBADLib, verb)
    for name in METHOD_KINDS:
        method_class(name)
    # Bytecode and matplotlib's list of fonts would count as changes of the first run alone.
    sys.dont_write_bytecode = True
    importlib.import_module("SimpleBADLib.evaluation.report.figures")
    tempfile.gettempdir()
    for line in sys.stdin:
        print(json.dumps(outcome_of(json.loads(line))), flush=True)
