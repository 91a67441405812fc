"""The storage SCP of pynetdicom's tutorial."""

import os
from pathlib import Path

from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, StoragePresentationContexts, evt

from benchmarks.naive.app import app


def handle_store(event):
    dataset = event.dataset
    dataset.file_meta = event.file_meta
    path = Path(os.environ["NAIVE_FOLDER"], f"{dataset.SOPInstanceUID}.dcm")
    dataset.save_as(path, enforce_file_format=True)
    app.send_task("analyze", [str(path)])
    return 0x0000


if __name__ == "__main__":
    entity = AE()
    for context in StoragePresentationContexts:
        entity.add_supported_context(context.abstract_syntax, ALL_TRANSFER_SYNTAXES)
    address = "127.0.0.1", int(os.environ["NAIVE_PORT"])
    entity.start_server(address, evt_handlers=[(evt.EVT_C_STORE, handle_store)])
