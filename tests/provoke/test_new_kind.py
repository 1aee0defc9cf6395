"""One class is all that a new kind of fault needs."""

KIND = """
    from dataclasses import dataclass

    from pytest_reproseed.runtime.faults import RequestFault
    from pytest_reproseed.runtime.holds import Refusal

    @dataclass(frozen=True, kw_only=True)
    class RateLimit(RequestFault):
        name = "rate_limit"
        noun = "rate limit(s)"
        breaks_a_request = True

        def apply(self, network):
            network.gateway.faults.append(Refusal(self.match(network), 429))

        @classmethod
        def suspects(cls, clues):
            for request, status in clues.errors:
                if status == 429:
                    yield 5, (cls(method=request.method, url=request.url),)

        def __str__(self):
            return f"{self.request} is over its rate limit"
"""
TEST = """
    from contextlib import closing
    from http.client import HTTPConnection

    import pytest

    def status_of(url, network):
        with closing(HTTPConnection("127.0.0.1", network.gateway.port)) as proxy:
            proxy.request("GET", url)
            return proxy.getresponse().status

    @pytest.mark.reproseed
    def test_home(reproseed_network):
        status = status_of("ORIGIN/", reproseed_network)
        assert status == 200
"""


def test_a_kind_that_one_class_defines_is_tried_and_the_emitted_test_causes_it(project, app):
    app.routes["GET /"] = lambda handler: handler.answer(200 if len(app.seen("GET /")) % 3 else 429)
    project.write("conftest.py", KIND)
    project.write("test_home.py", TEST.replace("ORIGIN", app.origin))
    project.minimize()
    report = project.report()
    assert report["status"] == "verified-one-minimal"
    assert "GET / is over its rate limit" in report["findingInWords"]
    (emitted,) = project.emitted()
    assert 'reproseed_network.rate_limit(method="GET", url="/")' in emitted.read_text()
    ran = project.pytest(emitted)
    assert ran.outcomes == {"failed": 1} and ran.says("assert 429 == 200")
