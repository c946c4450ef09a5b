import ntpath
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import typer

from keyatlas.cli import main as cli_main
from keyatlas.cli.main import move_home_option_first
from keyatlas.features.review.service.search import search_logins
from tests.support.typists import ENROLLED, build_login_body


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("user list --home h", "--home h user list"),
        ("score --home=h f --out o", "--home=h score f --out o"),
        ("--home h train", "--home h train"),
        ("user show -- --home h", "user show -- --home h"),
        ("train --home", "train --home"),
    ],
)
def test_move_home_option_first_reorders_arguments(arguments, expected):
    assert move_home_option_first(arguments.split()) == expected.split()


@pytest.mark.slow
def test_version_option_prints_version(empty_deployment):
    assert re.fullmatch(r"keyatlas \d\S+\n", empty_deployment.run("--version").stdout)


@pytest.mark.slow
def test_new_data_directory_is_announced_once(empty_deployment):
    first, second = empty_deployment.run("user", "list"), empty_deployment.run("user", "list")
    assert str(empty_deployment.path) in first.stderr
    assert "None." in second.stdout
    assert not second.stderr


@pytest.mark.slow
def test_settings_lists_valid_names_for_unknown_name(empty_deployment):
    assert "retention_days" in empty_deployment.run_expecting_failure("settings", "retention=5")


@pytest.mark.slow
def test_audit_rederive_accepts_seq_or_attempt_id(trained_deployment):
    with trained_deployment.serve() as server:
        body = build_login_body(ENROLLED[0], 1) | {"id": "987654321"}
        server.api("agent").post("/api/v1/attempts", json=body)
        seq = trained_deployment.call(search_logins).items[0].login.seq
        for reference in (seq, body["id"]):
            assert (
                f"Attempt {seq} was"
                in trained_deployment.run("audit", "rederive", reference).stdout
            )
        assert "no such login" in trained_deployment.run_expecting_failure(
            "audit", "rederive", seq + 1
        )


def test_main_keeps_arguments_unexpanded_on_windows(monkeypatch):
    received, probe_app = [], typer.Typer()

    @probe_app.command()
    def record_password(password: str):
        received.append(password)

    monkeypatch.setattr(cli_main, "app", probe_app)
    monkeypatch.setattr(cli_main, "set_private_umask", lambda: None)
    monkeypatch.setattr(cli_main, "limit_native_threads", lambda _: None)
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**{**vars(os), "name": "nt"}))
    monkeypatch.setattr(os.path, "expandvars", ntpath.expandvars)
    monkeypatch.setattr(sys, "argv", ["keyatlas", "Pa$$w0rd"])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)

    with pytest.raises(SystemExit, match="0"):
        cli_main.main()

    assert received == ["Pa$$w0rd"]


def test_entry_point_defers_heavy_imports():
    code = "import sys, keyatlas.cli.main; print(*sys.modules)"

    output = subprocess.check_output([sys.executable, "-c", code], text=True)

    heavy_modules = {"keyatlas.application", "duckdb", "fastapi", "pandas", "scipy", "streamlit"}
    assert heavy_modules & set(output.split()) == set()
