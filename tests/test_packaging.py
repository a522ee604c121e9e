"""The dependency declarations, the lock file and the Docker build context."""

import itertools
import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("platform", "machine"),
    [("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "arm64"), ("win32", "AMD64"), ("win32", "ARM64")],
)
def test_all_extras_together_select_one_onnx_runtime_build(platform, machine):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = map(
        Requirement, itertools.chain(project["dependencies"], *project["optional-dependencies"].values())
    )
    environment = {"sys_platform": platform, "platform_machine": machine}
    builds = {
        requirement.name
        for requirement in requirements
        if requirement.name.startswith("onnxruntime")
        and (not requirement.marker or requirement.marker.evaluate(environment))
    }
    assert len(builds) == 1


def test_lock_file_names_only_public_index():
    text = (ROOT / "uv.lock").read_text()
    sources = {tuple(package["source"].items()) for package in tomllib.loads(text)["package"]}
    assert sources == {(("editable", "."),), (("registry", "https://pypi.org/simple"),)}
    assert set(re.findall(r"\w+://[^/]*", text)) == {"https://pypi.org", "https://files.pythonhosted.org"}


def test_docker_context_is_allow_list_of_literal_paths():
    first, *others = (line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#"))
    allowed_paths = [line.removeprefix("!") for line in others if line.startswith("!")]
    assert first == "*"
    assert allowed_paths
    assert all((ROOT / path).exists() for path in allowed_paths)
