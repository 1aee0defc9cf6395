"""The JSON that Chrome's Recorder panel exports, as far as it is read."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from pytest_reproseed.recording.devtools_selectors import Alternatives
from pytest_reproseed.scenario.document import MAX_BYTES, Document


class Asserted(BaseModel):
    url: str = ""


class Exported(BaseModel):
    type: str
    target: str = "main"
    frame: list[Annotated[int, Field(ge=0)]] = []
    selectors: list[str | list[str]] = []
    asserted: list[Asserted] = Field(default=[], alias="assertedEvents")
    url: str = ""
    value: str | None = None
    key: str = ""
    name: str = ""
    button: str = "primary"
    offset_x: Any = Field(default=0, alias="offsetX")
    width: int = 0
    height: int = 0
    is_mobile: bool = Field(default=False, alias="isMobile")
    download: float = -1
    upload: float = -1
    latency: float = 0
    operator: Literal[">=", "==", "<="] = ">="
    count: Annotated[int, Field(ge=0)] = 1
    visible: bool = True
    properties: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    place: str = ""
    """The file and line."""

    @property
    def element(self) -> Alternatives:
        return Alternatives([[one] if isinstance(one, str) else one for one in self.selectors if one])

    @property
    def leads_to(self) -> str:
        return next((one.url for one in self.asserted if one.url), "")


def read_export(path: Path) -> list[Exported]:
    document = Document(path, str(path))
    document.is_json = True
    if path.stat().st_size > MAX_BYTES:
        raise document.error(None, "an export may be 1 MB at most. Record fewer steps.")
    document.read()
    if not document.text.lstrip().startswith("{"):
        raise document.error(
            None,
            "this is neither a Playwright trace.zip nor an export of Chrome's Recorder. There, export as JSON.",
        )
    document.parse()
    steps = document.data.get("steps")
    if not isinstance(steps, list):
        raise document.error(None, 'this is not an export of Chrome\'s Recorder: it has no list of "steps".')
    if "oracle" in document.data:
        raise document.error(None, "this is a scenario already. Give it to `reproseed minimize`.")
    read = []
    for index, step in enumerate(steps):
        if not isinstance(step, dict):
            raise document.error(("steps", index), "a step must be an object. Export the recording again.")
        try:
            read.append(
                Exported.model_validate(step | {"place": f"{path}:{document.line(('steps', index))}: "})
            )
        except ValidationError as failure:
            first = failure.errors()[0]
            key, cause = first["loc"][0], first["msg"].lower()
            message = f'"{key}" is wrong ({cause}). Correct it, or export the recording again.'
            raise document.error(("steps", index, key), message) from None
    return read
