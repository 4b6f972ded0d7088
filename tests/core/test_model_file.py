import datetime
import json

import numpy as np
import pytest
import safetensors.numpy
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold

import schuss
from schuss import SGD, InputError, LinearClassifier, LinearRegressor, ModelFileError
from schuss.model import file

X, Y = load_iris(return_X_y=True)


def reloaded(model, folder):
    model.save(folder / "model.safetensors")
    return schuss.load(folder / "model.safetensors")


@pytest.mark.parametrize(
    "names",
    [
        np.array([3, 7, 9], np.uint8), np.array(["é", "b", "=1+1"]), np.array([b"a", b"\xff", b"c"]),
        np.array(["x", "y", "z"], object), np.array(["2020", "2021", "2022"], "M8[Y]"),
        np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]), np.array([False, True, True]),
    ],
)  # fmt: skip
def test_a_classifier_comes_back_whole(names, tmp_path):
    weights = {names.tolist()[0]: 2.0}
    model = LinearClassifier(class_weight=weights, penalty_scale=np.ones(4), solver=SGD(batch_size=8)).fit(X, names[Y])
    loaded = reloaded(model, tmp_path)
    assert loaded.classes_.dtype == model.classes_.dtype
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert np.array_equal(loaded.history_.coef, model.history_.coef)
    assert (loaded.gap_, loaded.converged_, loaded.alpha_) == (model.gap_, model.converged_, model.alpha_)
    assert repr(loaded) == repr(model)


def test_settings_that_are_code_load_as_their_defaults(tmp_path):
    model = LinearRegressor(alpha="cv", cv=KFold(3), random_state=np.random.RandomState(0)).fit(X, Y)
    loaded = reloaded(model, tmp_path)
    assert (loaded.cv, loaded.random_state) == (5, None)
    assert np.array_equal(loaded.cv_scores_, model.cv_scores_)


def test_other_programs_can_read_the_coefficients(tmp_path):
    model = LinearClassifier().fit(X, Y)
    model.save(tmp_path / "m")
    tensors = safetensors.numpy.load_file(tmp_path / "m")
    np.testing.assert_allclose(X @ tensors["coef"].T + tensors["intercept"], model.decision_function(X))


def test_a_failed_save_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "model.safetensors"
    LinearRegressor().fit(X, Y).save(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="holds numbers, text and dates"):
        LinearClassifier().fit(X, np.array([datetime.timedelta(int(label)) for label in Y], object)).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_every_cut_and_changed_byte_is_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    LinearRegressor(alpha=1).fit(X, Y).save(path)
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError, match=r"model\.safetensors"):
                schuss.load(path)


def rewritten(path, tensors=(), **metadata):
    with safetensors.safe_open(path, "numpy") as opened:
        metadata = opened.metadata() | metadata
    tensors = safetensors.numpy.load_file(path) | dict(tensors)
    metadata["sha256"] = file._checksum(metadata["model"], tensors)
    safetensors.numpy.save_file(tensors, path, metadata)
    return path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": "2"}, "format version 2, but this schuss reads up to 1"),
        ({"format": "other"}, "not a schuss model"),
        ({"model": json.dumps({"record": {}})}, "damaged"),
        ({"tensors": {"intercept": np.zeros(2)}}, "bad coefficients"),
        ({"tensors": {"coef": np.full((3, 4), np.nan)}}, "bad coefficients"),
        ({"tensors": {"coef": np.zeros((3, 5))}}, "bad history"),
        ({"tensors": {"classes": np.arange(4)}}, "bad classes"),
    ],
)
def test_a_sealed_file_whose_parts_disagree_is_refused(changes, message, tmp_path):
    LinearClassifier().fit(X, Y).save(tmp_path / "m")
    with pytest.raises(ModelFileError, match=message):
        schuss.load(rewritten(tmp_path / "m", **changes))
