import json
import re
import shlex
import string
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.scrub import secret_values
from pytest_reproseed.scrub.redaction import (
    find_secrets,
    redact,
    redact_code,
    redact_fact,
    redact_headers,
    redact_known,
    redact_learned,
)
from pytest_reproseed.scrub.secret_shapes import SecretKind
from pytest_reproseed.scrub.secret_values import (
    learn_headers,
    learn_secret,
    learn_stored,
    learned_secrets,
    notice_dotenv,
    remember_secret,
)

# Put together here, so that no scanner takes this file for a leak.
GITHUB = "ghp" + "_" + "a1B2" * 9
KEY = "-----BEGIN RSA " + "PRIVATE KEY-----\n" + "QUJD" * 16 + "\n-----END RSA " + "PRIVATE KEY-----"
JWT = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(secret_values, "_remembered", set())


HIDDEN = [
    (f"push with {GITHUB}.", "push with <redacted>."),
    (rf'"a\n{GITHUB}"', r'"a\n<redacted>"'),
    (f"\x1b[31m{GITHUB}\x1b[0m", "\x1b[31m<redacted>\x1b[0m"),
    ("sk-" + "ant-api03-abcDEF123 AKIA" + "ABCDEFGHIJKLMNOP", "<redacted> <redacted>"),
    (f"İ {JWT} ?token=abc", "İ <redacted> ?token=<redacted>"),
    (f"a\n{KEY}\nb", "a\n<redacted>\nb"),
    (json.dumps(KEY), '"<redacted>"'),
    (KEY.partition("\n-----END")[0], "<redacted>"),
    ("Authorization: Basic dTpw\nAccept: */*", "Authorization: Basic <redacted>\nAccept: */*"),
    ("curl -H 'X-Api-Key: abc' x", "curl -H 'X-Api-Key: <redacted>' x"),
    ('Cookie: a=1; b="2"; c=3\nHost: x', "Cookie: <redacted>\nHost: x"),
    ("{'set-cookie': 'sid=1; Path=/', 'a': 'b'}", "{'set-cookie': '<redacted>', 'a': 'b'}"),
    ("('Authorization', 'Bearer abc123abc123')", "('Authorization', 'Bearer <redacted>')"),
    ("postgres://me:hun/ter#2?x@db/x", "postgres://<redacted>@db/x"),
    ("postgres://me:p@ss@db:5432/x", "postgres://<redacted>@db:5432/x"),
    ("/a?q=1&access_token=abc&sig=x#top", "/a?q=1&access_token=<redacted>&sig=<redacted>#top"),
    ("user=me&user%5Bpassword%5D=abc&next=/", "user=me&user%5Bpassword%5D=<redacted>&next=/"),
    (r'{"apiKey": "a\"b", "n": 1}', '{"apiKey": "<redacted>", "n": 1}'),
    (json.dumps('{"password":"a b","n":"1"}'), json.dumps('{"password":"<redacted>","n":"1"}')),
    ("DB_PASSWORD=abc run --token a1b2c3", "DB_PASSWORD=<redacted> run --token <redacted>"),
    ("password: hunter2", "password: <redacted>"),
    ("password=abc&next=/ a?b=1&amp;token=c&d", "password=<redacted>&next=/ a?b=1&amp;token=<redacted>&d"),
    ("cd a&&DB_PASSWORD=a&b=c run", "cd a&&DB_PASSWORD=<redacted> run"),
    ('["--password=a&b","c"] <b>TOKEN=a<1</b>', '["--password=<redacted>","c"] <b>TOKEN=<redacted></b>'),
    (r'"TOKEN=a&b\nc" <a b="token=c">d', r'"TOKEN=<redacted>\nc" <a b="token=<redacted>">d'),
]
ORDINARY = [
    "SyntaxError: Unexpected token: end, or Unexpected token '<'",
    "max_tokens=1024 token_type=bearer {'max_tokens': '5', 'key': 'Enter'}",
    "c53e69aba6194b1d5fedb8cc51c1d7912ba86175ce541187f11120a399048f5f 123e4567-e89b-12d3-a456-426614174000",
    'locator("input[type=password]").fill(os.environ["PASSWORD"]), "#password"',
    "def login(password: str, token=None): return post(password=password, secret=make())",
    "if token == other: password = request.password",
    "Bearer authentication needs the --token option. Cookie: none was sent",
    "task-runner-with-a-very-long-name-2 sk-fading-circle-of-many-dots",
    "http://a:{port}/@me http://[::1]:80/@me http://a/b:c/@d http://a:80?to=me@b CACHE_KEY='user_profile_2'",
    "ssh://git@example.com/a http://localhost:8000/@me a@example.com",
    'fetch(url, {credentials: "include"}); headers = {"Authorization": f"Bearer {token}"}',
    "tests/test_token.py::test_password PASSED\ntests/test_a.py::test_secret - assert 1 == 2",
]


