# What `wardcast map` knows codes by. Nothing here labels anything until a person has the proposal in hand.
# Text is compared in lower case, with punctuation as spaces. Entries are regular expressions for whole words.
#   loinc         other LOINC codes of the signal, beside the one in signals.yaml
#   unsure_loinc  codes that also cover something else, with the doubt
#   words         found anywhere in the code or its description
#   names         abbreviations, which must be a whole part of the code or the whole description
#   never         words that show it to be something else; `allowed` lifts some of the general ones
# Of several signals whose words fit, the first is proposed.
never: [urine, urinary, ur, csf, cerebral spinal, cerebrospinal, fluid, pleural, ascites, peritoneal, joint, synovial,
  stool, gastric, sweat, dialysate, drain, cord, fetal, 'alarms?', 'limits?', threshold, goal, target, set, desired,
  predicted, ideal, ratio, clearance, change, apache\w*, dose, ordered, inject\w+, tablet, solution]
signals:
  gcs_eye: {words: ['(gcs|glasgow).* eyes?', eye opening]}
  gcs_verbal: {words: [(gcs|glasgow).* verbal, verbal response]}
  gcs_motor: {words: [(gcs|glasgow).* motor, motor response]}
  gcs_total: {words: [gcs, glasgow coma], never: ['eyes?', verbal, motor]}
  spo2: {words: ['sp ?o2', 'pulse ?ox\w*', 'o2 ?sat\w*', oxygen saturation], never: [venous, svo2, scvo2, desat, rate]}
  sao2: {words: ['sa ?o2', arterial o2 saturation], never: [venous, 'sp ?o2', 'pulse ?ox\w*']}
  heart_rate:
    {loinc: [8889-8, 8893-0], words: ['heart ?rate', pulse rate], names: [hr, pulse], never: [variability, pacemaker]}
  resp_rate: {words: ['resp\w* ?rate', 'respirations?'], names: [rr, resp], never: [spontaneous, setting]}
  temperature:
    loinc: [8328-7, 8329-5, 8331-1, 8332-9, 8333-7]
    words: [temperature, temp]
    never: [skin, room, ambient, gas, water, blanket, pacemaker, corrected]
  sbp_noninvasive: {words: [systolic, sbp, nbps], never: &not_cuff [arterial, art, abp, pulmonary, pa, pap, ventricular]}
  dbp_noninvasive: {words: [diastolic, dbp, nbpd], never: *not_cuff}
  map_noninvasive: {words: ['(non ?invasive|nibp|cuff).* (mean|map)', nbpm], never: *not_cuff}
  sbp_arterial: {words: [systolic, sbp], never: &not_systemic [pulmonary, pa, pap, ventricular, airway]}
  dbp_arterial: {words: [diastolic, dbp], never: *not_systemic}
  map_arterial: {words: [mean (arterial|blood) pressure, (blood pressure|bp) mean], names: [map], never: *not_systemic}
  fio2: {loinc: [19994-3], words: ['fi ?o2', (inspired|inhaled) (o2|oxygen)], never: [flow, 'pa ?o2', ecmo]}
  etco2: {words: ['et ?co2', end tidal (co2|carbon dioxide)]}
  urine_output:
    words: [urine (out|output|volume), foley, 'void(ed)?']
    names: [urine]
    allowed: [urine, urinary, fluid]
    never: [total, cumulative, daily, "24 ?h?", count, irrigant, residual, size]
  admission_weight: {words: [admission weight]}
  weight: {loinc: [3141-9], words: [(body|daily) weight], names: [weight, wt], never: [birth, dry]}
  creatinine:
    {loinc: [14682-9, 38483-4, 59826-8], words: ['creatinine?'], names: [creat, crea, cr], never: ['e?gfr', glomerular]}
  bun: {loinc: [6299-2, 14937-7, 22664-7], words: [bun, urea]}
  lactate:
    {loinc: [2518-9, 2519-7, 2524-7, 14118-4], words: [lactate, lactic acid], never: [dehydrogenase, 'ldh?', d lactate]}
  wbc:
    loinc: [804-5, 26464-8]
    words: [wbc, 'white (blood )?cells?', leu.ocytes]
    never: [esterase, casts, clumps, hpf, "100", other]
  hemoglobin:
    loinc: [20509-6, 30313-1, 30350-3, 59260-0]
    words: ['ha?emoglobin', hgb]
    names: [hb]
    never: ['(hb)? ?a1 ?c', glyc\w+, 'ha?emoglobin (a2?|c|f|s)', mean, 'mchc?', free, '(carboxy|met)ha?emoglobin']
  hematocrit: {loinc: [20570-8], words: ['ha?ematocrit', hct]}
  inr: {loinc: [34714-6], words: [inr, international normali.ed], allowed: [ratio]}
  ptt: {loinc: [3173-2], words: ['a? ?ptt', partial thromboplastin], never: [lupus]}
  fibrinogen: {words: [fibrinogen], never: [degradation]}
  platelets:
    loinc: [26515-7]
    words: ['platelets?', thrombocytes, plt]
    never: [mean, mpv, poor, smear, clumps, intake, transfus\w+, distribution, immature]
  sodium: {loinc: [2947-0], words: [sodium], names: [na], never: [chloride, bicarbonate, excretion]}
  potassium: {loinc: [6298-4], words: [potassium], names: [k], never: [chloride, phosphate]}
  chloride: {loinc: [2069-3], words: [chloride], names: [cl], never: [sodium, potassium, calcium]}
  bicarbonate: {loinc: [2028-9], words: ['bicarb(onate)?', hco3], never: [sodium, gas, arterial]}
  bicarbonate_blood_gas: {loinc: [1960-4, 14627-4], words: ['bicarb(onate)?', hco3], never: [sodium]}
  glucose:
    loinc: [14749-6]
    words: [glucose]
    never: [capillary, 'finger ?stick', bedside, poc, whole blood, dehydrogenase, estimated]
  glucose_whole_blood: {loinc: [14743-9, 15074-8, 41653-7], words: [glucose], never: [dehydrogenase, estimated]}
  anion_gap: {loinc: [10466-1, 33037-3], words: [anion gap]}
  calcium: {loinc: [2000-8], words: [calcium], names: [ca], never: ['(?<!non )ioni.ed', free, gluconate, chloride]}
  magnesium: {loinc: [2601-3], words: [magnesium], names: [mg], never: [sul(f|ph)ate]}
  phosphate: {loinc: [14879-1], words: [phosphate, 'phosphoro?us'], names: [phos, po4], never: [alkaline, dehydrogenase]}
  albumin: {loinc: [61151-7, 61152-5], words: [albumin], names: [alb], never: [creatinine, globulin]}
  bilirubin_direct: {loinc: [14629-0], words: [(direct|conjugated) bili\w*, bili\w* (direct|conjugated)]}
  bilirubin_total: {loinc: [14631-6], words: [bilirubin, 't ?bili'], never: ['(in)?direct', '(un)?conjugated']}
  alt: {loinc: [1743-4, 1744-2], words: ['alanine (amino)?trans\w+', sgpt, alat], names: [alt]}
  ast: {loinc: [30239-8], words: ['aspartate (amino)?trans\w+', sgot, asat], names: [ast]}
  alk_phos: {words: [alk\w* phos\w*], names: [alp], never: [bone, leukocyte]}
  ph: {loinc: [2744-1], words: [ph], never: &not_arterial [venous, vbg, capillary, 'pv ?c?o2', ecmo, dipstick]}
  pco2: {loinc: [2019-8], words: ['pa? ?co2', '(co2|carbon dioxide) (partial )?pressure'], never: *not_arterial}
  po2:
    loinc: [2703-7]
    unsure_loinc: {11556-8: "this LOINC code covers venous gases too, which would give false low P/F ratios"}
    words: ['pa? ?o2', '(o2|oxygen) (partial )?pressure']
    never: [venous, vbg, capillary, 'pv ?o2', ecmo, alveolar, 'fi ?o2']
  base_excess: {loinc: [1925-7], words: [base excess]}
  troponin_t: {loinc: [67151-1], words: [troponin t, '(hs)? ?c?tn ?t']}
  troponin_i: {loinc: [42757-5, 89579-7], words: [troponin i, '(hs)? ?c?tn ?i']}
  nt_probnp: {words: ['nt ?pro ?bnp']}
  crp: {loinc: [30522-7], words: [crp, c reactive protein]}

