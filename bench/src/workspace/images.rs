//! Pulls images, and under `--remove-images` removes them once nothing more needs them.

use super::engine::run_engine;
use crate::console::print_line;
use anyhow::Result;
use bashloop::util::checksum::compute_checksum;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const MAX_PULL_FAILURES: u32 = 3;
/// Docker Hub counts anonymous pulls over six hours.
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_hours(7);
const MAX_BACKOFF: Duration = Duration::from_mins(5);
const RATE_LIMIT_PATTERNS: &[&str] = &["toomanyrequests", "too many requests", "rate limit"];

#[derive(Default)]
pub struct ImageManager {
    /// Set if pulled images are removed. It gets a file for each, so that a command which is killed
    /// and given again still knows them from the user's own.
    marker_directory: Option<PathBuf>,
    /// How many jobs still need each image.
    use_counts: Mutex<HashMap<String, usize>>,
}

impl ImageManager {
    /// `images` has one item for each job.
    pub fn with_removal<'a>(
        output_directory: &Path,
        images: impl Iterator<Item = &'a String>,
    ) -> Result<Self> {
        let marker_directory = output_directory.join(".pulled");
        fs::create_dir_all(&marker_directory)?;
        let mut use_counts = HashMap::new();
        for image in images {
            *use_counts.entry(image.clone()).or_default() += 1;
        }
        Ok(Self { marker_directory: Some(marker_directory), use_counts: Mutex::new(use_counts) })
    }

    fn get_marker_path(&self, image: &str) -> Option<PathBuf> {
        Some(self.marker_directory.as_ref()?.join(compute_checksum(image)))
    }

    /// Pulls `image` unless it is here already.
    pub fn ensure_image(&self, image: &str) -> Result<()> {
        if run_engine(&["image", "inspect", "--", image]).is_ok() {
            return Ok(());
        }
        let qualified_name = qualify_image_name(image);
        let Some(marker_path) = self.get_marker_path(image) else {
            return pull_image(&qualified_name);
        };
        fs::write(&marker_path, image)?;
        // After a failed pull, an image of that name would be one that the user has supplied.
        pull_image(&qualified_name).inspect_err(|_| drop(fs::remove_file(marker_path)))
    }

    /// Call it whenever a job ends. A job that gets a second try pulls its image again.
    pub fn release_image(&self, image: &str) {
        let Ok(mut use_counts) = self.use_counts.lock() else { return };
        let Some(use_count) = use_counts.get_mut(image) else { return };
        *use_count = use_count.saturating_sub(1);
        let is_unused = *use_count == 0;
        drop(use_counts);
        if is_unused && let Some(path) = self.get_marker_path(image).filter(|path| path.exists()) {
            match run_engine(&["rmi", "--", &qualify_image_name(image)]) {
                Ok(_) => drop(fs::remove_file(path)),
                Err(error) => print_line(&format!("Cannot remove {image}: {error}")),
            }
        }
    }
}

/// Podman refuses to pull a name without a registry.
fn qualify_image_name(image: &str) -> String {
    match image.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => image.into(),
        Some(_) => format!("docker.io/{image}"),
        None => format!("docker.io/library/{image}"),
    }
}

fn pull_image(image: &str) -> Result<()> {
    let start_time = Instant::now();
    let mut failure_count = 0;
    let mut backoff = Duration::from_secs(1);
    while let Err(error) = run_engine(&["pull", "-q", "--", image]) {
        let message = error.to_string().to_lowercase();
        let is_rate_limited = RATE_LIMIT_PATTERNS.iter().any(|pattern| message.contains(pattern));
        failure_count += u32::from(!is_rate_limited);
        if failure_count >= MAX_PULL_FAILURES || start_time.elapsed() > MAX_RATE_LIMIT_WAIT {
            let advice = "if the name is wrong, give --image, or `image` in the task";
            return Err(error.context(format!("cannot pull {image} ({advice})")));
        }
        let remedy =
            if is_rate_limited { " This is a pull limit; `docker login` raises it." } else { "" };
        print_line(&format!("Cannot pull {image}: {error}\nRetrying in {backoff:?}.{remedy}"));
        std::thread::sleep(backoff);
        backoff = MAX_BACKOFF.min(backoff * 2);
    }
    Ok(())
}
