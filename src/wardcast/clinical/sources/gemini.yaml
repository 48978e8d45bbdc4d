# Items are OMOP concept ids. One id comes in several units, so each row's own unit is read.
measurement: ^(LAB|VITALS)//(?P<item>\d+)//(?P<unit>.+)$
no_unit: UNK
# A blank unit is assumed only where a value in the other unit would be implausible. A hemoglobin of 12, read as g/L,
# would be a false anemia, so the items that stay UNK here feed no rule without their unit.
item_units:
  {"3020564": umol/L, "3000963": UNK, "3013826": UNK, "3010813": UNK, "3018405": UNK, "3008037": UNK, "3020138": UNK}
# Orders carry no route. Epinephrine and phenylephrine are also sprays, drops and additives, so must say "infusion".
infusions:
  start: (?i)^MEDICATION//(?!.*caine).*{drug}.*//started$
  stop: (?i)^MEDICATION//(?!.*caine).*{drug}.*//ended$
  drugs:
    norepinephrine: nor-?epinephrine|levophed
    epinephrine: (?<!nor)(?<!nor-)epinephrine.*(infusion|drip)
    dopamine: dopamine
    dobutamine: dobutamine
    vasopressin: vasopressin
    phenylephrine: (phenylephrine|neo-? ?synephrine).*(infusion|drip)
    angiotensin: angiotensin ?(ii|2)(?! (receptor|antagonist|block))|giapreza
items:
  heart_rate: [3027018]
  resp_rate: [3024171]
  spo2: [3013502]
  temperature: [3020891]
  sbp_arterial: [3004249]
  creatinine: [3020564]
  lactate: [3018405, 3008037, 3020138]
  wbc: [3010813]
  hemoglobin: [3000963]
  platelets: [3007461]
  sodium: [3019550]
  potassium: [3023103]
  bicarbonate: [3016293]
  glucose: [3013826]
  inr: [3032080]
