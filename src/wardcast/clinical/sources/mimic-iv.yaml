measurement: ^(LAB(//RESULT)?|SUBJECT_FLUID_OUTPUT)//(?P<item>\d+)//(?P<unit>.+)$
# MIMIC-IV leaves the unit of scores, ratios and some rows blank. An item has one unit, listed here if it needs converting.
no_unit: UNK
item_units: {"223761": F}
roles:
  # ICU infusions only: orders and ward charts also name these drugs for nasal sprays and local anaesthesia.
  vasopressor_start: ^INFUSION_START//(221289|221662|221749|221906|222315|229617|229630|229631|229632|229709|229764)(//|$)
# ICU infusions carry an item id in place of a name.
drug_item: ^INFUSION_(START|END)//{item}(//|$)
drug_items:
  vasopressor: [221289, 221662, 221749, 221906, 222315, 229617, 229630, 229631, 229632, 229709, 229764]
  inotrope: [221653, 221986]
  antibiotic: [225798, 225842, 225843, 225845, 225847, 225850, 225851, 225853, 225855, 225859, 225860, 225863, 225865,
    225866, 225869, 225875, 225876, 225879, 225881, 225883, 225884, 225885, 225886, 225888, 225889, 225890, 225892,
    225893, 225898, 225899, 225902, 227691, 229061, 229064, 229587]
  diuretic: [221794, 228340, 229639]
  sedation_analgesia: [221385, 221668, 221712, 221744, 221833, 222168, 225150, 225154, 225942, 225972, 227520, 229420]
  insulin: [223257, 223258, 223259, 223260, 223261, 223262, 229299, 229619]
  anticoagulant: [225147, 225148, 225152, 225906, 225908, 225913, 225975, 229597, 229781, 230044]
  antiarrhythmic: [221282, 221347, 221429, 221468, 225945, 228339, 229654, 230034]
  neuromuscular_blocker: [221555, 222062, 229233]
  bicarbonate: [220995, 221211, 225165, 227533]
  crystalloid: [225158, 225828, 226364, 226375]
  blood_product: [220970, 220971, 220996, 225168, 225170, 225171, 226367, 226368, 226369, 226371, 227070, 227071,
    227072]
items:
  heart_rate: [220045]
  resp_rate: [220210, 224690]
  spo2: [220277]
  temperature: [223761, 223762]
  sbp_noninvasive: [220179]
  dbp_noninvasive: [220180]
  map_noninvasive: [220181]
  sbp_arterial: [220050]
  dbp_arterial: [220051]
  map_arterial: [220052, 225312]
  fio2: [223835, 50816]
  gcs_eye: [220739]
  gcs_verbal: [223900]
  gcs_motor: [223901]
  urine_output: [226557, 226558, 226559, 226560, 226561, 226563, 226564, 226565, 226567, 226584]
  creatinine: [50912]
  bun: [51006]
  lactate: [50813]
  wbc: [51301]
  hemoglobin: [51222, 50811]
  hematocrit: [51221]
  platelets: [51265]
  sodium: [50983]
  potassium: [50971]
  chloride: [50902]
  bicarbonate: [50882]
  bicarbonate_blood_gas: [50803]
  glucose: [50931]
  glucose_whole_blood: [50809]
  anion_gap: [50868]
  calcium: [50893]
  magnesium: [50960]
  phosphate: [50970]
  albumin: [50862]
  bilirubin_total: [50885]
  alt: [50861]
  ast: [50878]
  alk_phos: [50863]
  inr: [51237]
  ptt: [51275]
  ph: [50820]
  pco2: [50818]
  po2: [50821]
  base_excess: [50802]
  troponin_t: [51003]
  troponin_i: [52642]
  nt_probnp: [50963]
  crp: [50889]
