"""A stand-in PACS: it pushes films, and keeps what comes back."""

import threading
from collections.abc import Sequence
from pathlib import Path

from pydicom import dcmread
from pynetdicom import AE, StoragePresentationContexts, build_context, evt

from cxr_pacs.dimse.connection import associate
from cxr_pacs.errors import UserError
from cxr_pacs.peers import Destination
from cxr_pacs.settings import Settings

_TITLE = "DEMO_PACS"


class StandInPacs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        entity = AE(_TITLE)
        entity.supported_contexts = StoragePresentationContexts
        self._server = entity.make_server(("127.0.0.1", 0), evt_handlers=[(evt.EVT_C_STORE, self._keep)])
        self.address = f"{_TITLE}@127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def push(self, films: Sequence[Path], to: Destination) -> None:
        datasets = [dcmread(film) for film in films]
        contexts = [build_context(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in datasets]
        association = associate(Settings.model_validate({"ae_title": _TITLE}), to, contexts)
        statuses = [association.send_c_store(each).get("Status") for each in datasets]
        association.release()
        if any(status != 0 for status in statuses):
            raise UserError(f"The service did not take the films. Is the disk of {self.folder} nearly full?")

    def _keep(self, event: evt.Event) -> int:
        name = "report.dcm" if event.dataset.Modality == "SR" else "summary.dcm"
        (self.folder / name).write_bytes(event.encoded_dataset())
        return 0
