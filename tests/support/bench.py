"""The pipeline in one process, with a queue in place of Celery. Sockets, files and the database are real."""

import queue
import threading
from contextlib import suppress
from functools import cache, partial
from socketserver import BaseServer

from cxr_pacs.dimse.listener import Listener
from cxr_pacs.inference.assessor import Assessor
from cxr_pacs.pipeline import outbox
from cxr_pacs.pipeline.dispatch import Dispatcher
from cxr_pacs.pipeline.receive import Receipt
from cxr_pacs.pipeline.site import Site
from cxr_pacs.pipeline.work import run_jobs
from cxr_pacs.store import processes
from cxr_pacs.store.files import FileStore
from cxr_pacs.store.schema import open_database
from tests.support.servers import wait_for
from tests.support.service import Service


@cache
def assessor():
    return Assessor(device="cpu", pictures=True)


class Bench(Service):
    """Images are received at once, but nothing is analysed until `work` is called."""

    def __init__(self, folder, **settings):
        super().__init__(folder, **{"quiet_seconds": 0} | settings)
        FileStore(self.settings).create()
        open_database(self.settings, migrate=True).close()
        self.site, self.messages = Site(self.settings), queue.Queue()
        with self.database.write() as connection:
            outbox.publish(connection, self.settings.pacs)

    def __enter__(self):
        self._presence = processes.announced(self.site.database, "worker", capacity=1, batch_size=4)
        self._presence.__enter__()
        self._listener = Listener(self.settings, partial(Receipt, self.site))
        self._dispatcher = Dispatcher(self.site, self.messages.put)
        self._threads = [
            threading.Thread(target=self._listener.serve_forever, args=(0.05,)),
            threading.Thread(target=self._dispatcher.run),
        ]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        BaseServer.shutdown(self._listener)
        self._listener.stop()
        self._dispatcher.stop()
        for thread in self._threads:
            thread.join()
        self._presence.__exit__(None, None, None)
        self.site.database.close()
        self.database.close()

    def run_jobs(self, ids):
        run_jobs(self.site, assessor(), ids)

    def work(self, until=None):
        """By default until no job is left but parked ones."""

        def turn():
            with suppress(queue.Empty):
                self.run_jobs(self.messages.get_nowait())
            return until() if until else not self.rows("SELECT id FROM jobs WHERE state <> 'parked'")

        wait_for(turn, "the work to end")

    def process(self, *datasets):
        assert self.send(*datasets) == [0] * len(datasets)
        self.work()
