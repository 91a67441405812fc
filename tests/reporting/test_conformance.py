"""The conformance statement names what the code does."""

from pathlib import Path

from cxr_pacs import uids
from cxr_pacs.findings import FINDINGS, PRIVATE_SCHEME
from cxr_pacs.reporting import codes
from cxr_pacs.reporting.transcode import SR_CLASSES

STATEMENT = (Path(__file__).parents[2] / "docs" / "conformance.md").read_text()


def test_it_lists_every_finding_and_private_code():
    shown = [entry for entry in FINDINGS.values() if entry.key != "no_finding"]
    expected = [f"| {entry.name} | {entry.scheme} | {entry.code} |" for entry in shown]
    private = [
        code for code in vars(codes).values() if getattr(code, "scheme_designator", "") == PRIVATE_SCHEME
    ]
    expected += [f'({code.value}, {PRIVATE_SCHEME}, "{code.meaning}")' for code in private]
    expected += [*SR_CLASSES, uids.IMPLEMENTATION_CLASS_UID, uids.IMPLEMENTATION_VERSION_NAME]
    assert [text for text in expected if text not in STATEMENT] == []
