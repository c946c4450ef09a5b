import codecs
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from keyatlas.core.spreadsheet import to_csv


def test_to_csv_starts_with_one_byte_order_mark():
    assert to_csv(["user"], [["José"]]).encode() == codecs.BOM_UTF8 + "user\nJosé\n".encode()


def test_to_csv_writes_times_in_the_zone_with_their_offset():
    rows = [[datetime(2027, 1, 1, 23, 0, tzinfo=UTC)]]

    assert to_csv(["time"], rows, ZoneInfo("Asia/Kolkata")).endswith("2027-01-02T04:30:00+05:30\n")