@pytest.mark.parametrize(("text", "expected"), HIDDEN)
def test_a_secret_is_hidden_and_its_surroundings_stay(text, expected):
    assert redact(text) == expected
    assert redact(expected) == expected
    assert find_secrets(text)
    assert not find_secrets(expected)
    assert redact_known(text) == text


@pytest.mark.parametrize("mark", string.punctuation)
@pytest.mark.parametrize(
    "start",
    ["--password=", "DB_PASSWORD=", "password=", "--password ", "password: ", "mysql -p", "curl -u ann:"],
)
def test_punctuation_does_not_end_a_value_outside_a_query(start, mark):
    assert redact(f"{start}9k2{mark}w7z4 next") == f"{start}<redacted> next"


@pytest.mark.parametrize("value", ["&k2w7z4", "#k2w7z4", "<3k2w7z4", "k2'w7z4"])
def test_a_value_is_hidden_whole_in_a_quoted_command(value):
    assert shlex.split(redact(shlex.join([f"--password={value}", "-x"]))) == ["--password=<redacted>", "-x"]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays(text):
    assert redact(text) == text


def test_a_remembered_secret_is_hidden_in_each_spelling():
    remember_secret(secret := "pä ss/\"w'\\&1")
    for spelled in (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(secret), quote_plus(secret)):
        assert redact(f"a {spelled} b") == redact_known(f"a {spelled} b") == "a <redacted> b"


def test_a_secret_that_pytest_has_shortened_is_hidden():
    remember_secret("a1b2c3d4e5f6g7h8i9j0k1l2m3n4o5p6")
    text = f"assert 'a1b2c3d4e5f6...0k1l2m3n4o5p6' == '{GITHUB[:12]}...{GITHUB[-13:]}' - a1b2c3d4e... and so on..."
    assert redact(text) == "assert '<redacted>' == '<redacted>' - <redacted>... and so on..."


def test_the_reset_credential_keeps_its_own_mask(monkeypatch):
    monkeypatch.setenv("REPROSEED_RESET_AUTHORIZATION", "Bearer abc123abc123")
    assert redact("Authorization: Bearer abc123abc123") == "Authorization: <credential>"
    assert redact({"authorization": "Bearer abc123abc123"}) == {"authorization": "<credential>"}
    assert redact_known("abc123abc123") == "<credential>"


def test_a_short_reset_credential_is_hidden_as_a_word_and_leaves_code_and_structure(monkeypatch):
    monkeypatch.setenv("REPROSEED_RESET_AUTHORIZATION", "error")
    report = {"status": "error", "message": "Got error, and no errors."}
    assert redact(report) == {"status": "error", "message": "Got <credential>, and no errors."}
    assert redact_known('a = "error"') == redact_code('a = "error"') == 'a = "error"'
    app = App(Origin.parse("http://127.0.0.1:1", "origin"), "shop", "error", "none")
    assert app.masked("KEY=error, and no errors") == "KEY=<credential>, and no errors"
    learn_secret("error")
    assert redact_learned("Typed error.") == "Typed <redacted>."


def test_a_variable_is_a_guess_that_code_is_spared(monkeypatch, tmp_path):
    monkeypatch.setenv("STRIPE_KEY", "dummy-value-1")
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("MAX_TOKENS", "12345678")
    monkeypatch.setenv("APP_CREDENTIALS", str(tmp_path))
    text = f"dummy-value-1 postgres 12345678 {tmp_path}"
    assert redact(text) == text.replace("dummy-value-1", "<redacted>")
    assert redact_known(text) == text


@pytest.mark.parametrize("secret", ["error", "passed", "status", "minimal", "password", "redacted"])
def test_a_short_secret_leaves_the_structure_alone(secret):
    remember_secret(secret)
    report = {
        "status": "verified-one-minimal",
        "keptStepIds": ["password", "error"],
        "replays": [{"outcome": "passed"}, {"outcome": "error", "source": 'locator("#password")'}],
    }
    assert redact({**report, "message": f"Typed {secret}."}) == {**report, "message": "Typed <redacted>."}


