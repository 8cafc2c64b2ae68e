"""The report's intervals and tests, against statsmodels and SciPy."""

import json

import pytest
from folders import write_run, write_trial
from scipy.stats import binom, binomtest, multinomial
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint


def made_up(folder, *repeats):
    write_run(folder)
    for number, verdicts in enumerate(repeats, 1):
        for task, resolved in enumerate(verdicts):
            write_trial((folder if number == 1 else folder / f"repeats/{number}") / f"t{task}", bool(resolved))
    return folder


@pytest.mark.parametrize("count, tasks", [(0, 1), (1, 1), (0, 10), (10, 10), (3, 7), (1, 300), (371, 500)])
def test_wilson(bench, tmp_path, count, tasks):
    run = made_up(tmp_path / "a", [task < count for task in range(tasks)])
    interval = json.loads(bench("report", run, "--json"))["runs"][0]["resolved"]["interval"]
    assert interval == pytest.approx(proportion_confint(count, tasks, method="wilson"), abs=1e-12)
    assert interval == pytest.approx(binomtest(count, tasks).proportion_ci(method="wilson"), abs=1e-12)


@pytest.mark.parametrize("worse, better", [(0, 0), (0, 1), (0, 5), (6, 0), (7, 7), (12, 30), (0, 200), (520, 600)])
def test_mcnemar(bench, tmp_path, worse, better):
    first = made_up(tmp_path / "a", [1, 0] + [1] * worse + [0] * better)
    second = made_up(tmp_path / "b", [1, 0] + [0] * worse + [1] * better)
    [pair] = json.loads(bench("report", first, second, "--json"))["comparisons"]
    assert (len(pair["worse"]), len(pair["better"])) == (worse, better)
    assert pair["p"] == pytest.approx(mcnemar([[1, worse], [better, 1]], exact=True).pvalue, rel=1e-9, abs=0)


def test_repeats_count_each_task_once(bench, tmp_path):
    first = made_up(tmp_path / "a", [1, 1, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0])
    second = made_up(tmp_path / "b", [1, 1, 1, 1, 1, 0], [0, 1, 1, 1, 0, 0], [1, 1, 1, 0, 0, 0])
    report = json.loads(bench("report", first, second, "--json"))
    run = report["runs"][0]
    assert run["resolved"]["interval"] == pytest.approx(proportion_confint(2, 6, method="wilson"))
    assert run["pass_at_k"]["interval"] == pytest.approx(proportion_confint(3, 6, method="wilson"))
    assert report["comparisons"][0]["p"] == pytest.approx(binomtest(4, 5).pvalue)
    differences = [-1 / 3, 1 / 3, 2 / 3, 2 / 3, 1 / 3, 0]
    assert report["comparisons"][0]["difference"] == pytest.approx(sum(differences) / 6)
    assert report["comparisons"][0]["interval"] == pytest.approx(compute_bonett_price(differences))


def compute_bonett_price(differences):
    """The Wald interval of the mean, with one win and one loss added."""
    values = [*differences, 1, -1]
    return OLS(values, [1] * len(values)).fit(cov_type="HC0").conf_int()[0].clip(-1, 1)


def compare_runs(bench, directory, worse, better, task_count):
    tie_count = task_count - worse - better
    first = made_up(directory / "a", [1] * worse + [0] * better + [1] * tie_count)
    second = made_up(directory / "b", [0] * worse + [1] * better + [1] * tie_count)
    return json.loads(bench("report", first, second, "--json"))["comparisons"][0]


@pytest.mark.parametrize(
    "worse, better, task_count", [(0, 0, 1), (0, 0, 30), (0, 1, 1), (10, 0, 10), (1, 7, 21), (12, 30, 500)]
)
def test_paired_interval(bench, tmp_path, worse, better, task_count):
    pair = compare_runs(bench, tmp_path, worse, better, task_count)
    expected = compute_bonett_price([-1] * worse + [1] * better + [0] * (task_count - worse - better))
    assert pair["difference"] == pytest.approx((better - worse) / task_count)
    assert pair["interval"] == pytest.approx(expected, abs=1e-12)
    assert pair["interval"][0] <= pair["difference"] <= pair["interval"][1]


def test_paired_interval_covers_the_true_difference_with_ten_tasks(bench, tmp_path):
    tables = [(worse, better, 10 - worse - better) for worse in range(11) for better in range(11 - worse)]
    intervals = [compare_runs(bench, tmp_path / str(table), *table[:2], 10)["interval"] for table in tables]
    coverages = []
    for loss_rate, win_rate in [(loss / 20, win / 20) for loss in range(1, 10) for win in range(1, 10)]:
        probabilities = multinomial.pmf(tables, 10, [loss_rate, win_rate, 1 - loss_rate - win_rate])
        is_covered = [low <= win_rate - loss_rate <= high for low, high in intervals]
        coverages.append(probabilities[is_covered].sum())
    assert min(coverages) > 0.92
    assert sum(coverages) / len(coverages) > 0.95


def compute_exact_power(loss_rate, win_rate, sample_size):
    discordant_rate = loss_rate + win_rate
    power = 0
    for count in range(1, sample_size + 1):
        # The test rejects if either run wins at most this many of the discordant tasks.
        limit = binom.ppf(0.025, count, 0.5) - 1
        rejection_rate = binom.cdf(limit, count, [loss_rate / discordant_rate, win_rate / discordant_rate]).sum()
        power += rejection_rate * binom.pmf(count, sample_size, discordant_rate)
    return power


@pytest.mark.parametrize("worse, better, task_count", [(0, 3, 5), (0, 1, 30), (2, 6, 30), (9, 3, 20), (12, 30, 200)])
def test_the_sample_size_gives_the_exact_test_its_power(bench, tmp_path, worse, better, task_count):
    sample_size = compare_runs(bench, tmp_path, worse, better, task_count)["tasks_needed"]
    rates = worse / task_count, better / task_count
    assert compute_exact_power(*rates, sample_size) >= 0.8
    assert compute_exact_power(*rates, sample_size * 3 // 4) < 0.8
