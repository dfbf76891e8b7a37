"""Fit and save the two-input starter model with scikit-learn, in a peer's own environment."""

import sys

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression

rows = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
model = LogisticRegression().fit(rows[:, :2], rows[:, 2])
joblib.dump(model, "model.joblib")
