# A concept triggers when any leg under `when` holds for a reading in the visit. `above` and `below` are strict.
# With `recurring_hours` it takes two such readings at least that far apart, and triggers at the second.
# `rise` and `ratio` compare with the lowest earlier reading of the visit within `within_hours`.
concepts:
  tachycardia:
    when: {signal: heart_rate, above: 100}
  bradycardia:
    when: {signal: heart_rate, below: 60}
  hypotension:
    when: {signal: [sbp_noninvasive, sbp_arterial], below: 90}
  hypertension:
    when: {signal: [sbp_noninvasive, sbp_arterial], above: 140}
  hypoxia:
    when: {signal: spo2, below: 92}
  fever:
    when: {signal: temperature, above: 38}
    source: SIRS temperature criterion
  hypothermia:
    when: {signal: temperature, below: 36}
    source: SIRS temperature criterion
  elevated_lactate:
    when: {signal: lactate, above: 2}
    source: lactate criterion of septic shock, Singer et al., JAMA 2016
  sustained_tachypnea:
    when: {signal: resp_rate, above: 20}
    recurring_hours: 1
    source: SIRS respiratory criterion
  acute_kidney_injury:
    when:
      - {kdigo: creatinine, signal: creatinine, rise: 0.3, within_hours: 48}
      - {kdigo: creatinine, signal: creatinine, ratio: 1.5, within_hours: 168}
      - {kdigo: baseline, signal: creatinine_over_baseline, at_least: 1.5}
      - {kdigo: urine, signal: urine_rate_6h, below: 0.5}
    implied_by: aki_stage_2
    unless: [chronic_dialysis, dialysis_patient]
    source: KDIGO 2012, stage 1
  aki_stage_2:
    when:
      - {kdigo: creatinine, signal: creatinine, ratio: 2, within_hours: 168}
      - {kdigo: baseline, signal: creatinine_over_baseline, at_least: 2}
      - {kdigo: urine, signal: urine_rate_12h, below: 0.5}
    implied_by: aki_stage_3
    unless: [chronic_dialysis, dialysis_patient]
    source: KDIGO 2012, stage 2
  aki_stage_3:
    when:
      - {kdigo: creatinine, signal: creatinine, ratio: 3, within_hours: 168}
      # A level of 4.0 counts only with an acute stage 1 rise; otherwise stable chronic disease would be stage 3.
      - {kdigo: creatinine, signal: creatinine, at_least: 4, rise: 0.3, within_hours: 48}
      - {kdigo: creatinine, signal: creatinine, at_least: 4, ratio: 1.5, within_hours: 168}
      - {kdigo: baseline, signal: creatinine_over_baseline, at_least: 3}
      - {kdigo: baseline, signal: creatinine_risen_from_baseline, at_least: 4}
      - {kdigo: urine, signal: urine_rate_24h, below: 0.3}
      - {kdigo: urine, signal: urine_12h, at_most: 0}
      - {kdigo: dialysis, role: dialysis}
    observed_by: procedure
    unless: [chronic_dialysis, dialysis_patient]
    source: KDIGO 2012, stage 3
  sirs:
    when: {score: sirs, at_least: 2}
    source: Bone et al., Chest 1992
  qsofa:
    when: {score: qsofa, at_least: 2}
    source: Seymour et al., JAMA 2016
  on_vasopressors:
    when: {role: vasopressor_start}
    observed_by: medication
    active_during: [norepinephrine, epinephrine, dopamine, phenylephrine, vasopressin, angiotensin]
  hypoxemic_respiratory_failure:
    when: {signal: pf_ratio, below: 300}
    source: SOFA respiration, 2 points
  oliguria:
    when: {signal: urine_24h, below: 500}
    source: SOFA kidney, 3 points
  sepsis3:
    when: {signal: sofa_rise_in_infection, at_least: 2}
    source: Singer et al., JAMA 2016, with the windows of Seymour et al., JAMA 2016
  hyperkalemia:
    when: {signal: potassium, above: 5.5}
  hypokalemia:
    when: {signal: potassium, below: 3}
  hyponatremia:
    when: {signal: sodium, below: 130}
  hypernatremia:
    when: {signal: sodium, above: 150}
  hypoglycemia:
    when: {signal: glucose, below: 70}
  hyperglycemia:
    when: {signal: glucose, above: 250}
  anemia:
    when: {signal: hemoglobin, below: 7}
  thrombocytopenia:
    when: {signal: platelets, below: 100}
    source: SOFA coagulation, 2 points
  coagulopathy:
    when: {signal: inr, above: 1.5}
  metabolic_acidosis:
    when:
      - {signal: bicarbonate, below: 18}
      - {signal: ph, below: 7.3}
  sustained_hypotension_map:
    when: {signal: [map_noninvasive, map_arterial], below: 65}
    recurring_hours: 1
    source: the pressure target of the Surviving Sepsis Campaign
