"""Time a backfill of small studies from an Orthanc that limits its answers, all on this machine.

python -m benchmarks.backfill [STUDIES]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.radiographs import chest, to_bytes
from tests.support.servers import Orthanc, free_port
from tests.support.service import Service

LIMIT = 25


def cpu_seconds(service: Service, orthanc: Orthanc) -> dict[str, float]:
    return {
        "command": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
        "service": sum(sum(process.cpu_times()[:2]) for process in service.family()),
        "Orthanc": sum(psutil.Process(orthanc.process.pid).cpu_times()[:2]),
    }


def timed_run(title: str, service: Service, orthanc: Orthanc, count: int) -> None:
    before, started = cpu_seconds(service, orthanc), time.monotonic()
    service.run("backfill", "--from", "2024-03-01", "--to", "2024-03-31")
    service.wait_until_done()
    seconds, after = time.monotonic() - started, cpu_seconds(service, orthanc)
    assert service.column("SELECT count(*) FROM studies WHERE status = 'analyzed'") == [count]
    costs = ", ".join(f"{name} {(after[name] - before[name]) / count * 1000:.1f} ms" for name in after)
    print(f"{title}: {seconds:.1f} s, {count / seconds:.1f} studies/s. CPU per study: {costs}")


def main(count: int = 300) -> None:
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        Orthanc(Path(folder, "orthanc"), {"cxr": ("CXR_PACS", port)}, LimitFindResults=LIMIT) as orthanc,
    ):
        for n in range(count):
            moment = {"StudyDate": f"202403{n % 10 + 1:02}", "StudyTime": f"{n % 23:02}{n % 59:02}00"}
            orthanc.upload(to_bytes(chest(PatientID=f"P{n}", AccessionNumber=f"A{n}", **moment)))
        with Service(
            Path(folder), pacs=orthanc.address, port=port, quiet_seconds=None, workers=None
        ) as service:
            timed_run("First run", service, orthanc, count)
            timed_run("Again, with all here", service, orthanc, count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
