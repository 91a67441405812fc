"""Start-up, idle load, memory, where the time goes, and behaviour under a backlog.

python -m benchmarks.footprint
"""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from pydicom import dcmread
from pydicom.uid import generate_uid

from benchmarks.films import write_studies
from benchmarks.memory import peak_mb
from benchmarks.rig import rig
from tests.support.radiographs import CHEST, chest, save
from tests.support.raw_scu import RawSender, data_set
from tests.support.servers import wait_for
from tests.support.service import COMMAND

_DELIVERED = """
SELECT 1 FROM studies s JOIN result_objects o ON o.study_id = s.id JOIN deliveries d ON d.object_id = o.id
WHERE s.study_instance_uid = :uid AND d.state = 'delivered'
"""


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def cpu(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def commands():
    for arguments in (["--help"], ["analyze", CHEST]):
        times = [
            seconds(lambda a=arguments: subprocess.run([*COMMAND, *a], check=True, capture_output=True))
            for _ in range(5)
        ]
        print(f"`{arguments[0]}`: {median(times):.2f} s")


def at_rest_and_at_work(folder):
    files = write_studies(folder / "films", 208)
    with rig("product", summary_image=True) as made:
        service = made.service
        print(
            f"`serve` is ready in {median(seconds(service.start) for _ in range(3) if service.stop()):.2f} s"
        )
        print(f"A study sent at that moment has its SR after {made.round_trip(files[:1]):.2f} s")
        made.round_trip(files[1:8])
        time.sleep(6)
        family = service.family()
        before, _ = cpu(family), time.sleep(30)
        print(f"Idle: {(cpu(family) - before) / 30:.1%} of a core")
        roles = {role: [service.process(role)] for role in ("listener", "dispatcher", "worker")}
        roles["worker"] += roles["worker"][0].children()
        spent = {role: cpu(processes) for role, processes in roles.items()}
        made.round_trip(files[8:])
        for role, processes in roles.items():
            per_study = 1000 * (cpu(processes) - spent[role]) / 200
            print(f"{role}: {per_study:.1f} ms of CPU per study, {max(map(peak_mb, processes))} MB at most")
        for name, shape in {"3.6": (1955, 1841), "20": (5000, 4000)}.items():
            waits = [made.round_trip([film(folder, shape, number)]) for number in range(5)]
            memory = max(map(peak_mb, roles["worker"]))
            print(f"{name} megapixels: {1000 * median(waits):.0f} ms to the SR, worker {memory} MB")


def film(folder, shape, number):
    source = dcmread(CHEST)
    nearest = [np.arange(new) * old // new for new, old in zip(shape, source.pixel_array.shape, strict=True)]
    source.PixelData = source.pixel_array[np.ix_(*nearest)].tobytes()
    source.Rows, source.Columns = shape
    source.StudyInstanceUID, source.SOPInstanceUID = generate_uid(), generate_uid()
    return save(source, folder / f"film-{number}.dcm")


def backlog(size):
    """Small old studies pile up while no worker runs. Then the workers start, and a live study comes."""
    with rig("product", commands=["listen"]) as made:
        service, image = (
            made.service,
            chest(StudyInstanceUID="2.25.100000000", SOPInstanceUID="2.25.100000000.1"),
        )
        with RawSender(service.port) as sender:
            sender.associate()
            template = data_set(image)
            for number in range(size):
                sender.store(template.replace(b"2.25.100000000", b"2.25.%d" % (100000001 + number)))
        service.stop()
        service.commands = ["serve"]
        service.start()

        def done():
            return service.column("SELECT count(*) FROM deliveries WHERE state = 'delivered'")[0]

        wait_for(lambda: done() >= 50)
        live = chest(StudyDate=time.strftime("%Y%m%d"))
        wait = seconds(
            lambda: (
                service.send(live) and wait_for(lambda: service.rows(_DELIVERED, uid=live.StudyInstanceUID))
            )
        )
        first, elapsed = done(), seconds(lambda: time.sleep(5))
        rate, memory = (done() - first) / elapsed, max(map(peak_mb, service.family()))
        print(f"Behind {size:,}: a live study takes {wait:.2f} s, the rest go at {rate:.0f}/s in {memory} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        commands()
        at_rest_and_at_work(Path(name))
    for size in (1000, 10_000):
        backlog(size)
