import pytest
import yaml

from pytest_reproseed.recording.recorder import Recorder
from pytest_reproseed.runtime.browsers import patch_launch

HEAD = '<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">'


@pytest.fixture
def tab(browser_type, request, app):
    """A page on the tiny app, with no gateway between."""
    patch_launch(browser_type)
    context = request.getfixturevalue("browser").new_context(base_url=app.origin)
    yield context.new_page()
    context.close()


class Studio:
    def __init__(self, page, app, folder):
        self.page, self.app, self.path = page, app, folder / "visit.scenario.yaml"
        self.recorder = Recorder(page)

    def show(self, markup, **others):
        self.app.routes.update({f"/{name}": HEAD + text for name, text in others.items()})
        self.app.routes["GET /"] = HEAD + markup
        self.page.goto("/")
        return self.page

    def all_steps(self):
        self.saved = self.recorder.save(self.path, force=True)
        return yaml.safe_load(self.path.read_text(encoding="utf-8"))["steps"]

    def steps(self):
        """After the first goto, as tuples of values, and without those that depend on the machine's speed."""
        return [
            tuple(step.values()) for step in self.all_steps()[1:] if step["kind"] not in ("wait", "delay")
        ]


@pytest.fixture
def studio(tab, app, tmp_path):
    return Studio(tab, app, tmp_path)
