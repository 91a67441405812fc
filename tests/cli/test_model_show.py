import json

from cxr_pacs.inference.bundle import Bundle
from tests.support.labelled import model


def test_show_lists_every_finding_and_says_why_some_are_not_assessed():
    output, bundle = model("show"), Bundle.load(None)
    assert bundle.version in output
    for key, spec in bundle.manifest.findings.items():
        assert f"\n{key} " in output
        assert (f"{key} is not assessed" in output) == bool(spec.withheld)


def test_show_prints_the_manifest_for_programs():
    assert json.loads(model("show", "--json"))["version"] == Bundle.load(None).version
