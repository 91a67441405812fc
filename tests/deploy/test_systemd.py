import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.radiographs import chest
from tests.support.service import Service

FOLDER = Path(__file__).parents[2] / "deploy" / "systemd"


@pytest.fixture
def unit(tmp_path):
    """With the paths of this installation, since `verify` looks for the program."""
    text = (
        (FOLDER / "cxr-pacs@.service")
        .read_text()
        .replace("/opt/cxr-pacs/bin", str(Path(sys.executable).parent))
    )
    (tmp_path / "cxr-pacs@.service").write_text(text.replace("/etc/cxr-pacs", str(FOLDER)))
    return tmp_path / "cxr-pacs@.service"


@pytest.mark.parametrize("gpu", [False, True])
def test_systemd_takes_the_unit_and_rates_it_well(unit, gpu):
    if gpu:
        Path(f"{unit}.d").mkdir()
        shutil.copy(FOLDER / "cuda.conf", f"{unit}.d")
    program, instance = needs.program("systemd-analyze"), unit.with_name("cxr-pacs@serve.service")
    verified = subprocess.run([program, "verify", instance], capture_output=True, text=True)
    assert verified.returncode == 0 and "cxr-pacs" not in verified.stderr, verified.stderr
    rated = subprocess.run(
        [program, "security", "--offline=yes", "--threshold=24", instance], capture_output=True
    )
    assert rated.returncode == 0, rated.stdout.decode()


def test_its_command_line_runs_a_study(unit, tmp_path):
    service = Service(tmp_path, workers=1)
    command = re.search(r"(?m)^ExecStart=(.*)", unit.read_text())[1]
    service.launcher = ["sh", "-c", f"exec {command.replace('%i', '$0')}"]
    with service:
        service.send(chest())
        service.wait_until_done()
        assert service.column("SELECT status FROM studies") == ["analyzed"]
        assert service.stop() == [0]
