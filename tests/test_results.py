import json
import shlex

import pytest

import configs
from app import run_folder
from results import pages, records, tables
from tests.support import CPU, result


def test_the_docs_and_configs_show_the_records():
    assert [path for path, text in pages.expected().items() if path.read_text("utf-8") != text] == []
    assert {block[2] for page in pages.PAGES for block in pages.BLOCK.finditer(page.read_text("utf-8"))} == {
        *tables.TABLES
    }


@pytest.mark.parametrize("group", records.GROUPS)
def test_each_experiment_has_its_seeds_from_0_and_todays_config(group):
    assert tables.by_experiment(group)
    for runs in tables.by_experiment(group):
        assert [run["seed"] for run in runs] == list(range(len(runs)))
        for run in runs:
            assert run["recipe"] == records.recipe(configs.find(run["options"]["config"]).read_bytes())
            assert group not in ("paper", "fast") or (len(run["options"]), run["data"]["partial"]) == (1, False)


def test_a_records_command_repeats_its_run(app, monkeypatch, tmp_path):
    monkeypatch.setattr(records, "FOLDER", tmp_path)
    monkeypatch.setattr(records, "_config_at", lambda commit, name: configs.find(name).read_bytes())
    for folder, commit in ("changed", "abc-dirty"), ("run", "abc"):
        monkeypatch.setattr(run_folder, "_commit", lambda commit=commit: commit)
        app("fit", "--config", "configs/quickstart.yaml", "--trainer.max_steps", 2, f"--run_dir={folder}", *CPU)
    with pytest.raises(ValueError, match="committed"):
        records.add("brief", tmp_path / "changed")
    for group, cause in ("fast", "sets .*trainer.max_steps"), ("paper", "unchanged paper/ configs"):
        with pytest.raises(ValueError, match=cause):
            records.add(group, tmp_path / "run")
    record = json.loads(records.add("brief", tmp_path / "run").read_text())
    app(*shlex.split(record["command"])[3:], "--run_dir=again")
    assert record["commit"] == "abc" and record["test/nll"] == result("again")["test/nll"]
    records.add("brief", tmp_path / "again")
    assert [len(records.load(group)) for group in ("brief", "fast", "paper")] == [1, 0, 0]


def test_a_difference_is_bold_beyond_its_interval():
    """The 97.5% points of Student's t are 2.776 for 4 degrees of freedom, and 4.303 for 2."""
    low, high = [0.01, 0.02, 0.03], [0.04, 0.05, 0.06]
    assert tables._difference(high, low) == f"**+3.00 ± {2.776 * (2 / 3) ** 0.5:.2f}**"
    assert tables._difference(low, [0.02, 0.04, 0.06], paired=True) == f"-2.00 ± {4.303 / 3**0.5:.2f}"