def test_data_is_redacted_by_the_names_in_it():
    data = {
        "password": "a",
        "max_tokens": 5,
        "argv": ["--token", "b", "c"],
        "h": [{"name": "Cookie", "value": "d"}],
    }
    assert redact(data) == {
        "password": "<redacted>",
        "max_tokens": 5,
        "argv": ["--token", "<redacted>", "c"],
        "h": [{"name": "Cookie", "value": "<redacted>"}],
    }
    assert redact_known(data) == data


def test_code_loses_only_what_is_surely_secret(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "shop_tests")
    monkeypatch.setenv("STRIPE_KEY", "dummy-value-1")
    kept = 'import shop_tests; password = "abc"; f"db://{user}:{password}@db", "db://u:postgres@db"'
    assert redact_code(kept) == kept
    assert (
        redact_code(f"{GITHUB} dummy-value-1 db://u:a1b2c3d4@db")
        == "<redacted> <redacted> db://u:<redacted>@db"
    )


# Each secret stands between « and ».
IN_FILES = {
    "a.py": [
        "DB_PASSWORD = '«swordfish»'",
        'SECRET_KEY: str = "«django-insecure-#x(1$k»"',
        'connect(user="ann", password="«correct horse»")',
        '{"api_key": "«a1b2»", "auth_token": "«planted-value»"}',
        'os.environ.get("MAIL_PASSWORD", "«Summer2026»")',
        'run(["app", "--password", "«hunter2»"])',
        'page.fill("#password", "«swordfish»"); page.get_by_label("Password").fill("«a1b2»")',
        'wait_for("#password", "visible"); check("Wrong password", "error-box")',
        'if password == "«hunter2»": pass',
        '"postgres://app:«swordfish»@db", "https://«a1b2c3d4e5f6g7h8»@host", "x://a:«P@$$w0rd»@b"',
        'headers = {"Authorization": "Basic «YW5uOnB3ZA==»"}',
        'PASSWORD = """«hunter2x9»"""; STRIPE_KEY = "«abc123def456ghi»"; "redis://:«hun/ter2x»@cache"',
        'get(auth=("bob", "«hunter2x!»"), cookies={"session": "«a1b2c3d4e5f6a7b8»"}); HTTPBasicAuth(me, "«a b c»")',
        'add_cookies([{"name": "session", "value": "«a1b2c3d4e5f6a7b8»"}]); {"session": "morning-workshop-one"}',
        "x = 1  # The old password: «hunter2»",
        'dsn = "host=db password=«hunter2» user=ann"',
        "password = form.password; secret = sha256; token: Token2 = None; login(password=pw12345)",
        'ask("Password: "), ask("Again"); query = "password=" + word + "&a=1"',
        'RESET_PASSWORD = "reset-password"; labels = {"password": "Your password"}; token = "NEWLINE"',
        'fields = ["password", "address1"]; make(password="testpass123"); url = f"x://a:{word}@b"',
        f"SAMPLE = '{JWT}'  # pragma: allowlist secret",
    ],
    "a.yml": [
        "  password: «swordfish»",
        "  password: «two words!»  # Mind the space.",
        "  - DB_PW=«hunter2»",
        "  - DB_PW=«a&b<c>9»",
        "  secret_key_base: «0a1b2c3d»",
        "  password: ${{ secrets.DB }}\n  POSTGRES_PASSWORD: postgres\n  id-token: write\n  password: !vault |",
    ],
    "a.ini": ["password   = «hunter2»", "db.password=«swordfish»", "password =\nuser = annabel"],
    "a.xml": ["<password>«swordfish»</password>", "<token>word</token>"],
    "package.json": ['{"jsonwebtoken": "^9.0.0", "@inquirer/password": "4.0.1"}'],
    "a.ts": ["let password: string; const apiKey = '«a1b2c3»'; token = next!;"],
    "": [
        "app --password «hunter2» --api-key='«a b c d»' --token $TOKEN",
        "mysql -u root -p«swordfish» shop; curl -u ann:«swordfish» x; sshpass -p «swordfish» ssh -p 2222 x",
        "pytest -p no:cacheprovider -ppytest_cov; docker run -u 1000:1000 -p8080:80 x; find -print0",
        "password: «swordfish»",
        "password: required",
        r'{"content": "a = 1\nDB_PASSWORD = \"«swordfish»\"\n"}',
        "«" + "0123456789abcdef" * 2 + "-us12» «" + "1234567890:" + "aB3" * 11 + "xy»",
    ],
}


