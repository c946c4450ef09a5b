from dashboard import session
from store.errors import StoreError


def test_show_errors_displays_store_error(monkeypatch):
    shown = []
    monkeypatch.setattr(session.st, "error", lambda text, icon: shown.append(text))
    with session.show_errors():
        raise StoreError("No space left on device")

    assert shown == ["No space left on device"]
