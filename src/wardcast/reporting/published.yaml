# AUROCs that the authors of Odyssey report, each from one seed, under the protocol that Wardcast calls `followed`.
# Each list is at 8, 24 and 72 hours unless `hours` says otherwise. A mark after a figure refers to `marks`.
marks:
  "‡": from four shards of the held-out split, not from all of it
  "†": from four shards and an earlier protocol, which hid the landmark's own events from the baselines; not confirmed under the last

differences:
  - Odyssey takes one step per event, and is read at the first event of a landmark's timestamp. Wardcast is read after the last, as the baselines of both are.
  - Odyssey's hazards are censored at discharge. Wardcast's compete with leaving by default, and its risk among those who stay is scored here.
  - Odyssey's GBM is scikit-learn's, on 609 features, tuned on a tenth of its training patients. Wardcast's is LightGBM, on a wider panel, tuned on the tuning split.
  - Extraction, splits and label rules are Wardcast's own, so the patients and rows differ. No difference between the two is paired.
  - A refit of Odyssey's GBM moved most cells by about 0.005, and death at 8 hours by 0.048.

sources:
  mimic-iv:
    model: the mixture bottleneck
    differences:
      - Odyssey trained on 291,702 patients of MIMIC-IV 3.1, and scored about 1.2 million landmarks.
      - Its TabICL figures for acute kidney injury and Sepsis-3 are unconfirmed, and are left out.
    events:
      vasopressor_start: {model: 0.946 0.916 0.870, gbm: 0.935 0.924 0.886†, tabicl: 0.916† 0.893† 0.868†}
      icu_admission: {model: 0.935 0.892 0.831, gbm: 0.974‡ 0.961‡ 0.940‡, tabicl: 0.964‡ 0.945‡ 0.915‡}
      acute_kidney_injury: {model: 0.870 0.821 0.771, gbm: 0.913 0.878 0.828}
      death: {model: 0.962 0.946 0.925, gbm: 0.944 0.955 0.936†, tabicl: 0.958‡ 0.940† 0.925†}
      sepsis3: {model: 0.912 0.891 0.851, gbm: 0.943 0.928 0.906}
      readmission_30d: {hours: [168, 720], model: 0.587 0.635, gbm: 0.696 0.737}
  eicu:
    model: the mixture bottleneck
    differences:
      - Odyssey split eICU by stay, so 24% of its held-out patients also have a stay in training. Wardcast splits by patient, unless `by_stay` is set.
      - Its acute kidney injury rests on creatinine alone. With the full rule it reports, at 8 hours, 0.742 for the decomposed model and 0.813 for the GBM.
      - Every eICU patient is in an ICU, so the figures for ICU admission mean little.
    events:
      vasopressor_start: {model: 0.881‡ 0.840‡ 0.796‡, gbm: 0.913‡ 0.894‡ 0.865‡, tabicl: 0.889‡ 0.859‡ 0.818‡}
      acute_kidney_injury: {model: 0.745‡ 0.728‡ 0.688‡, gbm: 0.890‡ 0.841‡ 0.791‡, tabicl: 0.844‡ 0.788‡ 0.722‡}
      death: {model: 0.917‡ 0.874‡ 0.810‡, gbm: 0.944‡ 0.937‡ 0.906‡, tabicl: 0.917‡ 0.897‡ 0.853‡}
      icu_admission: {model: 0.831‡ 0.798‡ 0.753‡, gbm: 0.948‡ 0.943‡ 0.926‡, tabicl: 0.821‡ 0.775‡ 0.707‡}
  gemini:
    model: the decomposed bottleneck
    differences:
      - Odyssey's data cut has about 1.1 million patients. Its GBM found only 15 of its 48 signals there, and no age or sex.
    events:
      vasopressor_start: {model: 0.948 0.927 0.896, gbm: 0.901 0.885 0.853}
      icu_admission: {model: 0.961 0.947 0.920, gbm: 0.928 0.914 0.881}
      acute_kidney_injury: {model: 0.879 0.827 0.795, gbm: 0.898 0.847 0.806}
      death: {model: 0.976 0.968 0.958, gbm: 0.924 0.926 0.916}
