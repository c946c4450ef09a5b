from datetime import timedelta

import pytest

from keyatlas.application import open_application
from keyatlas.core import clock_monitor
from keyatlas.core.clock import get_utc_now
from keyatlas.core.clock_monitor import ClockMonitor
from keyatlas.core.permissions import CLI_ACTOR, Role
from keyatlas.features.audit.uptime import record_uptime
from keyatlas.features.auth.service.tokens import create_token
from keyatlas.features.verification.service.logins import list_logins
from keyatlas.server.scheduler import _expire_records
from tests.support.logins import send_login_body
from tests.support.records import set_clock_offset
from tests.support.typists import ENROLLED, build_login_body


@pytest.fixture
def run_server(trained_deployment, monkeypatch):
    """Store one login on day 0, and return a function that simulates one run of the server."""
    get_real_monotonic_s = clock_monitor.get_monotonic_s

    def run(start_day, running_days=0):
        """Return the number of logins that are left after expiry at the end of the run."""
        set_clock_offset(monkeypatch, days=start_day)
        monkeypatch.setattr(clock_monitor, "get_monotonic_s", get_real_monotonic_s)
        with open_application(trained_deployment.data_directory) as context:
            context.clock_monitor.record_jumps()
            with record_uptime(context):
                set_clock_offset(monkeypatch, days=start_day + running_days)
                running_s = timedelta(days=running_days).total_seconds()
                monkeypatch.setattr(
                    clock_monitor, "get_monotonic_s", lambda: get_real_monotonic_s() + running_s
                )
                _expire_records(context)
            return len(list_logins(context, CLI_ACTOR).items)

    with open_application(trained_deployment.data_directory) as context, record_uptime(context):
        send_login_body(context, build_login_body(ENROLLED[0]))
    return run


@pytest.mark.parametrize("start_day", [200, 400])
def test_expiry_waits_one_week_after_gap(run_server, start_day, caplog):
    assert run_server(start_day, running_days=6.9) == 1
    assert "expiry is paused for 7 days" in caplog.text
    assert run_server(start_day + 6.9, running_days=0.2) == 0


def test_expiry_waits_after_second_gap(run_server):
    assert [run_server(200), run_server(400)] == [1, 1]


def test_expiry_waits_if_command_ran_first_at_wrong_time(
    trained_deployment, run_server, monkeypatch
):
    set_clock_offset(monkeypatch, days=200)
    trained_deployment.call(create_token, Role.AGENT)
    assert run_server(200) == 1


def test_expiry_continues_on_server_that_is_off_every_weekend(run_server):
    assert run_server(0, running_days=178) == 1
    assert [run_server(day, running_days=5) for day in (180, 187)] == [1, 0]


def test_expiry_waits_after_jump_while_running(context, monkeypatch):
    monitor, before_jump = context.clock_monitor, get_utc_now()
    set_clock_offset(monkeypatch, days=200)
    assert monitor.get_trusted_time() - before_jump < timedelta(hours=1)


def test_downtime_is_not_reported_as_clock_jump(context, monkeypatch):
    set_clock_offset(monkeypatch, days=3)
    monitor = ClockMonitor(context)
    assert get_utc_now() - monitor.get_trusted_time() >= timedelta(days=3)
    assert not monitor.has_jumped_recently()
