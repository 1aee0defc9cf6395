"""Make one step of the several events that one intention gives."""

from dataclasses import replace

from pytest_reproseed.recording.draft import Action, Draft, Fetch, Step, placed
from pytest_reproseed.recording.pacing import SLOW_MS, begun_between
from pytest_reproseed.recording.passwords import sounds_secret
from pytest_reproseed.recording.visit import Event, Message, Visit

# Typing that rests this long, while the page asks the app something, was two thoughts.
_REST_MS = 1000
_HOVER_MS = 600


def draft_of(visit: Visit, ended: float) -> Draft:
    draft = Draft(
        "Recorded with pytest-reproseed.",
        fetches=visit.fetches,
        timers=visit.timers,
        moments=visit.troubles,
        ended=ended,
        viewport=visit.viewport,
    )
    merged: list[Event] = []
    for event in _without_idle_hovers(visit):
        while merged and _only_leads_to(merged[-1], event, visit.fetches):
            merged.pop()
        if merged and _continues(merged[-1], event, visit.fetches):
            merged[-1] = _joined(merged[-1], event)
        else:
            merged.append(event)
    for event, following in zip(merged, [*merged[1:], None], strict=False):
        asked = begun_between(visit.fetches, event.began, following.began if following else ended)
        # A check could not see its box again on the next page.
        if event.step["kind"] in ("check", "uncheck") and any(one.kind == "document" for one in asked):
            event.step = event.step | {"kind": "click"}
        dialogs = [_answer(dialog, draft) for dialog in event.dialogs]
        for step in _steps(event, draft):
            step = placed(step, event.page, event.told.get("frame", []))
            draft.actions.append(Action(step, event.began, event.ended, dialogs))
            dialogs = []
    for warning in visit.warnings:
        draft.warn(warning)
    return draft


def _without_idle_hovers(visit: Visit) -> list[Event]:
    kept: list[Event] = []
    for event, following in zip(visit.events, [*visit.events[1:], None], strict=False):
        if event.told.get("tentative"):
            until = min(event.began + _HOVER_MS, following.began if following else float("inf"))
            asked = [
                one
                for one in begun_between(visit.fetches, event.began, until)
                if one.kind in ("fetch", "xhr")
            ]
            if not (event.troubled or asked):
                continue
        if not (kept and event.step["kind"] == "hover" and kept[-1].step == event.step):
            kept.append(event)
    return kept


def _only_leads_to(event: Event, following: Event, fetches: list[Fetch]) -> bool:
    """A click into a field, or a Tab: the next step takes the focus there by itself."""
    asked = [
        one for one in begun_between(fetches, event.began, following.began) if one.kind in ("fetch", "xhr")
    ]
    if event.troubled or event.dialogs or asked or event.page != following.page:
        return False
    if event.told.get("movesOn"):
        takes_focus = following.step["kind"] in ("fill", "press") and "selector" in following.step
        return takes_focus and not following.told.get("movesOn")
    return bool(following.step["kind"] == "fill" and event.told.get("focuses") == following.told["element"])


def _continues(event: Event, following: Event, fetches: list[Fetch]) -> bool:
    kind = following.step["kind"]
    same = kind == event.step["kind"] and event.told.get("element") == following.told.get("element")
    if not (same and kind in ("fill", "select") and following.told["keyed"]) or event.dialogs:
        return False
    if following.told.get("secret"):
        return True
    # The page took the text away, as a list of tags does; or a script filled the field and then cleared it.
    taken = following.told.get("wasEmpty") and event.step["value"]
    if taken or event.troubled or not (event.told["keyed"] or following.step["value"]):
        return False
    rested = following.began - event.ended > _REST_MS
    return not any(
        rested or one.waited >= SLOW_MS for one in begun_between(fetches, event.ended, following.began)
    )


def _joined(event: Event, following: Event) -> Event:
    told = following.told | {
        "wasEmpty": event.told.get("wasEmpty"),
        "secret": event.told.get("secret") or following.told.get("secret"),
    }
    step = event.step | {"value": following.step["value"]}
    return replace(following, step=step, began=event.began, told=told)


def _steps(event: Event, draft: Draft) -> list[Step]:
    step, told = dict(event.step), event.told
    if step["kind"] == "goto":
        return [goto] if (goto := draft.visit(step["url"])) else []
    if told.get("astray") and step["kind"] in ("click", "dblclick"):
        draft.warn(f"where on {step['selector']} the click fell was left out: a replay clicks its middle.")
    if step["kind"] == "upload":
        keys = [f"{told['id']}/{index}/{name}" for index, name in enumerate(step["files"])]
        draft.uploads.update({key: event.contents.get(index) for index, key in enumerate(keys)})
        step["files"] = keys
    is_named_so = step["kind"] == "fill" and sounds_secret(step["selector"].rpartition(" >> ")[2])
    if told.get("secret") or is_named_so:
        step["value"] = draft.passwords.reference(step["value"])
    # This page hears keys and not values, and a fill presses none.
    if told.get("needsKeys"):
        if told["wasEmpty"] and step["value"] and "\n" not in event.step["value"]:
            return [step | {"kind": "type"}]
        return [step, {"kind": "press", "selector": step["selector"], "key": "End"}]
    return [step]


def _answer(dialog: Message, draft: Draft) -> Step:
    step: Step = {"kind": "dialog", "accept": bool(dialog["accept"])}
    if (value := dialog.get("value")) is not None:
        step["value"] = draft.passwords.reference(value) if sounds_secret(dialog["question"]) else value
    return placed(step, dialog["page"], [])
