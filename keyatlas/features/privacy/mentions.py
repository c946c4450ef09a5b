"""Finds a user's name in records that are not theirs, and redacts the mentions that were chosen.

A match is only a possible mention: `will` also matches the note "Legal will call". So the export
and the erasure preview list the same matches, and a person decides about each.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.names import normalise_name
from store import configuration, feeds, heartbeats, identities
from store.audit.chain import AuditRecord
from store.database import Cursor
from store.erasure import deletion, mentions, redaction
from store.erasure.mentions import FREE_TEXT_DETAILS, LabelValue
from store.erasure.redaction import Replacements
from store.heartbeats import Heartbeat
from store.identities import Name, NameKind
from store.rows import update
from store.tokens import Token

MENTION_ID_LENGTH = 10
LEGAL_HOLD_MESSAGE = "It is under legal hold."


@dataclass(frozen=True)
class Mention:
    """A stored text that contains the name as a word.

    `id` does not depend on the name, so it can outlive the erasure. `about` names the user whose
    record it is. `protection` says why it cannot be redacted, and is None if it can.
    """

    id: str
    location: str
    text: str
    about: str | None
    protection: str | None


@dataclass(frozen=True)
class _IncidentSubject:
    seq: int
    text: str


@dataclass(frozen=True)
class _Setting:
    name: str


type _Source = (
    LabelValue | AuditRecord | _IncidentSubject | Heartbeat | Token | Name | _Setting | None
)
type _Match = tuple[Mention, _Source]


class MentionSearch:
    """The possible mentions of one user, outside the rows that their erasure deletes."""

    def __init__(self, cursor: Cursor, config: ConfigSnapshot, user_id: str) -> None:
        self._cursor = cursor
        self._config = config
        self._user_id = user_id
        names = (config.names[user_id], *config.aliases.get(user_id, ()))
        self._names = sorted(names, key=len, reverse=True)
        alternatives = "|".join(map(re.escape, self._names))
        self._pattern = re.compile(rf"(?<![^\W_])({alternatives})(?![^\W_])", re.IGNORECASE)
        self._matches = [
            *self._find_in_labels(),
            *self._find_in_records(),
            *self._find_in_incidents(),
            *self._find_in_names(),
            *self._find_in_configuration(),
        ]
        self.mentions = tuple(mention for mention, _ in self._matches)

    def redact(self, mention_ids: Collection[str]) -> tuple[Replacements, list[str]]:
        """Redact the unprotected mentions among `mention_ids`, in the cursor's transaction.

        Return the replaced digests, and the ids of the former accounts whose name was deleted.
        """
        cursor = self._cursor
        labels: list[LabelValue] = []
        records: list[AuditRecord] = []
        account_ids: list[str] = []
        for mention, source in self._matches:
            if mention.protection or mention.id not in mention_ids:
                continue
            match source:
                case LabelValue():
                    labels.append(source)
                case AuditRecord():
                    records.append(source)
                case _IncidentSubject():
                    redaction.set_incident_subject(cursor, source.seq, self._mask(source.text))
                case Heartbeat():
                    deletion.delete_heartbeats(cursor, [source.id])
                case Token():
                    update(cursor, replace(source, label=self._mask(source.label)))
                case Name():
                    identities.delete_former_account_name(cursor, source.owner_id)
                    account_ids.append(source.owner_id)
                case _Setting():
                    configuration.write_setting(cursor, source.name, "")
        replacements = {
            **redaction.redact_labels(cursor, labels, self._mask),
            **redaction.redact_records(cursor, records, self._mask),
        }
        deletion.clear_audit_content(cursor, account_ids)
        return replacements, account_ids

    def _mask(self, text: str) -> str:
        """Replace each match with one placeholder, so that labels which were equal stay equal."""
        return self._pattern.sub(f"(erased {self._user_id[:6]})", text)

    def _find_in_labels(self) -> Iterator[_Match]:
        for label, attempt_count in mentions.find_labels(self._cursor, self._names).items():
            if label.user_id != self._user_id and self._pattern.search(label.text):
                rows = {0: "a case", 1: "1 attempt"}.get(attempt_count, f"{attempt_count} attempts")
                location = f"{label.column} of {rows}"
                key = f"{label.column} {label.user_id}"
                yield self._build_mention(key, location, label.text, [label.user_id]), label

    def _find_in_records(self) -> Iterator[_Match]:
        for record in mentions.find_records(self._cursor, self._names):
            values = map(record.details.get, FREE_TEXT_DETAILS)
            texts = [
                each for each in values if isinstance(each, str) and self._pattern.search(each)
            ]
            if texts and record.subject_id != self._user_id:
                location = f"audit record {record.seq} ({record.kind})"
                text = " / ".join(texts)
                yield self._build_mention(location, location, text, [record.subject_id]), record

    def _find_in_incidents(self) -> Iterator[_Match]:
        for seq, subject, user_ids in mentions.find_incidents(self._cursor, self._names):
            other_ids = [each for each in user_ids if each != self._user_id]
            if other_ids and self._pattern.search(subject):
                location = f"incident {seq}"
                mention = self._build_mention(location, location, subject, other_ids)
                yield mention, _IncidentSubject(seq, subject)

    def _find_in_names(self) -> Iterator[_Match]:
        own_keys = set(map(normalise_name, self._names))
        for name in self._config.tables.names:
            if name.owner_id == self._user_id or not (
                name_match := self._pattern.search(name.name)
            ):
                continue
            key = f"name {name.owner_id}"
            if name.kind in (NameKind.USER, NameKind.ALIAS) or name.match_key not in own_keys:
                # Only the matched word, as the whole name is another person's data.
                mention = self._build_mention(key, "part of another name", name_match[0])
                protection = "It is another person's name."
                yield replace(mention, about=name.name, protection=protection), None
            elif name.kind == NameKind.ACCOUNT:
                mention = self._build_mention(key, "dashboard account", name.name)
                protection = "If the account is theirs, remove it first, in Settings."
                yield replace(mention, protection=protection), None
            else:
                # Its name says who acted on these users' records.
                subject_ids = mentions.list_subjects_of_actor(self._cursor, name.owner_id)
                location = "removed dashboard account, with its sign-ins"
                mention = self._build_mention(key, location, name.name, subject_ids)
                yield replace(mention, about=None), name

    def _find_in_configuration(self) -> Iterator[_Match]:
        tables, search = self._config.tables, self._pattern.search
        own_devices = heartbeats.list_devices_used_by(self._cursor, self._user_id)
        for heartbeat in heartbeats.list_heartbeats(self._cursor):
            if search(heartbeat.id) and heartbeat.id not in own_devices:
                yield self._build_mention("heartbeat", "device heartbeat", heartbeat.id), heartbeat
        for token in tables.tokens:
            if token.owner_id != self._user_id and search(token.label):
                location = f"label of token {token.id}"
                yield self._build_mention(location, location, token.label), token
        settings = self._config.settings
        if search(settings.privacy_contact):
            mention = self._build_mention("contact", "privacy contact", settings.privacy_contact)
            yield mention, _Setting("privacy_contact")
        addresses = {"public URL": settings.public_url} | {
            f"address of feed {feed.id}": feed.address
            for feed in feeds.list_destinations(self._cursor)
        }
        for location, address in addresses.items():
            if name_match := search(address):
                # Only the matched word, as a webhook's path can be a secret.
                mention = self._build_mention(location, location, name_match[0])
                yield replace(mention, protection="The address is in use. Change it first."), None
        for feed in feeds.list_destinations(self._cursor):
            if feed.label and search(feed.label):
                location = f"label of feed {feed.id}"
                mention = self._build_mention(location, location, feed.label)
                yield replace(mention, protection="Change it on the Feeds page first."), None

    def _build_mention(
        self, key: str, location: str, text: str, subject_ids: Sequence[str | None] = ()
    ) -> Mention:
        """Return a mention with an id derived from `key`.

        `key` must identify the record in a restored backup too, and must not contain the name.
        """
        digest = hashlib.sha256(ascii((key, self._pattern.sub("\0", text))).encode())
        users = self._config.users
        subjects = [users[each] for each in subject_ids if each and each in users]
        return Mention(
            id=digest.hexdigest()[:MENTION_ID_LENGTH],
            location=location,
            text=text,
            about=", ".join(sorted(self._config.names[user.id] for user in subjects)) or None,
            protection=LEGAL_HOLD_MESSAGE if any(user.legal_hold for user in subjects) else None,
        )


def list_redactable_ids(candidates: Iterable[Mention]) -> list[str]:
    """Return the distinct ids of the mentions that nothing protects, in order."""
    return list(dict.fromkeys(mention.id for mention in candidates if not mention.protection))
