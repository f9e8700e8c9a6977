"""WBDF, the BIN and the correction as scikit-learn estimators."""

from kgml.sklearn.bin import BINClassifier
from kgml.sklearn.corrected import CorrectedClassifier, CorrectedRegressor
from kgml.sklearn.wbdf import WBDFClassifier

__all__ = ["BINClassifier", "CorrectedClassifier", "CorrectedRegressor", "WBDFClassifier"]
