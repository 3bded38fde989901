from pathlib import Path

import pytest
import yaml

from tests.deploy.rendering import DEPLOY, SECRETS, compose, compose_services, output_of


@pytest.fixture(scope="module")
def services():
    return compose_services()


@pytest.mark.parametrize("missing", SECRETS)
def test_the_stack_has_no_default_secret(missing):
    done = compose({name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode != 0
    assert missing in done.stderr


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_mounted_files_exist(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    files = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    assert files
    assert [file for file in files if not file.is_file()] == []


def test_workers_use_the_address_that_kafka_advertises(services):
    broker = services["server"]["environment"]["NEXTCLICK_BROKER"]
    assert f"://{broker}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_prometheus_looks_for_every_worker_at_its_port(services):
    file = DEPLOY / "compose" / "prometheus.yaml"
    output_of("promtool", "check", "config", "--syntax-only", file)
    (scrape,) = yaml.safe_load(file.read_text())["scrape_configs"]
    ports = {"serve": 6066, "train": 6067}
    assert {name: each["port"] for each in scrape["dns_sd_configs"] for name in each["names"]} == {
        name: ports[service["command"][0]]
        for name, service in services.items()
        if service["command"] and service["command"][0] in ports
    }
