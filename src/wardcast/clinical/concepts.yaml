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
  hypothermia:
    when: {signal: temperature, below: 36}
  elevated_lactate:
    when: {signal: lactate, above: 2}
  sustained_tachypnea:
    when: {signal: resp_rate, above: 20}
    recurring_hours: 1
  acute_kidney_injury:
    when:
      - {signal: creatinine, rise: 0.3, within_hours: 48}
      - {signal: creatinine, ratio: 1.5, within_hours: 168}
    implied_by: aki_stage_2
    source: KDIGO 2012 stage 1, creatinine criteria only
  aki_stage_2:
    when: {signal: creatinine, ratio: 2, within_hours: 168}
    implied_by: aki_stage_3
    source: KDIGO 2012 stage 2, creatinine criteria only
  aki_stage_3:
    when:
      - {signal: creatinine, ratio: 3, within_hours: 168}
      # A level of 4.0 counts only with an acute stage 1 rise; otherwise stable chronic disease would be stage 3.
      - {signal: creatinine, at_least: 4, rise: 0.3, within_hours: 48}
      - {signal: creatinine, at_least: 4, ratio: 1.5, within_hours: 168}
    source: KDIGO 2012 stage 3, creatinine criteria only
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
  coagulopathy:
    when: {signal: inr, above: 1.5}
  metabolic_acidosis:
    when:
      - {signal: bicarbonate, below: 18}
      - {signal: ph, below: 7.3}
    source: the pH leg also flags respiratory acidosis
  sustained_hypotension_map:
    when: {signal: [map_noninvasive, map_arterial], below: 65}
    recurring_hours: 1

# An alert event begins at its concept's first trigger, or at the first code that has its role in the source's mapping.
alerts:
  sepsis: {role: sepsis}
  acute_kidney_injury: {concept: acute_kidney_injury}
  sustained_hypotension_map: {concept: sustained_hypotension_map}
  elevated_lactate: {concept: elevated_lactate}
  vasopressor_start: {role: vasopressor_start}
  icu_admission: {role: icu_admission}
  death: {role: death, scope: record}
