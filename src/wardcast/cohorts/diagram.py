"""The attrition table as a flow diagram, in SVG."""

import textwrap
from xml.etree.ElementTree import Element, SubElement, tostring

from wardcast.cohorts.cohort import Cohort

LINE, PAD, BOX, GAP, LETTERS = 18, 10, 300, 24, 42
INK = {"stroke": "#334155", "fill": "none"}


def flow_diagram(cohort: Cohort) -> str:
    """Steps that exclude nobody are left out."""
    page = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "13"})
    SubElement(page, "rect", width="100%", height="100%", fill="white")

    def box(left: int, top: int, texts: list[str], fill: str) -> int:
        """Returns its bottom."""
        printable = ("".join(filter(str.isprintable, text)) for text in texts)
        lines = [line for text in printable for line in textwrap.wrap(text, LETTERS)]
        height = LINE * len(lines) + 2 * PAD
        size = {"x": str(left), "y": str(top), "width": str(BOX), "height": str(height), "rx": "4"}
        SubElement(page, "rect", INK | size | {"fill": fill})
        for number, line in enumerate(lines, start=1):
            SubElement(page, "text", x=str(left + PAD), y=str(top + PAD + number * LINE - 5)).text = line
        return top + height

    def arrow(x: int, y: int, right: int, down: int) -> None:
        head = "m-6 -4l6 4l-6 4" if right else "m-4 -6l4 6l4 -6"
        SubElement(page, "path", INK | {"d": f"M{x} {y}l{right} {down}{head}"})

    steps, middle = cohort.attrition.to_dicts(), PAD + BOX // 2
    whose = "simulated subjects" if cohort.about["simulated"] else "subjects"
    top = bottom = box(PAD, PAD, [f"{steps[0]['subjects']:,} {whose} in the data"], "#e0f2fe")
    for step in steps:
        if step["subjects_excluded"]:
            lines = [f"{step['subjects_excluded']:,} excluded: {step['step']}", f"{step['subjects']:,} remain"]
            arrow(middle, bottom + GAP + PAD, BOX // 4, 0)
            bottom = box(middle + BOX // 4, bottom + GAP // 2, lines, "#f1f5f9")
    arrow(middle, top, 0, bottom + GAP - top)
    top = box(PAD, bottom + GAP, [f"{steps[-1]['subjects']:,} {whose} in the cohort"], "#e0f2fe")
    SubElement(page, "path", INK | {"d": f"M{middle} {top + GAP // 2}h{BOX + GAP}"})
    for place, (part, counts) in enumerate(cohort.about["parts"].items()):
        arrow(middle + place * (BOX + GAP), top + place * GAP // 2, 0, GAP + PAD - place * GAP // 2)
        lines = [
            f"{part.capitalize()} set",
            *(f"{name.replace('_', '-')}: {count:,}" for name, count in counts.items()),
        ]
        bottom = box(PAD + place * (BOX + GAP), top + GAP + PAD, lines, "#dcfce7")
    page.attrib |= {"width": str(2 * (BOX + PAD) + GAP), "height": str(bottom + PAD)}
    return tostring(page, encoding="unicode") + "\n"
