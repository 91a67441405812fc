import hashlib
import inspect

import pytest
from pynetdicom import association, dimse, dimse_messages, dul, fsm, transport

#: What dimse/wire.py and the listener replace or lean on, as last read.
REVIEWED = {
    dul.DULServiceProvider: "c0a5c6a4618e",
    dimse.DIMSEServiceProvider: "3bb7d2ea2215",
    dimse_messages.DIMSEMessage.decode_msg: "f51c777e841a",
    association.Association.run_reactor: "ed8bbbe3b3d6",
    association.Association._run_reactor: "f28838c5559e",
    association.Association.kill: "8f9713666a7f",
    transport.AssociationSocket: "4f95b1dce606",
    transport.RequestHandler: "e2184a069d1f",
    fsm.DT_1: "82e5c5d41145",
    fsm.DT_2: "9ec543394e0b",
}


@pytest.mark.parametrize("part", REVIEWED, ids=lambda part: part.__qualname__)
def test_pynetdicom_has_not_changed_under_the_overrides(part):
    digest = hashlib.sha256(inspect.getsource(part).encode()).hexdigest()[:12]
    assert digest == REVIEWED[part], "Read the change against dimse/wire.py, then record the new digest here."
