"""What every step works with."""

from cxr_pacs.pipeline.doorbell import Doorbell
from cxr_pacs.settings import Settings
from cxr_pacs.store.database import Database
from cxr_pacs.store.files import FileStore


class Site:
    """One for each process, made after any fork."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings)
        self.files = FileStore(settings)
        #: Rung when there may be something new to dispatch or deliver.
        self.doorbell = Doorbell(self.files.data_dir / "dispatcher.bell")
