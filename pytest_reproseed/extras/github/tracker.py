"""Keep one issue for each fingerprint, although replies get lost and others file at the same moment.

An issue is found by the marker in its body, among all of the repository's issues. After a lost reply, the
tracker looks whether the issue or comment arrived before it sends it again. Of two issues that were filed at
once, the later is closed, and its run is counted on the earlier one.

Anybody can copy a marker, so a stranger's issues and comments are passed over.

A run closes or reopens an issue only if the server vouches for its commit. It is judged by the checkout that its
report names, never by the one in which it is filed. `scrub.volatile` defines the fingerprint.
"""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.github.api import ATTEMPTS, Issue, Refused, RepositoryIssues, Unanswered
from pytest_reproseed.extras.github.markdown import IssueTally, Marked, code, moment
from pytest_reproseed.extras.github.text import Sighting, ci_run
from pytest_reproseed.report.checkout import objection_to
from pytest_reproseed.report.model import CheckoutRecord
from pytest_reproseed.report.summary import printable

_SIGHTING = re.compile(r"<!-- reproseed-sighting: (\w+) -->")
"""Its word is the ids of the runs that it counts, joined by underscores."""
_GONE = (404, 410)


class IssueAction(str, Enum):
    CREATED = "created"
    UPDATED = "updated"
    REOPENED = "reopened"
    LEFT_CLOSED = "left-closed"
    CLOSED = "closed"
    LEFT_OPEN = "left-open"
    NOTHING = "nothing"


_WORDS = {
    IssueAction.CREATED: ("Created {}", "Would create an issue"),
    IssueAction.UPDATED: ("Updated {}", "Would update {}"),
    IssueAction.REOPENED: ("Reopened {} as a regression", "Would reopen {} as a regression"),
    IssueAction.LEFT_CLOSED: ("Left {} closed", "Would leave {} closed"),
    IssueAction.CLOSED: ("Closed {}", "Would close {}"),
    IssueAction.LEFT_OPEN: ("Left {} open", "Would leave {} open"),
    IssueAction.NOTHING: ("Nothing to do", "Nothing to do"),
}


@dataclass(frozen=True)
class Filed:
    action: IssueAction
    issue: Issue | None = None
    count: int | None = None
    why: str = ""

    def in_words(self, *, dry_run: bool = False) -> str:
        name = f"issue {self.issue.number}" if self.issue else ""
        counts = self.count and self.count > 1 and self.action is not IssueAction.NOTHING
        count = f", seen {self.count} times" if counts else ""
        url = f" {self.issue.html_url}" if self.issue and self.issue.html_url.isprintable() else ""
        return (
            f"{_WORDS[self.action][dry_run].format(name)}{count}{f': {self.why}' if self.why else ''}.{url}"
        )


NO_FAILURE = Filed(IssueAction.NOTHING, why="the run ended without a test")


