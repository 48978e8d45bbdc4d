# An alert event begins at its concept's first trigger, or at the first code that has its role in the source's mapping.
alerts:
  sepsis: {role: sepsis, source: the data's own label}
  acute_kidney_injury: {concept: acute_kidney_injury}
  sustained_hypotension_map: {concept: sustained_hypotension_map}
  elevated_lactate: {concept: elevated_lactate}
  vasopressor_start: {role: vasopressor_start}
  icu_admission: {role: icu_admission}
  death: {role: death, scope: record}
  sepsis3: {concept: sepsis3}
  readmission_30d: {role: admission, scope: after_discharge, within_hours: 720, horizons_hours: [168, 720]}
  icu_discharge: {end_of: icu, good: true}
  discharge_alive: {discharged: true, good: true}
  vasopressor_stop:
    end_of: [norepinephrine, epinephrine, dopamine, phenylephrine, vasopressin, angiotensin]
    off_hours: 24  # most first stops are pauses
    good: true

task_sets:
  v1:
    concepts: [tachycardia, bradycardia, hypotension, hypertension, hypoxia, fever, hypothermia, elevated_lactate,
      sustained_tachypnea, acute_kidney_injury, aki_stage_2, aki_stage_3, sirs, qsofa, on_vasopressors]
    alerts: [vasopressor_start, icu_admission, acute_kidney_injury, death]
  v2:
    concepts: [tachycardia, bradycardia, hypotension, hypertension, hypoxia, fever, hypothermia, elevated_lactate,
      sustained_tachypnea, acute_kidney_injury, aki_stage_2, aki_stage_3, sirs, qsofa, on_vasopressors, sepsis3]
    alerts: &six [vasopressor_start, icu_admission, acute_kidney_injury, death, sepsis3, readmission_30d]
  v3:
    concepts: [tachycardia, bradycardia, hypotension, hypertension, hypoxia, fever, hypothermia, elevated_lactate,
      sustained_tachypnea, acute_kidney_injury, aki_stage_2, aki_stage_3, sirs, qsofa, on_vasopressors,
      hypoxemic_respiratory_failure, oliguria, sepsis3, hyperkalemia, hypokalemia, hyponatremia, hypernatremia,
      hypoglycemia, hyperglycemia, anemia, thrombocytopenia, coagulopathy, metabolic_acidosis, sustained_hypotension_map]
    alerts: *six
