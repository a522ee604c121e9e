"""Cloud Storage's emulator on loopback, with faults, and with the preconditions that it lacks."""

import contextlib
import functools
import http.server
import io
import random
import re
import threading
import urllib.parse

from gcp_storage_emulator.handlers.buckets import create_bucket
from gcp_storage_emulator.server import RequestHandler
from gcp_storage_emulator.storage import Storage
from samples import contents

from streetveil.storage.buckets import BucketPath


class Store:
    def __init__(self):
        self.storage, self.asked = Storage(use_memory_fs=True), []
        self.failing_share, self.faults, self.forbidden = 0, 0, None
        self.random = random.Random(0)
        create_bucket("b", self.storage)

    def put(self, folder, address):
        for name, content in contents(folder).items():
            BucketPath(address, name).upload(content)

    def contents(self, address):
        folder = BucketPath(address)
        return {folder.name_below(blob.name): self.storage.get_file("b", blob.name) for blob in folder.objects()}

    def generation_of(self, name):
        return self.storage.objects.get("b", {}).get(name, {}).get("generation", "0")


class _Handler(RequestHandler):
    def __init__(self, store, *given):
        self.store = store
        super().__init__(store.storage, *given)

    def parse_request(self):
        if not super().parse_request():
            return False
        store, path = self.store, urllib.parse.unquote(self.path)
        store.asked.append(f"{self.command} {path}")
        if store.forbidden and store.forbidden in path:
            return self._refuse(403)
        if (
            expected := urllib.parse.parse_qs(path.rpartition("?")[2]).get("ifGenerationMatch")
        ) and self.command == "POST":
            self.rfile = io.BytesIO(body := self.rfile.read(int(self.headers["Content-Length"])))
            if expected != [store.generation_of(re.search(rb'"name": "(.*?)"', body)[1].decode())]:
                return self._refuse(412)
        if expected and self.command == "DELETE":
            generation = store.generation_of(path.partition("/o/")[2].partition("?")[0])
            if generation != "0" and expected != [generation]:
                return self._refuse(412)
        if store.random.random() >= store.failing_share:
            return True
        store.faults += 1
        if store.faults % 2:
            return self._refuse(503)
        # It is carried out, and its answer is lost.
        self.wfile = open("/dev/null", "wb")  # noqa: SIM115
        return True

    def _refuse(self, status):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_error(status)
        return False


@contextlib.contextmanager
def emulated(monkeypatch):
    store = Store()
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(_Handler, store)) as server:
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            yield store
        finally:
            server.shutdown()