@pytest.mark.parametrize(("path", "text"), [(path, text) for path in IN_FILES for text in IN_FILES[path]])
def test_a_file_loses_its_written_out_secrets_and_nothing_else(path, text):
    expected = re.sub("«.*?»", "<redacted>", text)
    plain = re.sub("[«»]", "", text)
    assert redact_code(plain, path) == expected
    assert not find_secrets(expected, in_code=True, path=path)


def test_a_dotenv_file_is_read_as_its_own_loader_reads_it():
    notice_dotenv('export A_TOKEN="one \\"two\\" 3"\nnot a setting\nB_SECRET=four five 6 # seven\nC=eight-9')
    assert redact('one "two" 3, four five 6, seven, eight-9') == "<redacted>, <redacted>, seven, eight-9"


def test_only_what_could_sign_somebody_in_is_learned():
    learn_headers([("Cookie", "theme=dark; sid=a1b2c3; next=/checkout/address; x=0f93c1e07b55")])
    learn_headers([("Authorization", "Basic YW5uOndhbG51dA=="), ("Accept", "text/html0123456")])
    learn_stored(
        "state", json.dumps({"user": {"email": "ann@example.com", "token": "heron"}, "todo": "Buy milk"})
    )
    assert learned_secrets() == ["0f93c1e07b55", "YW5uOndhbG51dA==", "a1b2c3", "heron", "walnut"]


def test_a_learned_secret_changes_neither_a_verdict_nor_an_emitted_test():
    learn_secret("Maple 7731")
    assert redact("a Maple\n    7731") == redact_learned("a Maple+7731") == "a <redacted>"
    assert redact_fact("Maple 7731") == redact_known("Maple 7731") == "Maple 7731"


@pytest.mark.parametrize("secret", ["admin", "held", "passed", "save-the-record", "verified-one-minimal"])
def test_a_common_learned_value_leaves_the_structure_alone(secret):
    learn_secret(secret)
    report = {
        "status": "verified-one-minimal",
        "keptStepIds": ["admin", "save-the-record"],
        "testPath": "tests/admin/test_a.py",
        "replays": [{"outcome": "passed", "fault": "held", "admin": 1}],
    }
    assert redact({**report, "message": f"Typed {secret}."}) == {**report, "message": "Typed <redacted>."}


def test_what_a_real_pytest_leaves_of_a_secret_is_hidden(project):
    learn_secret(secret := "Zq7Xw2Vk9Jm4Hb6Gd8Fc3Np5Rt1Ys0Lu")
    cases = [f"'{'.' * before}' + S + '{'-' * after}'" for before in (0, 5, 8) for after in (0, 6, 9, 60)]
    tests = [f"def test_{n}(): assert {case} == ''" for n, case in enumerate(cases)]
    tests += ["def test_head(): assert '_' * 50 + S + 'a' == '_' * 50 + S + 'b'"]
    tests += ["def test_tail(): assert 'a' + S + '_' * 50 == 'b' + S + '_' * 50"]
    project.write("test_a.py", "\n".join(["import os; S = os.environ['S']", *tests]))
    output = project.pytest("-p", "no:playwright", env={"S": secret, "CI": "", "BUILD_NUMBER": ""}).output
    pieces = [secret[at : at + 3] for at in range(len(secret) - 2)]
    assert any(piece in output.replace(secret, "") for piece in pieces)
    assert [piece for piece in pieces if piece in redact(output)] == []
    assert redact(f"cut at {secret[:20]}") == "cut at <redacted>"


def test_headers_keep_their_names_and_order():
    pairs = [("Set-Cookie", "a"), ("Accept", "*/*"), ("X-CSRFToken", "b"), ("Referer", "/?token=c")]
    assert [value for _, value in redact_headers(pairs)] == [
        "<redacted>",
        "*/*",
        "<redacted>",
        "/?token=<redacted>",
    ]


