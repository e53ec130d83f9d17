"""Listing only part of a tree must find what a look at every file would."""

import itertools

from pathspec import GitIgnoreSpec

from app.core.config import Config, Suite
from app.git.contents import Contents
from app.git.mirror import Mirror
from app.git.run import git

FILES = sorted(["a.py", "tests/a.py", "tests/unit/b.py", "tests.old/a.py", "src/tests/a.py", "src/b.py"])
PATTERNS = ["tests/*.py", "/tests/**", "tests/", "tests/ ", "tests/unit/", "*/tests/a.py", "a.py", "src/*", "!tests/a*"]


def test_patterns_match_the_same_files_in_any_order_of_asking(tmp_path):
    for file in FILES:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    git(tmp_path, "init")
    git(tmp_path, "add", "--all")
    mirror, tree = Mirror(tmp_path / ".git"), git(tmp_path, "write-tree").stdout.decode().strip()

    for first, second in itertools.permutations(PATTERNS, 2):
        contents = Contents(mirror, tree)
        for patterns in ((first,), (second,), (first, second)):
            found = contents.inputs(Suite("unit", "run", tests=patterns), Config()).files
            assert list(found) == list(GitIgnoreSpec.from_lines(patterns).match_files(FILES)), patterns
