"""Which commits are asked, on real repositories and with a probe that reads a file."""

import pytest

from pytest_reproseed.builds.history import AtRevision, bisect, find_good
from pytest_reproseed.builds.repository import Repository

SHOWINGS = {"p": AtRevision.PASSES, "f": AtRevision.FAILS, "x": AtRevision.CANNOT_RUN}


class History:
    def __init__(self, shop):
        self.shop, self.repository = shop, Repository(shop.path)
        self.showings, self.asked = {}, []

    def add(self, letters):
        commits = []
        for letter in letters:
            self.shop.git("commit", "-q", "--allow-empty", "-m", str(len(self.showings)))
            commits.append(self.shop.git("rev-parse", "HEAD"))
            self.showings[commits[-1]] = SHOWINGS[letter]
        return commits

    def probe(self, commit):
        self.asked.append(commit)
        return self.showings[commit]


@pytest.fixture
def history(shop):
    return History(shop)


def test_the_strides_double_and_end_at_the_first_commit(history):
    commits = history.add("p" + "f" * 11)
    assert find_good(history.repository, commits[-1], history.probe) == commits[0]
    assert [11 - commits.index(commit) for commit in history.asked] == [0, 1, 2, 4, 8, 11]


def test_the_merge_base_comes_before_the_branchs_own_commits(history):
    base = history.add("pp")[-1]
    history.shop.git("checkout", "-qb", "feature")
    tip = history.add("fffff")[-1]
    assert find_good(history.repository, tip, history.probe) == base
    assert history.asked == [tip, base]


def test_a_feature_that_its_own_branch_broke_is_found_on_that_branch(history):
    history.add("xx")
    history.shop.git("checkout", "-qb", "feature")
    commits = history.add("pff")
    assert find_good(history.repository, commits[-1], history.probe) == commits[0]


@pytest.mark.parametrize("letters", ["xxxxxxpffffff", "xxxpffffffff", "pxxf", "pfxfffff"])
def test_a_good_stretch_is_found_between_two_strides_or_behind_broken_commits(history, letters):
    commits = history.add(letters)
    assert find_good(history.repository, commits[-1], history.probe) == commits[letters.index("p")]


def test_nothing_is_found_where_nothing_passes(history):
    assert find_good(history.repository, history.add("xxfff")[-1], history.probe) is None


@pytest.mark.parametrize("letters", ["pf", "pppppfff", "pxxpfxxf", "ppxppppffxf"])
def test_bisecting_names_the_first_bad_commit_and_skips_those_that_cannot_run(history, letters):
    commits = history.add(letters)
    found = bisect(history.repository, commits[0], commits[-1], history.probe)
    assert (found.bad, found.skipped) == (commits[letters.index("f")], [])


def test_bisecting_does_not_guess_next_to_a_commit_that_cannot_run(history):
    commits = history.add("ppxff")
    found = bisect(history.repository, commits[0], commits[-1], history.probe)
    assert (found.bad, found.skipped) == (commits[3], [commits[2]])


def test_bisecting_goes_into_a_merged_branch(history):
    good = history.add("p")[0]
    history.shop.git("checkout", "-qb", "side")
    side = history.add("pff")
    history.shop.git("checkout", "-q", "main")
    history.add("pp")
    history.shop.git("merge", "-q", "--no-ff", "-m", "Merge", "side")
    assert (
        bisect(history.repository, good, history.shop.git("rev-parse", "HEAD"), history.probe).bad == side[1]
    )
