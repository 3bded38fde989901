"""A real Schema Registry (Apicurio), and a gate before it that asks for a password and can fail."""

import base64
import subprocess
import tarfile
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.site.support import free_port, succeed
from tests.support.deployment import wait_until
from tests.support.programs import ROOT, require

NAME, VERSION = "apicurio-registry-app", "2.3.1.Final"
API = "/apis/ccompat/v6"
USERNAME, PASSWORD = "reader", "made-up-registry-password"


def _jar():
    folder = ROOT / ".tools" / f"{NAME}-{VERSION}"
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        wanted = f"-Dartifact=io.apicurio:{NAME}:{VERSION}:tar.gz:all"
        succeed(
            [require("mvn"), "-q", "-B", "dependency:copy", wanted, f"-DoutputDirectory={partial}"]
        )
        [archive] = partial.glob("*.tar.gz")
        with tarfile.open(archive) as packed:
            packed.extractall(partial, filter="data")
        archive.unlink()
        partial.rename(folder)
    return folder / f"{NAME}-{VERSION}-runner.jar"


def _get(port, path):
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


@contextmanager
def apicurio(folder):
    """Yield its port."""
    port, log_file = free_port(), folder / "registry.log"
    listen = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    command = [require("java"), "-XX:TieredStopAtLevel=1", "-Xmx300m", *listen, "-jar", _jar()]

    def is_up():
        assert process.poll() is None, log_file.read_text()
        with suppress(OSError):
            return _get(port, f"{API}/subjects")[0] == 200

    with log_file.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            wait_until(is_up, "the Schema Registry")
            yield port
        finally:
            process.kill()


class Gate(ThreadingHTTPServer):
    def __init__(self, registry_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{API}"
        self.registry_port = registry_port
        self.requests = 0
        self.fault = None
        """An HTTP status to answer with, or "hang up"."""
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        expected = base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
        fault = self.server.fault if self.headers["Authorization"] == f"Basic {expected}" else 401
        if fault == "hang up":
            return
        if fault:
            status, body = fault, f"<html>A proxy's page, with {PASSWORD}</html>".encode()
        else:
            status, body = _get(self.server.registry_port, self.path)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
