-- What `wardcast label` should give, for each visit and concept that is observed.

CREATE OR REPLACE TABLE concepts AS
SELECT visit, concept, onset FROM kdigo WHERE observed
UNION ALL
SELECT visit, 'sepsis3', onset FROM sepsis3
UNION ALL
SELECT visit, 'hypoxemic_respiratory_failure', min(time) FILTER (ratio < 300) FROM pf_ratio GROUP BY visit
UNION ALL
SELECT visit, 'oliguria', min(time) FILTER (daily_volume < 500) FROM urine WHERE daily_volume IS NOT NULL GROUP BY visit
UNION ALL
SELECT visit, score, min(time) FILTER (met >= 2) FROM criteria_met WHERE measured >= 2 GROUP BY visit, score;
