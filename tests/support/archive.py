"""An archive that answers C-FIND and C-MOVE, with the faults of real ones on request."""

from fnmatch import fnmatchcase

from pydicom import Dataset
from pydicom.uid import ComputedRadiographyImageStorage, CTImageStorage, ExplicitVRLittleEndian
from pynetdicom import evt
from pynetdicom.sop_class import (
    StudyRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelMove,
)

from tests.support.pacs import Pacs


def matches(value, key):
    """PS3.4 C.2.2.2, where a key of digits with a hyphen is a range."""
    low, hyphen, high = key.partition("-")
    if hyphen and (low + high).isdigit():
        return bool(value) and low <= value <= (high or "9")
    return not key or fnmatchcase(value, key.replace("[", "[[]"))


class Archive(Pacs):
    """It never says which modalities a study has, nor that an answer was cut at `limit`."""

    def __init__(self, images, listener_port, limit=None):
        models = [StudyRootQueryRetrieveInformationModelFind, StudyRootQueryRetrieveInformationModelMove]
        super().__init__("ARCHIVE", classes=models)
        self.images, self.limit, self.listener_port = images, limit, listener_port
        #: The UID of each study that was asked for, and of those whose move fails.
        self.moved, self.damaged = [], set()
        for sop_class in (ComputedRadiographyImageStorage, CTImageStorage):
            self._entity.add_requested_context(sop_class, ExplicitVRLittleEndian)

    def start(self):
        handlers = [(evt.EVT_C_FIND, self._find), (evt.EVT_C_MOVE, self._move)]
        self._entity.start_server(("127.0.0.1", self.port), False, evt_handlers=handlers)
        return self

    __enter__ = start

    def _matching(self, query):
        keys = {each.keyword: str(each.value or "") for each in query if each.keyword != "QueryRetrieveLevel"}
        return keys, [i for i in self.images if all(matches(str(i.get(k, "")), v) for k, v in keys.items())]

    def _find(self, event):
        keys, images = self._matching(event.identifier)
        for values in list(dict.fromkeys(tuple(i.get(k, "") for k in keys) for i in images))[: self.limit]:
            match = Dataset()
            match.update(dict(zip(keys, values, strict=True)))
            yield 0xFF00, match

    def _move(self, event):
        keys, images = self._matching(event.identifier)
        self.moved.append(keys["StudyInstanceUID"])
        yield ("127.0.0.1", self.listener_port) if self.listener_port else (None, None)
        yield len(images)
        for image in images:
            yield (0xC000, None) if image.StudyInstanceUID in self.damaged else (0xFF00, image)
