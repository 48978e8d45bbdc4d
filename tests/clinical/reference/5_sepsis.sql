-- Sepsis-3 (Singer 2016; the windows are those of Seymour 2016).

CREATE OR REPLACE TABLE suspicions AS
SELECT subject_id, least(cultures.time, orders.time) AS suspected, greatest(cultures.time, orders.time) AS confirmed,
    bool_or(cultures.time <= orders.time) AS culture_first
FROM microbiology AS cultures JOIN antibiotic_orders AS orders USING (subject_id)
WHERE orders.time BETWEEN cultures.time - INTERVAL 24 HOURS AND cultures.time + INTERVAL 72 HOURS
GROUP BY ALL;

CREATE OR REPLACE TABLE sofa_baselines AS
WITH labs AS (SELECT subject_id, signal, time, max(points) AS points FROM lab_points GROUP BY ALL),
chronic AS (
    SELECT subject_id, asked.time, sum(points) AS total
    FROM (FROM (SELECT DISTINCT subject_id, time FROM labs), (SELECT DISTINCT signal FROM labs)) AS asked
    ASOF JOIN labs USING (subject_id, signal, time)
    WHERE labs.time > asked.time - INTERVAL 365 DAYS
    GROUP BY ALL
), windows AS (SELECT DISTINCT subject_id, suspected, suspected - INTERVAL 48 HOURS AS opens FROM suspicions)
SELECT windows.subject_id, suspected,
    if(sofa.time >= opens - INTERVAL 24 HOURS, sofa.total, 0) AS recent,
    if(chronic.time >= opens - INTERVAL 365 DAYS, chronic.total, 0) AS chronic
FROM windows
ASOF LEFT JOIN sofa ON sofa.subject_id = windows.subject_id AND sofa.time < opens
ASOF LEFT JOIN chronic ON chronic.subject_id = windows.subject_id AND chronic.time < opens;

CREATE OR REPLACE TABLE septic AS
SELECT visit, suspected, confirmed, culture_first, time AS assessed, greatest(time, confirmed) AS known_at
FROM suspicions JOIN sofa_baselines USING (subject_id, suspected) JOIN sofa USING (subject_id)
WHERE time BETWEEN suspected - INTERVAL 48 HOURS AND suspected + INTERVAL 24 HOURS
    AND total >= 2 + if(getvariable('sofa_baseline') = 'zero', 0, greatest(recent, chronic));

CREATE OR REPLACE TABLE sepsis3 AS
WITH onsets AS (
    SELECT visit, min(known_at) AS onset FROM septic JOIN spans USING (visit)
    WHERE known_at BETWEEN since AND until GROUP BY visit
)
SELECT visit, onset FROM (SELECT DISTINCT visit FROM sofa) LEFT JOIN onsets USING (visit);
