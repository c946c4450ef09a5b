"""One file of event cases, run through the Python assembler and the JavaScript one."""

import json
import random
from pathlib import Path

import pytest

from capture.assembler import Assembler, Complete, Discarded, KeyPress, KeyRelease
from capture.timings import find_timing_error
from tests.capture.fake_server import RECORDER_PATH

CASES = json.loads(Path(__file__).with_name("event_cases.json").read_bytes())["cases"]
OPTIONS = ("closing_return", "return_optional", "clock_step_ms")

JAVASCRIPT_DRIVER = """([password, options, calls]) => {
  const assembler = new Keyatlas.Assembler(password, {
    closingReturn: options.closing_return,
    returnOptional: options.return_optional,
    clockStepMs: options.clock_step_ms,
  });
  return calls.flatMap(([method, argument]) => assembler[method](argument)).map((outcome) =>
    outcome.keys
      ? { keys: outcome.keys, ...(outcome.withoutReturn && { without_return: true }) }
      : { [outcome.kind]: outcome.reason ?? outcome.problem });
}"""


def parse_event(event):
    action, argument = event.split()
    if action[0] == "-":
        return "release", {"code": action[1:], "timeMs": float(argument)}
    if action[0] != "+":
        return action, argument
    code, key, accent = [*action[1:].split("="), "", ""][:3]
    key = (key or code).replace("Space", " ")
    return "press", {"code": code, "key": key, "timeMs": float(argument), "accent": accent}


def parse_case(case):
    options = {name: case[name] for name in OPTIONS if name in case}
    return case["password"], options, [parse_event(event) for event in case["events"].split(", ")]


def run_in_python(password, options, calls):
    assembler, outcomes = Assembler(password, **options), []
    for method, argument in calls:
        if method in ("press", "release"):
            argument = (KeyPress if method == "press" else KeyRelease)(*argument.values())
        outcomes += getattr(assembler, method)(argument)
    return [serialise_outcome(outcome) for outcome in outcomes]


def serialise_outcome(outcome):
    if isinstance(outcome, Complete):
        flag = {"without_return": True} if outcome.without_return else {}
        return {"keys": [list(key) for key in outcome.keys], **flag}
    if isinstance(outcome, Discarded):
        return {"discarded": outcome.reason}
    return {"unscorable": outcome.problem}


@pytest.fixture(scope="module")
def run_in_javascript(browser):
    page = browser.new_page()
    page.add_script_tag(path=RECORDER_PATH)
    yield lambda *parts: page.evaluate(JAVASCRIPT_DRIVER, list(parts))
    page.close()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_python_assembler_matches_event_case(case):
    assert run_in_python(*parse_case(case)) == case["outcomes"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_javascript_assembler_matches_event_case(case, run_in_javascript):
    assert run_in_javascript(*parse_case(case)) == case["outcomes"]


@pytest.mark.parametrize("options", [{}, {"return_optional": True}, {"closing_return": False}])
def test_assemblers_agree_on_valid_timings_for_random_events(options, run_in_javascript):
    rng = random.Random(0)
    wrong_events = [
        "+x",
        "+b=B",
        "+Tab",
        "+Backspace",
        "+Dead",
        "+Process",
        "+Enter",
        "-a",
        "-Enter",
    ]
    calls = ["interrupt focus", "abandon pause", "report pasted"]
    events, time_ms = [], 0
    for key in ["+a", "+b", "-a", "-b", "+Enter", "-Enter"] * 400:
        time_ms += rng.choices([0, 30, 1200, 6000], [3, 40, 2, 1])[0]
        events.append(f"{rng.choice(wrong_events) if rng.random() < 0.05 else key} {time_ms}")
        if rng.random() < 0.02:
            events.append(rng.choice(calls))
    parts = "ab", options, [parse_event(event) for event in events]

    outcomes = run_in_python(*parts)

    assert outcomes == run_in_javascript(*parts)
    complete = [outcome["keys"] for outcome in outcomes if "keys" in outcome]
    assert 100 < len(complete) < 350
    assert not any(find_timing_error(keys) for keys in complete)


def test_key_press_repr_omits_character():
    assert "§" not in repr(KeyPress(code="§", key="§", time_ms=0))
