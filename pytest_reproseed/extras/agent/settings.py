"""agent_runs/settings.yaml: what a project says about matching, worktrees and prices."""

import os
import re
from collections.abc import Hashable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model import InnerPath
from pytest_reproseed.extras.agent.recording import cause_of

STARTER = """\
# Settings for `reproseed agent`. Each is optional.

# Text that differs between a recording and its replay without mattering.
# normalize:
#   - {pattern: 'job-\\d+', replace: job-N}

# Large folders that git ignores and that a replay writes to. They are copied into its worktree.
# copy: [node_modules]

# What a replay may read besides the project and the programs on your PATH.
# sandbox_folders: [~/.rustup]

# Dollars for a million tokens, which `minimize` needs to keep to its budget.
# prices:
#   my-model: {input: 3, output: 15}
"""

Dollars = Annotated[Decimal, Field(ge=0, allow_inf_nan=False)]


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """YAML lets the last of two equal keys win, which would drop a price or a secret variable unseen."""
        names = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in names[:at]:
                raise yaml.YAMLError(
                    f"line {key.start_mark.line + 1} gives the key {key.value} a second time."
                )
        return super().construct_mapping(node, deep)


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Normalizer(_Strict):
    pattern: str
    replace: str = ""

    @model_validator(mode="after")
    def _compiles(self) -> "Normalizer":
        try:
            self.apply("")
        except (re.error, IndexError) as error:
            raise ValueError(f"the pattern or its replacement is not valid: {error}") from None
        return self

    def apply(self, text: str) -> str:
        return re.sub(self.pattern, self.replace, text)


class Price(_Strict):
    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class Settings(_Strict):
    normalize: list[Normalizer] = []
    ignore_line_order: bool = False
    also_match: list[Literal["model", "system", "tools", "options"]] = []
    copied: list[InnerPath] = Field([], alias="copy")
    secret_variables: list[str] = []
    sandbox_folders: list[Path] = []
    timeout: float = Field(600, gt=0, allow_inf_nan=False)
    prices: dict[str, Price] = {}
    max_output_tokens: int = Field(8192, gt=0)

    @field_validator("copied", mode="before")
    @classmethod
    def _without_last_slash(cls, paths: object) -> object:
        return [str(path).rstrip("/") for path in paths] if isinstance(paths, list) else paths

    @property
    def lent(self) -> list[Path]:
        return [Path(os.path.abspath(os.path.expanduser(folder))) for folder in self.sandbox_folders]

    @classmethod
    def read(cls, path: Path) -> "Settings":
        try:
            data = yaml.load(path.read_bytes(), _Loader) if path.exists() else None
            if isinstance(data, dict):
                data = {key: value for key, value in data.items() if value is not None}
            return cls.model_validate(data or {})
        except (OSError, yaml.YAMLError) as error:
            raise ReproseedError(f"{path} cannot be read: {' '.join(str(error).split())}") from None
        except ValidationError as error:
            keys = ", ".join(field.alias or name for name, field in cls.model_fields.items())
            raise ReproseedError(f"{path}: {cause_of(error)}.\nIts keys are {keys}.") from None
