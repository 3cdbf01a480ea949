"""The tables of the docs that come from the kernels: `python -m tests.support.tflite_tables`."""

import re
from collections import defaultdict

from refutil.tflite import PROFILES, registry
from tests.support.needs import ROOT

PAGES = [ROOT / "docs" / "tflite.md", ROOT / "docs" / "rounding.md"]


def table(*rows):
    head, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([head, "|---" * len(rows[0]) + "|\n", *body])


def types(kernel):
    """Such as "int8, int16" or "uint8, int8 → float32"."""
    results = defaultdict(list)
    for source, result in kernel.types:
        results[source.name].append(result.name)
    sources = defaultdict(list)
    for source, names in results.items():
        unchanged = names == [source] and not all(each == names for each in results.values())
        unchanged |= all(source == result for source, result in kernel.types)
        sources["" if unchanged else f" → {', '.join(names)}"].append(source)
    return "; ".join(", ".join(names) + arrow for arrow, names in sources.items())


def ops():
    rows = [
        (f"`{name}`", ", ".join(kernel.operands), ", ".join(kernel.options), types(kernel))
        for name, kernel in registry.by_name().items()
    ]
    return table(("Kernel", "Operands", "Options", "Types"), *rows)


def cell(rules, profile):
    rule, twin = rules.by_profile[profile], profile.removesuffix("-arm64")
    if twin != profile and rule == rules.by_profile[twin]:
        return "as x86"
    is_usual = profile != "litert-ref" and rule == rules.by_profile["litert-ref"]
    return "=" if is_usual else f"`{rule.name}`"


def profiles():
    runtimes = [name for name in PROFILES if name != "single-rounding"]
    opcodes = defaultdict(list)
    for opcode, kernel in registry.by_opcode().items():
        for case, rules in kernel.rules.items():
            if len({rules.by_profile[name] for name in runtimes}) > 1:
                cells = (cell(rules, name) for name in runtimes)
                opcodes[case.replace("**", "^"), *cells].append(opcode)
    rows = [(", ".join(names), *row) for row, names in opcodes.items()]
    return table(("Op", "Variant", *(f"`{name}`" for name in runtimes)), *sorted(rows))


def rules():
    found = {
        rule.name: rule.description
        for kernel in registry.by_name().values()
        for case in kernel.rules.values()
        for rule in case.by_profile.values()
    }
    return table(("Rule", "Arithmetic"), *((f"`{name}`", found[name]) for name in sorted(found)))


def other_rules():
    """Every rule that `check` can name, and that the table of rules lacks."""
    listed, opcodes = rules(), defaultdict(dict)
    for opcode, kernel in registry.by_opcode().items():
        for rule in (rule for case in kernel.rules.values() for rule in case.known):
            if f"| `{rule.name}` |" not in listed:
                opcodes[f"`{rule.name}`", rule.description][opcode] = None
    rows = [(*rule, ", ".join(names)) for rule, names in opcodes.items()]
    return table(("Rule", "Arithmetic", "Ops"), *sorted(rows))


def refreshed(text):
    tables = {"ops": ops, "profiles": profiles, "rules": rules, "other_rules": other_rules}
    return re.sub(
        r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n{tables[found[2]]()}\n{found[3]}",
        text,
        flags=re.S,
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
