"""The engine as a scikit-learn classifier."""

from streamhier.estimator.classifier import HierarchicalClassifier

__all__ = ["HierarchicalClassifier"]
