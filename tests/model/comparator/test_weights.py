import hashlib
from pathlib import Path

import numpy as np
import pytest

from model.comparator import weights
from model.comparator.weights import (
    InvalidWeightsError,
    load_pretrained_weights,
    load_weights,
    save_weights,
)


def test_load_weights_rejects_missing_file(tmp_path):
    with pytest.raises(InvalidWeightsError, match=r"Cannot read .*absent"):
        load_weights(tmp_path / "absent")


def test_load_weights_rejects_other_format(tmp_path):
    (tmp_path / "weights").write_text("not safetensors")

    with pytest.raises(InvalidWeightsError, match="Cannot read"):
        load_weights(tmp_path / "weights")


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("output.bias", np.zeros(2), r"no weight 'output.bias' of shape \(1,\)"),
        ("output.bias", np.full(1, np.nan), "'output.bias' .* is not finite"),
        ("key_embedding", np.zeros(3), "no weight 'key_embedding' of shape"),
    ],
)
def test_load_weights_rejects_invalid_weight(tmp_path, name, values, message):
    save_weights({**load_pretrained_weights(), name: values}, tmp_path / "weights")

    with pytest.raises(InvalidWeightsError, match=message):
        load_weights(tmp_path / "weights")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("pretrained_v1", "e303a53544a8fd2d"), ("batched_v1", "0a4915fc688826f9")],
)
def test_shipped_weights_never_change(name, expected):
    """Stored decisions are re-derived from these files. New weights need a new version."""
    content = Path(weights.__file__).with_name(f"{name}.safetensors").read_bytes()

    assert hashlib.sha256(content).hexdigest().startswith(expected)
