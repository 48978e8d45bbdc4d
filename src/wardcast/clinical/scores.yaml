# A course lasts from a code with its `start` role to the next with its `stop` role, for 14 days at most unless it says
# otherwise. Doses are in mcg/kg/min.
courses:
  icu: {start: icu_admission, stop: icu_discharge, hours: 100000}
  ventilation: {start: ventilation_start, stop: ventilation_stop}
  norepinephrine: {start: norepinephrine_start, stop: norepinephrine_stop, vasopressor: true, usual_dose: 0.1}
  epinephrine: {start: epinephrine_start, stop: epinephrine_stop, vasopressor: true, usual_dose: 0.1}
  dopamine: {start: dopamine_start, stop: dopamine_stop, vasopressor: true, usual_dose: 10}
  phenylephrine: {start: phenylephrine_start, stop: phenylephrine_stop, vasopressor: true}
  vasopressin: {start: vasopressin_start, stop: vasopressin_stop, vasopressor: true}
  angiotensin: {start: angiotensin_start, stop: angiotensin_stop, vasopressor: true}
  dobutamine: {start: dobutamine_start, stop: dobutamine_stop}

# A score is assessed at each reading of one of its legs. A leg's points stand for `hours`, or its own `for_hours`.
scores:
  sirs:
    hours: 6
    fewest_parts: 2
    parts:
      temperature: [{signal: temperature, above: 38}, {signal: temperature, below: 36}]
      heart_rate: {signal: heart_rate, above: 90}
      resp_rate: {signal: resp_rate, above: 20}
      wbc: [{signal: wbc, above: 12, for_hours: 24}, {signal: wbc, below: 4, for_hours: 24}]
    source: Bone et al., Chest 1992, without its PaCO2 and band criteria
  qsofa:
    hours: 6
    fewest_parts: 2
    parts:
      resp_rate: {signal: resp_rate, at_least: 22}
      systolic: {signal: [sbp_noninvasive, sbp_arterial], at_most: 100}
      mentation: {signal: gcs, below: 15}
    source: Seymour et al., JAMA 2016
  sofa:
    hours: 24
    reading: worst
    parts:
      respiration:
        - {signal: pf_ratio, below: 400}
        - {signal: pf_ratio, below: 300, points: 2}
        - {signal: pf_ratio, below: 200, during: ventilation, points: 3}
        - {signal: pf_ratio, below: 100, during: ventilation, points: 4}
      coagulation: &coagulation
        - {signal: platelets, below: 150}
        - {signal: platelets, below: 100, points: 2}
        - {signal: platelets, below: 50, points: 3}
        - {signal: platelets, below: 20, points: 4}
      liver: &liver
        - {signal: bilirubin_total, at_least: 1.2}
        - {signal: bilirubin_total, at_least: 2, points: 2}
        - {signal: bilirubin_total, at_least: 6, points: 3}
        - {signal: bilirubin_total, at_least: 12, points: 4}
      circulation:
        - {signal: [map_noninvasive, map_arterial], below: 70}
        - {course: dobutamine, points: 2}
        - {course: dopamine, points: 2}
        - {course: dopamine, above: 5, points: 3}
        - {course: dopamine, above: 15, points: 4}
        - {course: epinephrine, points: 3}
        - {course: epinephrine, above: 0.1, points: 4}
        - {course: norepinephrine, points: 3}
        - {course: norepinephrine, above: 0.1, points: 4}
      brain:
        - {signal: gcs, below: 15}
        - {signal: gcs, below: 13, points: 2}
        - {signal: gcs, below: 10, points: 3}
        - {signal: gcs, below: 6, points: 4}
      kidney:
        - &kidney_1 {signal: creatinine, at_least: 1.2}
        - &kidney_2 {signal: creatinine, at_least: 2, points: 2}
        - &kidney_3 {signal: creatinine, at_least: 3.5, points: 3}
        - &kidney_4 {signal: creatinine, at_least: 5, points: 4}
        - {signal: urine_24h, below: 500, points: 3}
        - {signal: urine_24h, below: 200, points: 4}
    source: Vincent et al., Intensive Care Medicine 1996
  chronic_sofa:
    hours: 8760
    across_visits: true
    parts: {coagulation: *coagulation, liver: *liver, kidney: [*kidney_1, *kidney_2, *kidney_3, *kidney_4]}
    source: SOFA's laboratory parts, as the baseline of Sepsis-3
  news2:
    hours: 12
    parts:
      resp_rate:
        - {signal: resp_rate, at_most: 11}
        - {signal: resp_rate, at_least: 21, points: 2}
        - {signal: resp_rate, at_most: 8, points: 3}
        - {signal: resp_rate, at_least: 25, points: 3}
      spo2:
        - {signal: spo2, at_most: 95}
        - {signal: spo2, at_most: 93, points: 2}
        - {signal: spo2, at_most: 91, points: 3}
      oxygen: [{signal: fio2, above: 21, points: 2}, {course: ventilation, points: 2}]
      systolic:
        - {signal: &systolic [sbp_noninvasive, sbp_arterial], at_most: 110}
        - {signal: *systolic, at_most: 100, points: 2}
        - {signal: *systolic, at_most: 90, points: 3}
        - {signal: *systolic, at_least: 220, points: 3}
      pulse:
        - {signal: heart_rate, at_most: 50}
        - {signal: heart_rate, at_least: 91}
        - {signal: heart_rate, at_least: 111, points: 2}
        - {signal: heart_rate, at_most: 40, points: 3}
        - {signal: heart_rate, at_least: 131, points: 3}
      consciousness: {signal: gcs, below: 15, points: 3}
      temperature:
        - {signal: temperature, at_most: 36}
        - {signal: temperature, at_least: 38.1}
        - {signal: temperature, at_least: 39.1, points: 2}
        - {signal: temperature, at_most: 35, points: 3}
    source: >-
      Royal College of Physicians, National Early Warning Score 2, 2017, with SpO2 scale 1. A GCS below 15 stands in for
      any ACVPU level but alert, and an FiO2 above 21% or ventilation for supplemental oxygen
