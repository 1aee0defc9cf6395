"""Files in Git LFS. The store is written as git-lfs writes it, so these need no such program."""

from hashlib import sha256

from pytest_reproseed.builds.repository import File, Repository
from tests.builds.shop import BAD, GOOD, TEST

# With a pointer in place of its rates, the shop gives a wrong total.
RATED = GOOD.replace("100 - self.percent", "100 - self.percent * open('rates').read().startswith('on')")


def pointer(shop, content, *, is_stored):
    id_ = sha256(content.encode()).hexdigest()
    if is_stored:
        shop.write(f".git/lfs/objects/{id_[:2]}/{id_[2:4]}/{id_}", content)
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{id_}\nsize {len(content)}\n"


def test_the_content_comes_from_the_store_also_in_a_worktree(shop):
    old = shop.commit("Add", {"rates": pointer(shop, "on", is_stored=True)})
    shop.commit("Change", {"rates": "off"})
    shop.git("worktree", "add", "-q", "../linked")
    for top in (shop.path, shop.path.with_name("linked")):
        assert Repository(top).changes_to(old) == {"rates": File(b"on")}


def test_a_failure_for_want_of_the_content_is_not_minimized(shop):
    shop.commit(
        "Add", {"shop.py": RATED, "rates": pointer(shop, "on", is_stored=False), "test_shop.py": TEST}
    )
    shop.commit("Change", {"rates": "on again"})
    assert shop.minimize("--reproseed-bad=HEAD~").says(
        "lacks the content of rates. Get it with `git lfs fetch"
    )
    assert not shop.emitted()


def test_a_commit_that_fails_for_want_of_the_content_is_not_blamed(shop):
    good = shop.commit("Add", {"shop.py": RATED, "rates": "on", "test_shop.py": TEST})
    shop.commit("Move the rates", {"rates": pointer(shop, "on", is_stored=False)})
    shop.commit("Tidy", {"shop.py": BAD, "rates": "on"})
    ran = shop.minimize("--reproseed-bisect", f"--reproseed-good={good}")
    assert not shop.report().get("firstBadRevision")
    assert ran.says("lacks the content of rates")
