"""Writing of a report's two files: the HTML page, and its metrics as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from keyatlas.features.training.report.rendering import render_report
from model.evaluation.assessment import Assessment
from model.evaluation.results import Evaluation

_JSON_PREFIX = b'{\n  "keyatlas_report"'


def resolve_json_path(html_path: Path) -> Path:
    """Return the path of the JSON file that accompanies `html_path`.

    Raise `ValueError` if `html_path` is no .html file, or if the JSON would overwrite anything but
    an earlier report. Call it before a long evaluation too, to reject a bad path early.
    """
    if html_path.is_dir():
        raise ValueError(f"{html_path} is a directory. Name a file, as in report.html.")
    if html_path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report is a web page, so its name must end in .html: {html_path}")
    json_path = html_path.with_suffix(".json")
    if json_path.exists():
        with json_path.open("rb") as existing:
            if existing.read(len(_JSON_PREFIX)) != _JSON_PREFIX:
                raise ValueError(
                    f"The report's figures would replace {json_path}, which is not a report. "
                    f"Choose another name."
                )
    return json_path


def write_report(
    result: Evaluation | Assessment,
    html_path: Path,
    *,
    source: str,
    simulated: bool = False,
    names: Mapping[str, str] | None = None,
    logins_per_week: float | None = None,
) -> Path:
    """Write the page and its JSON, and return `html_path`.

    `source` describes the data. `names` maps user ids to display names. `logins_per_week` is the
    deployment's login rate, if known.
    """
    json_path = resolve_json_path(html_path)
    is_assessment = isinstance(result, Assessment)
    people = result.people if isinstance(result, Assessment) else result.users
    display_names = {user.person: (names or {}).get(user.person, user.person) for user in people}
    page = render_report(
        result,
        source=source,
        simulated=simulated,
        names=display_names,
        logins_per_week=logins_per_week,
    )
    document = {
        "keyatlas_report": "assessment" if is_assessment else "evaluation",
        "source": source,
        "simulated": simulated,
        **asdict(result),
        "names": display_names,
    }
    text = json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False)
    html_path.parent.mkdir(parents=True, exist_ok=True)
    json_path.write_text(text + "\n", encoding="utf-8", newline="\n")
    html_path.write_text(page, encoding="utf-8")
    return html_path
