"""Writes lightgbm.txt and xgboost.json: two small models of loans.csv, to try `convert` on."""

from pathlib import Path

import pandas as pd
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

folder = Path(__file__).parent
loans = pd.read_csv(folder / "loans.csv", dtype={"purpose": "category", "housing": "category"})
features, is_bad = loans.drop(columns=["loan_id", "outcome"]), loans["outcome"] == "bad"

lightgbm = LGBMClassifier(n_estimators=8, num_leaves=12, learning_rate=0.4, verbose=-1)
lightgbm.fit(features, is_bad).booster_.save_model(folder / "lightgbm.txt")
xgboost = XGBClassifier(n_estimators=6, max_depth=4, learning_rate=0.5, enable_categorical=True)
xgboost.fit(features, is_bad).save_model(folder / "xgboost.json")
