"""The sink that sends a short message for people: to Slack, Teams or e-mail, through Apprise."""

import logging
import string
from collections.abc import Sequence

lazy from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.listen_config import is_loopback
from keyatlas.features.feeds.ocsf import FeedEvent
from keyatlas.features.feeds.sinks.base import DeliveryError

# Apprise's other plugins include some that act on this machine.
SERVICE_BY_PLUGIN = {"NotifySlack": "Slack", "NotifyWorkflows": "Teams", "NotifyEmail": "E-mail"}
# Punctuation in users' text becomes its full-width form, which no receiver reads as a mention,
# markup or a link. A full-width full stop would still separate the labels of a host name.
_INERT_PUNCTUATION = {ord(each): ord(each) + 0xFEE0 for each in string.punctuation if each != "-"}
_INERT_PUNCTUATION[ord(".")] = ord("\N{MIDDLE DOT}")

# At its debug level, Apprise logs URLs with their secrets.
# A filter stays in place when `dictConfig` runs, which would reset `disabled`.
logging.getLogger("apprise").addFilter(lambda _record: False)


def get_service_name(url: str) -> str:
    """Return Slack, Teams or E-mail. Raise `InvalidInputError` for any other or unsafe `url`."""
    return SERVICE_BY_PLUGIN[type(_create_plugin(url)).__name__]


def format_message(event: FeedEvent, *, is_markdown: bool) -> tuple[str, str]:
    """Return the title and the body that announce `event`."""
    ocsf, change = event.ocsf, event.case_change
    finding = ocsf.get("finding_info", {})
    title, lines = finding.get("title", ocsf["class_name"]), [ocsf["message"]]
    details: dict[str, str | None]
    if change and change.incident:
        title = f"Incident: {change.incident.title}"
        lines = ["Its other cases are not announced. Open the link to see them all."]
        details = {change.incident.kind.capitalize(): change.incident.subject}
    elif change:
        case = change.case
        details = {"User": case.user, "Application": case.application, "Source": case.source}
    else:
        evidence = next(iter(ocsf.get("evidences", ())), ocsf)
        details = {"About": (evidence.get("user") or ocsf.get("entity", {})).get("name")}
    lines += [f"{label}: {_make_inert(text)}" for label, text in details.items() if text]
    link = ocsf.get("src_url") or finding.get("src_url") or ocsf.get("unmapped", {}).get("url")
    if link:
        lines.append(f"[Open in keyatlas]({link})" if is_markdown else link)
    return f"keyatlas ({ocsf['severity']}): {title}", "\n\n".join(lines)


class NotificationSink:
    """Sends one message for each event to an Apprise URL."""

    def __init__(self, url: str) -> None:
        self._service_name = get_service_name(url)
        self._apprise = Apprise(_create_plugin(url))

    def close(self) -> None:
        self._apprise.clear()

    def send_events(self, events: Sequence[FeedEvent]) -> int:
        """Announce the first of `events`, and return 1."""
        # Teams makes a link only of Markdown's syntax.
        is_markdown = self._service_name == "Teams"
        title, body = format_message(events[0], is_markdown=is_markdown)
        body_format = NotifyFormat.MARKDOWN if is_markdown else NotifyFormat.TEXT
        if not self._apprise.notify(body, title, body_format=body_format):
            raise DeliveryError(
                f"{self._service_name} could not be reached, or refused the message."
            )
        return 1


def _create_plugin(url: str) -> NotifyBase:
    # Without these, messages would make their reader's client load Apprise's images.
    asset = AppriseAsset(
        app_id="keyatlas", app_desc="keyatlas", image_url_mask="", image_url_logo=""
    )
    plugin = Apprise.instantiate(url, asset=asset)
    if plugin is None or type(plugin).__name__ not in SERVICE_BY_PLUGIN:
        raise InvalidInputError("That is no Slack webhook, Teams workflow or mailtos:// address.")
    is_cleartext = getattr(plugin, "secure_mode", None) == "insecure"
    host = getattr(plugin, "smtp_host", "")
    if not plugin.verify_certificate or (is_cleartext and not is_loopback(host)):
        raise InvalidInputError(
            "Messages hold people's names, so they need verified TLS: use mailtos://, and leave "
            "out verify=no."
        )
    if getattr(plugin, "template", None):
        raise InvalidInputError("The address may not name a template.")
    plugin.redirects = False
    return plugin


def _make_inert(text: str) -> str:
    printable = "".join(each if each.isprintable() else " " for each in text)
    return printable.translate(_INERT_PUNCTUATION)
