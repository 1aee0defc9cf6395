"""What the installer's proxy lets through. Every server here is the test's own."""

import json
import socket
from contextlib import ExitStack

import pytest

from pytest_reproseed.extras.sandbox import proxy as proxy_module
from pytest_reproseed.extras.sandbox.proxy import (
    Destination,
    InstallerProxy,
    Reach,
    files_listed_in,
    is_on_the_internet,
)
from tests.extras.sandbox.test_installing import serving


@pytest.fixture
def server(tmp_path):
    (tmp_path / "simple").mkdir()
    with serving(tmp_path) as served:
        yield served


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start a proxy, and return a function that sends it a request and gives the reply's status."""
    folder = tmp_path / ("long" * 30)
    with ExitStack() as stack:

        def start(indexes=(), upstream=None):
            stack.enter_context(InstallerProxy(Reach(indexes, ()), upstream or {}).serving(folder))
            monkeypatch.chdir(folder)
            return ask

        yield start


def ask(line, through_the_tunnel=""):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("socket")
        client.sendall(f"{line} HTTP/1.1\r\n\r\n{through_the_tunnel}".encode())
        with client.makefile("rb") as reply:
            status = int(reply.readline().split()[1])
            if status == 200:
                reply.read()  # Only its end shows that a request has gone through a tunnel.
            return status


def test_an_index_on_loopback_can_be_read_and_nothing_beside_it(server, start):
    origin, asked = server
    ask = start([f"{origin}/simple/"])
    assert ask(f"GET {origin}/simple/") == 200
    for path in ("/", "/simpler", "/simple/../admin", "/simple/%2e%2e/admin"):
        assert ask(f"GET {origin}{path}") == 403
    assert ask(f"POST {origin}/simple/") == 501
    assert ask(f"CONNECT {origin.removeprefix('http://')}", "GET /admin HTTP/1.0\r\n\r\n") == 403
    assert asked == ["/simple/"]


def test_a_name_for_loopback_is_refused_like_its_address(server, start):
    origin, asked = server
    assert (start()(f"GET {origin.replace('127.0.0.1', 'localhost')}/"), asked) == (403, [])


def test_an_https_index_gets_a_tunnel(server, start):
    origin, asked = server
    ask = start([origin.replace("http:", "https:") + "/simple"])
    assert ask(f"CONNECT {origin.removeprefix('http://')}", "GET /simple/ HTTP/1.0\r\n\r\n") == 200
    assert asked == ["/simple/"]


def test_the_internet_needs_no_setting(server, start, monkeypatch):
    origin, _ = server
    monkeypatch.setattr(proxy_module, "is_on_the_internet", lambda address: True)
    assert start()(f"GET {origin}/simple/") == 200


def test_the_users_own_proxy_is_used_but_is_no_way_round_the_rule(server, start, tmp_path):
    origin, asked = server
    with serving(tmp_path) as (upstream, passed_on):
        ask = start([f"{origin}/simple"], {"http": upstream, "https": upstream})
        ask(f"GET {origin}/simple/")
        assert ask(f"GET {origin}/admin") == ask(f"CONNECT {origin.removeprefix('http://')}") == 403
    assert (asked, passed_on) == ([], [f"{origin}/simple/"])


def test_no_proxy_is_followed(server, start, tmp_path):
    origin, asked = server
    with serving(tmp_path) as (upstream, passed_on):
        start([origin], {"http": upstream, "no": "127.0.0.1"})(f"GET {origin}/simple/")
    assert (asked, passed_on) == (["/simple/"], [])


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "::1", "::ffff:127.0.0.1", "0.0.0.0", "192.168.0.1", "fd00::1"]
)
def test_a_local_address_is_not_on_the_internet(address):
    assert not is_on_the_internet(address)


def test_only_a_packages_files_are_learned_from_its_page():
    version = {"dist": {"tarball": "/a.tgz"}, "repository": {"url": "/admin"}}
    assert files_listed_in(json.dumps({"versions": {"1": version}}).encode(), True) == ["/a.tgz"]
    assert files_listed_in(b'<a href="../">Up</a> <a href="a.tar.gz#md5=0">a</a>', False) == [
        "a.tar.gz#md5=0"
    ]
    page = {"versions": ["1"], "files": [{"url": "../../a.whl#sha256=0"}]}
    reach = Reach(["http://index.example/simple"], ())
    reach.learn("http://index.example/simple/a/", files_listed_in(json.dumps(page).encode(), True))
    paths = ["a.whl", "a.whl.metadata", "a.whl/x", "b.whl"]
    assert [
        path for path in paths if reach.vouches_for(Destination.of(f"http://index.example/{path}"))
    ] == paths[:2]
