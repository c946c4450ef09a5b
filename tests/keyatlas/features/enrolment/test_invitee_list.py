from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keyatlas.core.errors import InvalidInputError
from keyatlas.features.enrolment.invitee_list import Invitee, read_invitees
from tests.capture.files.test_formats import build_workbook


def read_names(content, **options):
    return [invitee.name for invitee in read_invitees("staff.csv", content, **options).invitees]


@pytest.mark.parametrize(
    "content",
    [
        "user,alias\n007,CORP\\José\nNA,\n".encode(),
        "Name;Login;Alias 1;Alias 2\r\nx y;007;;CORP\\José\r\n;;;\r\nz;NA\r\n".encode("utf-8-sig"),
        '\nALIAS\tUsername\n"CORP\\José"\t 007 \n\tNA'.encode("utf-16"),
        "Pilot group, spring\n\nuser,alias\n007,CORP\\José\nNA,\n".encode(),
        build_workbook(2, staff=pd.DataFrame({"User": ["007", "NA"], "Alias": ["CORP\\José", ""]})),
    ],
    ids=["plain", "semicolons", "UTF-16", "title row", "workbook"],
)
def test_read_invitees_accepts_equivalent_formats(content):
    assert read_invitees("staff.csv", content).invitees == [
        Invitee("007", ("CORP\\José",)),
        Invitee("NA"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"one,two\n", "heading row"),
        (b"user,alias\none,\n,two\n", "line 3: the row has no name"),
        (b"user\none,two\n", "line 2: the row has more cells"),
        (b'user\n"one\n', "quotes do not pair up"),
        (b"Full name\nMira Holt\n", "no column is named user"),
        (b"one\nuser\nthree\n", "line 2: 'user' may be a heading or a name"),
        (b"Staff\na@example.org\nb@example.org\n", "'Staff' may be a heading or a name"),
        ("José".encode("cp1252") + b"\nsecond\n", "UTF-8"),
    ],
)
def test_read_invitees_rejects_invalid_list_with_cause(content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read_names(content)


@given(st.binary(max_size=40) | st.text('user,alias;"\t\r\n', max_size=40).map(str.encode))
def test_read_invitees_returns_names_or_input_error_for_any_bytes(content):
    with suppress(InvalidInputError):
        assert all(read_names(content))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"E-mail\na@example.org\n", ["a@example.org"]),
        (b"Name,User ID\nFirst Last,flast\n", ["flast"]),
        (b"Name,Email\nFirst Last,a@example.org\n", ["a@example.org"]),
        (b"displayName,userPrincipalName\nFirst Last,a@example.org\n", ["a@example.org"]),
        (b"user\none\nuser\n", ["one", "user"]),
        (b"Pilot group\n\nuser\none\n", ["one"]),
        (b"Name,Pilot group\nuser,alias\none,two\n", ["one"]),
        (b"one\n\nFirst Last\n", ["one", "First Last"]),
    ],
)
def test_read_invitees_selects_login_column(content, expected):
    assert read_names(content) == expected


def test_read_invitees_reads_chosen_column():
    assert read_names(b"Name,Staff No\nFirst Last,007\n", user_column="staff no") == ["007"]


def test_read_invitees_notes_name_columns_used():
    assert read_invitees("staff.csv", b"Pilot\nName,User ID,Alias\nA B,ab,b\n").notes == [
        "Names are read from the column User ID.",
        "Aliases are read from: Alias.",
        "Columns ignored: Name.",
        "Lines skipped above the heading: 1.",
    ]


def test_read_invitees_rejects_workbook_with_two_lists():
    users = pd.DataFrame({"user": ["one"]})
    with pytest.raises(InvalidInputError, match=r"\[staff\] and .*\[leavers\] both list names"):
        read_names(build_workbook(staff=users, leavers=users))
