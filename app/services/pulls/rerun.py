"""GitHub's Re-run buttons, which stand for `retry`."""

from sqlalchemy import select

from app.core.events import RerunAsked
from app.core.pulls import Comment, Medium
from app.services.checks import check_name
from app.services.pulls.commands import last_failed, obey_in_order
from app.services.requests import NO_PULL
from app.services.turn import Turn
from app.store.tables import PullRow, RequestRow


def rerun(turn: Turn, event: RerunAsked, received_at: float) -> None:
    # The event of a fork's check names no pull request.
    pulls = select(PullRow).join(RequestRow).where(PullRow.repo_id == turn.repo_id, PullRow.number != NO_PULL)
    with turn.ctx.db.read() as session:
        if (pull := session.scalar(pulls.where(RequestRow.sha == event.sha).order_by(RequestRow.id.desc()))) is None:
            return
        failed = last_failed(session, pull)
    # The button of a try must not put a failed approval back in the queue.
    is_about_another = failed and (failed.sha != event.sha or event.name not in ("", check_name(failed)))
    words = f"{turn.ctx.triggers[0]} {'status' if is_about_another else 'retry'}"
    click = Comment(int(received_at * 1000), event.user, words, int(received_at), medium=Medium.BUTTON)
    obey_in_order(turn, pull.number, click, received_at)
