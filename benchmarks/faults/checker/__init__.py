"""Judges a campaign from the forge and the jobs' own records alone. It shares no code with mergewarp."""

from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.faults.checker.conversation import check_conversation
from benchmarks.faults.checker.landings import check_landings, check_leftover, check_tries, read_landings, read_passes
from benchmarks.faults.checker.rules import Rule, Violation

if TYPE_CHECKING:
    from app.demo.standin import Repo

__all__ = ["Rule", "Violation", "check"]


def check(repo: "Repo", records: Path) -> list[Violation]:
    landings, passes = read_landings(repo), read_passes(records)
    found = list(check_landings(repo, landings, passes))
    landed = {number for landing in landings for number, _ in landing.heads}
    for pull in repo.pulls.values():
        found += check_conversation(pull, landed=pull.number in landed)
        found += check_tries(pull, passes)
        if pull.number not in landed:
            found += check_leftover(pull)
    found += (
        Violation(Rule.SETTLED, f"{repo.name}@{sha}", f"`{name}` is pending") for sha, name in repo.pending_checks()
    )
    return found
