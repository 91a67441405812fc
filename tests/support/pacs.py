"""A PACS that misbehaves on request. It is stock pynetdicom, with none of our overrides under it."""

from io import BytesIO

from pydicom import dcmread
from pynetdicom import AE, StoragePresentationContexts, evt
from pynetdicom.sop_class import Verification

from tests.support.servers import free_port


class Pacs:
    def __init__(self, title="PACS", classes=None, syntaxes=None):
        self.port = free_port()
        self.address = f"{title}@127.0.0.1:{self.port}"
        #: Every file that came, in order, repeats included.
        self.received = []
        #: Called with the event once the file is kept. Gives the status.
        self.answer = lambda event: 0
        self._entity = AE(title)
        for sop_class in [
            Verification,
            *(classes or (each.abstract_syntax for each in StoragePresentationContexts)),
        ]:
            self._entity.add_supported_context(sop_class, syntaxes)
        self._entity.maximum_pdu_size = 2**20

    def start(self):
        self._entity.start_server(
            ("127.0.0.1", self.port), False, evt_handlers=[(evt.EVT_C_STORE, self._store)]
        )
        return self

    def stop(self):
        self._entity.shutdown()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def _store(self, event):
        self.received.append(event.encoded_dataset())
        return self.answer(event)

    def objects(self, modality=None):
        """One for each UID, as an archive keeps them. A repeat must be the same bytes."""
        datasets = [dcmread(BytesIO(data)) for data in dict.fromkeys(self.received)]
        assert len({each.SOPInstanceUID for each in datasets}) == len(datasets), (
            "One UID came with two contents"
        )
        return [each for each in datasets if modality in (None, each.Modality)]

    def reports(self):
        return self.objects("SR")

    def current_reports(self):
        reports = self.reports()
        replaced = {uid for each in reports for uid in predecessors(each)}
        return [each for each in reports if each.SOPInstanceUID not in replaced]


def predecessors(report):
    return [
        instance.ReferencedSOPInstanceUID
        for study in report.get("PredecessorDocumentsSequence", ())
        for series in study.ReferencedSeriesSequence
        for instance in series.ReferencedSOPSequence
    ]
