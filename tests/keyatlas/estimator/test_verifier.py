import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from capture.files.errors import UnreadableFileError
from keyatlas import KeystrokeVerifier, read_attempts
from keyatlas.estimator import verifier as verifier_module
from model import training
from model.bundle import CorruptModelError
from tests.conftest import QUICK_TRAINING
from tests.support.typists import ENROLLED, IMPOSTORS, REPETITIONS, write_attempts

pytestmark = pytest.mark.slow

EXAMPLE_PATH = Path(__file__).parents[3] / "examples" / "plot_map.py"
NAMES = [typist.name for typist in ENROLLED]


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    return read_attempts(write_attempts(tmp_path_factory.mktemp("files") / "enrolment.csv"))


@pytest.fixture(scope="module")
def probe_file(tmp_path_factory):
    """Ten genuine attempts for each user, and then ten by an impostor."""
    path = tmp_path_factory.mktemp("files") / "probes.csv"
    return write_attempts(path, [*ENROLLED, *IMPOSTORS], REPETITIONS, 10, NAMES * 2)


@pytest.fixture
def probes(probe_file):
    return read_attempts(probe_file)


@pytest.fixture(scope="module")
def verifier(attempts):
    effort = QUICK_TRAINING["training_effort"]
    return KeystrokeVerifier(training_effort=effort, random_state=0).fit(attempts)


@pytest.fixture(scope="module")
def untrained_verifier(attempts):
    return KeystrokeVerifier().fit(attempts.query("repetition <= 5"))


def test_import_loads_no_heavy_library():
    script = "import keyatlas, sys; print(*{'numpy', 'pandas', 'torch'} & sys.modules.keys())"

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_read_attempts_omits_invalid_row_with_warning(probes, tmp_path):
    probes.loc[1, "release_1_ms"] = -5
    probes.to_csv(tmp_path / "probes.csv", index=False)

    with pytest.warns(UserWarning, match="omitted: 1.*line 3"):
        assert len(read_attempts(tmp_path / "probes.csv")) == len(probes) - 1


def test_predict_separates_genuine_from_impostor(verifier, probes):
    genuine, impostor = np.split(verifier.predict(probes), 2)

    assert np.mean(genuine == "accepted") > 0.7
    assert np.mean(impostor == "flagged") > 0.7


def test_predictions_match_score_command(verifier, trained_deployment, probe_file, tmp_path):
    trained_deployment.run("score", probe_file, "--out", tmp_path / "scores.csv")
    expected = pd.read_csv(tmp_path / "scores.csv")
    verifier.save(tmp_path / "verifier")
    [model_directory] = trained_deployment.data_directory.models.iterdir()
    for path in model_directory.iterdir():
        path.copy_into(tmp_path / "verifier")
    loaded, probes = KeystrokeVerifier.load(tmp_path / "verifier"), pd.read_csv(probe_file)

    np.testing.assert_allclose(loaded.predict_risk(probes), expected["score"], atol=1e-3)
    np.testing.assert_allclose(loaded.project(probes), expected[["x", "y"]], atol=1e-3)
    assert loaded.predict(probes).tolist() == expected["verdict"].tolist()


def test_predict_risk_follows_row_order(verifier, probes):
    shuffled = probes.sample(frac=1, random_state=0)

    expected = verifier.predict_risk(probes)[shuffled.index]
    np.testing.assert_allclose(verifier.predict_risk(shuffled), expected, atol=1e-3)


def test_predict_risk_accepts_hold_and_gap_layout(verifier, probes):
    presses, releases = (probes.filter(like=edge).to_numpy() for edge in ("press", "release"))
    columns = {f"H.{key}": (releases - presses)[:, key] / 1000 for key in range(11)}
    columns |= {f"DD.{key}.{key + 1}": np.diff(presses)[:, key] / 1000 for key in range(10)}
    frame = pd.DataFrame(columns, index=probes["user"].str.upper().rename("subject"))

    np.testing.assert_allclose(
        verifier.predict_risk(frame), verifier.predict_risk(probes), atol=0.01
    )


def test_predict_risk_accepts_row_per_key_layout(verifier, probes):
    rows = [
        (probe["user"], index, probe[f"press_{key}_ms"], probe[f"release_{key}_ms"])
        for index, probe in probes.iterrows()
        for key in range(1, 12)
    ]
    frame = pd.DataFrame(rows, columns=["user", "attempt", "press_ms", "release_ms"])

    np.testing.assert_allclose(verifier.predict_risk(frame), verifier.predict_risk(probes))