def test_findings_have_a_line_and_a_kind():
    found = find_secrets(f"a\n{KEY}\n{GITHUB}")
    assert [(secret.line, secret.kind) for secret in found] == [
        (2, SecretKind.PRIVATE_KEY),
        (5, SecretKind.TOKEN),
    ]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from([*(text for text, _ in HIDDEN), *ORDINARY, " ", "\n", '"', "=", "token"]), max_size=5
    )
)
def test_redacting_twice_changes_nothing(pieces):
    once = redact("".join(pieces))
    assert redact(once) == once


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece",
    [
        "eyJ",
        "sk-",
        "token=",
        'token:"',
        "://a",
        "cookie: a",
        KEY[:31],
        "(token=a(",
        "a",
        "mysql ",
        " -pA",
        "a1.",
    ],
)
def test_megabytes_of_near_misses_come_to_an_end(piece):
    """A search that went back over the text would take hours."""
    assert redact(piece * (2_000_000 // len(piece)) + f"\n\n{GITHUB}").endswith("<redacted>")


RANDOM = "Zk3v9QpL2xWm8RtY4bNc"


@pytest.mark.parametrize(
    "value",
    [RANDOM, "k3j9x0q2m8w7z5v1b4n6", "x7#Kq9!mZ2$vB8&n4Tw", "/Jal7XUtnF3MI/K7MD2NG/bPx5fiCY", "9f86d081" * 8],
)
def test_a_variable_that_looks_random_is_a_secret_under_any_name(monkeypatch, value):
    monkeypatch.setenv("MAILER", value)
    assert redact(f"a {value}") == redact_fact(f"a {value}") == redact_code(f"a {value}") == "a <redacted>"


def test_only_the_random_part_of_an_address_in_a_dotenv_file_is_a_secret():
    notice_dotenv(f"PING=https://ping.example/to/{RANDOM}")
    assert redact_code(f"https://ping.example/to/{RANDOM}") == "https://ping.example/to/<redacted>"


@pytest.mark.parametrize(
    "setting",
    [
        "BUILD_REF=a94a8fe5ccb19ba61c4c0873d391e987982fbbd3",
        "IMAGE_DIGEST=sha256:" + "9f86d081" * 8,
        "RUN=123e4567-e89b-12d3-a456-426614174000",
        "RUN=3f2b8c1d9e0a4b7c8d1e2f3a4b5c6d7e",
        "RUN=01ARZ3NDEKTSV4RRFFQ69G5FAV",
        "VERSION=1.2.3.dev4+g1a2b3c4d5.d20260101",
        "HOST=x86_64-pc-linux-gnu",
        "TOXENV=py311-dj42-pg15-e2e",
        "POD=web-7d4b9c8f5-x2x9z",
        "MODEL=claude-3-5-sonnet-20241022-v2",
        f"SOCKET=/tmp/{RANDOM}/agent.1",
        f"CACHE=build/{RANDOM}",
        f"PYTEST_CURRENT_TEST=test_a.py::test_a[{RANDOM}] (call)",
    ],
)
def test_commits_run_ids_versions_and_paths_in_variables_stay(monkeypatch, setting):
    name, _, value = setting.partition("=")
    monkeypatch.setenv(name, value)
    assert redact_fact(value) == redact_code(value) == value


def test_a_bare_token_is_hidden_from_readers_and_still_differs_from_another():
    texts = [f"Bad {RANDOM}.", f"/hook/{RANDOM}?a=1", rf"a\n{RANDOM}", f"a%2F{RANDOM}", f"\x1b[31m{RANDOM}"]
    mask = redact(RANDOM)
    assert mask not in (RANDOM, redact(RANDOM[::-1])) and mask == quote(mask) == redact(mask)
    assert redact(texts) == [text.replace(RANDOM, mask) for text in texts]
    assert redact_code(texts) == redact_fact(texts) == texts
    assert redact({"tool_use_id": RANDOM}) == {"tool_use_id": RANDOM}


@pytest.mark.parametrize(
    "text",
    [
        f'"integrity": "sha512-{RANDOM}/{RANDOM}==" a.py,sha256={RANDOM} v1.0.0 h1:{RANDOM}=',
        f"url(data:image/png;base64,{RANDOM}/{RANDOM})",
        RANDOM * 60,
        "Bzip2TestsWithSourceFile stGetValueDecoderByAsn1Spec vendor-react-Bx9KaQ2z.js Button_root__x7Kq2_a1B",
    ],
    ids=["checksums", "embedded file", "data", "names"],
)
def test_checksums_data_and_names_are_no_tokens(text):
    assert redact(text) == text


def test_a_password_of_three_digits_is_hidden_only_as_a_whole_value():
    learn_secret("739")
    fields = ["739", 'fill("739")', "a=1&pin=739", "/pay?pin=739#a", '{"pin":739}', "\r\n\r\n739\r\n--b"]
    assert redact(fields) == [field.replace("739", "<redacted>") for field in fields]
    others = ["739 items", "/orders/739", "$739", "pin=7391", "wait(timeout=739)", {"id": "739", "ms": 739}]
    assert redact(others) == others
    assert redact_code('a = "739"') == redact_learned('a = "739"', words=False) == 'a = "739"'


def test_the_digits_of_a_code_that_is_typed_into_six_boxes_are_no_secrets():
    for digit in "123456":
        learn_secret(digit)
    assert redact("assert '2' == '1'") == "assert '2' == '1'"
