# Signals are keyed by LOINC and held in one unit each. `plausible` drops sentinels and slips; its ends are kept.
# `usual` is where history counts low and high readings; it labels nothing.
signals:
  heart_rate: {loinc: 8867-4, unit: /min, plausible: [1, 300], usual: [60, 100], vital: true}
  resp_rate: {loinc: 9279-1, unit: /min, plausible: [1, 70], usual: [10, 22], vital: true}
  spo2: {loinc: 59408-5, unit: "%", plausible: [1, 100], usual: [92, null], vital: true}
  temperature:
    {loinc: 8310-5, unit: C, plausible: [10, 50], usual: [36, 38], convert: {F: {add: -32, divide: 1.8}}, vital: true}
  sbp_noninvasive: {loinc: 76534-7, unit: mmHg, plausible: [1, 400], usual: [90, 140], vital: true}
  dbp_noninvasive: {loinc: 76535-4, unit: mmHg, plausible: [1, 300], usual: [50, 90], vital: true}
  map_noninvasive: {loinc: 76536-2, unit: mmHg, plausible: [1, 300], usual: [65, 110], vital: true}
  sbp_arterial: {loinc: 8480-6, unit: mmHg, plausible: [1, 400], usual: [90, 140], vital: true}
  dbp_arterial: {loinc: 8462-4, unit: mmHg, plausible: [1, 300], usual: [50, 90], vital: true}
  map_arterial: {loinc: 8478-0, unit: mmHg, plausible: [1, 300], usual: [65, 110], vital: true}
  # Charts mix 0.4 with 40 under one item, so the value decides. Between 1 and 20 it is a flow rate, and is dropped.
  fio2:
    {loinc: 3150-0, unit: "%", plausible: [20, 100], usual: [null, 50], may_be_fraction: true, convert: {fraction: {}}, vital: true}
  gcs_eye: {loinc: 9267-6, unit: score, plausible: [1, 4], usual: [4, null], vital: true}
  gcs_verbal: {loinc: 9270-0, unit: score, plausible: [1, 5], usual: [5, null], vital: true}
  gcs_motor: {loinc: 9268-4, unit: score, plausible: [1, 6], usual: [6, null], vital: true}
  urine_output: {loinc: 9187-6, unit: mL, plausible: [0, 10000], usual: [30, null], vital: true}
  creatinine: {loinc: 2160-0, unit: mg/dL, plausible: [0.1, 28.3], usual: [0.5, 1.5], convert: {umol/L: {divide: 88.42}}}
  bun: {loinc: 3094-0, unit: mg/dL, plausible: [1, 280], usual: [7, 25], convert: {mmol/L: {multiply: 2.801}}}
  lactate: {loinc: 32693-4, unit: mmol/L, plausible: [0.1, 35], usual: [null, 2], convert: {mg/dL: {divide: 9.008}}}
  wbc: {loinc: 6690-2, unit: K/uL, plausible: [0.01, 1000], usual: [4, 12]}
  hemoglobin: {loinc: 718-7, unit: g/dL, plausible: [1, 35], usual: [8, 17], convert: {g/L: {divide: 10}}}
  hematocrit: {loinc: 4544-3, unit: "%", plausible: [5, 75], usual: [24, 52], convert: {L/L: {multiply: 100}}}
  platelets: {loinc: 777-3, unit: K/uL, plausible: [1, 3000], usual: [100, 450]}
  sodium: {loinc: 2951-2, unit: mEq/L, plausible: [90, 215], usual: [135, 145], convert: {mmol/L: {}}}
  potassium: {loinc: 2823-3, unit: mEq/L, plausible: [0.05, 12], usual: [3.5, 5.1], convert: {mmol/L: {}}}
  chloride: {loinc: 2075-0, unit: mEq/L, plausible: [20, 200], usual: [96, 110], convert: {mmol/L: {}}}
  bicarbonate: {loinc: 1963-8, unit: mEq/L, plausible: [1, 70], usual: [20, 30], convert: {mmol/L: {}}}
  bicarbonate_blood_gas: {loinc: 1959-6, unit: mEq/L, plausible: [1, 70], usual: [20, 30], convert: {mmol/L: {}}}
  glucose: {loinc: 2345-7, unit: mg/dL, plausible: [10, 2500], usual: [70, 180], convert: {mmol/L: {multiply: 18.016}}}
  glucose_whole_blood:
    {loinc: 2339-0, unit: mg/dL, plausible: [10, 2500], usual: [70, 180], convert: {mmol/L: {multiply: 18.016}}}
  anion_gap: {loinc: 1863-0, unit: mEq/L, plausible: [-20, 80], usual: [6, 16], convert: {mmol/L: {}}}
  calcium: {loinc: 17861-6, unit: mg/dL, plausible: [0.5, 30], usual: [8, 10.5], convert: {mmol/L: {multiply: 4.008}}}
  magnesium:
    {loinc: 19123-9, unit: mg/dL, plausible: [0.1, 25], usual: [1.6, 2.6], convert: {mmol/L: {multiply: 2.431}}}
  phosphate:
    {loinc: 2777-1, unit: mg/dL, plausible: [0.1, 35], usual: [2.5, 4.5], convert: {mmol/L: {multiply: 3.097}}}
  albumin: {loinc: 1751-7, unit: g/dL, plausible: [0.5, 6.5], usual: [3, null], convert: {g/L: {divide: 10}}}
  bilirubin_total:
    {loinc: 1975-2, unit: mg/dL, plausible: [0.1, 70], usual: [null, 1.2], convert: {umol/L: {divide: 17.1}}}
  alt: {loinc: 1742-6, unit: U/L, plausible: [1, 50000], usual: [null, 40]}
  ast: {loinc: 1920-8, unit: U/L, plausible: [1, 50000], usual: [null, 40]}
  alk_phos: {loinc: 6768-6, unit: U/L, plausible: [1, 10000], usual: [null, 130]}
  inr: {loinc: 6301-6, unit: ratio, plausible: [0.5, 15], usual: [null, 1.5]}
  ptt: {loinc: 14979-9, unit: s, plausible: [1, 500], usual: [null, 40]}
  ph: {loinc: 11558-4, unit: pH, plausible: [6.5, 8.5], usual: [7.35, 7.45]}
  pco2: {loinc: 11557-6, unit: mmHg, plausible: [5, 250], usual: [35, 45], convert: &gas {kPa: {multiply: 7.50062}}}
  po2: {loinc: 11556-8, unit: mmHg, plausible: [15, 720], usual: [60, null], convert: *gas}
  base_excess: {loinc: 11555-0, unit: mEq/L, plausible: [-50, 50], usual: [-2, 2], convert: {mmol/L: {}}}
  troponin_t:
    {loinc: 6598-7, unit: ng/mL, plausible: [0, 100], usual: [null, 0.01], convert: {ng/L: {divide: 1000}, ug/L: {}}}
  troponin_i:
    {loinc: 10839-9, unit: ng/mL, plausible: [0, 1000], usual: [null, 0.04], convert: {ng/L: {divide: 1000}, ug/L: {}}}
  nt_probnp: {loinc: 33762-6, unit: pg/mL, plausible: [1, 200000], usual: [null, 300], convert: {ng/L: {}}}
  crp: {loinc: 1988-5, unit: mg/L, plausible: [0, 1000], usual: [null, 10], convert: {mg/dL: {multiply: 10}}}
  etco2: {loinc: 19891-1, unit: mmHg, plausible: [1, 150], usual: [30, 45], vital: true}
  sao2: {loinc: 2708-6, unit: "%", plausible: [1, 100], usual: [92, null]}
  bilirubin_direct:
    {loinc: 1968-7, unit: mg/dL, plausible: [0.01, 60], usual: [null, 0.3], convert: {umol/L: {divide: 17.1}}}
  fibrinogen: {loinc: 3255-7, unit: mg/dL, plausible: [10, 2500], usual: [150, 400], convert: {g/L: {multiply: 100}}}
  gcs_total: {loinc: 9269-2, unit: score, plausible: [3, 15], usual: [15, null], vital: true}
  weight:
    {loinc: 29463-7, unit: kg, plausible: [20, 400], convert: &weights {lb: {multiply: 0.45359237}, g: {divide: 1000}}, vital: true}
  admission_weight: {unit: kg, plausible: [20, 400], convert: *weights, vital: true}

# Other spellings of a unit. Letter case and spaces never matter.
unit_spellings:
  /min: [bpm, insp/min, 1/min, beats/min, breaths/min, "{beats}/min", "{breaths}/min"]
  mmHg: ["mm[Hg]"]
  C: [°C, degC, Cel]
  F: [°F, degF, "[degF]"]
  K/uL: [10^9/L, 10*9/L, x10^9/L, x10e9/L, 10*3/uL, K/mcL]
  U/L: [IU/L, Units/L]
  umol/L: [µmol/L]
  ug/L: [µg/L, mcg/L]
  s: [sec]
  lb: [lbs, "[lb_av]"]
  mL: [cc]
  score: [points, "{score}"]
  pH: [units, "[pH]"]
  ratio: ["{INR}", "{ratio}"]
