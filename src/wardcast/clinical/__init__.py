"""Clinical meaning: signals, concept rules, visits and onsets. The definitions are the YAML files beside the code."""
