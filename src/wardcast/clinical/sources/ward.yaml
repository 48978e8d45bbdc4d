# The ward simulator names each item after its signal.
measurement: ^(VITALS|LAB)//(?P<item>\w+)//(?P<unit>.+)$
items_are_signal_names: true
roles:
  vasopressor_start: ^MEDICATION//START//norepinephrine$
