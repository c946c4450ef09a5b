import pandas as pd
import pytest

from keyatlas.application import open_application
from keyatlas.core.errors import ConflictError, InvalidInputError
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.configuration.service.settings import set_password
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.enrolment.service.users import reset_enrolment
from tests.capture.files.samples import (
    build_attempt_rows,
    build_cmu_frame,
    build_key_rows,
    read_content,
)


@pytest.fixture
def context(empty_deployment):
    with open_application(empty_deployment.data_directory) as opened:
        yield opened


@pytest.fixture
def import_frame(context, tmp_path):
    return lambda frame: import_attempts(context, CLI_ACTOR, read_content(tmp_path, frame))


def build_scripted_row(user):
    times = {f"{edge}_{key}_ms": 2 * key for key in range(1, 8) for edge in ("press", "release")}
    return pd.DataFrame([{"user": user, "sitting": 1, "attempt": 9, **times}])


@pytest.mark.parametrize(
    "frame",
    [build_cmu_frame("5829137"), build_key_rows().assign(key=list("5829137") * 12)],
    ids=["header", "rows"],
)
def test_import_rejects_keys_of_another_password(context, import_frame, frame):
    set_password(context, CLI_ACTOR, "gardens", closing_return=False)
    with pytest.raises(ConflictError, match="do not spell the fixed password, 'gardens': key 1"):
        import_frame(frame)
    assert not context.config.users


def test_import_accepts_keys_that_spell_the_password(context, import_frame):
    set_password(context, CLI_ACTOR, ".sR@5o")
    assert import_frame(build_cmu_frame()).added == 12


def test_import_does_not_assume_default_password_for_other_keys(context, import_frame):
    rows = [
        ("a", key, 170 * index + index**2, 170 * index + 9 * index + 99)
        for index, key in enumerate("watermelons")
    ]
    import_frame(pd.DataFrame(rows, columns=["user", "key", "press", "release"]))
    assert (context.config.password.text, context.config.password.key_count) == (None, 11)


def test_import_leaves_out_rows_copied_within_the_file(context, import_frame):
    result = import_frame(
        pd.concat([build_attempt_rows(), build_attempt_rows()[:2].assign(user="copy")])
    )

    assert (result.added, result.without_attempts) == (12, ("copy",))
    assert list(map(str, result.rejected)) == [
        f"typing.csv, line {line}: The times are a copy of an earlier row of 007."
        for line in (14, 15)
    ]
    assert context.config.find_user("copy") is None


def test_import_leaves_out_copies_of_enrolled_attempts(import_frame):
    import_frame(build_attempt_rows()[:4])
    result = import_frame(build_attempt_rows()[3:8].assign(user="other"))

    assert result.added == 4
    assert "typing.csv, line 2: The times are a copy of an attempt enrolled for 007." in (
        result.describe()
    )


def test_import_accepts_rows_of_a_profile_that_was_reset(context, import_frame):
    import_frame(build_attempt_rows()[:4])
    reset_enrolment(context, CLI_ACTOR, "007")
    assert import_frame(build_attempt_rows()[:4].assign(user="other")).added == 4


def test_import_leaves_out_scripted_rows(import_frame):
    result = import_frame(pd.concat([build_attempt_rows(), build_scripted_row("007")]))
    assert (result.added, [fault.line for fault in result.rejected]) == (12, [14])


def test_import_of_only_scripted_rows_changes_nothing(context, import_frame):
    with pytest.raises(InvalidInputError, match=r"line 2: The keys are too fast .* No other row"):
        import_frame(build_scripted_row("007").assign(release_1_ms=3))
    assert context.config.password is None


def test_import_summary_names_user_with_no_usable_row(import_frame):
    frame = build_attempt_rows()
    frame.loc[frame.user == "NA", "release_3_ms"] = -1
    assert "No row could be used for: NA." in import_frame(frame).describe()
