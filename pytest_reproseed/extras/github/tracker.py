"""Keep one issue for each fingerprint, although replies get lost and others file at the same moment."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.github.api import ATTEMPTS, Refused, Unanswered
from pytest_reproseed.extras.github.checkout import Checkout
from pytest_reproseed.extras.github.markdown import code
from pytest_reproseed.extras.github.marker import Marked, Tally, moment
from pytest_reproseed.extras.github.repository import Issue, Repository
from pytest_reproseed.extras.github.text import Sighting, ci_run

_SIGHTING = re.compile(r"<!-- reproseed-sighting: (\w+) -->")
"""Its word is the ids of the runs that it counts, joined by underscores."""
_GONE = (404, 410)


class Action(str, Enum):
    CREATED = "created"
    UPDATED = "updated"
    REOPENED = "reopened"
    LEFT_CLOSED = "left-closed"
    CLOSED = "closed"
    LEFT_OPEN = "left-open"
    NOTHING = "nothing"


_WORDS = {
    Action.CREATED: ("Created {}", "Would create an issue"),
    Action.UPDATED: ("Updated {}", "Would update {}"),
    Action.REOPENED: ("Reopened {} as a regression", "Would reopen {} as a regression"),
    Action.LEFT_CLOSED: ("Left {} closed", "Would leave {} closed"),
    Action.CLOSED: ("Closed {}", "Would close {}"),
    Action.LEFT_OPEN: ("Left {} open", "Would leave {} open"),
    Action.NOTHING: ("Nothing to do", "Nothing to do"),
}


@dataclass(frozen=True)
class Filed:
    action: Action
    issue: Issue | None = None
    count: int | None = None
    why: str = ""

    def in_words(self, *, dry_run: bool = False) -> str:
        name = f"issue {self.issue.number}" if self.issue else ""
        counts = self.count and self.count > 1 and self.action is not Action.NOTHING
        count = f", seen {self.count} times" if counts else ""
        url = f" {self.issue.html_url}" if self.issue and self.issue.html_url.isprintable() else ""
        return (
            f"{_WORDS[self.action][dry_run].format(name)}{count}{f': {self.why}' if self.why else ''}.{url}"
        )


NO_FAILURE = Filed(Action.NOTHING, why="the run ended without a test")


class Tracker:
    """`checkout` is where the tests have just run. A run's folder that is filed later does not say."""

    def __init__(self, repository: Repository, checkout: Checkout | None = None) -> None:
        self._repository = repository
        self._checkout = checkout
        self._issues: dict[int, Issue] = {}
        self._all_listed = False

    def plan(self, *sightings: Sighting) -> Filed:
        """What `file` would do. This only reads."""
        return self._plan(sightings)[0]

    def file(self, *sightings: Sighting) -> Filed:
        """File runs of one bug, which count as one."""
        if sightings[0].fingerprint:
            self._require_token()
        plan, sighting = self._plan(sightings)
        if plan.action is Action.CREATED:
            if ours := self._create(sighting):
                return Filed(Action.CREATED, ours, 1)
            plan, sighting = self._plan(sightings)
            if plan.action is Action.CREATED:
                raise ReproseedError("The issue for this bug went away while it was being filed. Try again.")
        return self._update(plan, sighting) if plan.action in (Action.UPDATED, Action.REOPENED) else plan

    def _plan(self, sightings: Sequence[Sighting]) -> tuple[Filed, Sighting]:
        """Also returns the run to tell of."""
        sighting = _as_one(sightings)
        if not sighting.fingerprint:
            return NO_FAILURE, sighting
        if not (issue := self._find(sighting.fingerprint)):
            return Filed(Action.CREATED, count=1), sighting
        if _is_declined(issue):
            reason = "a duplicate" if issue.state_reason == "duplicate" else "not planned"
            return Filed(Action.LEFT_CLOSED, issue, why=f"it was closed as {reason}"), sighting
        tally = Marked(issue.body).tally
        count = tally.count if tally else 1
        if not (new := self._uncounted(sightings, issue)):
            return Filed(
                Action.NOTHING, issue, count, f"this run is on issue {issue.number} already"
            ), sighting
        if issue.state == "open":
            return Filed(Action.UPDATED, issue, count + 1), _as_one(new)
        if not (later := [one for one in new if _is_after_closing(one, issue)]):
            return Filed(Action.LEFT_CLOSED, issue, why="this run is from before it was closed"), sighting
        if objection := self._not_on_default_branch():
            return Filed(Action.LEFT_CLOSED, issue, why=objection), sighting
        return Filed(Action.REOPENED, issue, count + 1), _as_one(later)

    def _uncounted(self, sightings: Sequence[Sighting], issue: Issue) -> list[Sighting]:
        counted = {run for word in self._sightings_on(issue.number) for run in word.split("_")}
        times = []
        if tally := Marked(issue.body).tally:
            counted.update(tally.runs)
            # A run that was counted without its id is known only by its time.
            times = [tally.first, tally.last] if len(counted) < tally.count else []
        return [one for one in sightings if one.run_id not in counted and one.when not in times]

    def close(self, fingerprint: str, tests: list[str], browsers: set[str]) -> Filed:
        """`browsers` are those that the tests passed in."""
        self._require_token()
        issue = self._find(fingerprint)
        if not issue or issue.state == "closed":
            return Filed(Action.NOTHING, why="it has no open issue")
        if objection := self._not_on_default_branch():
            return Filed(Action.LEFT_OPEN, issue, why=objection)
        tally = Marked(issue.body).tally
        if browsers and tally and (missed := sorted(set(tally.browsers) - browsers)):
            return Filed(Action.LEFT_OPEN, issue, why=f"the test did not run in {', '.join(missed)}")
        # First, or each run that may comment but not close would leave another comment.
        self._repository.change(issue.number, state="closed", state_reason="completed")
        text = f"The test for this bug passes now: {', '.join(map(code, tests[:20]))}.{ci_run()}"
        text += "\n\nThis issue is reopened if a later run shows the bug again."
        self._comment(issue.number, f"passed: {secrets.token_hex(8)}", text)
        return Filed(Action.CLOSED, issue)

    def _not_on_default_branch(self) -> str | None:
        return self._checkout.objection(self._repository.default_branch) if self._checkout else None

    def _require_token(self) -> None:
        if not self._repository.api.token:
            raise ReproseedError(
                f"GITHUB_TOKEN is not set. Set it to a token that may write issues in {self._repository.name}."
            )

    def _listed(self, fingerprint: str) -> list[Issue]:
        """The one that counts comes first: an open one, else a fixed one, and of those the oldest."""
        if not self._all_listed:
            self._issues = {issue.number: issue for issue in self._repository.issues()}
            self._all_listed = True
        found = [issue for issue in self._issues.values() if Marked(issue.body).fingerprint == fingerprint]
        return sorted(found, key=lambda issue: (issue.state != "open", _is_declined(issue), issue.number))

    def _list_newer(self) -> None:
        """A large repository is not read twice."""
        newest, previous = max(self._issues, default=0), 0
        for issue in self._repository.issues():
            if issue.number <= newest and issue.number < previous:
                break
            self._issues[issue.number], previous = issue, issue.number

    def _find(self, fingerprint: str) -> Issue | None:
        """As it is now, since the list may be minutes old."""
        for listed in self._listed(fingerprint):
            try:
                issue = self._repository.issue(listed.number)
            except Refused as error:
                if error.status not in _GONE:
                    raise
            else:
                if Marked(issue.body).fingerprint == fingerprint:
                    # One that has just been moved has another number there, and ours leads to it.
                    return issue.model_copy(update={"number": listed.number})
            self._issues.pop(listed.number)
        return None

    def _create(self, sighting: Sighting) -> Issue | None:
        """None if someone else was first."""
        assert sighting.fingerprint
        filer, made = secrets.token_hex(8), None
        for attempt in range(1, ATTEMPTS + 1):
            lost = None
            try:
                made = self._repository.create(sighting.title(), sighting.body(filer))
            except Unanswered as error:
                lost = error
                self._repository.api.wait(attempt)
            try:
                self._list_newer()
            except ReproseedError:
                # The issue is there, so this is no failure to file.
                if not made:
                    raise
            if made:
                self._issues.setdefault(made.number, made)
            if twins := self._listed(sighting.fingerprint):
                break
            if not lost:
                return made
            if attempt == ATTEMPTS:
                raise lost
        first, *later = twins
        # Each filer withdraws only its own, and all agree on which one stays.
        for twin in later:
            if _is_by(twin, filer):
                said = f"Duplicate of #{first.number}, which was filed at the same moment."
                closed = self._repository.change(
                    twin.number, body=said, state="closed", state_reason="not_planned"
                )
                self._issues[twin.number] = closed
        return first if _is_by(first, filer) else None

    def _update(self, plan: Filed, sighting: Sighting) -> Filed:
        assert plan.issue and plan.count
        number, report = plan.issue.number, sighting.report
        opening = "Seen again"
        if plan.action is Action.REOPENED:
            self._repository.change(number, state="open")
            opening = "Reopened as a regression: this was closed, and was seen again"
        self._comment(
            number,
            f"sighting: {'_'.join(sighting.run_ids[:1000])}",
            f"{opening} on {moment(sighting.when)}, by {code(report.node_id)}. "
            f"The run's folder is {code(sighting.folder_name)}.{ci_run()}{sighting.news()}",
        )
        # A body cannot be changed atomically, and a comment can be added so. So comments keep the count.
        count = 0
        for _ in range(ATTEMPTS):
            seen = self._sightings_on(number)
            if count > len(seen):
                break
            marked = Marked(self._repository.issue(number).body)
            if not marked.fingerprint:
                break
            tally = _added(marked.tally, sighting.tally(), plan.issue, max(plan.count, len(seen) + 1))
            self._repository.change(number, body=marked.counted(tally))
            count = tally.count
        return Filed(plan.action, plan.issue, count or plan.count)

    def _sightings_on(self, number: int) -> set[str]:
        return {found[1] for one in self._repository.comments(number) if (found := _SIGHTING.match(one.body))}

    def _comment(self, number: int, label: str, text: str) -> None:
        marker = f"<!-- reproseed-{label} -->"
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return self._repository.comment(number, f"{marker}\n{text}")
            except Unanswered:
                self._repository.api.wait(attempt)
                if any(one.body.startswith(marker) for one in self._repository.comments(number)):
                    return None
                if attempt == ATTEMPTS:
                    raise


