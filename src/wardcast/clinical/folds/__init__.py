"""The steps of the rules. Each is a fold over readings, with array state that it copies and hands back."""
