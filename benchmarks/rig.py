"""The contenders, and DCMTK on both sides of them."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydicom import uid
from pydicom.filereader import read_file_meta_info

from tests.support import needs
from tests.support.servers import Orthanc, PostgreSQL, Redis, Server, free_port
from tests.support.service import Service

CONNECTIONS = 4
_PROPOSALS = {uid.JPEGLosslessSV1: ["-xs"], uid.JPEGLSLossless: ["-xt"], uid.JPEG2000Lossless: ["-xv"]}


class Rig:
    """A folder and a `storescp` for one run. The run's servers end with it."""

    def __init__(self, stack):
        self.folder, self.stack = Path(tempfile.mkdtemp(prefix="cxr-pacs-benchmark-")), stack
        stack.callback(os.sync)
        stack.callback(shutil.rmtree, self.folder)
        self.inbox, port = self.folder / "inbox", free_port()
        self.inbox.mkdir()
        self.pacs = stack.enter_context(Server([needs.program("storescp"), "-od", self.inbox, port], port))
        self.port = self.service = None

    def product(self, *, distributed=False, commands=("serve",), **settings):
        if distributed:
            commands = ("listen", "work")
            settings["database_url"] = self.stack.enter_context(PostgreSQL(fsync="on")).url
            settings["broker_url"] = self.stack.enter_context(Redis()).url
        settings = {
            "quiet_seconds": 0,
            "summary_image": False,
            "pacs": f"PACS@127.0.0.1:{self.pacs.port}",
        } | settings
        self.service = self.stack.enter_context(Service(self.folder, commands, **settings))
        self.port = self.service.port

    def baseline(self):
        self.port = free_port()
        values = {"BROKER": self.stack.enter_context(Redis()).url, "FOLDER": self.folder}
        values |= {"PORT": self.port, "PACS_PORT": self.pacs.port}
        environment = os.environ | {f"NAIVE_{name}": str(value) for name, value in values.items()}
        environment["OMP_NUM_THREADS"] = "1"
        worker = Server(
            [sys.executable, "-m", "celery", "-A", "benchmarks.naive.tasks", "worker", "-c2"],
            0,
            env=environment,
        )
        worker.is_ready = lambda: True
        self.stack.enter_context(worker)
        self.stack.enter_context(
            Server([sys.executable, "-m", "benchmarks.naive.listener"], self.port, env=environment)
        )

    def orthanc(self):
        self.port = self.stack.enter_context(Orthanc(self.folder / "orthanc", SyncStorageArea=True)).port

    def send(self, files):
        """Seconds until every file is acknowledged."""
        options = ["--required", *_PROPOSALS.get(read_file_meta_info(files[0]).TransferSyntaxUID, [])]
        command, start = (
            [needs.program("storescu"), *options, "127.0.0.1", str(self.port)],
            time.perf_counter(),
        )
        senders = [
            subprocess.Popen([*command, *files[n::CONNECTIONS]]) for n in range(min(CONNECTIONS, len(files)))
        ]
        assert not any([sender.wait() for sender in senders])  # noqa: C419 - wait for all
        return time.perf_counter() - start

    def round_trip(self, files):
        """Seconds from starting `storescu` until `storescp` has every SR."""
        goal, start = self._reports() + len(files), time.perf_counter()
        self.send(files)
        while self._reports() < goal:
            assert time.perf_counter() - start < 600, "The reports did not come"
            time.sleep(0.002 if len(files) == 1 else 0.01)
        return time.perf_counter() - start

    def _reports(self):
        with os.scandir(self.inbox) as entries:
            return sum(entry.name.startswith("SR") for entry in entries)


@contextmanager
def rig(contender, **options):
    with ExitStack() as stack:
        made = Rig(stack)
        getattr(made, contender)(**options)
        yield made
