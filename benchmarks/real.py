"""Public data sets from the folder beside the checkout: unscaled, one-hot, at alpha = 1/n."""

import tarfile
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_svmlight_file

from benchmarks.fits import fit_case
from benchmarks.isolation import Skip
from benchmarks.workloads import Workload

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
MOST_LEVELS = 100


def path(name):
    if not (DATA / name).exists():
        raise Skip(f"../shared/data/{name} is not present")
    return DATA / name


def workload(X, y, loss=None, weights=None):
    if loss is None:
        levels, y = np.unique(y, return_inverse=True)
        loss = "softmax" if len(levels) > 2 else "logistic"
    X = sp.csr_matrix(X, dtype=np.float64) if sp.issparse(X) else np.ascontiguousarray(X, np.float64)
    if sp.issparse(X):  # Some peers take only 32-bit indices.
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return Workload(X, y if loss == "softmax" else np.asarray(y, np.float64), loss, 1 / len(y), weights=weights)


def libsvm(name):
    return lambda rng: workload(*load_svmlight_file(str(path(f"libsvm/{name}"))))


def matlab(name):
    def make(rng):
        arrays = scipy.io.loadmat(path(f"mat/{name}.mat"))
        return workload(arrays["X"], arrays["y"].ravel())

    return make


def table(name, target, loss=None, drop=(), exposure=None, unit=1, **reading):
    def make(rng):
        import pandas as pd

        frame = pd.read_csv(path(name), **reading).drop(columns=list(drop))
        y = frame.pop(target).to_numpy()
        weights = frame.pop(exposure).to_numpy(np.float64) if exposure else None
        text = frame.select_dtypes(exclude="number")
        frame = pd.get_dummies(frame.drop(columns=text.columns[text.nunique() > MOST_LEVELS]), dtype=float)
        X = frame.fillna(frame.median()).fillna(0).to_numpy() / unit
        return workload(X, y if weights is None else y / weights, loss, weights)

    return make


def bag_of_words(texts, y):
    from sklearn.feature_extraction.text import TfidfVectorizer

    return workload(TfidfVectorizer().fit_transform(texts), y)


def sms(rng):
    import pandas as pd

    frame = pd.read_csv(path("text/SMSSpamCollection.gz"), sep="\t", header=None, quoting=3)
    return bag_of_words(frame[1], frame[0].to_numpy())


def reviews(rng):
    with tarfile.open(path("text/review_polarity.tar.gz")) as archive:
        found = {m.name: archive.extractfile(m).read() for m in archive if m.name.endswith(".txt")}
    return bag_of_words(found.values(), ["/pos/" in name for name in found])


BIKE_LEAKS = ("instant", "casual", "registered")
WORKLOADS = {
    "breast_cancer": lambda rng: workload(*load_breast_cancer(return_X_y=True)),
    "a1a": libsvm("a1a"),
    "a9a": libsvm("a9a.gz"),
    "w8a": libsvm("w8a.gz"),
    "heart": libsvm("heart_scale"),
    "agaricus": libsvm("agaricus.txt.train.gz"),
    "ijcnn1": matlab("ijcnn1"),
    "colon_cancer": matlab("colon_cancer_scaled"),
    "satimage_2": matlab("satimage-2"),
    "sms": sms,
    "reviews": reviews,
    "adult": table("tables/adult.data.gz", 14, header=None),
    "bank": table("tables/bank-additional-full.csv.gz", "y", drop=["duration"], sep=";"),
    "titanic": table("tables/titanic_train.csv", "Survived", drop=["PassengerId"]),
    "spambase": table("tables/spambase.data.gz", 57, header=None),
    "higgs": table("tables/higgs_sample.train.tsv.gz", 0, header=None, sep="\t"),
    "criteo": table("tables/criteo_sample.csv", "label"),
    "avazu": table("tables/avazu_sample.csv", "click", drop=["id", "hour"]),
    "penguins": table("tables/penguins.csv", "species"),
    "letter": table("multiclass/letter.csv.gz", "lettr"),
    "satimage": table("multiclass/satimage.csv.gz", "classes"),
    "pendigits": table("multiclass/pendigits.csv.gz", "class", index_col=0),
    "mnist": table("multiclass/mnist_5k.csv.gz", 784, unit=255, header=None),
    "california": table("tables/california_housing.csv.gz", "median_house_value", "squared"),
    "diamonds": table("tables/diamonds.csv.gz", "price", "squared"),
    "ames": table("tables/ames.csv.gz", "price", "squared", ["Order", "PID"]),
    "wine_red": table("tables/winequality-red.csv", "quality", "squared", sep=";"),
    "wine_white": table("tables/winequality-white.csv.gz", "quality", "squared", sep=";"),
    "bike_day": table("tables/bike_day.csv", "cnt", "squared", BIKE_LEAKS),
    "bike_hour": table("tables/bike_hour.csv.gz", "cnt", "poisson", BIKE_LEAKS),
    "car_claims": table("tables/dataCar.csv.gz", "numclaims", "poisson", ["clm", "claimcst0"], "exposure"),
    "insurance": table("tables/mass_insurance.csv", "Claims", "poisson", exposure="Holders"),
}
CASES = {name: fit_case(name, make) for name, make in WORKLOADS.items()}
