import pytest

from keyatlas.core.errors import ConflictError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.verification.service import devices


@pytest.fixture(autouse=True)
def registered_device(context, monkeypatch):
    monkeypatch.setattr(devices, "MAX_DEVICE_COUNT", 1)
    devices.record_heartbeat(context, CLI_ACTOR, "desktop", 60)


def test_record_heartbeat_rejects_new_device_at_limit(context):
    with pytest.raises(ConflictError, match="device 'laptop': the limit is 1 "):
        devices.record_heartbeat(context, CLI_ACTOR, "laptop", 60)


def test_record_heartbeat_accepts_known_device_at_limit(context):
    devices.record_heartbeat(context, CLI_ACTOR, "desktop", None)
    [status] = devices.list_agent_statuses(context)
    assert (status.device, status.state) == ("desktop", "stopped")
