import os
import subprocess

from tests.support.programs import ROOT, require

SCRIPTS = ROOT / "deploy" / "kafka"


class Broker:
    """A real Kafka on loopback, through deploy/kafka. `variables` are those that `up` describes."""

    def __init__(self, folder, *format_arguments, **variables):
        require("java")
        require("mvn")
        self._environment = os.environ | {"KAFKA_DIR": str(folder / "broker"), **variables}
        self._format_arguments = format_arguments

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._script("down")

    def start(self):
        self.address = self._script("up", *self._format_arguments).splitlines()[-1]

    def stop(self):
        self._script("down", "--keep-data")

    def _script(self, name, *arguments):
        command = [SCRIPTS / name, *arguments]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout
