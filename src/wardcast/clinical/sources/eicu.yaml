# Our own codes, and those of eICU-MEDS: `LAB//name//unit` up to its 0.0.2, and `LAB//RESULT//name//unit` from 0.1.0.
marked_by: ^(VITALS//A?PERIODIC//|ICU_ADMISSION//.+//(admit|readmit|transfer|stepdown/other)$)
measurement: ^(LAB(//RESULT)?//|VITALS//A?PERIODIC//(BP//)?|GCS//|(?=URINE_OUTPUT$))(?P<item>.+?)(//(?P<unit>.+))?$
no_unit: UNK
item_units: {CRP: mg/dL}
roles:
  # Monitoring ends with the unit stay, and so must follow-up: a patient on the ward only looks event-free.
  admission: ^ICU_ADMISSION(//|$)
  discharge: ^(ICU|HOSPITAL)_DISCHARGE(//|$)
  # The hospital may discharge a patient hours after the unit has charted the death.
  death: ^(MEDS_DEATH|(ICU|HOSPITAL)_DISCHARGE//Expired)(//|$)
  # Running infusions only: an order may be a standing one that is never given.
  vasopressor_start: "(?i)^INFUSION_DRUG//(?!.*(caine|epidural|//NOT_RUNNING)).*\
    (epinephrine|levophed|vasopressin|pitressin|phenylephrine|neo-? ?synephrine|dopamine|angiotensin)"
  # eICU-MEDS stamps an end-of-life discussion at its own offset, which is mostly 0, days before it was saved.
  backdated: ^CAREPLAN_EOL$
label_only: [sepsis, backdated]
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
