"""What Helm and Compose make of the files in deploy/."""

import json
import subprocess

import yaml

from tests.support.programs import ROOT, require

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm"
ALERTS = CHART / "monitoring" / "alerts.yaml"
DASHBOARD = CHART / "monitoring" / "dashboard.json"

SECRETS = {"NEXTCLICK_HTTP__TOKEN": "made-up-token-for-tests", "NEXTCLICK_ERASURE_KEY": "made-up"}
LEAST_VALUES = {
    "image": {"repository": "team/nextclick"},
    "secret": "keys",
    "settings": {"broker": "kafka:9092"},
    "storeClaim": "models",
}


def run(program, *arguments, **options):
    command = [require(program), *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def output_of(program, *arguments, **options):
    done = run(program, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def helm_arguments(values):
    """`values`, whose keys are dotted paths, over the least that the chart takes."""
    pairs = [*LEAST_VALUES.items(), *values.items()]
    return [CHART, *(f"--set-json={key}={json.dumps(value)}" for key, value in pairs)]


def rendered(*arguments, **options):
    """The resources of a release in the namespace `web`, by kind and name."""
    text = output_of("helm", "template", "--namespace=web", *arguments, **options)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}


def chart(values, release="shop"):
    return rendered(release, *helm_arguments(values))


def pod_of(resources, role):
    return resources["Deployment", f"shop-nextclick-{role}"]["spec"]["template"]


def compose(variables):
    # Not the .env that a developer may have put beside the file.
    arguments = ["-f", DEPLOY / "compose" / "compose.yaml", "--env-file", "/dev/null"]
    return run("docker-compose", *arguments, "config", "--format=json", env=variables)


def compose_services():
    done = compose(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def alert_rules(rule_file):
    return [rule for group in rule_file["groups"] for rule in group["rules"]]
