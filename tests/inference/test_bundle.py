import json
import shutil

import pytest

from cxr_pacs.errors import UserError
from cxr_pacs.inference.bundle import DEFAULT_FOLDER, Bundle
from cxr_pacs.inference.classifier import Classifier


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(DEFAULT_FOLDER, tmp_path / "copy")


def test_the_default_bundle_is_whole_and_under_20_mb():
    bundle = Bundle.load(None)
    bundle.verify()
    files = list(bundle.folder.iterdir())
    assert {file.name for file in files} == {"manifest.json", *bundle.manifest.checksums}
    assert sum(file.stat().st_size for file in files) < 20e6


def test_a_damaged_or_missing_file_is_named(copy):
    (copy / "classifier.onnx").write_bytes(b"other weights")
    with pytest.raises(UserError, match=r"classifier\.onnx does not match its checksum"):
        Classifier(Bundle.load(copy))
    (copy / "classifier.onnx").unlink()
    with pytest.raises(UserError, match=r"incomplete: classifier\.onnx"):
        Bundle.load(copy).verify()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format"),
        ({"checksums": {"../outside": "0"}}, "checksums"),
        ({"findings": {"mass": {"threshold": 2}}}, "findings.mass.threshold"),
        ({"findings": {"fracture": {}}}, "no network scores fracture"),
    ],
)
def test_an_invalid_manifest_is_refused_with_the_field(copy, change, message):
    manifest = copy / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(UserError, match=message):
        Bundle.load(copy)


def test_a_folder_without_a_manifest_is_not_a_bundle(tmp_path):
    with pytest.raises(UserError, match="is not a model bundle"):
        Bundle.load(tmp_path)


def test_revisions_get_versions_of_their_own_and_overwrite_nothing(tmp_path):
    bundle = Bundle.load(None)
    first, second = (bundle.revise(tmp_path / name, {"notes.txt": name.encode()}) for name in "ab")
    assert len({bundle.version, first.version, second.version}) == 3
    assert Bundle.load(tmp_path / "a") == first
    with pytest.raises(UserError, match="never overwritten"):
        bundle.revise(tmp_path / "a")
