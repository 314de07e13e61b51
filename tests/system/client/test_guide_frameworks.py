"""The Flask and Django sites of docs/start/guide.md, run as they are printed but for their ports."""

import base64
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tailrace import Client, Refused
from tests.support import API_KEY, PATIENCE, TOKEN_SECRET, Process, clean_environment, free_port

GUIDE = (Path(__file__).parents[3] / "docs/start/guide.md").read_text("utf-8")
CHANNEL = "comments:hello"
HOOK_SECRET = "whsec_" + base64.b64encode(b"a secret for the guide's filter").decode()

# What the guide leaves to the reader's own site: a log-in and, for Django, the project.
FLASK_LOG_IN = """
@app.get("/log-in/<name>")
def log_in(name):
    session.update(user_id=1, name=name)
    return ""
"""
DJANGO_LOG_IN = """
from django.contrib.auth import get_user_model, login

def log_in(request, name):
    login(request, get_user_model().objects.create(username=name, first_name=name, is_staff=name == "Staff"))
    return HttpResponse()

urlpatterns.append(path("log-in/<name>", log_in))
"""
DJANGO_MANAGE = """
import django
from django.conf import settings
from django.core.management import call_command, execute_from_command_line

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF="urls",
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": ["templates"]}],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}},
)
django.setup()
call_command("migrate")
execute_from_command_line()
"""


def blocks(heading, language):
    """The code under each heading that matches, up to the next heading."""
    sections = "".join(each for each in re.split(r"\n##+ ", GUIDE) if re.match(heading, each))
    return "".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", sections))


class Site:
    """The guide's files in `folder`, served beside a stack that has the guide's rule."""

    def __init__(self, folder, build_stack, cleanup):
        self.folder, self.port = folder, free_port()
        rule = blocks("Before real|Flask and Django", "toml").replace("5000", str(self.port))
        stack = build_stack(config=rule, env={"TAILRACE_HOOK_SECRET": HOOK_SECRET})
        self.edge = stack.edge.url
        ports = {"8080": stack.edge.port, "8081": stack.writer.port}
        shared = re.sub("808[01]", lambda port: str(ports[port[0]]), blocks("Flask and Django", "python"))
        (folder / ".tailrace").mkdir()
        for name, value in ("api-key", API_KEY), ("token-secret", TOKEN_SECRET), ("hook-secret", HOOK_SECRET):
            (folder / ".tailrace" / name).write_text(value)
        (folder / "templates").mkdir()
        template = blocks(r"\d\.", "html")
        for name, text in ("templates/thread.html", template), ("comments.py", shared), *self.files:
            (folder / name).write_text(text, "utf-8")
        self.env = clean_environment({"FLASK_SECRET_KEY": "test"})
        command = self.python(*self.serve, self.port)
        cleanup.enter_context(Process(command, port=self.port, log_path=folder / "site.log", env=self.env))
        url = f"http://127.0.0.1:{self.port}"
        self.browser = cleanup.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE))

    def python(self, *words):
        script = f'cd "$0"\n{blocks("Flask and Django", "sh")}exec "$@"'
        return ["/bin/sh", "-c", script, self.folder, sys.executable, *words]


class Flask(Site):
    files = (("app.py", blocks("Flask\n", "python") + FLASK_LOG_IN),)
    serve = ("-m", "flask", "run", "--port")

    def announce(self, text):
        subprocess.run(self.python("-m", "flask", "announce", text), env=self.env, check=True)


class Django(Site):
    files = (("urls.py", blocks("Django\n", "python") + DJANGO_LOG_IN), ("manage.py", DJANGO_MANAGE))
    serve = ("manage.py", "runserver", "--noreload")

    def announce(self, text):
        def submit():
            form = {"text": text, "csrfmiddlewaretoken": self.browser.cookies["csrftoken"]}
            return self.browser.post("/announce", data=form).status_code

        assert submit() == 403
        self.browser.get("/log-in/Staff").raise_for_status()
        assert submit() == 204


@pytest.fixture(params=[Flask, Django])
def site(request, tmp_path, build_stack):
    with ExitStack() as cleanup:
        yield request.param(tmp_path, build_stack, cleanup)


def test_the_site_signs_tokens_filters_posts_publishes_and_renders(site):
    assert site.browser.post("/token").status_code == 401
    assert site.browser.post("/filter", json={"data": {"text": "unsigned"}}).status_code == 401
    site.browser.get("/log-in/Ann").raise_for_status()

    with Client(edge=site.edge, token=site.browser.post("/token").text) as visitor:
        visitor.publish(CHANNEL, {"text": "<b>Hi</b>", "smuggled": True})
        for data in {"text": "see http://spam.example"}, {"text": 7}, [1]:
            with pytest.raises(Refused, match=r"no links.*\(rejected\)"):
                visitor.publish(CHANNEL, data)
        site.announce("Welcome!")
        post, announcement = visitor.history(CHANNEL).messages

    assert (post.data, post.sender, post.info) == ({"text": "<b>Hi</b>"}, "1", {"name": "Ann"})
    html = site.browser.get("/").text
    assert re.findall(r'<li id="(.+?)">(.*?)</li>', html) == [
        (post.id, "Ann: <span>&lt;b&gt;Hi&lt;/b&gt;</span>"),
        (announcement.id, "Anonymous: <span>Welcome!</span>"),
    ]
    for text in f'follow("{announcement.id}")', f'data-channel="{CHANNEL}"', f'"{site.edge}/v1/client.js"':
        assert text in html
