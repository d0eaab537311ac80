"""Made-up results for the report's tests, and what it wrote."""

import copy
import csv
import json
from pathlib import Path

from mmseg_tapadl.evaluation import read_result

FIXTURE = Path(__file__).parent / "fixtures" / "results.json"
ENTRIES = {key: entry for key, entry in json.loads(FIXTURE.read_bytes()).items() if key != "version"}


def result(folder, key="clean", name=None, gain=0.0, **changes):
    """The fixture's entry as another model's, with `gain` added to each score. A dict is merged into its namesake."""
    entry = copy.deepcopy(ENTRIES[key])
    entry["model"].update(name=name or folder, weights_sha256=folder)
    for part in ("resamples", "intervals"):
        entry[part] = {score: [value and value + gain for value in values] for score, values in entry[part].items()}
    for part, value in changes.items():
        entry[part] = entry.get(part, {}) | value if isinstance(value, dict) else value
    Path(folder).mkdir(parents=True, exist_ok=True)
    training, path = entry.pop("training", {}), Path(folder, "results.json")
    earlier = read_result(path) if path.exists() else {}
    path.write_text(json.dumps({"version": 1, key: entry}))
    if training or earlier:
        entry = dict(read_result(path)[key], training=training)
        path.write_text(json.dumps({"version": 3, **earlier, key: entry}))
    return folder


def rows(name, folder="report_tables"):
    return list(csv.DictReader(Path(folder, f"{name}.csv").read_text("utf-8-sig").splitlines()))
