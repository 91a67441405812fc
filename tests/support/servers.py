"""Real peers, started on loopback."""

import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg

from tests.support import needs

_handed_out = set()


def free_port():
    """Below the ephemeral range, so that no outgoing connection takes it while its server is down."""
    while True:
        port = 20000 + uuid.uuid4().int % 12000
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("", port))
            if port not in _handed_out:
                _handed_out.add(port)
                return port


def wait_for(condition, what="the condition", timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A program on a port, which a test may kill, freeze and start again."""

    def __init__(self, command, port, **options):
        self.command, self.port, self._options = list(map(str, command)), port, options
        self.process = None

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command, **quiet | self._options)
        wait_for(lambda: self.process.poll() is not None or self.is_ready(), self.command[0])
        assert self.process.poll() is None, f"{self.command[0]} did not start"
        return self

    def is_ready(self):
        return is_listening(self.port)

    def signal(self, number):
        if self.process.poll() is None:
            for process in [*psutil.Process(self.process.pid).children(), self.process]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    def stop(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Redis(Server):
    def __init__(self):
        port = free_port()
        super().__init__(
            [needs.program("redis-server"), "--port", port, "--bind", "127.0.0.1", "--save", ""], port
        )
        self.url = f"redis://127.0.0.1:{port}/0"


class PostgreSQL(Server):
    def __init__(self, fsync="off"):
        initdb, port = needs.program("initdb"), free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="postgresql-"))
        options = {"cwd": self.folder}
        if os.geteuid() == 0:  # It refuses to run as root.
            options["user"] = pwd.getpwnam("nobody").pw_uid
            os.chown(self.folder, options["user"], -1)
        creation = [
            initdb,
            "-D",
            self.folder,
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "-N",
        ]
        subprocess.run(creation, check=True, capture_output=True, **options)
        command = [Path(initdb).resolve().with_name("postgres"), "-D", self.folder, "-p", port]
        super().__init__([*command, "-h", "127.0.0.1", "-k", "", "-c", f"fsync={fsync}"], port, **options)
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres"

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True
        return False

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name

    def stop(self):
        """An immediate shutdown: a crash, but for the shared memory that it frees."""
        self.signal(signal.SIGCONT)
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


@contextmanager
def postgresql():
    with PostgreSQL() as server:
        yield server.url


class Orthanc(Server):
    """`peers` maps the names of modalities to (AE title, port). Other keywords go into its configuration."""

    def __init__(self, folder, peers=None, **configuration):
        folder.mkdir(parents=True, exist_ok=True)
        port, http_port = free_port(), free_port()
        configuration = {
            "DicomAet": "ORTHANC",
            "DicomPort": port,
            "HttpPort": http_port,
            "StorageDirectory": str(folder / "storage"),
            "DicomModalities": {
                name: [title, "127.0.0.1", at] for name, (title, at) in (peers or {}).items()
            },
            **configuration,
        }
        (folder / "orthanc.json").write_text(json.dumps(configuration))
        super().__init__([needs.program("Orthanc"), folder / "orthanc.json"], port)
        self.address, self.http_port = f"ORTHANC@127.0.0.1:{port}", http_port

    def is_ready(self):
        return is_listening(self.http_port)

    def rest(self, method, path, **options):
        url = f"http://127.0.0.1:{self.http_port}{path}"
        return httpx.request(method, url, timeout=60, trust_env=False, **options).raise_for_status()

    def upload(self, data):
        """Gives Orthanc's id of the study."""
        return self.rest("POST", "/instances", content=data).json()["ParentStudy"]

    def files(self, study_id):
        instances = self.rest("GET", f"/studies/{study_id}/instances").json()
        return [self.rest("GET", f"/instances/{each['ID']}/file").content for each in instances]