def _as_one(sightings: Sequence[Sighting]) -> Sighting:
    """Return the run that speaks for all: a verified one if there is any, and of those the latest."""
    best = max(sightings, key=lambda one: (one.report.status.verified, one.when))
    return replace(best, companions=tuple(sorted({one.run_id for one in sightings} - {best.run_id})))


def _is_after_closing(sighting: Sighting, issue: Issue) -> bool:
    """A report with no time of its own has that of its file, which a download renews."""
    return not issue.closed_at or (bool(sighting.report.started_at) and sighting.when >= issue.closed_at)


def _is_declined(issue: Issue) -> bool:
    return issue.state == "closed" and issue.state_reason in ("not_planned", "duplicate")


def _is_by(issue: Issue, filer: str) -> bool:
    tally = Marked(issue.body).tally
    return bool(tally and tally.filer == filer)


def _added(old: Tally | None, new: Tally, issue: Issue, count: int) -> Tally:
    old = old or new.model_copy(update={"first": issue.created_at or new.first})
    runs = list(dict.fromkeys([*old.runs, *new.runs]))
    return Tally(
        count=max(count, old.count),
        first=min(old.first, new.first),
        last=max(old.last, new.last),
        browsers=sorted({*old.browsers, *new.browsers}),
        filer=old.filer,
        # A body has little room. The earliest stay, since no comment names them.
        runs=runs[:100] + runs[100:][-50:],
    )
