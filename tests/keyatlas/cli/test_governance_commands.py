"""The commands for accounts, holds and models, each once. Their rules are tested below them."""

import re

import pytest
from typer.testing import CliRunner

from keyatlas.cli.main import app
from keyatlas.core.errors import NotFoundError
from keyatlas.features.privacy.service.erasure import preview_erasure
from tests.support.typists import ENROLLED


def run(deployment, *arguments):
    options = ["--home", str(deployment.path), *arguments]
    result = CliRunner().invoke(app, options, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_accounts_are_made_changed_and_removed(empty_deployment):
    assert "/welcome?code=" in run(empty_deployment, "account", "link")
    first = run(empty_deployment, "account", "create", "reader", "--role", "auditor")
    assert run(empty_deployment, "account", "link", "reader") != first
    run(empty_deployment, "account", "set-role", "reader", "--role", "analyst")
    assert re.search(r"reader +analyst +not set", run(empty_deployment, "account", "list"))
    run(empty_deployment, "account", "remove", "reader")
    assert "reader" not in run(empty_deployment, "account", "list")


def test_a_hold_is_placed_and_lifted(trained_deployment):
    for options, held in (([], True), (["--lift"], False)):
        run(trained_deployment, "user", "hold", ENROLLED[0].name, *options)
        assert trained_deployment.call(preview_erasure, ENROLLED[0].name).legal_hold == held


def test_the_only_model_is_listed_and_cannot_be_rolled_back(trained_deployment):
    assert re.search(r"1 +current", run(trained_deployment, "model", "list"))
    with pytest.raises(NotFoundError):
        run(trained_deployment, "model", "rollback")


def test_the_head_is_printed_for_verify_and_help_needs_no_home(
    trained_deployment, empty_deployment
):
    head = run(trained_deployment, "audit", "head").strip()
    assert head in run(trained_deployment, "audit", "verify", "--head", head)
    assert "head" in run(empty_deployment, "audit", "verify", "--help")
