"""Static checks of the documentation."""

import re

from loandesk.settings import Settings
from tests.harness import PROJECT_ROOT

RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")


def list_anchors(page_path):
    headings = re.findall(r"^#+ (.*)", page_path.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_relative_links_resolve():
    page_paths = [*PROJECT_ROOT.glob("*.md"), *PROJECT_ROOT.glob("docs/*.md")]
    for page_path in [*page_paths, PROJECT_ROOT / "models/README.md"]:
        for target, anchor in RELATIVE_LINK_PATTERN.findall(page_path.read_text()):
            target_path = page_path.parent / target if target else page_path
            assert target_path.exists(), (page_path.name, target)
            assert not anchor or anchor in list_anchors(target_path), (page_path.name, anchor)


def test_every_setting_is_documented():
    page = (PROJECT_ROOT / "docs/operations.md").read_text()
    documented_names = set(re.findall(r"^\| `LOANDESK_(\w+)`", page, re.MULTILINE))
    assert documented_names == {name.upper() for name in Settings.model_fields}
