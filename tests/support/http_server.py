"""An HTTP server on a loopback port, whose address is known before it starts to answer."""

import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer


class LoopbackServer(ThreadingHTTPServer):
    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)

    @contextmanager
    def listening(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        with self:
            try:
                yield self
            finally:
                self.shutdown()
