-- SOFA (Vincent 1996), SIRS (Bone 1992) and qSOFA (Singer 2016).

CREATE TABLE lab_points AS
SELECT subject_id, visit, time, signal, CASE signal
    WHEN 'platelets' THEN CASE
        WHEN value < 20 THEN 4 WHEN value < 50 THEN 3 WHEN value < 100 THEN 2 WHEN value < 150 THEN 1 ELSE 0 END
    WHEN 'bilirubin' THEN CASE
        WHEN value >= 12 THEN 4 WHEN value >= 6 THEN 3 WHEN value >= 2 THEN 2 WHEN value >= 1.2 THEN 1 ELSE 0 END
    WHEN 'creatinine' THEN CASE
        WHEN value >= 5 THEN 4 WHEN value >= 3.5 THEN 3 WHEN value >= 2 THEN 2 WHEN value >= 1.2 THEN 1 ELSE 0 END
END AS points
FROM readings WHERE signal IN ('platelets', 'bilirubin', 'creatinine');

-- Each finding counts in [time, until + 24 h). Only an infusion has an `until` that is later than its time.
CREATE TABLE sofa_findings AS
SELECT visit, time, time AS until, if(signal = 'creatinine', 'kidney', signal) AS organ, signal AS leg, points
FROM lab_points WHERE visit IS NOT NULL
UNION ALL
SELECT visit, time, time, 'kidney', 'urine', CASE
    WHEN daily_volume < 200 THEN 4 WHEN daily_volume < 500 THEN 3 ELSE 0 END
FROM urine WHERE daily_volume IS NOT NULL
UNION ALL
SELECT visit, time, time, 'lungs', 'pf_ratio', CASE
    WHEN ratio < 100 AND ventilated THEN 4 WHEN ratio < 200 AND ventilated THEN 3
    WHEN ratio < 300 THEN 2 WHEN ratio < 400 THEN 1 ELSE 0 END
FROM pf_ratio
UNION ALL
SELECT visit, time, time, 'brain', 'gcs', CASE
    WHEN total < 6 THEN 4 WHEN total <= 9 THEN 3 WHEN total <= 12 THEN 2 WHEN total <= 14 THEN 1 ELSE 0 END
FROM gcs
UNION ALL
SELECT visit, time, time, 'circulation', 'map', if(value < 70, 1, 0)
FROM readings WHERE signal = 'map' AND visit IS NOT NULL
UNION ALL
SELECT visit, since, until, 'circulation', course, CASE
    WHEN since = until THEN 0
    WHEN course = 'dobutamine' THEN 2
    WHEN course = 'dopamine' THEN CASE WHEN dose > 15 THEN 4 WHEN dose > 5 THEN 3 ELSE 2 END
    ELSE if(dose > 0.1, 4, 3) END
FROM courses WHERE course NOT IN ('icu', 'ventilation');

CREATE TABLE sofa AS
WITH organs AS (
    SELECT moments.visit, moments.time, organ, max(points) AS points
    FROM (SELECT DISTINCT visit, time FROM sofa_findings) AS moments
    JOIN sofa_findings AS found
        ON found.visit = moments.visit AND found.time <= moments.time AND moments.time < found.until + INTERVAL 24 HOURS
    GROUP BY ALL
)
SELECT subject_id, visit, time, sum(points)::INT AS total FROM organs JOIN visits USING (visit) GROUP BY ALL;

-- Of several readings at one time, any one meets the criterion.
CREATE TABLE criteria AS
WITH judged (score, visit, time, criterion, is_met) AS (
    SELECT 'sirs', visit, time, signal, CASE signal
        WHEN 'temperature' THEN value > 38 OR value < 36
        WHEN 'heart_rate' THEN value > 90
        WHEN 'resp_rate' THEN value > 20
        WHEN 'wbc' THEN value > 12 OR value < 4 END
    FROM readings WHERE signal IN ('temperature', 'heart_rate', 'resp_rate', 'wbc')
    UNION ALL
    SELECT 'qsofa', visit, time, signal, if(signal = 'sbp', value <= 100, value >= 22)
    FROM readings WHERE signal IN ('sbp', 'resp_rate')
    UNION ALL
    SELECT 'qsofa', visit, time, 'gcs', total < 15 FROM gcs
)
SELECT score, visit, time, criterion, bool_or(is_met) AS is_met FROM judged WHERE visit IS NOT NULL GROUP BY ALL;

CREATE TABLE criteria_met AS
WITH asked AS (
    FROM (SELECT DISTINCT score, visit, time FROM criteria)
    JOIN (SELECT DISTINCT score, criterion FROM criteria) USING (score)
)
SELECT score, visit, asked.time, count(*) AS measured,
    count(*) FILTER (is_met AND asked.time < criteria.time + to_hours(if(criterion = 'wbc', 24, 6))) AS met
FROM asked ASOF JOIN criteria USING (score, visit, criterion, time)
GROUP BY ALL;
