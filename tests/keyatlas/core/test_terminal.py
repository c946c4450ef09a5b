import os

import pytest

pytestmark = pytest.mark.slow


def test_command_output_is_utf_8_with_legacy_code_page(empty_deployment):
    legacy = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    result = empty_deployment.run("init", "--password", "пароль-1", env=legacy, encoding="utf-8")
    assert "пароль-1" in result.stdout