class IssueTracker:
    """`checkout` is where the tests that close issues have passed. Without one, their branch is not asked for."""

    def __init__(self, repository: RepositoryIssues, checkout: CheckoutRecord | None = None) -> None:
        self._repository = repository
        self._checkout = checkout
        self._issues: dict[int, Issue] = {}
        self._all_listed = False

    def plan(self, *sightings: Sighting) -> Filed:
        """Say what `file` would do. This only reads."""
        return self._plan(sightings)[0]

    def file(self, *sightings: Sighting) -> Filed:
        """File runs of one bug, which count as one."""
        if sightings[0].fingerprint:
            self._require_token()
        plan, sighting = self._plan(sightings)
        if plan.action is IssueAction.CREATED:
            if ours := self._create(sighting):
                return Filed(IssueAction.CREATED, ours, 1)
            plan, sighting = self._plan(sightings)
            if plan.action is IssueAction.CREATED:
                raise ReproseedError("The issue for this bug went away while it was being filed. Try again.")
        return (
            self._update(plan, sighting)
            if plan.action in (IssueAction.UPDATED, IssueAction.REOPENED)
            else plan
        )

    def _plan(self, sightings: Sequence[Sighting]) -> tuple[Filed, Sighting]:
        """Decide what to do, and which run to tell of."""
        sighting = _as_one(sightings)
        if not sighting.fingerprint:
            return NO_FAILURE, sighting
        if not (issue := self._find(sighting.fingerprint)):
            return Filed(IssueAction.CREATED, count=1), sighting
        if _is_declined(issue):
            reason = "a duplicate" if issue.state_reason == "duplicate" else "not planned"
            return Filed(IssueAction.LEFT_CLOSED, issue, why=f"it was closed as {reason}"), sighting
        tally = Marked(issue.body).tally
        count = tally.count if tally else 1
        if not (new := self._uncounted(sightings, issue)):
            return Filed(
                IssueAction.NOTHING, issue, count, f"this run is on issue {issue.number} already"
            ), sighting
        if issue.state == "open":
            return Filed(IssueAction.UPDATED, issue, count + 1), _as_one(new)
        if not (later := [run for run in new if _is_after_closing(run, issue)]):
            return Filed(
                IssueAction.LEFT_CLOSED, issue, why="this run is from before it was closed"
            ), sighting
        objections = [
            self._why_it_proves_nothing(run.report.checkout, issue.closed_at, "the issue was closed")
            for run in later
        ]
        if regressions := [run for run, why in zip(later, objections, strict=True) if not why]:
            return Filed(IssueAction.REOPENED, issue, count + 1), _as_one(regressions)
        return Filed(IssueAction.LEFT_CLOSED, issue, why=objections[0]), sighting

    def _why_it_proves_nothing(
        self, checkout: CheckoutRecord | None, since: datetime | None, event: str
    ) -> str:
        """Return nothing if that checkout was the default branch, as it stood at that event or later."""
        if not checkout:
            return "this run does not say where it was made. Minimize again on the default branch"
        if objection := objection_to(checkout, self._repository.default_branch):
            # A report may be a stranger's.
            return printable(objection)
        if not checkout.commit:
            return "this run names no commit. Without git, name it in GITHUB_SHA when you run pytest"
        # A clone that was not fetched and a workflow that is run again take an old commit for the branch.
        if not (gap := self._repository.gap_to_default_branch(checkout.commit)):
            return (
                f"the server does not confirm that {printable(checkout.commit[:7])} is on the default branch. "
                "Push that commit, and give GITHUB_TOKEN the permission `contents: read`"
            )
        if gap.behind_by:
            return f"this ran at {checkout.commit[:7]}, which is not on the default branch"
        if since and gap.may_begin_by(since):
            return f"this ran at {checkout.commit[:7]}, which lacks commits from before {event}"
        return ""

    def _uncounted(self, sightings: Sequence[Sighting], issue: Issue) -> list[Sighting]:
        counted = {run for word in self._sightings_on(issue.number) for run in word.split("_")}
        times = []
        if tally := Marked(issue.body).tally:
            counted.update(tally.runs)
            # A run that was counted without its id is known only by its time.
            times = [tally.first, tally.last] if len(counted) < tally.count else []
        return [run for run in sightings if run.run_id not in counted and run.when not in times]

    def close(self, fingerprint: str, tests: list[str], browsers: set[str]) -> Filed:
        """Close a bug's issue. `browsers` are those that the tests passed in."""
        self._require_token()
        issue = self._find(fingerprint)
        if not issue or issue.state == "closed":
            return Filed(IssueAction.NOTHING, why="it has no open issue")
        tally = Marked(issue.body).tally
        seen = tally.last if tally else issue.created_at
        if self._checkout and (
            why := self._why_it_proves_nothing(self._checkout, seen, "the bug was last seen")
        ):
            return Filed(IssueAction.LEFT_OPEN, issue, why=why)
        if browsers and tally and (missed := sorted(set(tally.browsers) - browsers)):
            return Filed(IssueAction.LEFT_OPEN, issue, why=f"the test did not run in {', '.join(missed)}")
        # First, or each run that may comment but not close would leave another comment.
        self._repository.change(issue.number, state="closed", state_reason="completed")
        text = f"The test for this bug passes now: {', '.join(map(code, tests[:20]))}.{ci_run()}"
        text += "\n\nThis issue is reopened if a later run shows the bug again."
        self._comment(issue.number, f"passed: {secrets.token_hex(8)}", text)
        return Filed(IssueAction.CLOSED, issue)

    def _require_token(self) -> None:
        if not self._repository.api.token:
            raise ReproseedError(
                f"GITHUB_TOKEN is not set. Set it to a token that may write issues in {self._repository.name}."
            )

    def _listed(self, fingerprint: str, filer: str | None = None) -> list[Issue]:
        """List our issues of a bug: the open ones, then the fixed ones, and the oldest first among each."""
        if not self._all_listed:
            self._issues = {issue.number: issue for issue in self._repository.issues()}
            self._all_listed = True
        found = [issue for issue in self._issues.values() if Marked(issue.body).fingerprint == fingerprint]
        ours = [issue for issue in found if _is_by(issue, filer) or self._repository.is_ours(issue)]
        return sorted(ours, key=lambda issue: (issue.state != "open", _is_declined(issue), issue.number))

    def _list_newer(self) -> None:
        """Read only the issues that are new, so that a large repository is not read twice."""
        newest, previous = max(self._issues, default=0), 0
        for issue in self._repository.issues():
            if issue.number <= newest and issue.number < previous:
                break
            self._issues[issue.number], previous = issue, issue.number

    def _find(self, fingerprint: str) -> Issue | None:
        """Read a bug's issue as it is now, since the list may be minutes old."""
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
        """Create the issue. Return None if someone else was first."""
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
            if twins := self._listed(sighting.fingerprint, filer):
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
        if plan.action is IssueAction.REOPENED:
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
        return {
            found[1]
            for comment in self._repository.comments(number)
            if (found := _SIGHTING.match(comment.body)) and self._repository.is_ours(comment)
        }

    def _comment(self, number: int, label: str, text: str) -> None:
        marker = f"<!-- reproseed-{label} -->"
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return self._repository.comment(number, f"{marker}\n{text}")
            except Unanswered:
                self._repository.api.wait(attempt)
                if any(comment.body.startswith(marker) for comment in self._repository.comments(number)):
                    return None
                if attempt == ATTEMPTS:
                    raise