def test_predict_leaves_unknown_user_and_invalid_row_unscored(verifier, probes):
    probes.loc[0, "user"], probes.loc[2, "press_3_ms"] = "nobody", np.nan

    with pytest.warns(UserWarning, match="without a result: 1"):
        verdicts = verifier.predict(probes)

    assert np.flatnonzero(verdicts == "unscored").tolist() == [0, 2]


def test_predict_rejects_empty_row(verifier, probes):
    with pytest.raises(UnreadableFileError, match="line 2: this is not an attempt"):
        verifier.predict(probes.reindex([0, -1, 1]))


def test_predict_rejects_other_key_count(verifier, probes):
    with pytest.raises(ValueError, match=r"has 10 keys.*fitted on 11"):
        verifier.predict(probes.iloc[:, :-2])


def test_predict_rejects_frame_without_user(verifier, probes):
    with pytest.raises(ValueError, match="no `user` column"):
        verifier.predict(probes.drop(columns="user"))


def test_transform_needs_no_user(verifier, probes):
    assert verifier.transform(probes.drop(columns="user")).shape == (len(probes), 128)


def test_clone_copies_only_parameters(verifier, probes):
    copy = clone(verifier)

    assert copy.get_params() == verifier.get_params()
    with pytest.raises(NotFittedError, match="not fitted"):
        copy.predict(probes)


def test_fit_scores_from_five_attempts(untrained_verifier, probes):
    genuine, impostor = np.split(untrained_verifier.predict_risk(probes), 2)

    assert genuine.mean() < impostor.mean()


def test_fit_rejects_four_attempts(attempts):
    with pytest.raises(ValueError, match=r"needs 5 valid attempts.*is 4"):
        KeystrokeVerifier().fit(attempts.query("repetition <= 4"))


def test_fit_omits_attempts_copied_from_other_user(attempts):
    first = attempts.head(5)

    with pytest.warns(UserWarning, match=r"not enrolled: 5.*copy"):
        fitted = KeystrokeVerifier().fit(pd.concat([first, first.assign(user="copier")]))

    assert fitted.users_.tolist() == NAMES[:1]


def test_project_requires_trained_model(untrained_verifier, probes):
    with pytest.raises(ValueError, match="need a trained model"):
        untrained_verifier.project(probes)


@pytest.mark.parametrize("fixture_name", ["verifier", "untrained_verifier"])
def test_load_restores_saved_verifier(request, fixture_name, probes, tmp_path):
    original = request.getfixturevalue(fixture_name)
    original.save(tmp_path / "saved")

    loaded = KeystrokeVerifier.load(tmp_path / "saved")

    assert loaded.get_params() == original.get_params()
    np.testing.assert_array_equal(loaded.predict_risk(probes), original.predict_risk(probes))


def test_load_rejects_directory_without_verifier(tmp_path):
    with pytest.raises(CorruptModelError, match="cannot be read"):
        KeystrokeVerifier.load(tmp_path)


def test_plot_map_draws_clouds_and_probes(verifier, probes):
    traces = {trace.name: trace for trace in verifier.plot_map(probes).data}

    expected = verifier.project(probes)[verifier.predict(probes) == "flagged"]
    assert traces.keys() >= set(NAMES)
    np.testing.assert_allclose(np.c_[traces["flagged"].x, traces["flagged"].y], expected)


def test_plot_map_escapes_user_names(verifier, probes):
    figure = verifier.plot_map(probes.head(1).assign(user="<a href='x'>name</a>"))

    assert figure.data[-1].hovertext == ("Claims &lt;a href='x'&gt;name&lt;/a&gt;: unscored",)


def test_example_writes_map_of_cmu_file(cmu_file, tmp_path, monkeypatch):
    rows = pd.read_csv(cmu_file, nrows=3 * 400)
    rows.to_csv(tmp_path / "cmu.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["plot_map.py", "cmu.csv"])
    quick_settings = training.TrainingSettings(effort=QUICK_TRAINING["training_effort"])
    monkeypatch.setattr(verifier_module, "TrainingSettings", lambda **_: quick_settings)

    runpy.run_path(str(EXAMPLE_PATH))

    assert all(name in (tmp_path / "map.html").read_text() for name in set(rows["subject"]))
