"""What `from-issue` sends to a model, here a mock on loopback, has no password of the project."""

import json

from tests.extras.from_issue.slugs import commit
from tests.planted import holding

PASSWORD = "Xk9vQ2mDummy7Lp4Zr8"


def test_no_password_is_sent_to_the_provider_or_kept_in_the_bundle(project, app):
    files = {
        "settings.py": f"DB_PASSWORD = '{PASSWORD}'\nURL = 'amqp://app:swordfish@queue'\n",
        "database.yml": "password: Summer2026!\n",
        "lib.py": "def connect(password):\n    return open_with('Summer2026!', password=password)\n",
        ".env": "MAILER=Zk3v9QpL2xWm8RtY4bNc\n",
        "mail.py": "send('Zk3v9QpL2xWm8RtY4bNc')\n",
        "README.md": "Run `app --password Egret-4410`.\n",
    }
    commit(project.path / "p", files, "buggy")
    app.routes["/v1/responses"] = {}
    env = {"OPENAI_BASE_URL": f"{app.origin}/v1", "OPENAI_API_KEY": "dummy-provider-key-93ab"}
    project.reproseed(
        "from-issue", "--repo", "p", "--provider", "openai", "--no-install", "-o", "ev", env=env
    )
    sent = json.dumps([json.loads(request.body) for request in app.seen("POST /v1/responses")])
    assert "open_with('<redacted>', password=password)" in sent
    planted = (PASSWORD, "swordfish", "Summer2026", "Egret-4410", "Zk3v9Q")
    assert [secret for secret in planted if secret in sent] == []
    assert holding(project.path / "ev", *planted) == {}
