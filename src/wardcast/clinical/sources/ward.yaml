# The ward simulator names each item after its signal.
measurement: ^(VITALS|LAB)//(?P<item>\w+)//(?P<unit>.+)$
items_are_signal_names: true
infusions: {start: "^MEDICATION//START//{drug}$", stop: "^MEDICATION//STOP//{drug}$", drugs: {norepinephrine: norepinephrine}}
roles:
  culture: MICROBIOLOGY//BLOOD_CULTURE//DRAWN
  antibiotic: ^MEDICATION//START//(ceftriaxone|piperacillin-tazobactam|vancomycin)$
