"""The real service in real processes, driven from outside."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
from pydicom.uid import ExplicitVRLittleEndian
from pynetdicom import AE
from sqlalchemy import text

from cxr_pacs.settings import load_settings
from cxr_pacs.store.database import PASSING_FAULTS, Database
from tests.support.servers import free_port, wait_for

COMMAND = [sys.executable, "-m", "cxr_pacs"]


class Service:
    """Keywords are settings. `commands` are run side by side, as on several machines."""

    def __init__(self, folder, commands=("serve",), **settings):
        folder.mkdir(parents=True, exist_ok=True)
        defaults = {
            "host": "127.0.0.1",
            "port": free_port(),
            "web_port": free_port(),
            "data_dir": folder / "data",
        }
        defaults |= {"workers": 2, "quiet_seconds": 0.2, "disk_reserve_mb": 1, "device": "cpu"}
        self.values = {name: value for name, value in (defaults | settings).items() if value is not None}
        self.commands, self.processes, self._log = commands, [], folder / "service.log"
        self.settings = load_settings(**self.values)
        self.port, self.database = self.settings.port, Database(self.settings)
        self.launcher = COMMAND

    @property
    def environment(self):
        return os.environ | {f"CXR_PACS_{name.upper()}": str(value) for name, value in self.values.items()}

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        with self._log.open("a") as log:
            expected = self.log.count(" is ready") + len(self.commands)
            options = {"env": self.environment, "stdout": log, "stderr": log, "start_new_session": True}
            self.processes = [subprocess.Popen([*self.launcher, each], **options) for each in self.commands]

        def is_up():
            assert all(process.poll() is None for process in self.processes), self.log
            return self.log.count(" is ready") == expected

        wait_for(is_up, "the service")
        return self

    def stop(self, number=signal.SIGTERM):
        for process in self.processes:
            process.send_signal(number)
        return [process.wait(60) for process in self.processes]

    def kill(self):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, error_type, *_):
        self.kill()
        self.database.close()
        if error_type:
            print(self.log)

    def family(self):
        roots = [psutil.Process(process.pid) for process in self.processes]
        return [each for root in roots for each in (root, *root.children(recursive=True))]

    def process(self, role):
        """The listener, the dispatcher, a worker, or a worker's child."""

        def find():
            with suppress(psutil.Error, *PASSING_FAULTS):
                pids = self.column(
                    "SELECT pid FROM processes WHERE role = :role", role=role.replace("child", "worker")
                )
                found = [each for each in self.family() if each.pid in pids]
                found = [child for each in found for child in each.children()] if role == "child" else found
                return next((each for each in found if each.status() != psutil.STATUS_ZOMBIE), None)

        return wait_for(find, f"a {role}")

    def rows(self, query, **values):
        with self.database.read() as connection:
            return connection.execute(text(query), values).all()

    def column(self, query, **values):
        return [row[0] for row in self.rows(query, **values)]

    def wait_until_done(self, timeout=90):
        def is_done():
            with suppress(*PASSING_FAULTS):
                return not self.rows("SELECT id FROM jobs WHERE state <> 'parked' LIMIT 1")

        wait_for(is_done, "the queue to empty", timeout)

    def stored_files(self):
        return sorted(path for path in (self.settings.data_dir / "files").rglob("*") if path.is_file())

    def run(self, *arguments, check=True):
        done = subprocess.run([*COMMAND, *arguments], env=self.environment, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    def results(self):
        return [json.loads(line) for line in self.run("results", "--format", "json").stdout.splitlines()]

    def send(self, *datasets, **options):
        return send(self.port, *datasets, **options)


def send(port, *datasets, ae_title="SCANNER", **options):
    """One association. A status for each data set: None where no answer came."""
    entity = AE(ae_title)
    for sop_class, syntax in {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in datasets}:
        entity.add_requested_context(sop_class, syntax or ExplicitVRLittleEndian)
    association = entity.associate("127.0.0.1", port, **options)
    statuses = []
    for dataset in datasets:
        try:
            statuses.append(association.send_c_store(dataset).get("Status"))
        except RuntimeError:
            statuses.append(None)
    association.release()
    return statuses
