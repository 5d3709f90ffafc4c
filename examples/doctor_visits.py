"""Predict visits to a doctor in the RAND Health Insurance Experiment, whose public-domain data statsmodels ships."""

import sys
from pathlib import Path

from sklearn.model_selection import train_test_split
from statsmodels.datasets import randhie

import tailwise

NAMES = {
    "mdvis": "visits",
    "lncoins": "log_coinsurance",
    "idp": "deductible_plan",
    "lpi": "log_incentive",
    "fmde": "log_spending_cap",
    "physlm": "physical_limitation",
    "disea": "chronic_diseases",
    "hlthg": "health_good",
    "hlthf": "health_fair",
    "hlthp": "health_poor",
}

X = randhie.load_pandas().data.rename(columns=NAMES)
y = X.pop("visits")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = tailwise.CountRegressor(random_state=0, verbose=True).fit(X_train, y_train)

people = X_test[:5]
shown = people[["chronic_diseases"]].assign(true_visits=y_test, expected=model.predict(people))
shown[["lower", "upper"]] = model.predict_interval(people, coverage=0.9).astype(int)
shown["P(more than 7)"] = model.predict_dist(people).sf(7)
print(shown.round(2).to_string(index=False), end="\n\n")

evaluation = tailwise.evaluate(model, X_test, y_test, by="health_poor")
print(evaluation)
report = Path(sys.argv[1] if len(sys.argv) > 1 else "report.html")
evaluation.report(report)
print(f"\nOpen {report} in a browser for the pictures.")
