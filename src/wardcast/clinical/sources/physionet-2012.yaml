# The 2019 challenge has many of the same item names.
marked_by: ^(VITALS//NI(SysABP|DiasABP|MAP)//|ICU_ADMISSION//(Coronary Care Unit|Cardiac Surgery Recovery Unit|(Medical|Surgical) ICU)$)
measurement: ^(VITALS|LAB)//(?P<item>\w+)//(?P<unit>.+)$
has_pseudotime: true
# Ventilation is charted as it is checked, and has no end.
roles: {ventilation_start: PROCEDURE//MechVent}
course_hours: {ventilation: 8}
degenerate: {icu_admission: every record begins with one, icu_discharge: every record is cut at 48 hours}
items:
  gcs_total: [GCS]
  weight: [Weight]
  heart_rate: [HR]
  resp_rate: [RespRate]
  temperature: [Temp]
  sbp_noninvasive: [NISysABP]
  dbp_noninvasive: [NIDiasABP]
  map_noninvasive: [NIMAP]
  sbp_arterial: [SysABP]
  dbp_arterial: [DiasABP]
  map_arterial: [MAP]
  fio2: [FiO2]
  urine_output: [Urine]
  albumin: [Albumin]
  alk_phos: [ALP]
  alt: [ALT]
  ast: [AST]
  bilirubin_total: [Bilirubin]
  bun: [BUN]
  creatinine: [Creatinine]
  glucose: [Glucose]
  bicarbonate: [HCO3]
  hematocrit: [HCT]
  potassium: [K]
  lactate: [Lactate]
  magnesium: [Mg]
  sodium: [Na]
  pco2: [PaCO2]
  po2: [PaO2]
  ph: [pH]
  platelets: [Platelets]
  sao2: [SaO2]
  troponin_i: [TroponinI]
  troponin_t: [TroponinT]
  wbc: [WBC]