def _as_one(sightings: Sequence[Sighting]) -> Sighting:
    """Return the run that speaks for all: a verified one if there is any, and of those the latest."""
    best = max(sightings, key=lambda run: (run.report.status.verified, run.when))
    return replace(best, companions=tuple(sorted({run.run_id for run in sightings} - {best.run_id})))


def _is_after_closing(sighting: Sighting, issue: Issue) -> bool:
    """Tell whether a run began after the closing. A file's own time is no proof: a download renews it."""
    return not issue.closed_at or (bool(sighting.report.started_at) and sighting.when >= issue.closed_at)


def _is_declined(issue: Issue) -> bool:
    return issue.state == "closed" and issue.state_reason in ("not_planned", "duplicate")


def _is_by(issue: Issue, filer: str | None) -> bool:
    tally = Marked(issue.body).tally
    return bool(tally and tally.filer == filer)


def _added(old: IssueTally | None, new: IssueTally, issue: Issue, count: int) -> IssueTally:
    old = old or new.model_copy(update={"first": issue.created_at or new.first})
    runs = list(dict.fromkeys([*old.runs, *new.runs]))
    return IssueTally(
        count=max(count, old.count),
        first=min(old.first, new.first),
        last=max(old.last, new.last),
        browsers=sorted({*old.browsers, *new.browsers}),
        filer=old.filer,
        # A body has little room. The earliest stay, since no comment names them.
        runs=runs[:100] + runs[100:][-50:],
    )
