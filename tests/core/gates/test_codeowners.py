import pytest

from app.core.gates.codeowners import codeowners_gate, owners_of, parse_codeowners
from app.core.gates.model import Finding, Flaw

RULES = parse_codeowners(
    "\ufeff* @lead\r\n"
    "# *.md @nobody\n"
    "*.cu @cuda @lab/kernels  # either will do\n"
    "docs/* writer@example.com\n"
    "/vendor/\n"
    "!*.py @negated\n"
    "\\#notes @escaped\n"
    "*.py not-an-owner\n"
    "/pages/[id]/ @web\n"
    "/my\\ notes/ @notes\n"
)


@pytest.mark.parametrize(
    ("path", "owners"),
    [
        ("README.md", ("lead",)),
        ("#notes", ("lead",)),
        ("src/softmax.cu", ("cuda", "lab/kernels")),
        ("src/softmax.CU", ("lead",)),
        ("docs/index.md", ("writer@example.com",)),
        ("docs/deep/index.md", ("lead",)),
        ("vendor/cub/sort.cu", ()),
        ("setup.py", ("lead",)),
        ("pages/[id]/view.js", ("web",)),
        ("pages/i/view.js", ("lead",)),
        ("my notes/a.txt", ("notes",)),
    ],
)
def test_the_last_valid_line_that_matches_wins(path, owners):
    assert owners_of(RULES, path) == owners


def test_each_set_of_owners_needs_one_approval():
    def missing(*approvers):
        paths = ["a.cu", "b.cu", "README.md", "vendor/x"]
        return codeowners_gate(RULES, paths, approvers, lambda *asked: asked == ("lab/kernels", "member")).findings

    assert missing("Lead") == (Finding(Flaw.ABSENT, "a.cu", ("cuda", "lab/kernels")),)
    assert missing("member") == (Finding(Flaw.ABSENT, "README.md", ("lead",)),)
    assert missing("lead", "member") == ()
