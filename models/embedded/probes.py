"""Questions and passages on which a converted model is compared with its original."""

PROBES = [
    ("When does the ferry leave?", "The ferry to the island leaves at 7:40 and takes about ninety minutes."),
    ("What do bees collect?", "Bees fly from flower to flower and collect nectar, which they turn into honey."),
    ("Who repaired the bridge?", "After the flood of 1987 the county engineers repaired the old stone bridge."),
    ("How much is the deposit?", "Tenants pay a deposit of 600 euros, returned within two weeks of leaving."),
    (
        "Why did the orchard fail?",
        "The orchard stood on a north slope, where the family grew pears for three generations. Prices were good, "
        "and a cannery opened nearby. But a late frost killed the blossom four springs in a row, so the orchard "
        "failed and the land was sold to a neighbour who keeps sheep on it to this day.",
    ),
    ("Which port does the printer use?", "Soup tastes better on the second day."),
]
