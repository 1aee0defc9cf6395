"""Writing the emitted test and running it."""

import pytest

from pytest_reproseed.report.folder import folder_name
from pytest_reproseed.subject.emitted import is_untouched, stamp
from tests.project import EMAIL, OPEN, SAVE

NAME = "test_save_minimized.py"
EARLIER = stamp("def test_save():\n    pass\n", "save.scenario.json::test_save").encode()
EDITED = EARLIER.replace(b"\n", b"\r\n") + b"# caf\xe9\r\n"


@pytest.fixture
def short(served):
    served.scenario(steps=[OPEN, EMAIL, SAVE])
    return served


def in_the_child(code):
    return f"""
        import pytest

        @pytest.fixture(autouse=True)
        def only_for_the_emitted_test(request, reproseed_page):
            if request.path.suffix == ".py":
                {code}
    """


FIX = "reproseed_page.add_init_script('const f = fetch; let n = 0; fetch = (...a) => n++ ? 0 : f(...a)')"


def test_an_edited_test_stops_the_run_and_with_force_a_copy_of_it_is_kept(short):
    path = short.write(NAME, EDITED)
    ran = short.minimize("save.scenario.json")
    assert (short.report()["status"], path.read_bytes()) == ("error", EDITED)
    assert ran.says("was edited by hand. Rename it, or pass --reproseed-force")

    short.minimize("save.scenario.json", "--reproseed-force")
    assert (short.report()["testPath"], is_untouched(path)) == (NAME, True)
    assert [copy.read_bytes() for copy in short.path.glob(".reproseed/backups/*.edited-*")] == [EDITED]
    # It is not masked, so it must stay out of the folder that CI uploads.
    assert not list(short.path.glob(".reproseed/runs/*/*.txt"))


def test_a_test_that_is_edited_during_the_run_is_not_lost(short, app):
    path, page = short.write(NAME, EARLIER), app.routes["GET /"]

    def edit_in_the_second_replay(handler):
        if len(app.seen("POST /__")) > 1:
            path.write_bytes(EDITED)
        handler.answer(200, page)

    app.routes["GET /"] = edit_in_the_second_replay
    short.minimize("save.scenario.json")
    assert (short.report()["status"], path.read_bytes()) == ("error", EDITED)


@pytest.mark.parametrize(
    ("code", "said", "before"),
    [
        (FIX, "it passed", None),
        ("reproseed_page.close()", "it failed before its assertion", EARLIER),
        pytest.param(
            FIX.replace("n++ ? 0 : f(...a)", "new Promise(() => 0)"),
            "on 0, not on 2",
            None,
            marks=pytest.mark.slow,
        ),
        pytest.param("pytest.skip()", "its setup did not go through", None, marks=pytest.mark.slow),
    ],
    ids=["passes", "breaks", "fails otherwise", "is skipped"],
)
def test_a_file_that_does_not_fail_with_the_signature_in_a_new_pytest_does_not_stay(
    short, code, said, before
):
    short.write("conftest.py", in_the_child(code))
    if before:
        short.write(NAME, before)
    short.minimize("save.scenario.json")
    report = short.report()
    assert (report["status"], report["testPath"]) == ("error", None)
    assert said in report["message"]
    assert [path.read_bytes() for path in short.emitted()] == ([before] if before else [])
    assert [path.name for path in short.path.glob(".reproseed/runs/*/min*")] == ["minimized.rejected.txt"]


@pytest.mark.slow
def test_under_xdist_a_rejected_files_output_shows_no_piece_of_a_secret(served, app):
    app.routes["GET /"] = """<p id="said"></p><input oninput="said.textContent = greeting + this.value">
        <script>window.greeting ??= "Hello "</script>"""
    code = {"id": "code", "kind": "fill", "selector": "input", "value": {"env": "SHOP_CODE"}}
    served.scenario(steps=[OPEN, code], oracle={"id": "dom-text", "selector": "#said", "expect": "Hello"})
    served.write(
        "conftest.py", in_the_child("reproseed_page.add_init_script('greeting = `Hello `.repeat(9)')")
    )
    ran = served.minimize("save.scenario.json", "-n", "1", env={**app.env, "SHOP_CODE": "zq9-xk7-vw5-jy3"})
    message = served.report()["message"]
    assert "Hello Hello <redacted>" in message and "console_main" not in message
    assert "short test summary" not in message
    assert [piece for piece in ("zq9", "xk7", "vw5", "jy3") if piece in message + ran.output] == []


@pytest.mark.slow
def test_scenarios_of_one_name_in_two_folders_give_tests_that_one_pytest_collects(served):
    for folder in ("admin", "my shop"):
        served.scenario(f"{folder}/save.scenario.json", steps=[OPEN, EMAIL, SAVE])
    served.minimize("-k", "scenario", "admin", "my shop")
    paths = [report["testPath"] for report in served.reports()]
    assert paths == [f"admin/{NAME}", "my shop/test_save_my_shop_minimized.py"]
    assert served.pytest("--strict-markers", "--ignore-glob=*.json").outcomes == {"failed": 2}


def test_each_node_id_gets_a_plain_folder_name_of_its_own():
    ids = [
        "a.json::t[x]",
        "a.json::t[x y]",
        "a.json::t[x?y]",
        "../a.json::t",
        "注.json::t",
        "文.json::t",
        "a" * 999,
    ]
    names = [folder_name(node_id) for node_id in ids]
    assert len(set(names)) == len(ids)
    assert all(name.isascii() and "/" not in name and name[0] != "." and len(name) < 200 for name in names)
