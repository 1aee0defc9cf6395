"""Small Flask, FastAPI and Django apps around the snippets in the docs. Each page saves twice on a click."""

import re

from tests.project import ROOT

PAGE = """<!doctype html><link rel="icon" href="data:,">
<input id="email"> <input id="note"> <button id="save">Save</button>
<script>
  const post = () => fetch("/api/records?email=" + document.getElementById("email").value, {method: "POST"});
  document.getElementById("save").onclick = () => post().then(post);
</script>"""

_FLASK = f"""
from flask import request
app.get("/", endpoint="page")(lambda: {PAGE!r})
app.get("/api/records", endpoint="list")(lambda: records)
app.post("/api/records", endpoint="save")(lambda: records.append(request.args.to_dict()) or "")
"""
_FASTAPI = f"""
from fastapi.responses import HTMLResponse
app.get("/")(lambda: HTMLResponse({PAGE!r}))
app.get("/api/records")(lambda: records)
app.post("/api/records")(lambda email: records.append({{"email": email}}))
"""
_DJANGO = {
    "manage.py": """
        import os
        from django.core.management import execute_from_command_line
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
        execute_from_command_line()
    """,
    "shop/__init__.py": "",
    "shop/settings.py": """
        SECRET_KEY = "dummy"
        ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
        INSTALLED_APPS = ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db", "TEST": {"NAME": "test.db"}}}
        DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
        ROOT_URLCONF = "shop.urls"
        STATIC_URL = "/static/"
        WSGI_APPLICATION = "shop.wsgi.application"
    """,
    "shop/models.py": """
        from django.db import models
        class Record(models.Model):
            email = models.TextField()
    """,
    "shop/urls.py": f"""
        from django.http import HttpResponse, JsonResponse
        from django.urls import path
        from shop.models import Record
        def records(request):
            if request.method == "POST":
                Record.objects.create(email=request.GET["email"])
            return JsonResponse(list(Record.objects.values("email")), safe=False)
        urlpatterns = [path("", lambda request: HttpResponse({PAGE!r})), path("api/records", records)]
    """,
}


def snippet(framework):
    text = (ROOT / "docs" / "preparing-an-app.md").read_text(encoding="utf-8")
    (found,) = re.findall(rf"^```py\n(# \S+ for {framework}\n.*?)^```", text, re.MULTILINE | re.DOTALL)
    return found


def flask(project):
    project.write("app.py", snippet("Flask") + _FLASK)
    return ["python", "-m", "flask", "run", "--port", "{port}"]


def fastapi(project):
    project.write("app.py", snippet("FastAPI") + _FASTAPI)
    return ["python", "-m", "uvicorn", "app:app", "--port", "{port}", "--lifespan", "on"]


def django(project):
    for name, text in _DJANGO.items():
        project.write(name, text)
    project.write("shop/wsgi.py", snippet("Django"))
    assert project.run("python", "manage.py", "migrate", "--run-syncdb").code == 0
    return ["python", "manage.py", "runserver", "127.0.0.1:{port}", "--noreload"]


def django_asgi(project):
    django(project)
    project.write("shop/asgi.py", snippet("Django").replace("wsgi", "asgi").replace("WSGI", "ASGI"))
    return ["python", "-m", "uvicorn", "shop.asgi:application", "--port", "{port}"]


FRAMEWORKS = {write.__name__: write for write in (flask, fastapi, django, django_asgi)}
"""Each writes its app into a project, and returns the command that launches it."""
