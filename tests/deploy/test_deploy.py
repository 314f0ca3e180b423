"""deploy/, as far as real tools can check it without a container engine."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from nl2sql_proxy.api.web.application import CONSOLE
from nl2sql_proxy.cli.parser import build_parser
from nl2sql_proxy.config.settings import load_settings
from tests.support import conda, debian

pytestmark = pytest.mark.timeout(600)
ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
IMAGE_VARIABLES = dict(re.findall(r"(NL2SQL_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text()))


def test_compose_needs_its_secrets_and_gives_usable_settings(tmp_path):
    def configure(text):
        (tmp_path / "env").write_text(text)
        program = conda.find("docker-compose", "docker-compose")
        options = ["-f", DEPLOY / "compose.yaml", "--env-file", tmp_path / "env", "--profile=model"]
        command = [program, *options, "config", "--format=json"]
        return subprocess.run(command, capture_output=True, text=True, env={})

    example = (DEPLOY / "env.example").read_text()
    assert "PASSWORD in .env" in configure(example).stderr
    proxy = json.loads(configure(example.replace("PASSWORD=", "PASSWORD=x")).stdout)["services"][
        "proxy"
    ]
    assert build_parser().parse_args(proxy["command"]).command == "serve"
    settings = load_settings(None, IMAGE_VARIABLES | proxy["environment"])
    assert settings.store.url == "postgresql://nl2sql:x@store/nl2sql"


def test_the_manifests_fit_the_api_and_our_settings(tmp_path):
    objects = {o["kind"]: o for o in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())}
    for each in objects.values():
        kubernetes_validate.validate(each, "1.33", strict=True)
    (tmp_path / "s.toml").write_text(objects["ConfigMap"]["data"]["nl2sql.toml"])
    settings = load_settings(tmp_path / "s.toml", IMAGE_VARIABLES)
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert build_parser().parse_args(container["args"]).config
    ports = [f"0.0.0.0:{port['containerPort']}" for port in container["ports"]]
    assert ports == [settings.proxy.listen, settings.http.listen]
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pod["terminationGracePeriodSeconds"] > pause + settings.proxy.drain_timeout


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = (DEPLOY / "nl2sql.service").read_text().replace("/opt/nl2sql/bin", f"{sys.prefix}/bin")
    (file := tmp_path / "nl2sql.service").write_text(unit.replace("/bin/kill", "/bin/true"))
    program = debian.find("systemd", "usr/bin/systemd-analyze")
    command = [program, "verify", "--recursive-errors=no", file]
    verdict = subprocess.run(command, capture_output=True, text=True, env=debian.environment())
    assert (verdict.returncode, verdict.stderr) == (0, "")


def test_the_images_context_builds_a_wheel_with_the_console(tmp_path):
    (context := tmp_path / "context").mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M):
        subprocess.run(["cp", "-r", ROOT / name, context], check=True)
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, context]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {Path(name).name for name in wheel.namelist() if "/web/console/" in name}
    assert shipped == {file.name for file in CONSOLE.rglob("*.*")}
