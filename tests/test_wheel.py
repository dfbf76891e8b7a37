"""Install Loandesk with pip into a new virtual environment, without network access."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import closing
from importlib.metadata import distribution
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

from tests.harness import PROJECT_ROOT, Server, skip_or_fail


def build_wheel(directory):
    [wheel] = WheelBuilder(str(PROJECT_ROOT)).build(directory=str(directory), versions=["standard"])
    return wheel


def create_git_url(directory):
    """Commit the working tree to a new repository in `directory`, and return its pip URL."""
    if not shutil.which("git"):
        skip_or_fail("git")
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", f"--git-dir={directory}", f"--work-tree={PROJECT_ROOT}"]
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "--all"], [*identity, "commit", "--message=Snapshot"]):
        subprocess.run([*git, *arguments], cwd=PROJECT_ROOT, env=environment, check=True)
    return f"git+{directory.as_uri()}"


def link_requirements(requirements, directory, extras=()):
    """Symlink the installed `requirements` and their transitive dependencies into `directory`."""
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if marker and not any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            continue
        installed = distribution(requirement.name)
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (directory / name).exists():
                (directory / name).symlink_to(installed.locate_file(name))
        link_requirements(installed.requires or (), directory, requirement.extras)


@pytest.mark.parametrize("create_source", [build_wheel, create_git_url])
def test_installed_package_serves_outside_the_checkout(create_source, tmp_path, monkeypatch):
    source = create_source(tmp_path / "source")
    prefix, build_packages = tmp_path / "venv", tmp_path / "build-packages"
    venv.create(prefix, symlinks=True)
    # Only declared runtime dependencies are importable, so an undeclared one fails the test.
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    link_requirements(WheelBuilder(str(PROJECT_ROOT)).metadata.core.dependencies, site_packages)
    build_packages.mkdir()
    link_requirements(["hatchling"], build_packages)
    monkeypatch.delenv("PYTHONPATH", raising=False)

    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    subprocess.run(
        [*pip, "install", "--no-index", "--no-build-isolation", source],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(build_packages)},
        check=True,
    )

    monkeypatch.setattr("tests.harness.LOANDESK_COMMAND", str(prefix / "bin/loandesk"))
    with closing(Server(tmp_path)) as server:
        response = server.start().score("salary-experience", {"salary": 7, "experience": 1})
        assert server.process.args[0] == str(prefix / "bin/loandesk")
        assert response["decision"] == "approve"
        sign_in_page = server.admin.get("/console/sign-in", headers={"Accept-Language": "vi"})
        assert "Đăng nhập" in sign_in_page.text
