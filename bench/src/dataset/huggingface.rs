//! Downloads a data set by name through Hugging Face's rows API, once.

use super::row_file::MAX_JSONL_BYTES;
use crate::console::print_line;
use crate::store::files::replace_file;
use anyhow::{Context, Result, anyhow, ensure};
use bashloop::cli::options::UNLIMITED_TIME;
use bashloop::model::classify::{Classification, classify_response};
use bashloop::model::http::HttpClient;
use bashloop::model::retry::{RequestOutcome, RetryingClient};
use bashloop::util::system::{find_user_directory, read_env_var};
use serde::Deserialize;
use serde_json::Value;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

const DEFAULT_API_URL: &str = "https://datasets-server.huggingface.co";
/// The most rows that the API returns at a time.
const MAX_PAGE_LENGTH: usize = 100;
const TOO_LARGE_PATTERNS: &[&str] = &["TooBigContentError", "size limit exceeded"];
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
struct Page {
    rows: Vec<PageRow>,
    num_rows_total: usize,
    #[serde(default)]
    partial: bool,
}

#[derive(Deserialize)]
struct PageRow {
    row: Value,
    #[serde(default)]
    truncated_cells: Vec<String>,
}

/// Returns the path of the data set's rows in the cache, and downloads them if they are missing.
pub fn fetch_dataset(name: &str, split: &str) -> Result<PathBuf> {
    let name = match name {
        "verified" => "SWE-bench/SWE-bench_Verified",
        "lite" => "SWE-bench/SWE-bench_Lite",
        "multilingual" => "SWE-bench/SWE-bench_Multilingual",
        other => other,
    };
    let is_dataset_name =
        name.split_once('/').is_some_and(|(owner, set)| is_name(owner) && is_name(set));
    let is_file_name = name.ends_with(".json") || name.ends_with(".jsonl");
    ensure!(
        is_dataset_name && !is_file_name,
        "{name} is not a file, a directory or a data set's name"
    );
    ensure!(is_name(split), "--split takes a name, such as test");
    let directory = find_user_directory("XDG_CACHE_HOME", ".cache")?.join(name);
    let path = directory.join(format!("{split}.jsonl"));
    if !path.exists() {
        print_line(&format!("There is no directory {name}; fetching that data set into {path:?}"));
        fs::create_dir_all(&directory)?;
        replace_file(&path, 0o666, |file| download_rows(name, split, file))
            .with_context(|| format!("cannot fetch split {split} of {name}"))?;
    }
    Ok(path)
}

fn is_name(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn download_rows(name: &str, split: &str, file: &mut File) -> Result<()> {
    let api_url = read_env_var("BASHLOOP_ROWS_API").unwrap_or(DEFAULT_API_URL.into());
    let mut http = HttpClient::new(&api_url)?;
    if let Some(token) = read_env_var("HF_TOKEN") {
        http.headers.push(("authorization".into(), format!("Bearer {token}")));
    }
    let mut client = RetryingClient::new(http, REQUEST_TIMEOUT, Rc::new(print_line));
    let rows_url = format!("{api_url}/rows?dataset={name}&config=default&split={split}");
    let mut offset = 0;
    let mut max_page_length = MAX_PAGE_LENGTH;
    let mut page_length = max_page_length;
    loop {
        let url = format!("{rows_url}&offset={offset}&length={page_length}");
        let Some(page) = request_page(&mut client, &url)? else {
            ensure!(
                page_length > 1,
                "the API cannot serve row {offset}, which is too large; export it to .jsonl"
            );
            page_length /= 2;
            max_page_length = page_length;
            continue;
        };
        ensure!(!page.partial, "the API serves only part of it; export it to .jsonl");
        let start_offset = offset;
        for page_row in page.rows.iter().take_while(|row| row.truncated_cells.is_empty()) {
            file.write_all(format!("{}\n", page_row.row).as_bytes())?;
            offset += 1;
        }
        ensure!(file.stream_position()? <= MAX_JSONL_BYTES, "it is over the limit of 8 GiB");
        if offset >= page.num_rows_total {
            return Ok(());
        }
        // The API truncates long cells to make a page fit. The row may fit on a page of its own.
        let has_advanced = offset > start_offset;
        ensure!(
            has_advanced || page_length > 1,
            "row {offset} comes truncated; export it to .jsonl"
        );
        page_length = if has_advanced { max_page_length } else { 1 };
    }
}

/// Returns `None` if the page is too large, for the API or for us.
fn request_page(client: &mut RetryingClient, url: &str) -> Result<Option<Page>> {
    client.http.url = url.parse()?;
    // The API reports a page that is too large as a 500, which the client would keep retrying.
    let first_try = match client.http.send_request(&[], REQUEST_TIMEOUT, REQUEST_TIMEOUT) {
        Err(ureq::Error::BodyExceedsLimit(_)) => return Ok(None),
        response => response.ok().map(|response| classify_response(&response, &[])),
    };
    let page = match first_try {
        Some(Classification::Success(page)) => page,
        Some(Classification::Retryable(failure))
            if TOO_LARGE_PATTERNS.iter().any(|it| failure.message.contains(it)) =>
        {
            return Ok(None);
        }
        // Only the message is kept: the error's type would bring advice about models.
        _ => match client
            .request_json(&[], &mut (Instant::now() + UNLIMITED_TIME), &|_| None)
            .map_err(|error| anyhow!("{error}"))?
        {
            RequestOutcome::Success(page) => page,
            _ => return Ok(None),
        },
    };
    Page::deserialize(page).map(Some).context("the page is malformed")
}
