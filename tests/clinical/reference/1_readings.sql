-- A second implementation of docs/labels.md for MIMIC-IV. It shares no code and no definition file with the package.
-- The files run in the order of their names, on these tables:
--   events (subject_id, time, code, numeric_value, text_value)
--   microbiology, antibiotic_orders (subject_id, time)
--   spans (subject_id, visit, since, until): the stretches of time that lie in a visit, both ends included
-- The `labels.*` settings are variables. Values are decimals, so that a comparison with a limit is exact.

CREATE TABLE charted AS
SELECT subject_id, CASE WHEN time <= until THEN visit END AS visit, time, code, numeric_value, text_value
FROM (FROM events WHERE time IS NOT NULL) AS events
ASOF LEFT JOIN (SELECT *, since AS time FROM spans) USING (subject_id, time);

CREATE TABLE visits AS
SELECT subject_id, visit, min(since) AS since, max(until) AS until FROM spans GROUP BY ALL;

CREATE TABLE items AS
SELECT signal, unnest(items)::VARCHAR AS item, units, lowest, highest
FROM (VALUES
    ('heart_rate', [220045], ['bpm'], 1, 300),
    ('resp_rate', [220210, 224690], ['insp/min'], 1, 70),
    ('temperature', [223761, 223762], ['°f', '°c'], 10, 50),
    ('sbp', [220179, 220050], ['mmhg'], 1, 400),
    ('map', [220181, 220052, 225312], ['mmhg'], 1, 300),
    ('fio2', [223835, 50816], ['%'], 20, 100),
    ('eye', [220739], [], 1, 4),
    ('verbal', [223900], [], 1, 5),
    ('motor', [223901], [], 1, 6),
    ('urine', [226557, 226558, 226559, 226560, 226561, 226563, 226564, 226565, 226567, 226584], ['ml'], 0, 10000),
    ('weight', [224639], ['kg'], 20, 400),
    ('admission_weight', [226512], ['kg'], 20, 400),
    ('creatinine', [50912], ['mg/dl'], 0.1, 28.3),
    ('bilirubin', [50885], ['mg/dl'], 0.1, 70),
    ('platelets', [51265], ['k/ul'], 1, 3000),
    ('wbc', [51301], ['k/ul'], 0.01, 1000),
    ('po2', [50821], ['mmhg'], 15, 720)
) AS signals (signal, items, units, lowest, highest);

-- `visit` is null between visits.
CREATE TABLE readings AS
WITH coded AS (
    SELECT *, split_part(code, '//', -2) AS item, lower(replace(split_part(code, '//', -1), ' ', '')) AS unit
    FROM charted
    WHERE regexp_matches(code, '^(LAB|LAB//RESULT|SUBJECT_FLUID_OUTPUT)//\d+//') AND abs(numeric_value) < 1e9
), converted AS (
    SELECT *, CASE
        WHEN item = '223761' THEN (numeric_value::DOUBLE - 32) * 5 / 9
        WHEN signal = 'fio2' AND numeric_value <= 1 THEN numeric_value::DOUBLE * 100
        ELSE numeric_value::DOUBLE
    END::DECIMAL(18, 4) AS value
    FROM coded JOIN items USING (item)
    WHERE unit = 'unk' OR unit IN units
)
SELECT subject_id, visit, time, signal, value FROM converted WHERE value BETWEEN lowest AND highest;

-- One value for each signal and time, which the measures are made from.
CREATE TABLE settled AS
SELECT visit, time, signal,
    CASE signal WHEN 'urine' THEN sum(value) WHEN 'fio2' THEN max(value) ELSE min(value) END AS value
FROM readings WHERE visit IS NOT NULL GROUP BY visit, time, signal;

-- A course runs in [since, until), at one dose.
CREATE TABLE courses AS
WITH kinds (course, starts, stops, usual_dose, lapse) AS (VALUES
    ('icu', '^ICU_ADMISSION(//|$)', '^ICU_DISCHARGE(//|$)', NULL, INTERVAL 100 YEARS),
    ('ventilation', '^PROCEDURE//START//22579[24]$', '^PROCEDURE//END//22579[24]$', NULL, INTERVAL 14 DAYS),
    ('norepinephrine', '^INFUSION_START//221906$', '^INFUSION_END//221906$', 0.1, INTERVAL 14 DAYS),
    ('epinephrine', '^INFUSION_START//221289$', '^INFUSION_END//221289$', 0.1, INTERVAL 14 DAYS),
    ('dopamine', '^INFUSION_START//221662$', '^INFUSION_END//221662$', 10, INTERVAL 14 DAYS),
    ('dobutamine', '^INFUSION_START//221653$', '^INFUSION_END//221653$', NULL, INTERVAL 14 DAYS)
), codes AS MATERIALIZED (
    SELECT code, kinds.*, regexp_matches(code, starts) AS is_start
    FROM (SELECT DISTINCT code FROM charted WHERE regexp_matches(code, '^(ICU_|PROCEDURE|INFUSION_)')), kinds
    WHERE regexp_matches(code, starts) OR regexp_matches(code, stops)
), changes AS (
    SELECT visit, course, lapse, time, bool_or(is_start) AS runs,
        max(if(numeric_value > 0, numeric_value::DOUBLE, usual_dose)) FILTER (is_start)::DECIMAL(18, 4) AS dose
    FROM charted JOIN codes USING (code) WHERE visit IS NOT NULL GROUP BY ALL
)
-- A stop is kept as a course of no length, since a score is assessed at it.
SELECT visit, course, dose, time AS since,
    if(runs, least(lead(time) OVER (PARTITION BY visit, course ORDER BY time), time + lapse), time) AS until
FROM changes;

CREATE MACRO during(name, in_visit, moment) AS EXISTS (
    FROM courses AS c WHERE c.course = name AND c.visit = in_visit AND c.since <= moment AND moment < c.until
);
