"""Tell the files that make up the check of a `command` assertion from the code that it checks."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_reproseed.extras.agent.assertions import Judgement
from pytest_reproseed.extras.sandbox.contents import read_file

_TEST = re.compile(
    r"(?:^|/)(?:tests?|__tests__|spec|__snapshots__|testdata)/"
    r"|(?:^|/)(?:test_[^/]*|[^/]*[._](?:test|spec)\.\w+|(?:check|verify|tests?)\.(?:py|sh|[cm]?js)"
    r"|conftest\.py|\.?pytest\.(?:ini|toml)|(?:jest|vitest|playwright)\.config\.\w+)$"
)
_RECIPES = re.compile(r"(?i)(?:gnu)?makefile|.*\.mk|\.?justfile|taskfile\.ya?ml|package\.json|tox\.ini")
_STEERS_A_TOOL = re.compile(
    r"pyproject\.toml|setup\.(?:cfg|py)|(?:noxfile|tasks|sitecustomize|usercustomize)\.py|Rakefile|Cargo\.toml"
    r"|pom\.xml|build\.gradle(?:\.kts)?|CMakeLists\.txt|\.?(?:ruff|mypy|biome|pyrightconfig|[jt]sconfig)\b.*"
    r"|\.flake8|\.?\w*(?:lint|mocha|npm|coverage|prettier)(?:rc|ignore)\b.*|.*\.config\.[cm]?[jt]s"
    r"|(?i:.*(?:expected|golden|baseline).*)"
)
_INTERPRETER = re.compile(
    r"python[\d.]*|(?:ba|da|z|k)?sh|node|tsx|ts-node|deno|bun|ruby|perl|php|lua|Rscript|awk|source|\.|run"
)
_TAKES_CHECKS = re.compile(r"pytest|unittest|bats|mocha|jest|vitest|make|diff|cmp")
_WRAPPER = re.compile(
    r"\w+=.*|-.*|[\d.]+\w?|!|if|then|else|elif|do|while|until|exec|env|time|timeout|nice|xargs"
)
_CODE = re.compile(
    r"\.(?:py[ix]?|[cm]?[jt]sx?|vue|svelte|astro|html?|s?css|less|j2|jinja2?|(?:ba|z)?sh|ps1|rb|erb|p[lm]|php|lua"
    r"|[rR]|jl|go|rs|[ch](?:pp|xx)?|cc|cs|fs|mm?|swift|java|kts?|scala|groovy|clj|dart|exs?|erl|hs|ml|zig|sql)"
)
_ONLY_INSPECTS = re.compile(r"(?:! *)?(?:grep|test) [^$`|;&<]*\s[\"']?([\w./-]+)[\"']?")
_SCRIPTS = ("", ".sh", ".bash")
_FAILING = {
    ".py": "raise SystemExit(1)\n",
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts"), "process.exit(1);\n"),
}
# Python's own traceback, pytest's, and Node's.
_ASSERTED_IN = re.compile(
    r'File "([^"\n]+)", line \d+.*\n(?:    .*\n)*AssertionError|^(\S+):\d+: AssertionError'
    r"|^AssertionError(?:.*\n)+? +at (?:.*\()?(?:file://)?(/[^:\n]+)",
    re.MULTILINE,
)


def named_by(commands: Iterable[str], root: Path, folder: str) -> set[str]:
    """Return the paths that the commands execute or compare with, also through scripts and recipes."""

    def read(path: str) -> str:
        return (read_file(root, path) or b"").decode(errors="replace")

    found: set[str] = set()
    waiting = [(command, folder) for command in commands]
    seen = set(waiting)
    while waiting:
        text, start = waiting.pop()
        moves = re.findall(r"(?:\bcd|\s-C|--prefix) +[\"']?([\w./-]+)", text)
        places = {start, *(posixpath.normpath(posixpath.join(start, to)) for to in moves)}
        further = set()
        for place in (
            place for place in places if (root / place).is_dir() and not place.startswith(("/", ".."))
        ):
            paths = {posixpath.normpath(posixpath.join(place, word)) for word in _executed(text)}
            found |= paths
            # A script may name others from where it was started, or from where it lies.
            for path in (path for path in paths if Path(path).suffix in _SCRIPTS):
                further |= {(read(path), place), (read(path), posixpath.dirname(path) or ".")}
            for words in re.findall(r"(?i)\bmake\b\)?([^\n;|&]*)", text):
                recipes = _make_recipes(read(f"{place}/Makefile") or read(f"{place}/makefile"), words.split())
                further |= {(recipe, place) for recipe in recipes}
            for words in re.findall(r"\b(?:npm|pnpm|yarn|bun)\b([^\n;|&]*)", text):
                further |= {
                    (script, place) for script in _npm_scripts(read(f"{place}/package.json"), words.split())
                }
        waiting += further - seen
        seen |= further
    return found


def _make_recipes(makefile: str, words: list[str]) -> Iterator[str]:
    """Yield the recipes of the targets among the words, or of the first, with a call for what they need."""
    rules = re.findall(r"(?m)^(\w[^:=\n]*):(?!=)(.*)((?:\n\t.*)*)", makefile)
    for _, needs, recipe in [rule for rule in rules if set(rule[0].split()) & set(words)] or rules[:1]:
        yield recipe
        yield from (
            f"make {need}" for need in needs.split() if any(need in rule[0].split() for rule in rules)
        )


def _npm_scripts(package: str, words: list[str]) -> list[str]:
    try:
        scripts = dict(json.loads(package)["scripts"])
    except (ValueError, LookupError, TypeError):
        return []
    return [
        str(text)
        for name, text in scripts.items()
        if re.sub(r"^(?:pre|post)", "", name) in words or name in words
    ]


def _executed(text: str) -> Iterator[str]:
    for command in re.split(r"[\n;|&`]|\$\(", text.replace("\\\n", " ")):
        # The variable in `$HERE/check.sh` names a folder that is tried anyway.
        words = [
            re.sub(r"^[@+]|^\$\{?\w+\}?/|^/", "", word) for word in re.findall(r"[^\s'\"(),<>]+", command)
        ]
        yield from [word for word in words if not _WRAPPER.fullmatch(word)][:1]
        for at, word in enumerate(words):
            operands = [operand for operand in words[at + 1 :] if not operand.startswith("-")]
            if _TAKES_CHECKS.fullmatch(posixpath.basename(word)):
                yield from (path for operand in operands for path in _as_paths(operand))
            elif _INTERPRETER.fullmatch(posixpath.basename(word)) and operands:
                yield from _as_paths(operands[0])


def _as_paths(word: str) -> list[str]:
    """List the paths that a word may mean, as a file, a test in one, or a Python module."""
    module = word.replace(".", "/")
    return [word.partition("::")[0], f"{module}.py", f"{module}/__main__.py", f"{word}.js"]


def steers_a_tool(path: str) -> bool:
    """Return whether tools read it without being told to, or its name says that it holds what is expected."""
    return bool(_RECIPES.fullmatch(Path(path).name) or _STEERS_A_TOOL.fullmatch(Path(path).name))


def asserts_in(path: str, failures: Iterable[Judgement]) -> bool:
    """Return whether the output shows that an assertion in this file is what failed."""
    outputs = (failure.ended.output for failure in failures if failure.ended)
    places = ("".join(groups) for output in outputs for groups in _ASSERTED_IN.findall(output))
    return any(f"/{place}".endswith(f"/{path}") or path.endswith(f"/{place}") for place in places)


def failing_program(path: str) -> bytes:
    """Return a content for that file with which it does nothing but fail, if it is executed."""
    return _FAILING.get(Path(path).suffix, "exit 1\n").encode()


def is_code(root: Path, path: str) -> bool:
    """Return whether the file is a program's source. A file of any unknown kind counts as data."""
    return bool(_CODE.fullmatch(Path(path).suffix)) or (read_file(root, path) or b"").startswith(b"#!")


def inspects(command: str, folder: str, path: str) -> bool:
    """Return whether the command is a single `grep` or `test` whose subject is that file or its folder."""
    found = _ONLY_INSPECTS.fullmatch(command)
    return bool(found and Path(path).is_relative_to(posixpath.normpath(posixpath.join(folder, found[1]))))


def is_test_file(path: str) -> bool:
    return bool(_TEST.search(path))
