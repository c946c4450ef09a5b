import duckdb
import pytest

from store import arrays


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_read_sorted_by_seq_aligns_timings_across_batches(count):
    stored = [arrays.pack_timings([[0, seq], [1, -seq]]) for seq in range(count)]
    query = f"""SELECT seq, 'user ' || seq % 3 AS user_id, (?::BLOB[])[seq + 1] AS timings
        FROM range({count}) AS numbers(seq) ORDER BY hash(seq)"""
    shuffled = duckdb.connect().sql(query, params=[stored]).to_arrow_reader(700)
    table, keys_ms = arrays.read_sorted_by_seq(shuffled, 2)

    assert keys_ms.shape == (count, 2, 2)
    assert table["seq"].to_pylist() == keys_ms[:, 0, 1].tolist() == list(range(count))
    assert arrays.to_string_array(table["user_id"]).tolist() == [
        f"user {n % 3}" for n in range(count)
    ]
