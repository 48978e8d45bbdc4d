measurement: ^(LAB(//RESULT)?|SUBJECT_FLUID_OUTPUT)//(?P<item>\d+)//(?P<unit>.+)$
# MIMIC-IV leaves the unit of scores, ratios and some rows blank. An item has one unit, listed here if it needs converting.
no_unit: UNK
item_units: {"223761": F}
# The ICU chart's item ids have six digits, and the laboratory's five.
vitals: ^(LAB//\d{6}|SUBJECT_FLUID_OUTPUT)//
has_cultures: true
# ICU infusions only: orders and ward charts also name these drugs for nasal sprays and local anaesthesia.
infusions:
  start: ^INFUSION_START//{drug}(//|$)
  stop: ^INFUSION_END//{drug}(//|$)
  has_doses: true
  drugs: {norepinephrine: 221906, epinephrine: 221289, dopamine: 221662, dobutamine: 221653, vasopressin: 222315,
    phenylephrine: 221749|229630|229631|229632, angiotensin: 229709|229764}
# Item 225126 is the ICU admission history's "dialysis patient", which is 0 or 1.
role_texts: {arterial_specimen: ^ART, other_specimen: '^(?!ART)', intubated: ETT, dialysis_patient: '^1(\.0)?$'}
roles:
  ventilation_start: ^PROCEDURE//START//(225792|225794)(//|$)
  ventilation_stop: ^PROCEDURE//END//(225792|225794)(//|$)
  dialysis: ^PROCEDURE//START//(225441|225802|225803|225805|225809|225955)(//|$)
  dialysis_patient: ^LAB//225126//
  arterial_specimen: ^LAB(//RESULT)?//52033//
  other_specimen: ^LAB(//RESULT)?//52033//
  intubated: ^LAB//223900//
  # MIMIC-IV-MEDS stamps these billing codes at the midnight before the service.
  billed_later: ^HCPCS//
  # The ICU chart's copies of lab results. MIMIC-IV-MEDS stamps them at the draw, ahead of the result that sets a label.
  copied_result: "^LAB//(\
    220224|220227|220228|220235|220274|220507|220541|220545|220546|220560|220561|220562|220574|220580|220581|220587|\
    220602|220603|220611|220612|220615|220621|220624|220632|220635|220640|220644|220645|220650|220734|220799|223679|\
    223830|224826|224828|225612|225622|225624|225625|225628|225632|225634|225636|225637|225638|225639|225640|225641|\
    225642|225643|225644|225645|225651|225655|225656|225657|225658|225659|225660|225662|225667|225668|225670|225671|\
    225672|225674|225676|225677|225678|225679|225680|225683|225684|225685|225686|225688|225690|225692|225693|225694|\
    225695|225697|225698|226062|226063|226064|226065|226066|226067|226068|226069|226482|226504|226534|226535|226536|\
    226537|226540|226541|227073|227429|227440|227441|227442|227443|227444|227445|227446|227447|227448|227449|227450|\
    227451|227452|227453|227454|227455|227456|227457|227458|227459|227460|227461|227462|227463|227464|227465|227466|\
    227467|227468|227469|227470|227471|227516|227685|227686|228239|228240|228241|228242|228243|228385|228386|228388|\
    228389|228390|228391|229355|229356|229357|229358|229359|229360|229361|229362|229372|229373|229374|229375|229761)//"
label_only: [sepsis, billed_later, copied_result]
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
  weight: [224639]
  admission_weight: [226512]
