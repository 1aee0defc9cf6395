"""Print the JSON Schema of scenario files or of reports."""

import argparse
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("format", choices=["scenario", "report"])


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.evidence.report import Report
    from pytest_reproseed.scenario.model import json_schema

    schema = json_schema() if arguments.format == "scenario" else Report.model_json_schema()
    if arguments.format == "report":
        schema["required"] = ["formatVersion", *schema["required"]]
    print(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=2))
    return 0
