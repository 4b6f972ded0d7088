"""Two default fits, to show that an installation works."""

from collections.abc import Iterator

from sklearn.datasets import load_iris, make_regression
from sklearn.model_selection import train_test_split

from schuss.estimators import LinearClassifier, LinearRegressor


def quick_fits() -> Iterator[str]:
    """One sentence on what each fit reached."""
    for title, model, metric, (X, y) in (
        ("Iris", LinearClassifier(), "accuracy", load_iris(return_X_y=True)),
        (
            "Synthetic regression",
            LinearRegressor(),
            "R²",
            make_regression(2000, 20, noise=20, random_state=0),
        ),
    ):
        X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
        model.fit(X_train, y_train)
        yield (
            f"{title}, {len(X):,} rows of {X.shape[1]} columns: "
            f"{'converged' if model.converged_ else 'stopped'} at a gap of {model.gap_:.1e}; "
            f"{metric} {model.score(X_test, y_test):.3f} on {len(X_test)} held-out rows."
        )
