"""Reads the payload of each kind of webhook as an event."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator

from app.core.events import (
    BranchMoved,
    Checked,
    Commented,
    Event,
    GroupChanged,
    Pinged,
    PullChanged,
    RerunAsked,
    Reviewed,
)
from app.core.pulls import Comment, Medium
from app.forge.payloads import (
    CommentPayload,
    Id,
    Name,
    Payload,
    PullPayload,
    Sha,
    Text,
    Time,
    Unreadable,
    User,
    is_repository_name,
    read,
)
from app.forge.reviews import InlineCommentPayload, ReviewPayload, gitea_review_id

_PUSH_ACTIONS = {"opened", "synchronize", "synchronized"}  # the last is Gitea's spelling
_PULL_ACTIONS = {
    *_PUSH_ACTIONS,
    "reopened",
    "closed",
    "edited",
    "converted_to_draft",
    "ready_for_review",
    "labeled",
    "unlabeled",
    "label_updated",  # Gitea's, like the next
    "label_cleared",
}

# The payload names the pull request nowhere else.
_GROUP_REF = re.compile(r"(?:refs/heads/)?gh-readonly-queue/.+/pr-([1-9][0-9]{0,8})-[0-9a-f]+")


def _safe_repository_name(name: str) -> str:
    if not is_repository_name(name):
        raise ValueError("expected a plain owner/name")
    return name


class _Repository(Payload):
    full_name: Annotated[Text, AfterValidator(_safe_repository_name)]


class _Action(Payload):
    action: Text


class _Ping(Payload):
    repository: _Repository | None = None  # absent for an App's or an organisation's webhook


class _Push(Payload):
    repository: _Repository
    ref: Text


class _Issue(Payload):
    number: Id
    pull_request: Payload | None = None


class _Comment(CommentPayload):
    user: User


class _IssueComment(Payload):
    repository: _Repository
    issue: _Issue
    comment: _Comment


class _Pull(PullPayload):
    user: User


class _PullChange(Payload):
    repository: _Repository
    pull_request: _Pull
    sender: User | None = None


class _NewPull(_Pull):
    created_at: Time


class _Opening(Payload):
    pull_request: _NewPull


class _Number(Payload):
    number: Id


class _Review(ReviewPayload):
    user: User
    submitted_at: Time


class _ReviewChange(Payload):
    repository: _Repository
    pull_request: _Number
    review: _Review


class _InlineComment(InlineCommentPayload):
    user: User


class _ReviewComment(Payload):
    repository: _Repository
    pull_request: _Number
    comment: _InlineComment


class _UpdatedPull(_Number):
    updated_at: Time


class _Content(Payload):
    content: Text


class _GiteaReview(Payload):
    repository: _Repository
    pull_request: _UpdatedPull
    sender: User
    review: _Content


class _Status(Payload):
    repository: _Repository
    sha: Sha
    context: Text


class _Run(Payload):
    head_sha: Sha
    name: Text


class _RunChange(Payload):
    repository: _Repository
    check_run: _Run


class _RunRerequest(_RunChange):
    sender: User


class _Suite(Payload):
    head_sha: Sha


class _SuiteRerequest(Payload):
    repository: _Repository
    check_suite: _Suite
    sender: User


class _Group(Payload):
    head_sha: Sha
    head_ref: Text
    base_sha: Sha
    base_ref: Name


class _GroupChange(Payload):
    repository: _Repository
    merge_group: _Group


def _read_ping(data: object) -> Event | None:
    repository = read(_Ping, data).repository
    return Pinged(repository.full_name) if repository else None


def _read_push(data: object) -> Event | None:
    push = read(_Push, data)
    if not push.ref.startswith("refs/heads/"):
        return None
    return BranchMoved(push.repository.full_name, push.ref.removeprefix("refs/heads/"))


def _read_comment(data: object) -> Event | None:
    if read(_Action, data).action != "created":
        return None
    payload = read(_IssueComment, data)
    if payload.issue.pull_request is None:
        return None
    return Commented(
        payload.repository.full_name, payload.issue.number, replace(payload.comment.to_comment(), edited=False)
    )


def _read_pull(data: object) -> Event | None:
    action = read(_Action, data).action
    if action not in _PULL_ACTIONS:
        return None
    payload = read(_PullChange, data)
    pull, opening = payload.pull_request.to_pull(), None
    if action == "opened":
        second = read(_Opening, data).pull_request.created_at.timestamp() // 1
        opening = Comment(pull.number, pull.author, pull.body, second, medium=Medium.DESCRIPTION, sha=pull.head)
    pusher = payload.sender.login if payload.sender and action in _PUSH_ACTIONS else ""
    return PullChanged(payload.repository.full_name, pull, opening, pusher)


def _read_group(data: object) -> Event | None:
    action = read(_Action, data).action
    if action not in ("checks_requested", "destroyed"):
        return None
    payload = read(_GroupChange, data)
    group = payload.merge_group
    if not (named := _GROUP_REF.fullmatch(group.head_ref)):
        raise Unreadable("merge_group.head_ref: expected gh-readonly-queue/BASE/pr-N-SHA")
    return GroupChanged(
        repo=payload.repository.full_name,
        number=int(named[1]),
        base=group.base_ref.removeprefix("refs/heads/"),
        parent=group.base_sha,
        head=group.head_sha,
        wanted=action == "checks_requested",
    )


def _read_review(data: object) -> Event | None:
    action = read(_Action, data).action
    if action not in ("submitted", "dismissed"):
        return None
    payload = read(_ReviewChange, data)
    comment = payload.review.to_comment(edited=False) if action == "submitted" and payload.review.body else None
    return Reviewed(payload.repository.full_name, payload.pull_request.number, comment)


def _read_gitea_review(data: object) -> Event | None:
    if read(_Action, data).action != "reviewed":
        return None
    payload = read(_GiteaReview, data)
    number, author, body = payload.pull_request.number, payload.sender.login, payload.review.content
    # The review has no time of its own here, but it is what last updated the pull request.
    second = payload.pull_request.updated_at.timestamp() // 1
    comment = Comment(gitea_review_id(number, author, second, body), author, body, second, medium=Medium.REVIEW)
    return Reviewed(payload.repository.full_name, number, comment if body else None)


def _read_review_comment(data: object) -> Event | None:
    if read(_Action, data).action != "created":
        return None
    payload = read(_ReviewComment, data)
    # One that was drafted in a pending review is updated by being published.
    comment = replace(payload.comment.to_comment(), edited=False)
    return Commented(payload.repository.full_name, payload.pull_request.number, comment)


def _read_status(data: object) -> Event | None:
    status = read(_Status, data)
    return Checked(status.repository.full_name, status.sha, status.context)


def _read_check_run(data: object) -> Event | None:
    action = read(_Action, data).action
    if action == "rerequested":
        ask = read(_RunRerequest, data)
        return RerunAsked(ask.repository.full_name, ask.check_run.head_sha, ask.check_run.name, ask.sender.login)
    if action not in ("created", "completed"):
        return None
    payload = read(_RunChange, data)
    return Checked(payload.repository.full_name, payload.check_run.head_sha, payload.check_run.name)


def _read_check_suite(data: object) -> Event | None:
    if read(_Action, data).action != "rerequested":
        return None
    ask = read(_SuiteRerequest, data)
    return RerunAsked(ask.repository.full_name, ask.check_suite.head_sha, "", ask.sender.login)


READERS: dict[str, Callable[[object], Event | None]] = {
    "ping": _read_ping,
    "push": _read_push,
    "issue_comment": _read_comment,
    "pull_request": _read_pull,
    "pull_request_review": _read_review,
    "pull_request_review_comment": _read_review_comment,
    "pull_request_approved": _read_gitea_review,
    "pull_request_rejected": _read_gitea_review,
    "pull_request_comment": _read_gitea_review,
    "merge_group": _read_group,
    "status": _read_status,
    "check_run": _read_check_run,
    "check_suite": _read_check_suite,
}
