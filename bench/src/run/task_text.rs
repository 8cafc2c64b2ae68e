//! What the model is told about a task.

use crate::dataset::task::Task;
use anyhow::{Result, ensure};
use bashloop::util::text::read_text_file;
use std::path::Path;

const PLACEHOLDER: &str = "{task}";
/// Some rows' grading scripts cannot add their tests to a test file that the patch has changed.
const ROW_TEMPLATE: &str = "{task}\n\nHidden tests will decide whether your fix is right. \
    Leave the existing tests and their configuration unchanged.";

/// `None` gives the problem alone.
pub struct TaskTemplate(pub Option<String>);

impl TaskTemplate {
    pub fn read_from(path: &Path) -> Result<Self> {
        let text = read_text_file(path)?;
        ensure!(text.contains(PLACEHOLDER), "the task template {path:?} has no {PLACEHOLDER}");
        Ok(Self(Some(text)))
    }

    pub fn for_rows() -> Self {
        Self(Some(ROW_TEMPLATE.into()))
    }

    pub fn render_for(&self, task: &Task) -> String {
        self.0.as_deref().unwrap_or(PLACEHOLDER).replace(PLACEHOLDER, &task.problem)
    }
}
