# Our own codes, and those of eICU-MEDS: `LAB//name//unit` up to its 0.0.2, and `LAB//RESULT//name//unit` from 0.1.0.
marked_by: ^(VITALS//A?PERIODIC//|ICU_ADMISSION//.+//(admit|readmit|transfer|stepdown/other)$)
measurement: ^(LAB(//RESULT)?//|VITALS//A?PERIODIC//(BP//)?|GCS//|(?=URINE_OUTPUT$))(?P<item>.+?)(//(?P<unit>.+))?$
has_pseudotime: true
no_unit: UNK
item_units: {CRP: mg/dL}
roles:
  # Monitoring ends with the unit stay, and so must follow-up: a patient on the ward only looks event-free.
  admission: ^ICU_ADMISSION(//|$)
  discharge: ^(ICU|HOSPITAL)_DISCHARGE(//|$)
  # The hospital may discharge a patient hours after the unit has charted the death.
  death: ^(MEDS_DEATH|(ICU|HOSPITAL)_DISCHARGE//Expired)(//|$)
  # Many hospitals chart no infusions, and their patients are not thereby free of vasopressors.
  medication: ^INFUSION_DRUG//
  ventilation_start: ^CAREPLAN_GENERAL//Ventilation//Ventilated
  ventilation_stop: ^CAREPLAN_GENERAL//Ventilation//Spontaneous
  dialysis: ^TREATMENT//(ENTERED//)?renal\|dialysis\|(C [AV] V H|SLED|(hemodialysis|peritoneal dialysis)\|(emergent|for acute))
  dialysis_patient: "^(TREATMENT//(ENTERED//)?renal\\|dialysis\\|.*for chronic renal failure|\
    PAST_HISTORY//renal failure - (hemo|peritoneal )dialysis)"
  # eICU-MEDS stamps an end-of-life discussion at its own offset, which is mostly 0, days before it was saved.
  backdated: ^CAREPLAN_EOL$
label_only: [sepsis, backdated]
has_cultures: true
caveat: >-
  Few eICU hospitals chart cultures, and fewer chart antibiotic orders too, so sepsis3 misses most sepsis here: in the
  demo, 62 of 2,174 subjects have a culture, and 3 of those have an antibiotic order. Do not read its absence as no sepsis.
  Many chart no infusions, which hides vasopressor starts, and sparse urine charting reads as kidney injury.
# Running infusions only: an order may be a standing one that is never given. A pump is charted about hourly, in any of
# several units, and often just stops being charted.
infusions:
  start: (?i)^INFUSION_DRUG//(?!.*(caine|epidural|//NOT_RUNNING)).*{drug}
  stop: (?i)^INFUSION_DRUG//(?!.*(caine|epidural)).*{drug}.*//NOT_RUNNING
  hours: 6
  drugs:
    norepinephrine: nor-?epinephrine|levophed
    epinephrine: (?<!nor)(?<!nor-)epinephrine
    dopamine: dopamine
    dobutamine: dobutamine|dobutrex
    vasopressin: vasopressin|pitressin
    phenylephrine: phenylephrine|neo-? ?synephrine
    angiotensin: angiotensin
degenerate:
  icu_admission: every visit begins with one
  readmission_30d: a subject is one hospital stay
  discharge_alive: a visit is a unit stay, and icu_discharge is its end
codes:
  admission_weight: {ICU_ADMISSION_WEIGHT: kg}
items:
  heart_rate: [HEARTRATE]
  resp_rate: [RESPIRATION]
  spo2: [SAO2]
  temperature: [TEMPERATURE]
  etco2: [ETCO2]
  sbp_noninvasive: [NONINVASIVE_SYSTOLIC]
  dbp_noninvasive: [NONINVASIVE_DIASTOLIC]
  map_noninvasive: [NONINVASIVE_MEAN]
  sbp_arterial: [SYSTEMIC_SYSTOLIC]
  dbp_arterial: [SYSTEMIC_DIASTOLIC]
  map_arterial: [SYSTEMIC_MEAN]
  fio2: [FiO2]
  gcs_eye: [EYES]
  gcs_verbal: [VERBAL]
  gcs_motor: [MOTOR]
  gcs_total: [TOTAL]
  urine_output: [URINE_OUTPUT]
  creatinine: [creatinine]
  bun: [BUN]
  lactate: [lactate]
  wbc: [WBC x 1000]
  hemoglobin: [Hgb]
  hematocrit: [Hct]
  platelets: [platelets x 1000]
  sodium: [sodium]
  potassium: [potassium]
  chloride: [chloride]
  bicarbonate: [bicarbonate]
  bicarbonate_blood_gas: [HCO3]
  glucose: [glucose]
  glucose_whole_blood: [bedside glucose]
  anion_gap: [anion gap]
  calcium: [calcium]
  magnesium: [magnesium]
  phosphate: [phosphate]
  albumin: [albumin]
  bilirubin_total: [total bilirubin]
  bilirubin_direct: [direct bilirubin]
  alt: [ALT (SGPT)]
  ast: [AST (SGOT)]
  alk_phos: [alkaline phos.]
  inr: [PT - INR]
  ptt: [PTT]
  fibrinogen: [fibrinogen]
  ph: [pH]
  pco2: [paCO2]
  po2: [paO2]
  sao2: [O2 Sat (%)]
  base_excess: [Base Excess]
  troponin_t: [troponin - T]
  troponin_i: [troponin - I]
  crp: [CRP, CRP-hs]
