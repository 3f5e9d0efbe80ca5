"""What `honed init --tickets` proposes, against labels that it is not shown."""

import csv
import json
from collections import Counter
from importlib.resources import files
from pathlib import Path

from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from honed.data.tables import Columns, read_table
from honed.data.writing import write_table

from harness import honed, start, timed

HERE = Path(__file__).resolve().parent
SAMPLE = Path(str(files("honed.data") / "samples" / "helpdesk" / "tickets.csv")).resolve().parent
FLAGS = ("contradicted", "unsupported")


def proposed(file, corpus, *options):
    """The review sheet's rows, by their number in the file. Each has its `kind`."""
    seconds, result = timed(honed, "init", "--tickets", file, "--corpus", corpus, *options)
    print(f"{Path(file).stem}: {result['rows']} rows in {seconds:.0f} s, left out {result['left_out']}", flush=True)
    rows = {int(line.values["row"]): line.values for line in read_table(Path(result["sheet"]), Columns(["row"]))}
    for row in rows.values():
        row["kind"] = row["check"].partition(":")[0] or ("supported" if row["answers"] else "small talk")
    return rows


def hidden(name, pairs, corpus):
    """The same, for messages and replies, by their place among those."""
    write_table(Path(f"{name}.csv"), ["message", "reply"], [{"message": m, "reply": r} for m, r in pairs])
    return {number - 2: row for number, row in proposed(f"{name}.csv", corpus).items()}


def records(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def share(hits):
    return f"{sum(hits)} of {len(hits)} ({100 * sum(hits) / max(len(hits), 1):.1f}%)"


def sources(data, part="test"):
    folder = data / "xquad-en"
    gold = [json.loads(each) for each in (folder / f"{part}.jsonl").read_text(encoding="utf-8").splitlines()]
    rows = hidden(f"xquad-{part}", [(each["question"], each["answers"][0]) for each in gold], folder / "corpus.jsonl")
    print("  right source:", share([row["gold_ids"].splitlines() == gold[at]["gold_ids"] for at, row in rows.items()]))
    print(f"  {dict(Counter(row['kind'] for row in rows.values()))}")


def routes(data):
    gold = records(data / "banking77" / "train.csv")
    for name, part in (("banking-400", gold[:: len(gold) // 400][:400]), ("banking-all", gold)):
        rows = hidden(name, [(each["text"], "") for each in part], SAMPLE / "articles")
        found, true = [row["label"] for row in rows.values()], [part[at]["label"] for at in rows]
        commonest = {label: count for (label, _), count in Counter(zip(found, true, strict=True)).most_common()[::-1]}
        print(
            f"  {len(commonest)} groups for {len(set(true))} labels: purity {sum(commonest.values()) / len(rows):.3f}, "
            f"NMI {normalized_mutual_info_score(true, found):.3f}, ARI {adjusted_rand_score(true, found):.3f}"
        )


def report_flags(pairs):
    """Each pair is a row of a key and the row that was proposed for it."""
    for kinds in (*((each,) for each in FLAGS), FLAGS):
        precision = share([key["planted"] in kinds for key, row in pairs if row["kind"] in kinds])
        recall = share([row["kind"] in kinds for key, row in pairs if key["planted"] in kinds])
        print(f"  {' or '.join(kinds)}: precision {precision}, recall {recall}")
    print("  bad replies kept as answers:", share([bool(r["answers"]) for k, r in pairs if k["planted"] in FLAGS]))
    paged = [(key, row) for key, row in pairs if key["planted"] == "supported"]
    print(
        "  good replies kept, with their page:",
        share([bool(r["answers"]) and k["page"] in r["gold_ids"] for k, r in paged]),
    )


def flags(data):
    rows = proposed(SAMPLE / "tickets.csv", SAMPLE / "articles", "--tools", SAMPLE / "tools.py")
    pairs = [(key, rows[int(key["row"])]) for key in records(HERE / "tickets_key.csv") if int(key["row"]) in rows]
    report_flags(pairs)
    print("  right tool:", share([key["tool"] in row["expected"] for key, row in pairs if key["tool"]]))
    print("  a call where none fits:", share([bool(row["expected"]) for key, row in pairs if not key["tool"]]))
    people = ("action", "handed over")
    print("  sent to a person:", share([row["kind"] in people for key, row in pairs if key["planted"] in people]))
    for part in ("dev", "held out"):
        keys = [each for each in records(HERE / "tickets_reworded.csv") if each["part"] == part]
        rows = hidden(f"reworded {part}", [(each["message"], each["reply"]) for each in keys], SAMPLE / "articles")
        report_flags([(keys[at], row) for at, row in rows.items()])


def whole(data):
    """From nothing but the sample's messages and replies to a verdict, with no review."""
    lines = read_table(SAMPLE / "tickets.csv", Columns(["description", "agent_reply"]))
    hidden("bare", [(line.values["description"], line.values["agent_reply"]) for line in lines], SAMPLE / "articles")
    result = honed("compile", "bare.yaml")
    print({name: result[name]["score"] for name in ("baseline", "compiled")}, result["gain"], result["rows"])
    print(result["routes"], result["changes"], f"{result['seconds']:.0f} s", flush=True)


if __name__ == "__main__":
    start(
        __doc__,
        sources_dev=lambda data: sources(data, "train"),
        sources=sources,
        routes=routes,
        flags=flags,
        whole=whole,
    )
