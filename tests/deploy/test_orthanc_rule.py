import json
import re
from pathlib import Path

from pydicom.uid import CTImageStorage

from tests.support.radiographs import chest, to_bytes
from tests.support.servers import Orthanc, free_port, wait_for
from tests.support.service import Service

ROOT = Path(__file__).parents[2]
RULE = ROOT / "deploy" / "orthanc" / "forward.lua"


def block(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / "connecting.md").read_text(), re.DOTALL)[1]


def test_the_documented_rule_forwards_radiographs_and_nothing_else(tmp_path):
    assert block("lua") == RULE.read_text()
    port = free_port()
    text = block("json").replace("10.0.0.9", "127.0.0.1").replace("11112", str(port))
    configuration = json.loads(text.replace("/etc/orthanc/forward.lua", str(RULE)))
    with (
        Orthanc(tmp_path / "orthanc", **configuration) as orthanc,
        Service(tmp_path, pacs=orthanc.address, port=port, workers=1) as service,
    ):
        orthanc.upload(to_bytes(chest(Modality="CT", SOPClassUID=CTImageStorage)))
        studies = [orthanc.upload(to_bytes(chest(Modality=modality))) for modality in ("CR", "DX")]
        wait_for(
            lambda: [len(orthanc.files(study)) for study in studies] == [3, 3], "an SR and a summary in each"
        )
        assert sorted(service.column("SELECT modality FROM images")) == ["CR", "DX"]
