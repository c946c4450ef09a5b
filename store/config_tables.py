"""The tables that are held in memory: identities, credentials, settings and models."""

from dataclasses import dataclass, field
from typing import Any

from store import configuration, identities, models, policies, tokens
from store.configuration import Password, ThresholdsVersion
from store.database import Cursor
from store.identities import Account, Erasure, Name, User
from store.models import ModelVersion
from store.policies import PolicyRow
from store.tokens import Token


@dataclass(frozen=True)
class ConfigTables:
    """The rows of each table. Passwords, thresholds, models and erasures are oldest first."""

    settings: dict[str, Any] = field(default_factory=dict)
    passwords: list[Password] = field(default_factory=list)
    thresholds: list[ThresholdsVersion] = field(default_factory=list)
    models: list[ModelVersion] = field(default_factory=list)
    users: list[User] = field(default_factory=list)
    accounts: list[Account] = field(default_factory=list)
    names: list[Name] = field(default_factory=list)
    tokens: list[Token] = field(default_factory=list)
    erasures: list[Erasure] = field(default_factory=list)
    policies: list[PolicyRow] = field(default_factory=list)


def load_config_tables(cursor: Cursor) -> ConfigTables:
    """Return the current rows of every configuration table."""
    return ConfigTables(
        settings=configuration.read_settings(cursor),
        passwords=list(configuration.get_passwords_by_version(cursor).values()),
        thresholds=list(configuration.get_thresholds_by_version(cursor).values()),
        models=models.list_model_versions(cursor),
        users=identities.load_users(cursor),
        accounts=identities.load_accounts(cursor),
        names=identities.load_names(cursor),
        tokens=tokens.load_tokens(cursor),
        erasures=identities.list_erasure_rows(cursor),
        policies=policies.load_policies(cursor),
    )
