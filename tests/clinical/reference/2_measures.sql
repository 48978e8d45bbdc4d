-- The Glasgow Coma Scale, the P/F ratio and urine output.

CREATE TABLE gcs AS
WITH eye AS (FROM settled WHERE signal = 'eye'),
motor AS (FROM settled WHERE signal = 'motor'),
verbal AS (
    SELECT visit, time, min(value) AS value, bool_or(has_tube) AS has_tube
    FROM (
        SELECT visit, time, value, value = 1 AND during('ventilation', settled.visit, settled.time) AS has_tube
        FROM settled WHERE signal = 'verbal'
        UNION ALL
        SELECT visit, time, NULL, true FROM charted
        WHERE code LIKE 'LAB//223900//%' AND text_value LIKE '%ETT%' AND visit IS NOT NULL
    ) GROUP BY ALL
), moments AS (SELECT visit, time FROM eye UNION SELECT visit, time FROM verbal UNION SELECT visit, time FROM motor)
SELECT visit, moments.time, if(has_tube, 15, eye.value + verbal.value + motor.value) AS total
FROM moments
ASOF JOIN eye USING (visit, time) ASOF JOIN verbal USING (visit, time) ASOF JOIN motor USING (visit, time)
WHERE verbal.time BETWEEN eye.time - INTERVAL 15 MINUTES AND eye.time + INTERVAL 15 MINUTES
    AND motor.time BETWEEN eye.time - INTERVAL 15 MINUTES AND eye.time + INTERVAL 15 MINUTES;

CREATE TABLE pf_ratio AS
WITH po2 AS (FROM settled WHERE signal = 'po2'),
fio2 AS (FROM settled WHERE signal = 'fio2'),
arterial AS (
    SELECT DISTINCT visit, time FROM charted
    WHERE code LIKE 'LAB//RESULT//52033//%' AND text_value = 'ART.' AND visit IS NOT NULL
), gases AS (
    SELECT visit, moments.time, po2.time AS po2_time, po2.value AS po2
    FROM (SELECT visit, time FROM po2 UNION FROM arterial) AS moments
    ASOF JOIN po2 USING (visit, time) ASOF JOIN arterial USING (visit, time)
    WHERE arterial.time BETWEEN po2.time - INTERVAL 15 MINUTES AND po2.time + INTERVAL 15 MINUTES
        AND NOT EXISTS (
            FROM charted AS other
            WHERE other.code LIKE 'LAB//RESULT//52033//%' AND other.text_value <> 'ART.' AND other.visit = moments.visit
                AND other.time BETWEEN moments.time - INTERVAL 15 MINUTES AND moments.time
        )
)
SELECT gases.visit, gases.time, round(100 * po2 / fio2.value, 6) AS ratio,
    during('ventilation', gases.visit, gases.time) AS ventilated
FROM gases ASOF JOIN fio2 ON fio2.visit = gases.visit AND fio2.time <= po2_time
WHERE fio2.time >= po2_time - INTERVAL 4 HOURS;

-- At each urine row, the volume and the hours covered in the last 6, 12 and 24 hours.
CREATE TABLE urine AS
WITH entries AS (
    SELECT visit, since AS time FROM courses AS stay
    WHERE course = 'icu' AND since < until
        AND NOT during('icu', stay.visit, stay.since - INTERVAL 1 MICROSECOND)
), voids AS (
    SELECT visit, time, value, lag(time) OVER (PARTITION BY visit ORDER BY time) AS before
    FROM settled WHERE signal = 'urine'
), marked AS (
    SELECT voids.*,
        before IS NULL OR voids.time > before + INTERVAL 24 HOURS OR coalesce(entries.time > before, false) AS is_first
    FROM voids ASOF LEFT JOIN entries USING (visit, time)
), covering AS (
    SELECT visit, time, value, if(is_first, 3600e6::BIGINT, epoch_us(time) - epoch_us(before)) AS microseconds,
        sum(is_first::INT) OVER (PARTITION BY visit ORDER BY time) AS series
    FROM marked
), windows AS (
    SELECT latest.visit, latest.time, hours,
        sum(earlier.value) AS volume, sum(earlier.microseconds) / 3600e6 AS covered
    FROM covering AS latest JOIN covering AS earlier USING (visit, series), (VALUES (6), (12), (24)) AS lengths (hours)
    WHERE earlier.time <= latest.time AND earlier.time > latest.time - to_hours(hours)
    GROUP BY ALL
)
SELECT windows.*, during('icu', windows.visit, windows.time) AS in_icu,
    if(covered >= hours, round(volume / coalesce(daily.value, admission.value) / covered, 9), NULL) AS rate,
    if(hours = 24 AND covered BETWEEN 22 AND 30, round(volume * 24 / covered, 6), NULL) AS daily_volume
FROM windows
ASOF LEFT JOIN (FROM settled WHERE signal = 'weight') AS daily USING (visit, time)
ASOF LEFT JOIN (FROM settled WHERE signal = 'admission_weight') AS admission USING (visit, time);
