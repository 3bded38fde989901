import json
import re
import subprocess
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml

from tests.support.deployment import wait_until
from tests.support.programs import require


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=120) as response:
        return response.read().decode()


class Prometheus:
    """A real server on loopback, with one scrape job and one rule file."""

    def __init__(self, folder, scrape, rule_file):
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["alerts.yaml"],
            "scrape_configs": [scrape],
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
        (folder / "alerts.yaml").write_text(yaml.safe_dump(rule_file))
        self._log = folder / "prometheus.log"
        command = [
            require("prometheus"),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'samples'}",
            "--web.listen-address=127.0.0.1:0",
        ]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(command, stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def ask(self, path, **parameters):
        wait_until(self._address, "Prometheus")
        url = f"http://{self._address()}/api/v1/{path}?{urlencode(parameters)}"
        return json.loads(get(url))["data"]

    def values(self, query):
        return [float(each["value"][1]) for each in self.ask("query", query=query)["result"]]

    def _address(self):
        log = self._log.read_text()
        assert self._process.poll() is None, log
        found = re.search(r'"Listening on".* address=(\S+)', log)
        return found and "Server is ready" in log and found[1]
