-- Acute kidney injury (KDIGO 2012).

CREATE OR REPLACE TABLE baseline_before_visit AS
WITH earlier AS (
    SELECT visits.visit, time, value, time >= since - INTERVAL 7 DAYS AS is_recent
    FROM visits JOIN readings USING (subject_id)
    WHERE signal = 'creatinine' AND time < since AND time >= since - to_days(getvariable('aki_baseline_days'))
)
SELECT visit, min(value) AS value
FROM (FROM earlier QUALIFY is_recent OR time = max(time) OVER (PARTITION BY visit, is_recent))
GROUP BY visit;

-- Every time that a leg could be judged, with the stage that it stands for and whether it was met.
CREATE OR REPLACE TABLE kdigo_legs AS
WITH creatinine AS (
    SELECT visit, time, readings.value,
        round(readings.value - min(readings.value) OVER two_days, 3) AS rise,
        round(readings.value / min(readings.value) OVER week, 3) AS ratio,
        round(readings.value / baseline_before_visit.value, 3) AS ratio_to_before
    FROM readings LEFT JOIN baseline_before_visit USING (visit)
    WHERE signal = 'creatinine' AND visit IS NOT NULL AND getvariable('aki_creatinine')
    WINDOW
        two_days AS (PARTITION BY visit ORDER BY time
            RANGE BETWEEN INTERVAL 48 HOURS PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING),
        week AS (PARTITION BY visit ORDER BY time
            RANGE BETWEEN INTERVAL 7 DAYS PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING)
), assessed AS (
    FROM urine WHERE getvariable('aki_urine') = 'everywhere' OR (getvariable('aki_urine') = 'icu' AND in_icu)
), factors (stage, factor) AS (VALUES (1, 1.5), (2, 2), (3, 3))
SELECT visit, time, 'rise' AS leg, 1 AS stage, rise >= 0.3 AS is_met FROM creatinine
UNION ALL
SELECT visit, time, 'ratio', stage, ratio >= factor FROM creatinine, factors
UNION ALL
SELECT visit, time, 'ratio_to_before', stage, ratio_to_before >= factor FROM creatinine, factors
UNION ALL
SELECT visit, time, 'reaches_4', 3, value >= 4 AND (rise >= 0.3 OR ratio >= 1.5 OR ratio_to_before >= 1.5)
FROM creatinine
UNION ALL
SELECT visit, time, 'urine_rate', CASE hours WHEN 6 THEN 1 WHEN 12 THEN 2 ELSE 3 END, rate < if(hours = 24, 0.3, 0.5)
FROM assessed WHERE rate IS NOT NULL
UNION ALL
SELECT visit, time, 'anuria', 3, volume = 0 FROM assessed WHERE hours = 12 AND covered >= 12
UNION ALL
-- Any procedure shows that dialysis would have been charted. That says nothing of the milder stages.
SELECT visit, time, 'dialysis', 3,
    regexp_matches(code, '^PROCEDURE//START//(225441|225802|225803|225805|225809|225955)$')
FROM charted WHERE code LIKE 'PROCEDURE//%' AND visit IS NOT NULL AND getvariable('aki_dialysis');

CREATE OR REPLACE TABLE chronic_dialysis AS
SELECT subject_id, min(time) AS known_at FROM charted
WHERE code IN (
    'DIAGNOSIS//ICD//10//N186', 'DIAGNOSIS//ICD//10//Z992',
    'DIAGNOSIS//ICD//9//5856', 'DIAGNOSIS//ICD//9//V451', 'DIAGNOSIS//ICD//9//V4511'
) OR (code LIKE 'LAB//225126//%' AND numeric_value = 1)
GROUP BY subject_id;

CREATE OR REPLACE TABLE kdigo AS
WITH stages (least_stage, concept) AS (VALUES (1, 'acute_kidney_injury'), (2, 'aki_stage_2'), (3, 'aki_stage_3'))
SELECT visit, concept, least_stage,
    min(time) FILTER (is_met AND (known_at IS NULL OR time < known_at)) AS onset,
    onset IS NOT NULL OR NOT bool_or(coalesce(known_at <= until, false)) AS observed
FROM kdigo_legs JOIN stages ON stage >= least_stage AND (leg <> 'dialysis' OR is_met OR least_stage = 3)
JOIN visits USING (visit) LEFT JOIN chronic_dialysis USING (subject_id)
GROUP BY visit, concept, least_stage;
