"""The hidden course of illness in hospital, hour by hour, for many stays at once.

Three processes (infection, shock, kidney injury) are 0 in health and about 2 when severe. Each drifts towards the
level that its insult sets, and insults wear off. Sepsis turns infection into shock, and shock injures the kidneys.
"""

import numpy as np
import polars as pl

Columns = dict[str, np.ndarray]

# state: (the event that turns it on, the event that turns it off)
SWITCHES = {
    "septic": ("sepsis", None),
    "on_antibiotic": ("antibiotic_start", "antibiotic_stop"),
    "on_vasopressor": ("vasopressor_start", "vasopressor_stop"),
    "in_icu": ("icu_admission", "icu_discharge"),
}
EVENTS = [*(event for pair in SWITCHES.values() for event in pair if event), "death", "discharge"]
LATENTS = ["frailty", "infection", "shock", "kidney_injury"]


def logistic(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))


def hypoperfusion(state: Columns) -> np.ndarray:
    """The part of shock that a vasopressor does not make up for."""
    return state["shock"] * (1 - 0.4 * state["on_vasopressor"])


def insults(chance: np.ndarray | float, count: int, random: np.random.Generator) -> np.ndarray:
    """0, or with probability `chance` a severity of mean 1."""
    struck = random.random(count) < chance
    severity = np.zeros(count)
    severity[struck] = random.gamma(6, 1 / 6, struck.sum())
    return severity


def arrive(frailty: np.ndarray, random: np.random.Generator) -> Columns:
    """The state at admission: illness has begun, and most of it is still to come."""
    count = len(frailty)
    state = {
        "stay": np.arange(count),
        "frailty": frailty,
        "pathogen": 2.0 * insults(logistic(-2.1 + 0.3 * frailty), count, random),
        "cardiac_insult": 1.8 * insults(logistic(-3.4 + 0.4 * frailty), count, random),
        "renal_insult": 1.2 * insults(logistic(-4.0 + 0.5 * frailty), count, random),
    }
    state["infection"] = 0.3 * state["pathogen"]
    state["shock"] = 0.2 * state["cardiac_insult"]
    state["kidney_injury"] = 0.15 * state["renal_insult"]
    return state | {switch: np.zeros(count, bool) for switch in SWITCHES}


def hazards(state: Columns, hour: int) -> Columns:
    """The probability of each event in the coming hour; NaN where it cannot happen."""
    frailty, infection, shock, kidney = (state[name] for name in LATENTS)
    septic, antibiotic, vasopressor, icu = (state[name] for name in SWITCHES)
    deficit = hypoperfusion(state)
    illness = 0.5 * infection + deficit + 0.5 * kidney

    death = 0.05 * logistic(-5.9 + 2.2 * illness + 0.6 * frailty - 0.5 * icu)
    discharge = 0.05 * logistic(min(hour, 240) / 40 - 2.6 - 2.0 * illness - 0.3 * frailty)
    can_go_home = ~icu & ~vasopressor
    stays = 1 - death - discharge * can_go_home
    # event: (who is at risk, the highest hourly probability, log-odds of the share of it that applies)
    changes = {
        "sepsis": (~septic, 0.08, -5.6 + 2.8 * infection + 0.4 * frailty - 0.7 * antibiotic),
        "antibiotic_start": (~antibiotic, 0.2, -5.8 + 2.8 * infection + 1.5 * septic * infection),
        "antibiotic_stop": (antibiotic, 0.04, 1.0 - 5.0 * infection),
        "vasopressor_start": (~vasopressor, 0.15, -6.4 + 3.4 * shock + 0.8 * icu),
        "vasopressor_stop": (vasopressor, 0.15, 2.0 - 5.0 * shock),
        "icu_admission": (~icu, 0.4, -7.0 + 1.7 * illness + 5.0 * vasopressor),
        "icu_discharge": (icu & ~vasopressor, 0.08, 1.5 - 2.5 * illness),
    }
    within = {
        event: np.where(at_risk, stays * ceiling * logistic(log_odds), np.nan)
        for event, (at_risk, ceiling, log_odds) in changes.items()
    }
    return within | {"death": death, "discharge": np.where(can_go_home, discharge, np.nan)}


def draw_events(hazard: Columns, random: np.random.Generator) -> Columns:
    """Each event happens with exactly its hazard, and nothing else happens in the hour of death or discharge."""
    leaving = hazard["death"] + np.nan_to_num(hazard["discharge"])
    fate = random.random(len(leaving))
    left, died = fate < leaving, fate < hazard["death"]
    happened = {"death": died, "discharge": left & ~died}
    for event in EVENTS:
        if event not in happened:
            happened[event] = ~left & (random.random(len(left)) * (1 - leaving) < hazard[event])
    return happened


def advance(state: Columns, happened: Columns, random: np.random.Generator) -> Columns:
    """The state an hour later."""
    count = len(state["stay"])
    later = dict(state)
    for switch, (start, stop) in SWITCHES.items():
        later[switch] = state[switch] ^ (happened[start] | happened[stop] if stop else happened[start])

    chance = 0.00115 * np.exp(0.4 * state["frailty"])
    clearance = np.where(state["on_antibiotic"], 0.025, 0.004)
    later["pathogen"] = state["pathogen"] * (1 - clearance) + 2.0 * insults(1.2 * chance, count, random)
    later["cardiac_insult"] = state["cardiac_insult"] * 0.986 + 1.8 * insults(0.8 * chance, count, random)
    later["renal_insult"] = state["renal_insult"] * 0.99 + 1.2 * insults(0.5 * chance, count, random)

    # process: (the level it drifts to, its time constant in hours)
    drifts = {
        "infection": (state["pathogen"], 16),
        "shock": (state["cardiac_insult"] + (0.1 + 0.9 * state["septic"]) * state["infection"], 11),
        "kidney_injury": (state["renal_insult"] + 0.7 * hypoperfusion(state), 24),
    }
    for name, (level, hours) in drifts.items():
        noise = (0.01 + 0.03 * state[name]) * random.standard_normal(count)
        later[name] = np.maximum(state[name] + (level - state[name]) / hours + noise, 0)
    return later


def simulate_course(frailty: np.ndarray, random: np.random.Generator) -> pl.DataFrame:
    """One row per stay and hour: the state at its start, `<event>_hazard`, and whether `<event>` happened in it.

    `stay` is the index into `frailty`.
    """
    state, hours = arrive(frailty, random), list[Columns]()
    while count := len(state["stay"]):
        hazard = hazards(state, len(hours))
        happened = draw_events(hazard, random)
        row = {name: state[name].astype(np.float32) for name in LATENTS}
        row |= {name: state[name] for name in ("stay", *SWITCHES)} | {"hour": np.full(count, len(hours))}
        hours.append(row | happened | {f"{event}_hazard": hazard[event].astype(np.float32) for event in EVENTS})
        state = advance(state, happened, random)
        if (left := happened["death"] | happened["discharge"]).any():
            remaining = np.flatnonzero(~left)
            state = {name: column[remaining] for name, column in state.items()}
    return pl.DataFrame({name: np.concatenate([row[name] for row in hours]) for name in hours[0]}, nan_to_null=True)
