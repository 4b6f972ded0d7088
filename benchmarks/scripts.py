"""What people write today, to be timed as whole processes: `python scripts.py FUNCTION ARGUMENTS-AS-JSON`.

Each function imports only what it needs, and the model is printed so that the harness can find its gap.
"""

import json
import sys


def first_fit(library):
    from sklearn.datasets import load_breast_cancer

    if library == "schuss":
        from schuss import LinearClassifier

        return LinearClassifier().fit(*load_breast_cancer(return_X_y=True))
    return logistic(solver="newton-cholesky").fit(*load_breast_cancer(return_X_y=True))


def logistic(**settings):
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(**settings)


def numeric_csv(path, engine, settings):
    import pandas as pd

    frame = pd.read_csv(path, engine=engine)
    y = frame.pop("y")
    return logistic(**settings).fit(frame, y)


def libsvm(path, settings):
    import numpy as np
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(path)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # liblinear needs these.
    return logistic(**settings).fit(X, y)


def pipeline():
    """Impute, scale, one-hot, fit."""
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, logistic(solver="newton-cholesky"))


def titanic(path):
    import pandas as pd

    frame = pd.read_csv(path).drop(columns=["PassengerId", "Name", "Ticket", "Cabin"])
    y = frame.pop("Survived")
    return pipeline().fit(frame, y)[-1]


def five_epochs(path, alpha):
    import numpy as np
    from pyarrow import csv, parquet
    from sklearn.linear_model import SGDClassifier

    model = SGDClassifier("log_loss", alpha=alpha)
    for _ in range(5):
        if path.endswith(".parquet"):
            batches = parquet.ParquetFile(path, pre_buffer=False).iter_batches()
        else:
            batches = csv.open_csv(path, csv.ReadOptions(block_size=2**24))
        for batch in batches:
            X = np.asarray(batch.drop_columns("y").to_tensor())
            model.partial_fit(X, batch["y"].to_numpy(), classes=[0, 1])
    return model


if __name__ == "__main__":
    fitted = globals()[sys.argv[1]](*json.loads(sys.argv[2]))
    print(json.dumps({"coef_": fitted.coef_.tolist(), "intercept_": fitted.intercept_.tolist()}))
