-- scorewright {"dialect": "duckdb", "table": ["rows"], "keep": []}
WITH "step_1" AS (
  SELECT
    CASE
      WHEN TYPEOF("source"."income") LIKE 'DECIMAL%' THEN CAST(CAST("source"."income" AS TEXT) AS DOUBLE)
      ELSE CAST("source"."income" AS DOUBLE)
    END AS "income",
    CASE
      WHEN TYPEOF("source"."amount") LIKE 'DECIMAL%' THEN CAST(CAST("source"."amount" AS TEXT) AS DOUBLE)
      ELSE CAST("source"."amount" AS DOUBLE)
    END AS "amount",
    CASE
      WHEN TYPEOF("source"."utilisation") LIKE 'DECIMAL%' THEN CAST(CAST("source"."utilisation" AS TEXT) AS DOUBLE)
      ELSE CAST("source"."utilisation" AS DOUBLE)
    END AS "utilisation",
    CASE
      WHEN TYPEOF("source"."late_payments") LIKE 'DECIMAL%' THEN CAST(CAST("source"."late_payments" AS TEXT) AS DOUBLE)
      ELSE CAST("source"."late_payments" AS DOUBLE)
    END AS "late_payments",
    CASE
      WHEN TYPEOF("source"."months_on_file") LIKE 'DECIMAL%' THEN CAST(CAST("source"."months_on_file" AS TEXT) AS DOUBLE)
      ELSE CAST("source"."months_on_file" AS DOUBLE)
    END AS "months_on_file",
    UNNEST([0]) AS "_fence"
  FROM "rows" AS "source"
), "step_2" AS (
  SELECT
    CASE
      WHEN "income" < 21550.0e0 THEN 1
      WHEN "income" < 28850.0e0 THEN 2
      WHEN "income" < 42250.0e0 THEN 3
      WHEN "income" <= CAST('Infinity' AS DOUBLE) THEN 4
      ELSE 0
    END AS "bin_of_income",
    CASE
      WHEN "amount" < 4750.0e0 THEN 1
      WHEN "amount" <= CAST('Infinity' AS DOUBLE) THEN 2
      ELSE 0
    END AS "bin_of_amount",
    CASE
      WHEN "utilisation" < 0.2865e0 THEN 1
      WHEN "utilisation" < 0.5235e0 THEN 2
      WHEN "utilisation" < 0.5645e0 THEN 3
      WHEN "utilisation" <= CAST('Infinity' AS DOUBLE) THEN 4
      ELSE 0
    END AS "bin_of_utilisation",
    CASE
      WHEN "late_payments" < 1.5e0 THEN 1
      WHEN "late_payments" <= CAST('Infinity' AS DOUBLE) THEN 2
      ELSE 0
    END AS "bin_of_late_payments",
    CASE
      WHEN "months_on_file" < -500.0e0 THEN 1
      WHEN "months_on_file" <= CAST('Infinity' AS DOUBLE) THEN 2
      ELSE 0
    END AS "bin_of_months_on_file"
  FROM "step_1"
), "step_3" AS (
  SELECT
    CASE
      WHEN "bin_of_utilisation" >= 1
      AND "bin_of_utilisation" <= 3
      AND "bin_of_late_payments" = 2
      AND "bin_of_income" = 1 THEN 0
      WHEN "bin_of_utilisation" >= 1
      AND "bin_of_utilisation" <= 3
      AND "bin_of_late_payments" = 1
      AND (
        "bin_of_income" = 0 OR "bin_of_income" = 4
      ) THEN 1
      WHEN "bin_of_amount" = 2
      AND "bin_of_utilisation" >= 3
      AND "bin_of_months_on_file" = 1
      AND "bin_of_income" <= 2 THEN 2
      WHEN "bin_of_amount" = 1 THEN 3
      WHEN "bin_of_utilisation" = 1 THEN 4
      ELSE 5
    END AS "rule"
  FROM "step_2"
), "step_4" AS (
  SELECT
    "rule",
    [
      -0.872641138266772e0,
      -3.370848825434223e0,
      -0.6473953677341342e0,
      -3.173768210923299e0,
      -2.2839585384353995e0,
      -1.3713299636729062e0
    ]["rule" + 1] AS "weight_of_rule"
  FROM "step_3"
), "step_5" AS (
  SELECT
    "rule",
    "weight_of_rule",
    LEAST(GREATEST("weight_of_rule", -40.0e0), 40.0e0) AS "link"
  FROM "step_4"
), "step_6" AS (
  SELECT
    "rule",
    "weight_of_rule",
    "link",
    "link" * "link" AS "link__2"
  FROM "step_5"
), "step_7" AS (
  SELECT
    "rule",
    "weight_of_rule",
    "link__2" * 0.0029296875e0 + 120.0e0 AS "link__3",
    "link" * (
      "link__2" * 3.814697265625e-06 + 0.9375e0
    ) AS "link__4"
  FROM "step_6"
), "step_8" AS (
  SELECT
    "rule",
    "weight_of_rule",
    (
      "link__3" - "link__4"
    ) / (
      "link__3" + "link__4"
    ) AS "link__5"
  FROM "step_7"
), "step_9" AS (
  SELECT
    "rule",
    "weight_of_rule",
    "link__5" * "link__5" AS "link__6"
  FROM "step_8"
), "step_10" AS (
  SELECT
    "rule",
    "weight_of_rule",
    "link__6" * "link__6" AS "link__7"
  FROM "step_9"
), "step_11" AS (
  SELECT
    "rule",
    "weight_of_rule",
    "link__7" * "link__7" AS "link__8"
  FROM "step_10"
), "step_12" AS (
  SELECT
    "rule",
    "weight_of_rule",
    "link__8" * "link__8" AS "link__9"
  FROM "step_11"
), "step_13" AS (
  SELECT
    "rule",
    "weight_of_rule",
    "link__9" * "link__9" AS "link__10"
  FROM "step_12"
), "step_14" AS (
  SELECT
    "rule",
    "weight_of_rule",
    1.0e0 / (
      "link__10" * "link__10" + 1.0e0
    ) AS "probability"
  FROM "step_13"
)
SELECT
  CASE WHEN "weight_of_rule" < 0.0e0 THEN 'good' ELSE 'bad' END AS "prediction",
  "probability" AS "probability_bad",
  1.0e0 - "probability" AS "probability_good",
  "weight_of_rule" AS "score",
  CAST([1, 2, 3, 4, 5, 6]["rule" + 1] AS BIGINT) AS "rule"
FROM "step_14"
