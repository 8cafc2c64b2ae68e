//! Reads what SWE-bench's grader wrote about one patch.

use super::verdict::TestOutcome;
use crate::store::files::read_json;
use crate::workspace::handle::mentions_full_disk;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;

const START_MARKER: &str = ">>>>> Start Test Output";
const END_MARKER: &str = ">>>>> End Test Output";
/// What `git apply` prints before `START_MARKER` if it cannot add the hidden tests.
const TEST_CONFLICT_PATTERNS: &[&str] =
    &[": patch does not apply", ": already exists in working directory"];

#[derive(Deserialize)]
struct InstanceReport {
    resolved: bool,
    #[serde(default)]
    infra_failure: bool,
}

/// `directory` holds the logs of the task `id`. Returns `None` while there is no outcome in it.
pub fn read_outcome(directory: &Path, id: &str) -> Option<TestOutcome> {
    let read_log =
        |name| std::fs::read(directory.join(name)).ok().map(String::from_utf8_lossy_owned);
    let Ok(mut reports) =
        read_json::<BTreeMap<String, InstanceReport>>(&directory.join("report.json"))
    else {
        let log = read_log("run_instance.log")?;
        if log.contains(">>>>> Patch Apply Failed") {
            return Some(TestOutcome::NotTested {
                cause: "the grader cannot apply the patch".into(),
            });
        }
        return log
            .contains("Test timed out after")
            .then(|| TestOutcome::Failed { cause: Some("the tests timed out".into()) });
    };
    let report = reports.remove(id)?;
    if report.resolved {
        return Some(TestOutcome::Passed);
    }
    Some(classify_failure(&report, read_log("test_output.txt").as_deref()))
}

fn classify_failure(report: &InstanceReport, test_output: Option<&str>) -> TestOutcome {
    let text = test_output.unwrap_or_default();

    let preparation = text.split(START_MARKER).next().unwrap_or_default();
    let is_conflict = |line: &str| {
        line.starts_with("error: ") && TEST_CONFLICT_PATTERNS.iter().any(|it| line.ends_with(it))
    };
    if report.infra_failure {
        TestOutcome::Suspect { cause: "the grader suspects the machine (infra_failure)".into() }
    } else if mentions_full_disk(text.as_bytes()) {
        TestOutcome::Suspect { cause: "the tests met a full disk".into() }
    } else if test_output.is_some() && !text.contains(END_MARKER) {
        TestOutcome::Suspect { cause: "the tests' container ended early".into() }
    } else if preparation.lines().any(is_conflict) {
        let cause = "the hidden tests did not apply, because the patch changes test files";
        TestOutcome::Failed { cause: Some(cause.into()) }
    } else {
        TestOutcome::Failed { cause: None }
    }
}
