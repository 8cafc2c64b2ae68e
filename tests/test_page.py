"""`report --html` in headless Chromium."""

import shutil

import pytest
from folders import write_run, write_trial
from playwright.sync_api import expect, sync_playwright

MARKUP = "</script><script>window.ran=1</script><img src=x onerror=window.ran=1><!--<script>/* style.css */"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield driver.chromium.launch(executable_path=shutil.which("chromium") or "chromium", args=[offline])


@pytest.fixture
def show(browser, bench, tmp_path):
    """Opens the report on some runs, and checks afterwards that it met no error and fetched nothing."""
    trouble, file = [], tmp_path / "report.html"

    def show(*runs, **options):
        bench("report", *runs, "--html", file)
        page = browser.new_page(**options)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))
        page.goto(file.as_uri())
        return page

    yield show
    assert trouble == []


def open_trial(page, title):
    page.keyboard.press("Escape")
    page.get_by_title(title).click()
    return page.locator("dialog")


@pytest.mark.parametrize("without_policy", [False, True])
def test_markup_stays_text(show, tmp_path, without_policy):
    name = "<img src=x onerror=window.ran=1>"
    ours, other = write_run(tmp_path / "a", model=MARKUP), write_run(tmp_path / name, agent=MARKUP)
    steps = [(f"words {MARKUP}", f"command {MARKUP}", f"output {MARKUP} \x1b[2J\u202e")]
    write_trial(ours / name, True, f"task {MARKUP}", f"+patch {MARKUP}\n", steps, flagged=[MARKUP])
    write_trial(other / name, False, MARKUP, steps=None, exit_status=name)
    page = show(ours, other, bypass_csp=without_policy)
    expect(page.locator("#headlines")).to_contain_text(f"model: {MARKUP}")
    expect(page.locator("button.flagged")).to_have_count(1)
    dialog = open_trial(page, "run 1: resolved")
    for part in ["task", "+patch", "words", "command", "output", "configuration:"]:
        expect(dialog).to_contain_text(f"{part} {MARKUP}")
    expect(dialog).to_contain_text(r"\u{1b}[2J\u{202e}")
    assert page.locator("img").count() == 0
    expect(open_trial(page, "run 2: unresolved")).to_contain_text(f"Working on: {MARKUP}")
    expect(dialog).to_contain_text("cost: unknown")
    assert page.locator("img").count() == 0
    assert page.evaluate("window.ran") is None


def test_grid_plot_and_filters_on_a_phone(show, tmp_path):
    first, second = write_run(tmp_path / "a"), write_run(tmp_path / "b", replayed=True)
    for task, verdicts in {"same": (True, True), "differs" * 12: (False, True)}.items():
        write_trial(first / task, verdicts[0])
        write_trial(second / task, verdicts[1], cost=None)
    write_trial(first / "lonely", None)
    page = show(first, second, viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("#headlines")).to_contain_text("Replayed")
    expect(page.locator("#plot circle")).to_have_count(2)
    expect(page.locator("#plot")).to_contain_text("Cost unknown")
    expect(page.locator(".task:visible")).to_have_count(3)
    page.get_by_label("Only where outcomes differ").check()
    expect(page.locator(".task:visible .id")).to_have_text(["differs" * 12])
    page.get_by_label("Filter by id").fill("same")
    expect(page.locator(".task:visible")).to_have_count(0)


def test_trials_with_little_to_show(show, tmp_path):
    run = write_run(tmp_path / "a")
    for task in ["damaged", "waiting"]:
        write_trial(run / task, None)
    write_trial(run / "broken", None, steps=None, exit_status="Error", error="no such image")
    (run / "damaged/record.jsonl").write_text("nonsense\n")
    (run / "waiting/result.json").unlink()
    page = show(run)
    expect(page.locator("#headlines")).to_contain_text("Not graded")
    expect(open_trial(page, "damaged, run 1: ungraded")).to_contain_text("line 1")
    expect(open_trial(page, "waiting, run 1: not run")).to_contain_text("has not run")
    expect(open_trial(page, "broken, run 1: error")).to_contain_text("no such image")


def test_five_named_runs_leave_the_table_on_the_first_screen(show, tmp_path):
    names = ["bashloop", "bashloop with --verify", "best of 3", "mini-swe-agent", MARKUP]
    runs = [write_run(tmp_path / str(index), name=name, agent=name * 30) for index, name in enumerate(names)]
    for run in runs:
        write_trial(run / "task", True)
    page = show(*runs, viewport={"width": 1280, "height": 720})
    expect(page.get_by_role("rowheader", name="Resolved", exact=True).first).to_be_in_viewport()
    expect(page.locator("#plot")).to_be_in_viewport()
    expect(page.locator("#figures tr:nth-child(2) th")).to_have_text(["", *names])
    expect(page.locator("#plot-legend span")).to_contain_text(names)


def test_a_row_has_the_first_line_of_its_problem(show, tmp_path):
    run = write_run(tmp_path / "a")
    (run / ".inputs").mkdir()
    (run / ".inputs/task-template.md").write_text("Solve this:\n{task}\nThank you.")
    for task, problem in {"a": "\r\n# Wrong mean\r\nDetails.", "b": MARKUP, "c": "é" * 5000}.items():
        write_trial(run / task, True, f"Solve this:\n{problem}\nThank you.")
    expect(show(run).locator(".task .title")).to_have_text(["Wrong mean", MARKUP, "é" * 200])
