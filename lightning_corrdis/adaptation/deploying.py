"""A fitted map as a scikit-learn estimator. It stays as it was fitted, also in a `Pipeline`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin

from lightning_corrdis.adaptation.balancing import Reweighter
from lightning_corrdis.adaptation.base import CodeMap
from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.metrics.last_layer import for_each_class


class _Fitted(BaseEstimator):
    def __init__(self, map: Any) -> None:
        self.map = map

    def fit(self, X: Any, y: Any = None) -> Self:
        """Does nothing, since `adapt` has fitted it."""
        return self

    @property
    def n_features_in_(self) -> int:
        return len(self.map.code_names)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def _in_order(self, X: Any) -> Any:
        """A DataFrame's columns are found by their names, if it has the map's."""
        names = [*self.map.code_names]
        return X[names] if {*names} <= {*getattr(X, "columns", ())} else X


class MapTransformer(TransformerMixin, _Fitted):
    """From codes to adapted codes."""

    def transform(self, X: ArrayLike) -> FloatArray:
        return self.map(self._in_order(X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array(self.map.adapted_names, object)


class LastLayerRegressor(RegressorMixin, _Fitted):
    """From codes to the quantity."""

    def predict(self, X: ArrayLike) -> Array:
        return self.map.predict(self._in_order(X))


class LastLayerClassifier(ClassifierMixin, _Fitted):
    """From codes to the user's own labels. Its probabilities are for rows of equal groups."""

    @property
    def classes_(self) -> Array:
        return self.map.labels

    def predict(self, X: ArrayLike) -> Array:
        return self.map.predict(self._in_order(X))

    def decision_function(self, X: ArrayLike) -> FloatArray:
        scores = self.map.scores(self._in_order(X))
        return scores if scores.shape[1] > 1 else scores[:, 0]

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        return softmax(for_each_class(self.map.scores(self._in_order(X))), axis=1)


def as_estimator(fitted: CodeMap) -> BaseEstimator:
    """A classifier or a regressor for a last layer, and a transformer for any other map."""
    if not isinstance(fitted, Reweighter):
        return MapTransformer(fitted)
    return (LastLayerClassifier if fitted.classes else LastLayerRegressor)(fitted)