# Only `words` and `never` apply. Roles are never switched on by the proposal.
roles:
  admission:
    words: [admission, 'admit(ted)?', a01]
    never: &not_a_stay [icu, itu, intensive, diagnosis, weight, height, cancel\w*, planned, history, note, drg,
      transfer, lounge]
  discharge: {words: ['discharged?', a03], never: *not_a_stay}
  icu_admission:
    words:
      - '(\w?icu|itu|intensive care).* (admission|admit(ted)?|in|start)'
      - '(admission|admit(ted)?|transfer to) .*(\w?icu|itu|intensive care)'
    never: &not_a_move [diagnosis, weight, height, cancel\w*, note]
  icu_discharge:
    words:
      - '(\w?icu|itu|intensive care).* (discharged?|out|end)'
      - '(discharged?|transfer) from .*(\w?icu|itu|intensive care)'
    never: *not_a_move
  death:
    words: [death, died, dead, deceased, expired]
    never: [family, history, fetal, space, risk, brain, order, diagnosis, drg]
  dialysis:
    words: ['(ha?emo)?dialysis', 'ha?emo(dia)?filtration', crrt, cvvh\w*, sled]
    never: [catheter, access, site, patient, history, dependence, status, diagnosis, end, stop\w*, fluid, output,
      cannula, fistula, heparin, citrate]
  vasopressor_start:
    words: ['(nor)?epinephrine', '(nor)?adrenaline?', levophed, vasopressin, phenylephrine, dopamine, angiotensin ii]
    never: [stop\w*, 'end(ed)?', not, held, discontinued, \w+caine, nasal, spray, ophth\w*, eye, topical, racemic,
      inhal\w+, epipen, allergy, urine, plasma, diagnosis]
