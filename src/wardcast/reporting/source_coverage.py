"""What each built-in source can support, judged from its mapping and from the codes that its spec writes."""

from wardcast.clinical.coverage import SIDECARS, Coverage, coverage
from wardcast.clinical.definitions import builtin_mappings, builtin_registry
from wardcast.clinical.meanings import resolve
from wardcast.sources.spec import PLACEHOLDER, load_spec
from wardcast.synthetic import ward_events

SIMULATOR, SIMULATED_SUBJECTS = "ward", 500  # enough for every code to occur


def source_coverage(source: str) -> Coverage:
    """With all its tables. An extract that lacks some supports less."""
    mapping = next(each for each in builtin_mappings() if each.name == source)
    return coverage(builtin_registry(), mapping, channels_of(source))


def channels_of(source: str) -> set[str]:
    """The signals and roles that occur in the source, as `signal:NAME` and `role:NAME`."""
    registry, mappings = builtin_registry(), {mapping.name: mapping for mapping in builtin_mappings()}
    mapping, general = mappings[source], mappings["meds"]
    if source == SIMULATOR:
        codes, signals, roles = ward_events(SIMULATED_SUBJECTS)["code"].unique().to_list(), set(), set()
    else:
        tables = load_spec(source).tables.values()
        templates = (each.code for table in tables for event in table.events for each, _ in event.expanded())
        codes = [PLACEHOLDER.sub("_", template) for template in templates]
        sidecars = {sidecar.name for table in tables for sidecar in table.sidecars}
        # What a mapping names was written for its source. A general role occurs only if the spec writes such a code.
        signals = {*mapping.items, *mapping.codes}
        roles = {role for role, own in mapping.role_patterns(registry).items() if own != general.roles.get(role)}
        roles |= {role for role, sidecar in SIDECARS.items() if sidecar in sidecars}
    meanings = resolve(codes, registry, mapping)
    signals |= {name for place, name in enumerate(registry.signals) if place in meanings.signal}
    roles |= {role for role, has in meanings.roles.items() if has.any()}
    return {*(f"signal:{name}" for name in signals), *(f"role:{name}" for name in roles)}
