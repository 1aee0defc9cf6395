"""Print the JSON Schema of scenario files, of a run's report, or of from-issue's report."""

import argparse
import json
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("format", choices=["scenario", "report", "candidate-report"])


def run(arguments: argparse.Namespace) -> int:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **_schema(arguments.format)}
    print(json.dumps(schema, indent=2))
    return 0


def _schema(name: str) -> dict[str, Any]:
    from pytest_reproseed.extras.from_issue import bundled
    from pytest_reproseed.report.model import Report
    from pytest_reproseed.scenario import model

    if name == "report":
        schema = Report.model_json_schema()
        return schema | {"required": ["formatVersion", *schema["required"]]}
    return model.json_schema() if name == "scenario" else bundled.json_schema()
