"""Writes this folder's CSV files. Every row is generated: there are no such borrowers."""

from datetime import date
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

PURPOSE_RISK = {"car": -0.3, "debt": 0.35, "education": 0.1, "home": -0.45, "business": 0.7}
HOUSING_RISK = {"own": -0.4, "mortgage": -0.15, "rent": 0.3, "with family": 0.45}
AREA_FACTOR = {"city": 1.5, "town": 1.0, "country": 0.7}
NO_RECORD = -999


def loans(rows: int, seed: int, income_growth: float = 1.0, stress: float = 0.0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    age = np.clip(18 + random.gamma(4, 6, rows), 18, 80).round()
    income = (income_growth * random.lognormal(10.1 + 0.008 * age, 0.45)).round(-2)
    amount = random.lognormal(9, 0.7, rows).round(-2)
    utilisation = random.beta(1.6, 2.8, rows).round(3)
    late_payments = random.poisson(0.15 + 0.9 * utilisation)
    months_on_file = (random.uniform(0.1, 1, rows) * 12 * (age - 17)).round()
    has_no_record = random.random(rows) < 0.06
    gave_no_income = random.random(rows) < 0.08
    purpose = random.choice(list(PURPOSE_RISK), rows, p=[0.3, 0.3, 0.1, 0.2, 0.1])
    housing = random.choice(list(HOUSING_RISK), rows, p=[0.15, 0.4, 0.35, 0.1])
    log_odds = (
        -3.0
        + stress
        + 1.2 * np.exp(-(age - 18) / 10)
        - 0.9 * np.log(income / 35_000)
        + 0.45 * np.log(amount / 8_000)
        + 2.8 * utilisation**2
        + 0.6 * np.minimum(late_payments, 3)
        + np.where(has_no_record, 0.7, -0.003 * months_on_file)
        + 0.5 * gave_no_income
        + [PURPOSE_RISK[value] for value in purpose]
        + [HOUSING_RISK[value] for value in housing]
    )
    table = pl.DataFrame(
        {
            "loan_id": [f"L{seed}{row:05d}" for row in range(rows)],
            "age": age,
            "income": np.where(gave_no_income, np.nan, income),
            "amount": amount,
            "utilisation": utilisation,
            "late_payments": late_payments,
            "months_on_file": np.where(has_no_record, NO_RECORD, months_on_file),
            "purpose": purpose,
            "housing": housing,
            "outcome": np.where(random.logistic(size=rows) < log_odds, "bad", "good"),
        }
    )
    whole = pl.col("age", "income", "amount", "months_on_file")
    return table.with_columns(whole.fill_nan(None).cast(pl.Int64))


def book(years: range, rows_a_month: int, downturn: float = 0.0) -> pl.DataFrame:
    """Loans with the day they were opened. In a downturn, each month is worse than the last."""
    months = []
    for number, (year, month) in enumerate(product(years, range(1, 13))):
        seed, depth = 100 * year + month, downturn * number / 11
        random = np.random.default_rng([seed, 1])
        rows = loans(rows_a_month, seed, income_growth=1 + 0.4 * depth, stress=depth)
        days = np.sort(random.integers(1, 29, rows_a_month))
        opened = pl.Series("opened", [date(year, month, day) for day in days])
        is_young = rows["age"].to_numpy() + random.normal(0, 8, rows_a_month) < 36
        channel = pl.Series("channel", np.where(is_young, "online", "branch"))
        months.append(rows.select(opened, channel, pl.exclude("loan_id")))
    return pl.concat(months)


def policies(rows: int, seed: int) -> pl.DataFrame:
    """Motor policies, with the years for which each ran and its number of claims."""
    random = np.random.default_rng(seed)
    age, years = random.integers(18, 80, rows), random.uniform(0.1, 1, rows).round(2)
    area = random.choice(list(AREA_FACTOR), rows)
    rate = 0.2 * (1 + 2 * np.exp(-(age - 18) / 8)) * [AREA_FACTOR[value] for value in area]
    claims = random.poisson(rate * years)
    return pl.DataFrame({"age": age, "area": area, "years": years, "claims": claims})


def repayments(rows: int, seed: int, months: int = 3) -> pl.DataFrame:
    """Debts, and whether each was paid in each month. Some have not been watched to the end."""
    random = np.random.default_rng(seed)
    days_overdue = random.integers(30, 720, rows)
    contact = random.choice(["phone", "letter", "none"], rows)
    table = pl.DataFrame({"days_overdue": days_overdue, "contact": contact})
    paid, watched = np.zeros(rows), random.integers(1, 2 * months, rows)
    for month in range(1, months + 1):
        paid = random.logistic(size=rows) < 2 * paid - days_overdue / 250 + (contact == "phone")
        column = pl.Series(f"paid_{month}", paid, dtype=pl.Int64)
        table = table.with_columns(column.set(pl.Series(month > watched), None))
    return table


if __name__ == "__main__":
    folder = Path(__file__).parent
    loans(5_000, seed=1).write_csv(folder / "loans.csv")
    loans(2_000, seed=2, income_growth=1.2).write_csv(folder / "later_loans.csv")
    book(range(2023, 2025), 300).write_csv(folder / "book.csv")
    book(range(2025, 2026), 500, downturn=0.9).write_csv(folder / "next_year.csv")
    policies(5_000, seed=4).write_csv(folder / "policies.csv")
    repayments(2_000, seed=3).write_csv(folder / "repayments.csv")
