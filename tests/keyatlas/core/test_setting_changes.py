"""Validation of changed settings and of a new fixed password."""

import pytest

from keyatlas.core.errors import InvalidInputError
from keyatlas.core.setting_changes import apply_setting_changes
from keyatlas.core.settings import Settings
from keyatlas.features.configuration.service.settings import set_password


@pytest.mark.parametrize(
    "url", ["http://bad url", "https://a<b", "http://a%20b", "http://1.2.3.999"]
)
def test_apply_setting_changes_rejects_invalid_host(url):
    with pytest.raises(InvalidInputError, match="public_url: must have a valid host"):
        apply_setting_changes(Settings(), {"public_url": url})


@pytest.mark.parametrize("url", ["", "https://atlas.example.org:8443", "http://[::1]:8501"])
def test_apply_setting_changes_accepts_origin(url):
    assert apply_setting_changes(Settings(), {"public_url": url}).public_url == url


def test_apply_setting_changes_tolerates_stored_invalid_host():
    stored = Settings(public_url="http://bad url")
    assert apply_setting_changes(stored, {"sign_in_hours": "2"}).sign_in_hours == 2


def test_apply_setting_changes_names_setting_by_label():
    with pytest.raises(InvalidInputError, match=r"^Hours: .*168"):
        apply_setting_changes(Settings(), {"sign_in_hours": "169"}, {"sign_in_hours": "Hours"})


@pytest.mark.parametrize("text", ["password ", " password"])
def test_set_password_rejects_surrounding_space(empty_deployment, text):
    with pytest.raises(InvalidInputError, match="begin or end with a space"):
        empty_deployment.call(set_password, text)
