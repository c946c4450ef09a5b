import pytest
from typer.testing import CliRunner

from keyatlas.core.errors import InvalidInputError
from keyatlas.features.training.commands.models import app
from model.comparator.weights import load_weights


def run_pretrain(directory, seed):
    arguments = ["pretrain", "--out", str(directory), "--seed", str(seed), "--effort", "0.001"]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    return [load_weights(path)["head.weight"].tobytes() for path in sorted(directory.iterdir())]


def test_pretrain_is_determined_by_seed(tmp_path):
    first, again, other = (
        run_pretrain(tmp_path / f"{n}", seed) for n, seed in enumerate([1, 1, 2])
    )

    assert first == again
    assert len({*first, *other}) == 4


def test_pretrain_keeps_existing_directory(tmp_path):
    with pytest.raises(InvalidInputError, match="--out must be a new directory"):
        run_pretrain(tmp_path, 0)
