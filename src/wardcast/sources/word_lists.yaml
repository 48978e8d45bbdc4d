# Patterns that a spec can test a column against with `matches`. Letter case does not matter.
# Antibacterials by stem, name and brand. The stems stop short of tetracaine and doxylamine.
antibiotic: [
  cillin, \bcef, '\bceph[ar]', penem, floxacin, cycline, \bcipro, amikacin, azithromycin, aztreonam, chloramphenicol,
  clarithromycin, clindamycin, daptomycin, erythromycin, fosfomycin, gentamicin, kanamycin, linezolid, metronidazole,
  mupirocin, neomycin, nitrofurantoin, rifampin, smz, streptomycin, sulbactam, sulfameth, tazobactam, tobramycin,
  trimethoprim, vancomycin,
  augmentin, avelox, azactam, bactrim, bactroban, biaxin, cayston, cedax, claforan, cleocin, cubicin, factive, flagyl,
  fortaz, keflex, kefzol, levaquin, macrobid, macrodantin, maxipime, mefoxin, merrem, minocin, monurol, noroxin,
  pfizerpen, proquin, raniclor, rifadin, rocephin, septra, solodyn, suprax, synercid, timentin, unasyn, vancocin, vantin,
  vibativ, vibramycin, zithromax, zosyn, zyvox,
]
# A route, or a form in a drug's name, that does not treat a systemic infection.
not_systemic: [
  ^(ad|as|au|dwell|ex|ih|in|ir|irr|ivt|lock|nas|nd|ns|nu|od|os|ou|pr|tp|vg)$, '\beyes?\b', '\bears?\b', ophth, \botic\b,
  nasal, '\bnares?\b', nostril, inhal, \bneb, '\btop(ical(ly)?)?\b', irrig, vagin, rectal, desensiti, \bcream\b, \bgel\b,
  \boint, ^(inh|op|opht|re|rec|rect|svn)$,
]
